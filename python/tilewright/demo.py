"""`tilewright demo`: the sample kernels, compiled, checked and timed beside NumPy."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Table

import tilewright as tw
import tilewright.language as T
from tilewright import samples
from tilewright.dtypes import numpy_dtype
from tilewright.profiler import do_bench


@dataclass
class Stop:
    name: str
    dtype: str
    build: Callable[[str], tw.Kernel]
    shapes: list[tuple[int, ...]]
    reference: Callable[..., Any]


def _softmax(x: Any) -> Any:
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def _tour() -> Iterator[Stop]:
    n = 2048
    square = (n, n)
    yield Stop(
        f"SwiGLU {n} x {n}",
        "float32",
        partial(samples.swiglu, n, n),
        [square, square],
        lambda gate, up: gate / (1 + np.exp(-gate)) * up,
    )
    yield Stop(f"Softmax {n} x {n}", "float32", partial(samples.softmax, n, n), [square], _softmax)
    yield Stop(
        f"RMSNorm {n} x {n}",
        "float16",
        partial(samples.rms_norm, n, n),
        [square, (n,)],
        lambda x, w: x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * w,
    )
    n = 1024
    yield Stop(f"GEMM {n}³", "bfloat16", partial(samples.matmul, n, n, n), [(n, n)] * 2, np.matmul)
    yield Stop(
        f"Attention 4 x {n} x 128",
        "bfloat16",
        partial(samples.attention, 4, n, 128),
        [(4, n, 128)] * 3,
        lambda q, k, v: _softmax(q @ k.swapaxes(1, 2) * 128**-0.5) @ v,
    )


def _visit(stop: Stop, table: Table) -> bool:
    """Adds the stop's row, and returns whether its result was right."""
    random = np.random.default_rng(0)
    dtype = numpy_dtype(stop.dtype)
    inputs = [random.standard_normal(shape, "float32").astype(dtype) for shape in stop.shapes]
    start = time.perf_counter()
    kernel = stop.build(stop.dtype)
    result = kernel(*inputs)
    first_call = time.perf_counter() - start
    ours = do_bench(partial(kernel, *inputs))

    singles = [array.astype("float32") for array in inputs]
    theirs = do_bench(partial(stop.reference, *singles), warmup=0, rep=50)
    exact = stop.reference(*(array.astype("float64") for array in inputs))
    error = np.linalg.norm(result.astype("float64") - exact) / np.linalg.norm(exact)
    right = bool(error < {"float32": 1e-6, "float16": 2**-10, "bfloat16": 2**-7}[stop.dtype])
    table.add_row(
        stop.name,
        stop.dtype,
        f"[green]{error:.0e}" if right else f"[red]{error:.0e} WRONG",
        f"{first_call:.2f} s",
        f"{ours:.2f} ms",
        f"{theirs / ours:.1f}x",
    )
    return right


def _fault() -> str:
    @T.prim_func
    def lookup(table: T.Tensor(8), ids: T.Tensor(4, "int32"), out: T.Tensor(4)) -> None:  # type: ignore[valid-type]
        for i in T.Parallel(4):
            out[i] = table[ids[i]]

    try:
        tw.compile(lookup, out_idx=-1)(np.ones(8, "float32"), np.array([3, 1, 8, 2], "int32"))
    except tw.KernelError as error:
        return str(error)
    raise AssertionError("an index out of range went unnoticed")


def main() -> int:
    console = Console(highlight=False)
    table = Table("Kernel", "dtype", "Error", "First call", "Then", "vs NumPy", box=None)
    with console.status("Compiling and timing five kernels"):
        results = [_visit(stop, table) for stop in _tour()]
    console.print(table)
    console.print("\nErrors are relative to float64. NumPy is timed in float32.")
    console.print(f"The kernels are in {samples.__file__}", markup=False, soft_wrap=True)
    console.print("\nA bad index raises an error at the kernel's own line:")
    console.print(_fault(), markup=False, soft_wrap=True)
    return 0 if all(results) else 1
