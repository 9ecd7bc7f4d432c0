"""Tiles, data movement and the matrix product."""

from collections.abc import Sequence

from tilewright._core import Space
from tilewright.errors import CompileError
from tilewright.frontend import builder, current
from tilewright.language._arguments import Shape, Size, Tile, Value, choose


def _allocate(shape: Shape, dtype: str, space: Space) -> Tile:
    return builder().tile(current().target_name or "tile", shape, dtype, space)


def alloc_shared(shape: Shape, dtype: str, scope: str = "") -> Tile:
    """A tile, placed by the compiler. Like every tile, it reads as zero until written."""
    return _allocate(shape, dtype, Space.automatic)


def alloc_fragment(shape: Shape, dtype: str, scope: str = "") -> Tile:
    """A tile for results and accumulators, placed by the compiler."""
    return _allocate(shape, dtype, Space.automatic)


def alloc_local(shape: Shape, dtype: str, scope: str = "") -> Tile:
    """A small tile, placed by the compiler."""
    return _allocate(shape, dtype, Space.automatic)


def alloc_ub(shape: Shape, dtype: str) -> Tile:
    """A tile in the unified buffer, the memory of vector operations."""
    return _allocate(shape, dtype, Space.ub)


def alloc_L1(shape: Shape, dtype: str) -> Tile:
    """A tile in L1, where the inputs of a matrix product wait."""
    return _allocate(shape, dtype, Space.l1)


def alloc_L0A(shape: Shape, dtype: str) -> Tile:
    """A tile in L0A, the left input of the matrix unit."""
    return _allocate(shape, dtype, Space.l0a)


def alloc_L0B(shape: Shape, dtype: str) -> Tile:
    """A tile in L0B, the right input of the matrix unit."""
    return _allocate(shape, dtype, Space.l0b)


def alloc_L0C(shape: Shape, dtype: str) -> Tile:
    """A tile in L0C, the accumulator of the matrix unit."""
    return _allocate(shape, dtype, Space.l0c)


def alloc_var(dtype: str, init: Value = 0) -> Tile:
    """A scalar that can change: assigning to its name, or to element 0, stores."""
    cell = _allocate(1, dtype, Space.automatic)
    current().add_cell(cell)
    builder().store(cell[0], init)
    return cell


def copy(src: Tile, dst: Tile, coalesced_width: int | Size = None, size: Size = None) -> None:
    """Copies a region, converting its dtype. Outside a tensor it reads zero and writes nothing."""
    if isinstance(coalesced_width, Sequence):
        if size is not None:
            raise CompileError("T.copy was given two sizes")
        size = coalesced_width
    builder().copy(src, dst, size)


def load_nd2nz(src: Tile, dst: Tile, size: Size = None) -> None:
    """A copy from a tensor into L1."""
    builder().copy(src, dst, size)


def store_nz2nd(src: Tile, dst: Tile, size: Size = None) -> None:
    """A copy from L1 into a tensor."""
    builder().copy(src, dst, size)


def store_fixpipe(
    src: Tile,
    dst: Tile,
    size: Size = None,
    enable_nz2nd: bool = False,
    channel_split: bool = False,
    pre_relu_mode: str = "",
) -> None:
    """A copy from an accumulator into a tensor, through max(x, 0) if `pre_relu_mode` is "relu"."""
    # "leaky_relu" and "prelu" are refused, since the call has no way to give their slope.
    modes = {"": builder().copy, "relu": builder().copy_relu}
    choose("pre_relu_mode", pre_relu_mode, modes)(src, dst, size)


def atomic_add(dst: Tile, src: Value, size: Size = None) -> None:
    """dst += src over a region, safely between blocks."""
    builder().atomic_add(src, dst, size)


def atomic_addx4(dst: Tile, src: Value, size: Size = None) -> None:
    """The same as `atomic_add`."""
    atomic_add(dst, src, size)


def gemm(
    A: Tile,
    B: Tile,
    C: Tile,
    size: Size = None,
    initC: Value = False,
    a_transpose: bool = False,
    b_transpose: bool = False,
) -> None:
    """C += A @ B, or C = A @ B where `initC` holds. `size` is [m, k, n]."""
    if isinstance(size, bool):
        raise CompileError("the fourth argument of T.gemm is size; pass a_transpose by keyword")
    builder().gemm(A, B, C, initC, a_transpose, b_transpose, size)


def print(obj: Value, msg: str = "", hex: bool = False) -> None:
    """Prints a scalar, a buffer or a slice when the kernel runs."""
    builder().print(obj, msg, hex)
