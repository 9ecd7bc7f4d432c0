"""Times kernels."""

import functools
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from tilewright import _core
from tilewright.dtypes import numpy_dtype, to_torch

_SUMMARIES: dict[str, Callable[[list[float]], float]] = {
    "min": min,
    "max": max,
    "mean": statistics.fmean,
    "median": statistics.median,
}


def _sample(function: Callable[[], object], milliseconds: float, count: int) -> list[float]:
    """The time of each call: `count` of them, or if that is 0, as many as fit but at least one."""
    times: list[float] = []
    deadline = time.perf_counter() + milliseconds / 1e3
    while len(times) < count if count else not times or time.perf_counter() < deadline:
        start = time.perf_counter()
        function()
        times.append((time.perf_counter() - start) * 1e3)
    return times


def do_bench(
    function: Callable[[], object],
    warmup: float = 25,
    rep: float = 100,
    n_warmup: int = 0,
    n_repeat: int = 0,
    return_mode: str = "median",
) -> float:
    """Milliseconds for a call, measured for `rep` ms after `warmup` ms, or for the given counts."""
    if return_mode not in _SUMMARIES:
        raise ValueError(f"return_mode must be one of {', '.join(_SUMMARIES)}")
    function()  # the first call may compile
    _sample(function, warmup, n_warmup)
    return _SUMMARIES[return_mode](_sample(function, rep, n_repeat))


def example_inputs(kernel: _core.Kernel) -> list[Any]:
    """Seeded arrays for a kernel's inputs. Integers are zero, since they may be indices."""
    random = numpy.random.default_rng(0)
    arrays = []
    for parameter in kernel.inputs:
        if parameter.shape is None or not all(isinstance(n, int) for n in parameter.shape):
            raise ValueError(f"'{parameter.name}' is known only to a call; pass input_tensors")
        shape = tuple(map(int, parameter.shape))
        is_float = "float" in parameter.dtype
        values = random.standard_normal(shape, "float32") if is_float else numpy.zeros(shape, "i1")
        arrays.append(values.astype(numpy_dtype(parameter.dtype)))
    return arrays


class Profiler:
    def __init__(self, kernel: _core.Kernel) -> None:
        self.kernel = kernel

    def do_bench(
        self,
        func: Callable[..., object] | None = None,
        warmup: float = 25,
        rep: float = 100,
        n_warmup: int = 0,
        n_repeat: int = 0,
        input_tensors: Sequence[Any] | None = None,
        return_mode: str = "median",
    ) -> float:
        """Milliseconds for a call of the kernel, or of a reference `func` of torch tensors."""
        if input_tensors is None:
            input_tensors = example_inputs(self.kernel)
            if func is not None:
                input_tensors = list(map(to_torch, input_tensors))
        if any(getattr(tensor, "is_cuda", False) for tensor in input_tensors):
            raise ValueError("a call on CUDA tensors is only queued; time it with CUDA events")
        call = functools.partial(func or self.kernel, *input_tensors)
        return do_bench(call, warmup, rep, n_warmup, n_repeat, return_mode)
