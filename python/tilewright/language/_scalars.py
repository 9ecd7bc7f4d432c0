"""Functions of scalars. Given only Python numbers, they return Python numbers."""

import functools
from typing import Any

from tilewright import _core
from tilewright.language._arguments import Value
from tilewright.sizes import cdiv


def _call(op: str, *operands: Value) -> Any:
    result = _core.call(op, *operands)
    return result if any(isinstance(x, _core.Operand) for x in operands) else result.value


def ceildiv(a: Value, b: Value) -> Any:
    """a / b, rounded up."""
    return cdiv(a, b)


def floordiv(a: Value, b: Value) -> Any:
    """a // b"""
    return a // b


def floormod(a: Value, b: Value) -> Any:
    """a % b, which has the sign of b."""
    return a % b


def min(a: Value, b: Value, *more: Value) -> Any:
    """The least; NaN propagates."""
    return functools.reduce(functools.partial(_call, "min"), (a, b, *more))


def max(a: Value, b: Value, *more: Value) -> Any:
    """The greatest; NaN propagates."""
    return functools.reduce(functools.partial(_call, "max"), (a, b, *more))


def clamp(x: Value, lo: Value, hi: Value) -> Any:
    """min(max(x, lo), hi)"""
    return min(max(x, lo), hi)


def pow(x: Value, y: Value) -> Any:
    """x ** y"""
    return _call("pow", x, y)


def if_then_else(condition: Value, if_true: Value, if_false: Value) -> _core.Operand:
    """One of two values. Only the chosen one reads memory."""
    return _core.select(condition, if_true, if_false)


def infinity(dtype: str) -> _core.Operand:
    """Positive infinity; an integer dtype gives its greatest value."""
    return _core.cast(float("inf"), dtype)


def cast(value: Value, dtype: str) -> _core.Operand:
    """Converts as C does: a float is truncated into an integer."""
    return _core.cast(value, dtype)


def Cast(dtype: str, value: Value) -> _core.Operand:
    """`cast`, with the dtype first."""
    return _core.cast(value, dtype)


def reinterpret(dtype: Any, value: Any) -> _core.Operand:
    """The same bits as another dtype of equal width. The arguments may come in either order."""
    return _core.bitcast(dtype, value) if isinstance(value, str) else _core.bitcast(value, dtype)


def abs(x: Value) -> Any:
    """|x|"""
    return _call("abs", x)


def exp(x: Value) -> Any:
    """e ** x"""
    return _call("exp", x)


def exp2(x: Value) -> Any:
    """2 ** x"""
    return _call("exp2", x)


def log(x: Value) -> Any:
    """The natural logarithm."""
    return _call("log", x)


def log2(x: Value) -> Any:
    """The logarithm to base 2."""
    return _call("log2", x)


def sqrt(x: Value) -> Any:
    """The square root."""
    return _call("sqrt", x)


def rsqrt(x: Value) -> Any:
    """1 / sqrt(x)"""
    return _call("rsqrt", x)


def sigmoid(x: Value) -> Any:
    """1 / (1 + exp(-x))"""
    return _call("sigmoid", x)


def tanh(x: Value) -> Any:
    """The hyperbolic tangent."""
    return _call("tanh", x)


def erf(x: Value) -> Any:
    """The error function."""
    return _call("erf", x)


def sin(x: Value) -> Any:
    """The sine."""
    return _call("sin", x)


def cos(x: Value) -> Any:
    """The cosine."""
    return _call("cos", x)


def floor(x: Value) -> Any:
    """Rounds down."""
    return _call("floor", x)


def ceil(x: Value) -> Any:
    """Rounds up."""
    return _call("ceil", x)


def trunc(x: Value) -> Any:
    """Rounds toward zero."""
    return _call("trunc", x)


def round(x: Value) -> Any:
    """Rounds to the nearest whole number, ties away from zero."""
    return _call("round", x)


def nearbyint(x: Value) -> Any:
    """Rounds to the nearest whole number, ties to even."""
    return _call("rint", x)
