"""The names of a kernel. A binding never changes, and ends with the block that made it."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

_UNBOUND = object()


class Block:
    def __init__(self) -> None:
        # What each name bound here meant before.
        self.shadowed: dict[str, Any] = {}
        # Lines of assignments: those made here, and those that ended with an inner block.
        self.assigned: dict[str, int] = {}
        self.ended: dict[str, int] = {}
        self.outer_reads: set[str] = set()

    def assignments(self) -> dict[str, int]:
        return self.assigned | self.ended


class Bindings:
    """Warns wherever Python would have seen an assignment that a kernel does not."""

    def __init__(self, values: dict[str, Any], warn: Callable[[str, int], None]) -> None:
        self.values = values
        self._warn = warn
        self._blocks = [Block()]

    def bind(self, name: str, value: Any, line: int = 0) -> None:
        """`line` is that of an assignment; parameters and loop variables have none."""
        block = self._blocks[-1]
        block.shadowed.setdefault(name, self.values.get(name, _UNBOUND))
        block.ended.pop(name, None)
        if line:
            block.assigned[name] = line
        self.values[name] = value

    def ended_at(self, name: str) -> int:
        """The line of a later assignment to `name` than the one in force, or 0."""
        for block in reversed(self._blocks):
            if name in block.ended or name in block.shadowed:
                return block.ended.get(name, 0)
        return 0

    def note_reads(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.values:
                continue
            if line := self.ended_at(name):
                self._warn_lost(name, line, "code after its block")
            for block in reversed(self._blocks):
                block.ended.pop(name, None)
                if name in block.shadowed:
                    break
                block.outer_reads.add(name)

    @contextlib.contextmanager
    def block(self, *, repeats: bool = False) -> Iterator[Block]:
        """Pass the block to `retire` once the statement that holds it is over."""
        block = Block()
        self._blocks.append(block)
        yield block
        self._blocks.pop()
        for name, value in block.shadowed.items():
            if value is _UNBOUND:
                del self.values[name]
            else:
                self.values[name] = value
        for name, line in block.assignments().items():
            if repeats and name in block.outer_reads:
                self._warn_lost(name, line, "the next iteration")

    def retire(self, *blocks: Block) -> None:
        for block in blocks:
            self._blocks[-1].ended.update(block.assignments())

    def _warn_lost(self, name: str, line: int, reader: str) -> None:
        self._warn(
            f"{reader} does not see this assignment to '{name}', but the value from before; "
            "keep a value that changes in a tile or a T.alloc_var",
            line,
        )
