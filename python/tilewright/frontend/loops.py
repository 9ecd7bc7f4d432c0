"""What a `for` statement turns into a loop of the kernel."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tilewright import _core
from tilewright.errors import CompileError


class Range(NamedTuple):
    start: Any
    stop: Any
    step: Any = 1

    @classmethod
    def of(cls, start: Any, stop: Any = None, step: Any = None) -> "Range":
        """Takes its arguments as `range` does."""
        if stop is None:
            start, stop = 0, start
        return cls(start, stop, 1 if step is None else step)


class Loop:
    """A nest of loops, the first outermost."""

    def __init__(
        self,
        ranges: Sequence[Range],
        kind: _core.LoopKind = _core.LoopKind.serial,
        stages: int = 0,
    ) -> None:
        if not ranges:
            raise CompileError("a loop needs an extent")
        self.ranges = ranges
        self.kind = kind
        self.stages = stages

    def begin(self, builder: _core.Builder, names: Sequence[str]) -> list[_core.Operand]:
        """Opens each loop, and returns the indices."""
        return [self._begin(builder, *pair) for pair in zip(names, self.ranges, strict=True)]

    def _begin(self, builder: _core.Builder, name: str, bounds: Range) -> Any:
        start, stop, step = bounds
        if not isinstance(step, int):
            count = -((start - stop) // step)
        elif step == 1:
            return builder.begin_loop(name, start, stop, self.kind, self.stages)
        elif step == 0:
            raise CompileError("the step of a loop cannot be zero")
        else:
            count = _core.ceildiv(stop - start if step > 0 else start - stop, abs(step))
        return start + builder.begin_loop(name, 0, count, self.kind, self.stages) * step

    def end(self, builder: _core.Builder) -> None:
        for _ in self.ranges:
            builder.end()

    def __iter__(self) -> Iterator[Any]:
        raise CompileError(
            "this loop runs with the kernel, so it belongs in a `for` statement of a "
            "T.prim_func or a T.macro"
        )
