"""Reductions and scans."""

from collections.abc import Callable, Sequence

from tilewright.frontend import builder
from tilewright.language._arguments import Size, Tile, choose, sized, with_extent


def _nonzero(x: Tile) -> Tile:
    return x != 0


# How each mode combines elements, and what it first does to each.
_MODES: dict[str, tuple[str, Callable[[Tile], Tile] | None]] = {
    "sum": ("add", None),
    "prod": ("mul", None),
    "max": ("max", None),
    "min": ("min", None),
    "abssum": ("add", abs),
    "absmax": ("max", abs),
    "any": ("bit_or", _nonzero),
    "all": ("bit_and", _nonzero),
    "xori": ("bit_xor", None),
    "ori": ("bit_or", None),
    # The call has no place for an index, so these give only the value.
    "max_with_index_left": ("max", None),
    "max_with_index_right": ("max", None),
    "min_with_index_left": ("min", None),
    "min_with_index_right": ("min", None),
}


def reduce(
    src: Tile,
    dst: Tile,
    dims: int | Sequence[int],
    reduce_mode: str,
    size: Size = None,
    clear: bool = True,
) -> None:
    """Reduces src (or `size` of it) along `dims`. Unless `clear`, the old dst takes part."""
    combine, formula = choose("reduce_mode", reduce_mode, _MODES)
    axes = dims if isinstance(dims, Sequence) else [dims]
    src = sized(src, size)
    if size:
        size = src.shape
        for axis in axes:
            size = with_extent(size, axis, 1)
    builder().reduce(combine, src, sized(dst, size), axes, not clear, formula)


def reduce_sum(
    buffer: Tile, out: Tile, dim: int = -1, size: Size = None, clear: bool = True
) -> None:
    """The sum along `dim`."""
    reduce(buffer, out, dim, "sum", size, clear)


def reduce_max(
    buffer: Tile, out: Tile, dim: int = -1, size: Size = None, clear: bool = True
) -> None:
    """The maximum along `dim`; NaN propagates."""
    reduce(buffer, out, dim, "max", size, clear)


def reduce_min(
    buffer: Tile, out: Tile, dim: int = -1, size: Size = None, clear: bool = True
) -> None:
    """The minimum along `dim`; NaN propagates."""
    reduce(buffer, out, dim, "min", size, clear)


def reduce_abssum(buffer: Tile, out: Tile, dim: int = -1, clear: bool = True) -> None:
    """The sum of magnitudes along `dim`. The source is left as it is."""
    reduce(buffer, out, dim, "abssum", None, clear)


def reduce_absmax(buffer: Tile, out: Tile, dim: int = -1, clear: bool = True) -> None:
    """The greatest magnitude along `dim`. The source is left as it is."""
    reduce(buffer, out, dim, "absmax", None, clear)


def cumsum(src: Tile, dst: Tile | None = None, dim: int = 0, reverse: bool = False) -> None:
    """The inclusive running sum along `dim`, in place if there is no dst."""
    builder().scan("add", src, src if dst is None else dst, dim, reverse)
