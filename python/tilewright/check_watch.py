"""Checks or profiles every call of a kernel, in this process and in the ones that it starts.

Each thread appends what it finds to a file of its own, which the command reads at the end.
"""

import contextlib
import dataclasses
import json
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from tilewright import kernel
from tilewright.check import check
from tilewright.timeline import profile

_VARIABLE = "TILEWRIGHT_WATCH"


class _Watched(kernel.Kernel):
    def __call__(self, *args: Any, **named: Any) -> Any:
        if kernel.watch and not named:
            kernel.watch.examine(self, args)
        return super().__call__(*args, **named)


class Watch:
    def __init__(self, command: str, chip: str, folder: str) -> None:
        self.command, self.chip, self.folder = command, chip, folder
        # For each kernel, the shapes and scalars that it has been called with.
        self._seen: WeakKeyDictionary[kernel.Kernel, set[str]] = WeakKeyDictionary()

    def start(self) -> None:
        os.environ[_VARIABLE] = json.dumps([self.command, self.chip, self.folder])
        kernel.watch = self
        kernel.observers.append(lambda compiled: setattr(compiled, "__class__", _Watched))

    def examine(self, called: kernel.Kernel, args: tuple[Any, ...]) -> None:
        """Each call is checked, but one like an earlier one adds no profile or memory plan."""
        seen = self._seen.setdefault(called, set())
        sizes = repr([getattr(argument, "shape", argument) for argument in args])
        if self.command == "check":
            record = check(called, *args, chip=self.chip).to_dict()
            record["test"] = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0]
            record |= {"memory": [], "peaks": []} if sizes in seen else {}
        elif sizes not in seen:
            record = dataclasses.asdict(profile(called, *args, chip=self.chip))
        else:
            return
        seen.add(sizes)
        # A child may outlive the command, and its folder.
        with contextlib.suppress(FileNotFoundError):
            path = f"{self.folder}/{threading.get_native_id()}"
            with open(path, "a", encoding="ascii") as file:
                print(json.dumps(record), file=file)

    def records(self) -> Iterator[dict[str, Any]]:
        for path in sorted(Path(self.folder).iterdir(), key=lambda path: int(path.name)):
            with path.open(encoding="ascii") as file:
                # A process that was killed may have left half a line.
                yield from (json.loads(line) for line in file if line.endswith("\n"))


def resume() -> None:
    """Joins the watch of the command that started this process, if there is one."""
    if _VARIABLE in os.environ:
        Watch(*json.loads(os.environ[_VARIABLE])).start()
