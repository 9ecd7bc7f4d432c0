"""The machine's limits, as contestants that are timed beside the real ones."""

import ctypes
import functools
import os
import shlex
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

Work = Callable[[], object]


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
    return library


def arithmetic(operations: float, dtype: str) -> list[Work]:
    """That many operations at the peak rate for `dtype`, on registers alone."""
    multiply = _library().multiply
    width = {"bfloat16": 2, "int8": 1}.get(dtype, 4)
    return [functools.partial(multiply, round(operations / multiply(1, width)), width)]


def traffic(tensor_bytes: int, inputs: int) -> list[Work]:
    """Reading `inputs` tensors and writing one, in huge pages, through the caches and past them."""
    run = tensor_bytes // 64 * 64
    memory = np.ones(((inputs + 1) * run + 64) // 4, np.float32)
    aligned = memory[-memory.ctypes.data % 64 // 4 :]

    def move(past_caches: bool, ahead: int) -> None:
        _library().move(aligned.ctypes.data, run, inputs, past_caches, ahead)

    return [functools.partial(move, *way) for way in ((False, 0), (True, 0), (True, 4096))]
