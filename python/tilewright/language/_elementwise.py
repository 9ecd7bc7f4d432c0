"""Operations on each element of a tile. Inputs broadcast, and may be scalars."""

import math

from tilewright import _core
from tilewright.frontend import builder
from tilewright.language._arguments import Size, Tile, Value, choose, sized
from tilewright.language._memory import alloc_shared


def vadd(A: Value, B: Value, C: Tile) -> None:
    """C = A + B"""
    builder().apply("add", [A, B], C)


def vsub(A: Value, B: Value, C: Tile) -> None:
    """C = A - B"""
    builder().apply("sub", [A, B], C)


def vmul(A: Value, B: Value, C: Tile) -> None:
    """C = A * B"""
    builder().apply("mul", [A, B], C)


def vdiv(A: Value, B: Value, C: Tile) -> None:
    """C = A / B; integers round toward zero."""
    builder().apply("div", [A, B], C)


def vmax(A: Value, B: Value, C: Tile) -> None:
    """C = max(A, B); NaN propagates."""
    builder().apply("max", [A, B], C)


def vmin(A: Value, B: Value, C: Tile) -> None:
    """C = min(A, B); NaN propagates."""
    builder().apply("min", [A, B], C)


def vpow(A: Value, B: Value, C: Tile) -> None:
    """C = A ** B"""
    builder().apply("pow", [A, B], C)


def vand(A: Value, B: Value, C: Tile) -> None:
    """C = A & B; on floats it acts on the bits."""
    builder().apply("bit_and", [A, B], C)


def vor(A: Value, B: Value, C: Tile) -> None:
    """C = A | B; on floats it acts on the bits."""
    builder().apply("bit_or", [A, B], C)


def vxor(A: Value, B: Value, C: Tile) -> None:
    """C = A ^ B; on floats it acts on the bits."""
    builder().apply("bit_xor", [A, B], C)


def vshl(A: Value, B: Value, C: Tile) -> None:
    """C = A << B"""
    builder().apply("shl", [A, B], C)


def vshr(A: Value, B: Value, C: Tile, round: bool = True) -> None:
    """C = A >> B, rounding down whatever `round` says."""
    builder().apply("shr", [A, B], C)


def vnot(A: Value, B: Tile) -> None:
    """B = ~A; logical on bool."""
    builder().apply("bit_not", [A], B)


def vabs(A: Value, B: Tile) -> None:
    """B = |A|"""
    builder().apply("abs", [A], B)


def vexp(A: Value, B: Tile) -> None:
    """B = exp(A)"""
    builder().apply("exp", [A], B)


def vln(A: Value, B: Tile) -> None:
    """B = ln(A)"""
    builder().apply("log", [A], B)


def vsqrt(A: Value, B: Tile) -> None:
    """B = sqrt(A)"""
    builder().apply("sqrt", [A], B)


def vrsqrt(A: Value, B: Tile) -> None:
    """B = 1 / sqrt(A)"""
    builder().apply("rsqrt", [A], B)


def vsigmoid(A: Value, B: Tile) -> None:
    """B = 1 / (1 + exp(-A))"""
    builder().apply("sigmoid", [A], B)


def vrec(A: Value, B: Tile) -> None:
    """B = 1 / A"""
    vdiv(1, A, B)


def vrelu(A: Value, B: Tile) -> None:
    """B = max(A, 0)"""
    vmax(A, 0, B)


def vexp2(A: Value, B: Tile, Tmp: Tile) -> None:
    """B = 2 ** A. Tmp is left holding A * ln(2)."""
    vmul(A, math.log(2), Tmp)
    vexp(Tmp, B)


def vlog2(A: Value, B: Tile, Tmp: Tile) -> None:
    """B = log2(A). Tmp is left holding ln(A)."""
    vln(A, Tmp)
    vmul(Tmp, 1 / math.log(2), B)


def vsin(src: Value, dst: Tile, size: Size = None) -> None:
    """dst = sin(src)"""
    builder().apply("sin", [sized(src, size)], sized(dst, size))


def vcos(src: Value, dst: Tile, size: Size = None) -> None:
    """dst = cos(src)"""
    builder().apply("cos", [sized(src, size)], sized(dst, size))


def verf(src: Value, dst: Tile, size: Size = None) -> None:
    """dst = erf(src)"""
    builder().apply("erf", [sized(src, size)], sized(dst, size))


def vtanh(src: Value, dst: Tile, size: Size = None) -> None:
    """dst = tanh(src)"""
    builder().apply("tanh", [sized(src, size)], sized(dst, size))


def vcmp(A: Value, B: Value, C: Tile, cmp_mod: str) -> None:
    """C = whether A is "eq", "ne", "lt", "le", "gt" or "ge" to B."""
    forms = {op: (op, [A, B]) for op in ("eq", "ne", "lt", "le")}
    forms.update(gt=("lt", [B, A]), ge=("le", [B, A]))
    builder().apply(*choose("cmp_mod", cmp_mod, forms), C)


def vselect(Cond: Value, A: Value, B: Value, Out: Tile) -> None:
    """Out = A where Cond holds, otherwise B."""
    builder().apply("select", [Cond, A, B], Out)


def vclamp(src: Value, dst: Tile, min_val: Value, max_val: Value) -> None:
    """dst = min(max(src, min_val), max_val)"""
    builder().clamp(src, min_val, max_val, dst)


def vcast(src: Value, dst: Tile, size: Size | str = None, round_mode: str = "rint") -> None:
    """Converts and saturates, rounding by "rint", "round", "floor", "ceil", "trunc" or "odd"."""
    if isinstance(size, str):
        return vcast(src, dst, round_mode=size)
    rounding = choose("round_mode", round_mode, _core.Rounding.__members__)
    builder().convert(sized(src, size), sized(dst, size), rounding)


def vbitcast(src: Tile, dtype: str, size: Size = None) -> Tile:
    """Returns a new tile with the bits of src, as a dtype of the same width."""
    src = sized(src, size)
    dst = alloc_shared(src.shape, dtype)
    builder().map([src], dst, lambda x: _core.bitcast(x, dtype))
    return dst


def vbrc(src: Value, dst: Tile) -> None:
    """Broadcasts a scalar or a tile."""
    builder().fill(src, dst)


def fill(buffer: Tile, value: Value) -> None:
    """Sets every element to a value."""
    builder().fill(value, buffer)


def clear(buffer: Tile) -> None:
    """Sets every element to zero."""
    builder().fill(0, buffer)
