"""The sample kernels beside PyTorch and NumPy. Each result is checked before it is timed."""

from collections.abc import Callable, Iterator
from functools import partial

import limits
import torch
import torch.nn.functional as F
from harness import Case
from limits import Work
from online_softmax import online_softmax

from tilewright import samples

FLOATS = ("float32", "float16", "bfloat16")
SHAPES = ((4096, 4096), (12345, 1001))
Function = Callable[..., torch.Tensor]
Cases = Iterator[tuple[str, Callable[[], Case]]]


def _random(dtype: str, *shape: int) -> torch.Tensor:
    if dtype == "int8":
        return torch.randint(-128, 128, shape, dtype=torch.int8)
    return torch.randn(shape).to(getattr(torch, dtype))


def _checked(kernel: Function, reference: Function, *inputs: torch.Tensor) -> Work:
    result = kernel(*inputs)
    expected = reference(*(tensor.double() for tensor in inputs))
    allowed = max(1e-5, torch.finfo(result.dtype).eps) if result.is_floating_point() else 0
    error = (result.double() - expected).norm() / expected.norm()
    if not error <= allowed:
        raise AssertionError(f"relative error {error:.2g} is above {allowed:.2g}")
    return partial(kernel, *inputs)


def _through_float32(function: Function, *inputs: torch.Tensor) -> torch.Tensor:
    return function(*(tensor.float() for tensor in inputs)).to(inputs[0].dtype)


def _memory_bound(name: str, kernel: Function, function: Function, *inputs: torch.Tensor) -> Case:
    torch.compiler.reset()
    peers: dict[str, Work] = {
        "eager": partial(function, *inputs),
        "torch.compile": partial(torch.compile(function, dynamic=False), *inputs),
    }
    read = sum(tensor.shape == inputs[0].shape for tensor in inputs)
    traffic = limits.traffic(inputs[0].nbytes, read)
    return Case(name, _checked(kernel, function, *inputs), peers, traffic)


def swiglu(name: str, M: int, N: int, dtype: str) -> Case:
    inputs = _random(dtype, M, N), _random(dtype, M, N)
    return _memory_bound(name, samples.swiglu(M, N, dtype), lambda a, b: F.silu(a) * b, *inputs)


def softmax(name: str, M: int, N: int, dtype: str) -> Case:
    kernel = samples.softmax(M, N, dtype)
    return _memory_bound(name, kernel, lambda x: torch.softmax(x, -1), _random(dtype, M, N))


def tiled_softmax(name: str, M: int, N: int, dtype: str) -> Case:
    kernel = online_softmax(M, N, dtype)
    return _memory_bound(name, kernel, lambda x: torch.softmax(x, -1), _random(dtype, M, N))


def rms_norm(name: str, M: int, N: int, dtype: str) -> Case:
    inputs = _random(dtype, M, N), _random(dtype, N)
    kernel = samples.rms_norm(M, N, dtype)
    return _memory_bound(name, kernel, lambda x, w: F.rms_norm(x, (N,), w, 1e-6), *inputs)


def matmul(name: str, size: int, tile: tuple[int, int, int], dtype: str) -> Case:
    a, b = _random(dtype, size, size), _random(dtype, size, size)
    peers: dict[str, Work] = {}
    if dtype == "int8":
        peers["PyTorch"] = partial(torch._int_mm, a, b)
    elif dtype == "float16":
        peers["PyTorch through fp32"] = partial(_through_float32, torch.matmul, a, b)
        peers["OpenBLAS through fp32"] = partial(_through_float32, _numpy_matmul, a, b)
    else:
        peers["PyTorch"] = partial(torch.matmul, a, b)
    if dtype == "float32":
        peers["OpenBLAS"] = partial(_numpy_matmul, a, b)
    ours = _checked(samples.matmul(size, size, size, dtype, *tile), torch.matmul, a, b)
    return Case(name, ours, peers, limits.arithmetic(2 * size**3, dtype))


def _numpy_matmul(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return torch.from_numpy(a.numpy() @ b.numpy())


def attention(name: str, heads: int, length: int, dim: int, dtype: str) -> Case:
    def sdpa(*inputs: torch.Tensor) -> torch.Tensor:
        # With four dimensions, PyTorch takes its fused kernel.
        return F.scaled_dot_product_attention(*(tensor[None] for tensor in inputs))[0]

    inputs = [_random(dtype, heads, length, dim) for _ in range(3)]
    peers: dict[str, Work] = {"PyTorch": partial(sdpa, *inputs)}
    if dtype == "float16":
        peers["PyTorch in fp32"] = partial(sdpa, *(tensor.float() for tensor in inputs))
    ours = _checked(samples.attention(heads, length, dim, dtype), sdpa, *inputs)
    return Case(name, ours, peers, limits.arithmetic(4 * heads * length**2 * dim, dtype))


def tiny_call(name: str) -> Case:
    inputs = _random("float32", 1, 16), _random("float32", 1, 16)
    ours = _checked(samples.swiglu(1, 16, "float32"), lambda a, b: F.silu(a) * b, *inputs)
    return Case(name, ours, {"torch.add": partial(torch.add, *inputs)})


def all_cases() -> Cases:
    """Each case's name, and a function that sets it up."""

    def named(name: str, make: Callable[..., Case], *arguments: object) -> Cases:
        yield name, partial(make, name, *arguments)

    for make in (swiglu, softmax, tiled_softmax, rms_norm):
        for M, N in SHAPES:
            for dtype in FLOATS:
                yield from named(f"{make.__name__} {M}x{N} {dtype}", make, M, N, dtype)
    for tile in ((256, 256, 256), (128, 128, 128)):
        for dtype in (*FLOATS, "int8"):
            name = f"matmul 2048³ {dtype}, tiles of {tile[0]}"
            yield from named(name, matmul, 2048, tile, dtype)
    for dtype in FLOATS:
        yield from named(f"attention 8x2048x128 {dtype}", attention, 8, 2048, 128, dtype)
    yield from named("tiny call", tiny_call)
