"""Operations that rearrange elements. A `size` is that of the source."""

from collections.abc import Sequence
from typing import Any

from tilewright.errors import CompileError
from tilewright.frontend import builder, current
from tilewright.language._arguments import Size, Tile, Value, choose, sized, with_extent


def reshape(src: Tile, dst: Tile) -> None:
    """Copies the elements in row-major order into another shape; in Expert mode, aliases them."""
    (builder().alias if current().expert else builder().reshape)(src, dst)


def transpose(src: Tile, dst: Tile, permutation: Sequence[int], size: Size = None) -> None:
    """Axis i of dst is axis permutation[i] of src."""
    src = sized(src, size)
    dst = sized(dst, size and [src.shape[axis] for axis in permutation])
    builder().transpose(src, dst, permutation)


def flip(src: Tile, dst: Tile, axis: int, size: Size = None) -> None:
    """Reverses one axis."""
    builder().flip(sized(src, size), sized(dst, size), axis)


def arange(dst: Tile, strides: Sequence[Value], offset: Value = 0) -> None:
    """dst[i, j, ...] = offset + i * strides[0] + j * strides[1] + ..."""
    builder().arange(dst, strides, offset)


def concat(*args: Any, dim: int | None = None, size: Size = None) -> None:
    """concat(*srcs, dst, dim) joins the sources along `dim`."""
    if dim is not None:
        args = (*args, dim)
    *srcs, dst, axis = args
    srcs = [sized(src, size) for src in srcs]
    if size and srcs:
        dst = sized(dst, with_extent(srcs[0].shape, axis, srcs[0].shape[axis] * len(srcs)))
    builder().concat(srcs, dst, axis)


def pad(
    src: Tile,
    dst: Tile,
    pad_value: Value,
    low: Sequence[Value],
    high: Sequence[Value],
    size: Size = None,
) -> None:
    """Surrounds src with a value: low[i] cells before it and high[i] after it, along axis i."""
    builder().pad(sized(src, size), dst, pad_value, low, high)


def gather(src: Tile, dst: Tile, indices: Tile, size: Size = None) -> None:
    """dst[..., j] = src[..., indices[..., j]]"""
    builder().gather(sized(src, size), sized(indices, size), sized(dst, size))


def interleave(*args: Tile, channel_nums: int = 2, size: Size = None) -> None:
    """interleave(*srcs, dst) takes an element from each source in turn, along the last axis."""
    *srcs, dst = args
    if len(srcs) != channel_nums:
        raise CompileError(f"T.interleave has {len(srcs)} sources for {channel_nums} channels")
    dst = sized(dst, size and with_extent(size, -1, size[-1] * channel_nums))
    builder().interleave([sized(src, size) for src in srcs], dst)


def deinterleave(
    src: Tile,
    *dsts: Tile,
    channel_nums: int = 2,
    index_mode: str = "ALL_CHANNELS",
    size: Size = None,
) -> None:
    """Undoes `interleave`. "CHANNEL_0" keeps only the first channel, "CHANNEL_1" the second."""
    modes = {"ALL_CHANNELS": range(channel_nums), "CHANNEL_0": range(1), "CHANNEL_1": range(1, 2)}
    kept = choose("index_mode", index_mode, modes)
    if len(dsts) != len(kept):
        raise CompileError(f"T.deinterleave has {len(dsts)} destinations for {len(kept)} channels")
    part = size and with_extent(size, -1, size[-1] // channel_nums)
    channels: list[Tile | None] = [None] * channel_nums
    for channel, dst in zip(kept, dsts, strict=True):
        channels[channel] = sized(dst, part)
    builder().deinterleave(sized(src, size), channels)
