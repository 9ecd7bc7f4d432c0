"""Arithmetic for choosing grids and tile sizes."""

from typing import Any

from tilewright import _core


def cdiv(a: Any, b: Any) -> Any:
    """a / b rounded up, for Python integers and for a kernel's run-time values."""
    if isinstance(a, _core.Operand) or isinstance(b, _core.Operand):
        return _core.ceildiv(a, b)
    return -(-a // b)


def next_power_of_2(n: int) -> int:
    """The least power of two that is not below n."""
    return 1 << max(int(n) - 1, 0).bit_length()
