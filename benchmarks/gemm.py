"""tw.ops' matrix products beside PyTorch (oneDNN, MKL) and OpenBLAS, with nothing tuned."""

import functools
import itertools
import math
import random
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import limits
import torch
import torch.nn.functional as F
from harness import Case
from limits import Work
from torch import Tensor

import tilewright as tw

DTYPES = ("float32", "float16", "bfloat16", "int8")
# Weights that take turns, so that each comes from memory.
ROTATED_BYTES = 128 << 20
Product = Callable[[Tensor, Any], Any]
Cases = Iterator[tuple[str, Callable[[], Case]]]


def _random(dtype: str, *shape: int, transposed: bool = False) -> Tensor:
    if transposed:
        return _random(dtype, *shape[:-2], shape[-1], shape[-2]).mT
    count = math.prod(shape)
    drawn = min(count, 1_000_003)
    values = torch.randint(-128, 128, (drawn,)) if dtype == "int8" else torch.randn(drawn)
    return values.to(getattr(torch, dtype)).repeat(-(-count // drawn))[:count].view(shape).clone()


def _check(result: Tensor, expected: Tensor) -> None:
    allowed = max(1e-5, torch.finfo(result.dtype).eps) if result.is_floating_point() else 0
    error = (result.double() - expected).norm() / expected.norm()
    if not error <= allowed:
        raise AssertionError(f"relative error {error:.2g} is above {allowed:.2g}")


def _check_corner(result: Tensor, a: Tensor, b: Tensor, then: Callable[..., Tensor]) -> None:
    _check(result[-min(9, len(a)) :, -70:], then(a[-9:].double() @ b[:, -70:].double()))


def _in_turn(product: Product, a: Tensor, weights: Sequence[Any]) -> Work:
    turns = itertools.cycle(weights)
    return lambda: product(a, next(turns))


def _openblas(a: Tensor, b: Tensor) -> Tensor:
    return torch.from_numpy(a.numpy() @ b.numpy())


def _onednn(a: Tensor, weight: Tensor, bias: Tensor | None = None, then: str = "none") -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(a, weight, bias, then, [], "none")


def _through_float32(product: Product, a: Tensor, b: Any) -> Tensor:
    return product(a.float(), b.float() if getattr(b, "dtype", None) == a.dtype else b).half()


def _plain_peers(a: Tensor, b: Tensor) -> dict[str, Product]:
    if a.dtype == torch.int8:
        return {"PyTorch": torch._int_mm}
    peers: dict[str, Product] = {"PyTorch": torch.mm}
    if a.dtype != torch.bfloat16:
        peers["OpenBLAS"] = _openblas
    if a.dtype == torch.float32 and b.mT.is_contiguous():
        peers["oneDNN"] = lambda a, b: _onednn(a, b.mT)
    if a.dtype == torch.float16:
        peers = {f"{name} through fp32": partial(_through_float32, f) for name, f in peers.items()}
        # Otherwise this takes up to a hundred times longer.
        if b.mT.is_contiguous() and a.is_contiguous() and a.shape[0] <= 64:
            peers["PyTorch"] = torch.mm
    return peers


def _packed_peers(a: Tensor, weights: Sequence[Tensor]) -> dict[str, Work]:
    rows = a.shape[0]
    linear = [b.mT.contiguous() for b in weights]
    if a.dtype == torch.int8:
        columns = linear[0].shape[0]
        settings = torch.ones(columns), torch.zeros(columns, dtype=torch.int64), None, 1.0, 0
        quantized = torch.ops.onednn.qlinear_pointwise
        packed = [torch.ops.onednn.qlinear_prepack(w, list(a.shape)) for w in linear]
        product: Product = lambda a, w: quantized(  # noqa: E731
            a, 1.0, 0, w, *settings, torch.float32, "none", [], ""
        )
        # Its fast kernels want unsigned rows, which are the same work.
        return {"oneDNN packed": _in_turn(product, a.view(torch.uint8), packed)}

    halves = a.dtype == torch.float16
    linear = [w.float() for w in linear[: len(linear) // 2 + 1]] if halves else linear
    reorder = torch.ops.mkldnn._reorder_linear_weight
    peers: dict[str, tuple[Product, list[Any]]] = {
        "oneDNN packed": (_onednn, [reorder(w, rows) for w in linear])
    }
    if a.dtype != torch.bfloat16:
        peers["MKL packed"] = (
            lambda a, w: torch.ops.mkl._mkl_linear(a, w, linear[0], None, rows),
            [torch.ops.mkl._mkl_reorder_linear_weight(w, rows) for w in linear],
        )
    return {
        name + " in fp32" * halves: _in_turn(partial(_through_float32, f) if halves else f, a, ws)
        for name, (f, ws) in peers.items()
    }


def _case(name: str, ours: Work, peers: dict[str, Work], a: Tensor, bs: Sequence[Tensor]) -> Case:
    result = ours()
    assert isinstance(result, Tensor)
    dtype = str(a.dtype).removeprefix("torch.")
    arithmetic = limits.arithmetic(2 * a.numel() * result.shape[-1], dtype)
    return Case(name, ours, peers, limits.touching(a, bs, result), floor=arithmetic)


@functools.lru_cache(maxsize=1)
def _weights(dtype: str, shape: tuple[int, ...], transposed: bool, rotated: bool) -> list[Tensor]:
    first = _random(dtype, *shape, transposed=transposed)
    return [first] + [first.clone() for _ in range(ROTATED_BYTES // first.nbytes * rotated)]


def matmul(name: str, size: tuple[int, int, int], dtype: str, orders: str, rotated: bool) -> Case:
    """`orders` has N or T for each operand, as in BLAS, or P for a packed B."""
    M, N, K = size
    a = _random(dtype, M, K, transposed=orders[0] == "T")
    weights = _weights(dtype, (K, N), orders[1] != "N", rotated)
    peers = {name: _in_turn(f, a, weights) for name, f in _plain_peers(a, weights[0]).items()}
    own: Sequence[Any] = weights
    if orders[1] == "P":
        peers |= _packed_peers(a, weights)
        own = [tw.ops.pack(b) for b in weights]
    ours = _in_turn(tw.ops.matmul, a, own)
    _check_corner(tw.ops.matmul(a, own[0]), a, weights[0], torch.positive)
    return _case(name, ours, peers, a, weights)


def gelu(name: str, size: tuple[int, int, int], dtype: str) -> Case:
    M, N, K = size
    a, bias = _random(dtype, M, K) / math.sqrt(K), _random(dtype, N)
    weights = _weights(dtype, (K, N), True, M <= 64)
    fused: Product = partial(tw.ops.matmul, bias=bias, activation="gelu")
    _check_corner(fused(a, weights[0]), a, weights[0], lambda x: F.gelu(x + bias[-70:]))
    peers: dict[str, Product] = {
        "PyTorch": lambda a, b: F.gelu(F.linear(a, b.mT, bias)),
        "oneDNN fused": lambda a, b: _onednn(a, b.mT, bias, "gelu"),
    }
    turns = {name: _in_turn(f, a, weights) for name, f in peers.items()}
    return _case(name, _in_turn(fused, a, weights), turns, a, weights)


def _scaled(a: Tensor, b: Tensor, scale: Tensor, per_token: Tensor) -> Tensor:
    return (torch._int_mm(a, b) * scale * per_token[:, None]).half()


def quant(name: str, size: tuple[int, int, int]) -> Case:
    M, N, K = size
    a = _random("int8", M, K)
    weights = _weights("int8", (K, N), True, M <= 64)
    scales = torch.rand(N) / 100, torch.rand(M) / 100
    ours: Product = lambda a, b: tw.ops.quant_matmul(a, b, *scales)  # noqa: E731
    _check_corner(
        ours(a, weights[0]), a, weights[0], lambda x: x * scales[0][-70:] * scales[1][-9:, None]
    )
    torch.compiler.reset()
    forms = {"eager": _scaled, "torch.compile": torch.compile(_scaled, dynamic=False)}
    peers = {n: _in_turn(lambda a, b, f=f: f(a, b, *scales), a, weights) for n, f in forms.items()}
    return _case(name, _in_turn(ours, a, weights), peers, a, weights)


def grouped(name: str, experts: int, size: tuple[int, int, int], dtype: str, order: str) -> Case:
    """Tokens pick experts unevenly, and every eighth expert gets none."""
    M, N, K = size
    draw = random.Random(experts)
    shares = [draw.expovariate(1) * (expert % 8 != 3) for expert in range(experts)]
    picks = draw.choices(range(experts), shares, k=M)
    ends = torch.tensor(picks).bincount(minlength=experts).cumsum(0).int()
    runs = [(g, run) for g, run in enumerate(itertools.pairwise([0, *ends.tolist()]))]
    runs = [(g, slice(*run)) for g, run in runs if run[0] < run[1]]
    a = _random(dtype, M, K)
    b = _weights(dtype, (experts, K, N), order != "N", False)[0]
    ours = partial(tw.ops.grouped_matmul, a, tw.ops.pack(b) if order == "P" else b, ends)
    _check_corner(ours(), a[runs[-1][1]], b[runs[-1][0]], torch.positive)

    def each(product: Product, weights: Any) -> Work:
        return lambda: torch.cat([product(a[rows], weights[g]) for g, rows in runs])

    peers = {"PyTorch": partial(torch._grouped_mm, a, b, ends), "a loop": each(torch.mm, b)}
    if order == "P":
        reorder = torch.ops.mkldnn._reorder_linear_weight
        packed = {g: reorder(b[g].mT, rows.stop - rows.start) for g, rows in runs}
        peers["a loop of oneDNN packed"] = each(_onednn, packed)
    return _case(name, ours, peers, a, [b[: len(runs)]])


def unseen_sizes(seed: int = 51) -> list[tuple[int, int, int]]:
    draw = random.Random(seed)

    def between(low: int, high: int) -> int:
        return round(math.exp(draw.uniform(math.log(low), math.log(high))))

    return [(between(1, 4096), between(64, 8192), between(64, 8192)) for _ in range(50)]


def all_cases() -> Cases:
    """Each case's name, which starts with its group, and a function that sets it up."""

    def named(
        group: str, size: tuple[int, int, int], make: Callable[..., Case], *rest: str
    ) -> Cases:
        name = " ".join([group, "x".join(map(str, size)), *rest])
        yield name, partial(make, name, size, *rest)

    cached, rotated = partial(matmul, rotated=False), partial(matmul, rotated=True)
    large = (2048, 2048, 2048), (512, 4096, 4096), (1000, 999, 1001)
    for dtype, size, orders in itertools.product(DTYPES, large, ("NN", "NT", "TN", "TT")):
        yield from named("large", size, cached, dtype, orders)
    decodes = [(M, 4096, 4096) for M in (1, 4, 16, 64)] + [(M, 11008, 4096) for M in (2, 32)]
    for dtype, orders, size in itertools.product(DTYPES, ("NN", "NT", "NP"), decodes):
        yield from named("decode", size, rotated, dtype, orders)
    for group, size in ("skinny", (4096, 24, 16384)), ("tiny", (64, 64, 64)):
        for dtype, orders in itertools.product(DTYPES, ("NN", "NT")):
            yield from named(group, size, cached, dtype, orders)
    for experts, size in (8, (1024, 1408, 2048)), (64, (512, 768, 2048)), (256, (1024, 512, 1024)):
        for order in "NTP":
            make = lambda name, *rest, experts=experts: grouped(name, experts, *rest)  # noqa: E731
            yield from named(f"grouped {experts} experts", size, make, "bfloat16", order)
    for size in (1, 4096, 4096), (16, 4096, 4096), (1024, 3072, 768):
        yield from named("quant", size, quant)
        for dtype in "float32", "bfloat16":
            yield from named("gelu", size, gelu, dtype)
    for dtype, size in itertools.product(DTYPES, unseen_sizes()):
        yield from named("unseen", size, cached, dtype, "NN")
