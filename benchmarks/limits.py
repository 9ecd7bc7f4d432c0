"""The machine's limits, as contestants that are timed beside the real ones."""

import ctypes
import functools
import itertools
import os
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

Work = Callable[[], object]


@dataclass
class Repeated:
    """Work of which one call stands for several."""

    work: Work
    times: int

    def __call__(self) -> object:
        return self.work()


@functools.cache
def _library() -> ctypes.CDLL:
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    flags = ["-std=c++20", "-O2", "-march=native", "-ffp-contract=fast", "-fopenmp", "-fPIC"]
    with tempfile.TemporaryDirectory() as folder:
        built = Path(folder, "limits.so")
        source = Path(__file__).with_suffix(".cpp")
        subprocess.run([*compiler, *flags, "-shared", source, "-o", built], check=True)
        library = ctypes.CDLL(str(built))
    library.multiply.argtypes = [ctypes.c_int64, ctypes.c_int]
    library.multiply.restype = ctypes.c_double
    library.move.argtypes = [
        ctypes.c_void_p,
        ctypes.c_int64,
        ctypes.c_int,
        ctypes.c_bool,
        ctypes.c_int,
    ]
    library.touch.argtypes = [*[ctypes.c_void_p, ctypes.c_int64] * 3, ctypes.c_int, ctypes.c_int64]
    return library


def arithmetic(operations: float, dtype: str) -> list[Work]:
    """That many operations at the peak rate for `dtype`, on registers alone."""
    multiply = _library().multiply
    width = {"bfloat16": 2, "int8": 1}.get(dtype, 4)
    times = max(1, round(1e8 / operations))
    rounds = round(operations * times / multiply(1, width))
    return [Repeated(functools.partial(multiply, rounds, width), times)]


def traffic(tensor_bytes: int, inputs: int) -> list[Work]:
    """Reading `inputs` tensors and writing one, in huge pages, through the caches and past them."""
    run = tensor_bytes // 64 * 64
    memory = np.ones(((inputs + 1) * run + 64) // 4, np.float32)
    aligned = memory[-memory.ctypes.data % 64 // 4 :]

    def move(past_caches: bool, ahead: int) -> None:
        _library().move(aligned.ctypes.data, run, inputs, past_caches, ahead)

    return [functools.partial(move, *way) for way in ((False, 0), (True, 0), (True, 4096))]


def touching(first: Any, seconds: Sequence[Any], result: Any) -> list[Work]:
    """Reading two torch tensors, of which the second is each in turn, and writing over a third."""
    turns = itertools.cycle([(second.data_ptr(), second.nbytes) for second in seconds])
    read, written = (first.data_ptr(), first.nbytes), (result.data_ptr(), result.nbytes)
    # Many passes to a call, or a small case would time Python.
    passes = max(1, (16 << 20) // (first.nbytes + seconds[0].nbytes + result.nbytes))

    def touch(streams: int, _alive: object = (first, seconds, result)) -> None:
        _library().touch(*read, *next(turns), *written, streams, passes)

    return [Repeated(functools.partial(touch, streams), passes) for streams in (1, 8)]
