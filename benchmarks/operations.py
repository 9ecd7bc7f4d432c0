"""Every operation, in every dtype that it takes, on small and large tiles, beside eager PyTorch."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from harness import Case

import tilewright as tw
import tilewright.language as T

# Both sides get a stack of tiles, enough that the fixed cost of a call does not count.
ELEMENTS = 1 << 18
TILES = {"small": (16, 32), "large": (128, 256), "narrow": (256, 4)}

FLOATS = ("float32", "float16", "bfloat16", "float64")
INTEGERS = ("int8", "uint8", "int16", "int32", "int64")
NUMBERS = FLOATS + INTEGERS
EIGHT_BIT_FLOATS = ("float8_e4m3fn", "float8_e5m2")

Shape = tuple[int, int]
Maker = Callable[[str, Shape], torch.Tensor]


def values(dtype: str, shape: Shape) -> torch.Tensor:
    stack = (ELEMENTS // (shape[0] * shape[1]), *shape)
    if "float" in dtype:
        return (torch.rand(stack) + 0.5).to(getattr(torch, dtype))
    return torch.randint(0 if dtype == "bool" else 1, 2 if dtype == "bool" else 6, stack).to(
        getattr(torch, dtype)
    )


def column(dtype: str, shape: Shape) -> torch.Tensor:
    return values(dtype, shape)[:, :, :1].contiguous()


def row(dtype: str, shape: Shape) -> torch.Tensor:
    return values(dtype, shape)[:, :1].contiguous()


def transposed(dtype: str, shape: Shape) -> torch.Tensor:
    return values(dtype, shape).mT.contiguous()


def flags(_: str, shape: Shape) -> torch.Tensor:
    return values("bool", shape)


def column_indices(_: str, shape: Shape) -> torch.Tensor:
    return torch.randint_like(values("int64", shape), shape[1])


def row_indices(_: str, shape: Shape) -> torch.Tensor:
    return torch.randint_like(column("int64", shape), shape[0])


@dataclass
class Operation:
    name: str
    dtypes: tuple[str, ...]
    # Takes the input tiles, then the output tile.
    tile: Callable[..., object]
    peer: Callable[..., torch.Tensor]
    inputs: tuple[Maker, ...] = (values,)


@T.macro
def pick_rows(x: Any, rows: Any, y: Any) -> None:
    for i, j in T.Parallel(*y.shape):
        y[i, j] = x[rows[i, 0], j]


@T.macro
def pick_cells(x: Any, columns: Any, y: Any) -> None:
    for i, j in T.Parallel(*y.shape):
        y[i, j] = x[i, columns[i, j]]


def _elementwise() -> Iterator[Operation]:
    names = ("exp", "sqrt", "rsqrt", "sigmoid", "sin", "cos", "erf", "tanh")
    unary = {"vln": "log", "vrec": "reciprocal"} | {f"v{name}": name for name in names}
    for name, peer in unary.items():
        yield Operation(name, FLOATS, getattr(T, name), getattr(torch, peer))
    yield Operation("vabs", NUMBERS, T.vabs, torch.abs)
    yield Operation("vrelu", NUMBERS, T.vrelu, torch.relu)
    yield Operation("vnot", (*INTEGERS, "bool"), T.vnot, torch.bitwise_not)
    for name, peer, dtypes in (
        ("vadd", torch.add, NUMBERS),
        ("vsub", torch.sub, NUMBERS),
        ("vmul", torch.mul, NUMBERS),
        ("vdiv", torch.div, FLOATS),
        ("vdiv", partial(torch.div, rounding_mode="trunc"), INTEGERS),
        ("vmax", torch.maximum, NUMBERS),
        ("vmin", torch.minimum, NUMBERS),
        ("vpow", torch.pow, NUMBERS),
        ("vand", torch.bitwise_and, (*INTEGERS, "bool")),
        ("vor", torch.bitwise_or, (*INTEGERS, "bool")),
        ("vxor", torch.bitwise_xor, (*INTEGERS, "bool")),
        ("vshl", torch.bitwise_left_shift, INTEGERS),
        ("vshr", torch.bitwise_right_shift, INTEGERS),
    ):
        yield Operation(name, dtypes, getattr(T, name), peer, (values, values))
    yield Operation("vmul by a column", NUMBERS, T.vmul, torch.mul, (values, column))
    yield Operation("vadd of a row", NUMBERS, T.vadd, torch.add, (values, row))
    yield Operation("vcmp", NUMBERS, lambda *t: T.vcmp(*t, "lt"), torch.lt, (values, values))
    yield Operation("vselect", NUMBERS, T.vselect, torch.where, (flags, values, values))
    yield Operation("vclamp", NUMBERS, lambda *t: T.vclamp(*t, 1, 3), lambda x: x.clamp(1, 3))
    yield Operation("copy", (*NUMBERS, *EIGHT_BIT_FLOATS, "bool"), T.copy, torch.clone)
    yield Operation("fill", NUMBERS, lambda _, y: T.fill(y, 3), lambda x: torch.full_like(x, 3))
    for dtype in (*NUMBERS[1:], *EIGHT_BIT_FLOATS):
        to = getattr(torch, dtype)
        narrow = (
            (lambda x, to=to: x.to(to)) if "float" in dtype else (lambda x, to=to: x.round().to(to))
        )
        yield Operation(f"vcast to {dtype}", ("float32",), T.vcast, narrow)
        yield Operation("vcast to float32", (dtype,), T.vcast, torch.Tensor.float)


def _along(axis: int) -> Iterator[Operation]:
    def reduction(mode: str, dtypes: tuple[str, ...], peer: Callable[..., Any]) -> Operation:
        return Operation(
            f"reduce {mode} along {axis}",
            dtypes,
            lambda x, y: T.reduce(x, y, axis, mode),
            lambda x: peer(x, axis + 1, keepdim=True),
        )

    def same_dtype(peer: Callable[..., Any]) -> Callable[..., Any]:
        return lambda x, *rest, **options: peer(x, *rest, dtype=x.dtype, **options)

    yield reduction("sum", NUMBERS, same_dtype(torch.sum))
    yield reduction("prod", ("float32", "float64", *INTEGERS), same_dtype(torch.prod))
    yield reduction("max", NUMBERS, torch.amax)
    yield reduction("min", NUMBERS, torch.amin)
    yield reduction("any", ("bool",), torch.any)
    yield reduction("all", ("bool",), torch.all)
    yield Operation(
        f"cumsum along {axis}",
        NUMBERS,
        lambda x, y: T.cumsum(x, y, axis),
        lambda x: x.cumsum(axis + 1, dtype=x.dtype),
    )
    yield Operation(
        f"flip along {axis}", NUMBERS, lambda *t: T.flip(*t, axis), lambda x: x.flip(axis + 1)
    )
    yield Operation(
        f"concat along {axis}",
        NUMBERS,
        lambda *t: T.concat(*t, axis),
        lambda *x: torch.cat(x, axis + 1),
        (values, values),
    )
    amounts = [2 * (axis == 0), 2 * (axis == 1)]
    yield Operation(
        f"pad along {axis}",
        NUMBERS,
        lambda *t: T.pad(*t, 1, amounts, amounts),
        lambda x: F.pad(x, [amounts[1]] * 2 + [amounts[0]] * 2, value=1),
    )


def _rearranging() -> Iterator[Operation]:
    def count(x: torch.Tensor) -> torch.Tensor:
        return torch.arange(x[0].numel()).to(x.dtype).repeat(len(x)).view(x.shape)

    def take_rows(x: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        return x.gather(1, rows.expand(x.shape))

    def take_cells(x: torch.Tensor, columns: torch.Tensor) -> torch.Tensor:
        return x.gather(2, columns)

    two = (values, values)
    yield Operation(
        "transpose", NUMBERS, lambda *t: T.transpose(*t, [1, 0]), lambda x: x.mT.contiguous()
    )
    yield Operation("reshape", NUMBERS, T.reshape, lambda x: x.view(len(x), 2, -1).clone())
    yield Operation("arange", NUMBERS, lambda _, y: T.arange(y, [y.shape[1], 1]), count)
    yield Operation(
        "interleave", NUMBERS, T.interleave, lambda *x: torch.stack(x, 3).flatten(2), two
    )
    yield Operation(
        "deinterleave",
        NUMBERS,
        lambda *t: T.deinterleave(*t, index_mode="CHANNEL_1"),
        lambda x: x[..., 1::2].contiguous(),
    )
    yield Operation(
        "gather", NUMBERS, lambda x, i, y: T.gather(x, y, i), take_cells, (values, column_indices)
    )
    yield Operation("indirect cells", NUMBERS, pick_cells, take_cells, (values, column_indices))
    yield Operation("indirect rows", NUMBERS, pick_rows, take_rows, (values, row_indices))
    yield Operation(
        "gemm", FLOATS, lambda *t: T.gemm(*t, initC=True), torch.bmm, (values, transposed)
    )


def _dtype(tensor: torch.Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def _declared(tensor: torch.Tensor, count: Any) -> Any:
    return T.Tensor((count, *tensor.shape[1:]), _dtype(tensor))


def _kernel(
    tile: Callable[..., object], inputs: list[torch.Tensor], result: torch.Tensor
) -> tw.Kernel:
    """One block for each tile of the stack, whose height is symbolic."""
    n = T.symbolic("n")
    a, b, c, y = (_declared(tensor, n) for tensor in (*(inputs * 3)[:3], result))

    @T.macro
    def body(sources: Any, Y: Any) -> None:
        with T.Kernel(n, is_npu=True) as (cid, _):
            tiles = [T.alloc_shared(t.shape[1:], _dtype(t)) for t in (*inputs, result)]
            for tensor, into in zip(sources, tiles[:-1], strict=True):
                T.copy(tensor[cid, 0, 0], into)
            tile(*tiles)
            T.copy(tiles[-1], Y[cid, 0, 0])

    def unary(A: a, Y: y) -> None:
        body([A], Y)

    def binary(A: a, B: b, Y: y) -> None:
        body([A, B], Y)

    def ternary(A: a, B: b, C: c, Y: y) -> None:
        body([A, B, C], Y)

    return tw.compile(T.prim_func((unary, binary, ternary)[len(inputs) - 1]), out_idx=-1)


def _checked(name: str, ours: Callable[[], Any], peer: Callable[[], torch.Tensor]) -> Case:
    expected = peer()
    tolerance = (
        max(1e-4, 4 * torch.finfo(expected.dtype).eps) if expected.is_floating_point() else 0
    )
    torch.testing.assert_close(
        ours().double(), expected.double(), rtol=tolerance, atol=tolerance / 1e3
    )
    return Case(name, ours, {"eager": peer})


def _case(name: str, operation: Operation, dtype: str, shape: Shape) -> Case:
    inputs = [make(dtype, shape) for make in operation.inputs]
    peer = partial(operation.peer, *inputs)
    kernel = _kernel(operation.tile, inputs, peer())
    return _checked(name, partial(kernel, *inputs), peer)


def _atomic_case(name: str, dtype: str, shape: Shape) -> Case:
    """Adds tile i to slot i % slots, so that blocks do meet."""
    x = values(dtype, shape)
    slots = len(x) // 4
    index = torch.arange(len(x)) % slots

    @T.prim_func
    def main(X: _declared(x, len(x)), Y: _declared(x, slots)) -> None:
        with T.Kernel(len(x), is_npu=True) as (cid, _):
            tile = T.alloc_shared(shape, dtype)
            T.copy(X[cid, 0, 0], tile)
            T.atomic_add(Y[cid % slots, 0, 0], tile)

    ours = partial(tw.compile(main, out_idx=-1), x)
    return _checked(name, ours, lambda: torch.zeros_like(x[:slots]).index_add_(0, index, x))


def all_cases() -> Iterator[tuple[str, Callable[[], Case]]]:
    for size, shape in TILES.items():
        for operation in (*_elementwise(), *_along(0), *_along(1), *_rearranging()):
            for dtype in operation.dtypes:
                name = f"{operation.name}, {dtype}, {size}"
                yield name, partial(_case, name, operation, dtype, shape)
        for dtype in NUMBERS:
            name = f"atomic_add, {dtype}, {size}"
            yield name, partial(_atomic_case, name, dtype, shape)
