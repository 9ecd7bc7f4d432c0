"""The kinds of argument that the dialect's operations share."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias, TypeVar

from tilewright import _core
from tilewright.errors import CompileError
from tilewright.frontend import builder

# A buffer, a slice or a point.
Tile: TypeAlias = _core.Operand
# A tile or a scalar, which may be a Python number.
Value: TypeAlias = _core.Operand | float
Shape: TypeAlias = Sequence[Value] | Value
# The extents of a region, lined up with the trailing dimensions.
Size: TypeAlias = Sequence[Value] | None

Choice = TypeVar("Choice")


def choose(parameter: str, key: str, choices: Mapping[str, Choice]) -> Choice:
    if not isinstance(key, str) or key not in choices:
        raise CompileError(
            f"{parameter} must be one of {', '.join(map(repr, choices))}, not {key!r}"
        )
    return choices[key]


def sized(operand: Value, size: Size) -> Tile:
    return builder().sized(operand, size)


def with_extent(size: Sequence[Value], axis: int, extent: Value) -> Sequence[Value]:
    changed = list(size)
    changed[axis] = extent
    return changed
