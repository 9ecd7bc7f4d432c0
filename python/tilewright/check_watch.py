"""Checks or profiles every call of a kernel, in this process and in the ones that it starts.

Each process appends what it finds to a file of its own, which the command reads at the end.
"""

import dataclasses
import json
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tilewright import kernel
from tilewright.check import check
from tilewright.timeline import profile

_VARIABLE = "TILEWRIGHT_WATCH"


@dataclasses.dataclass
class Watch:
    command: str
    chip: str
    folder: str

    def start(self) -> None:
        os.environ[_VARIABLE] = json.dumps(dataclasses.asdict(self))
        kernel.ascend_chip = self.chip
        # Kernels by their ids, which stay theirs while they are held here.
        seen: dict[tuple[int, str], kernel.Kernel] = {}
        lock = threading.Lock()
        watch = self

        class Watched(kernel.Kernel):
            def __call__(self, *args: Any, **named: Any) -> Any:
                key = id(self), repr([getattr(argument, "shape", argument) for argument in args])
                first = key not in seen
                seen[key] = self
                if not named and (first or watch.command == "check"):
                    record = watch._examine(self, args, first)
                    with lock, open(f"{watch.folder}/{os.getpid()}", "a", encoding="ascii") as file:
                        print(json.dumps(record), file=file)
                return super().__call__(*args, **named)

        kernel.observers.append(lambda compiled: setattr(compiled, "__class__", Watched))

    def _examine(self, called: kernel.Kernel, args: tuple[Any, ...], first: bool) -> dict[str, Any]:
        if self.command == "profile":
            return dataclasses.asdict(profile(called, *args, chip=self.chip))
        report = check(called, *args, chip=self.chip).to_dict()
        test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0]
        return report | {"test": test} | ({} if first else {"memory": [], "peaks": []})

    def records(self) -> Iterator[dict[str, Any]]:
        for path in sorted(Path(self.folder).iterdir(), key=lambda path: int(path.name)):
            with path.open(encoding="ascii") as file:
                # A process that was killed may have left half a line.
                yield from (json.loads(line) for line in file if line.endswith("\n"))


def resume() -> None:
    """Joins the watch of the command that started this process, if there is one."""
    if _VARIABLE in os.environ:
        watch = Watch(**json.loads(os.environ[_VARIABLE]))
        if os.path.isdir(watch.folder):
            watch.start()
