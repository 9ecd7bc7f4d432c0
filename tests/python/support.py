"""References, comparisons and small kernels that the tests share."""

import contextlib
import linecache
import os
import subprocess
import sys
import textwrap

import ml_dtypes
import numpy as np
import pytest

import tilewright as tw
import tilewright.language as T

NUMPY = {
    name: np.dtype(name)
    for name in [
        "bool",
        "int8",
        "int16",
        "int32",
        "int64",
        "uint8",
        "uint16",
        "uint32",
        "float16",
        "float32",
        "float64",
    ]
} | {
    "bfloat16": np.dtype(ml_dtypes.bfloat16),
    "float8_e4m3": np.dtype(ml_dtypes.float8_e4m3fn),
    "float8_e5m2": np.dtype(ml_dtypes.float8_e5m2),
}
DTYPES = list(NUMPY)
FLOATS = [name for name in DTYPES if "float" in name]
INTEGERS = [name for name in DTYPES if "int" in name]


def sample(rng, shape, dtype="float32"):
    """Normal floats, or integers over their whole range."""
    if dtype in FLOATS:
        return rng.standard_normal(shape).astype(NUMPY[dtype])
    if dtype == "bool":
        return rng.random(shape) < 0.5
    info = np.iinfo(dtype)
    return rng.integers(info.min, info.max, shape, dtype, endpoint=True)


def wide(array):
    return np.asarray(array).astype(np.float64)


def assert_equal(actual, expected, label=""):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape, label
    if "float" in actual.dtype.name:
        actual, expected = wide(actual), wide(expected)
    np.testing.assert_array_equal(actual, expected, label)


def assert_ulps(actual, exact, ulps, label="", scale=None):
    """The error is at most `ulps` steps of actual's dtype, at the magnitude `scale` or exact's."""
    assert actual.shape == exact.shape, label
    info = ml_dtypes.finfo(actual.dtype)
    finite = np.abs(exact) <= float(info.max)
    special = ~np.isfinite(exact)
    assert_equal(actual[special], exact[special].astype(actual.dtype), label)
    magnitude = np.maximum(np.abs(exact if scale is None else scale), float(info.smallest_normal))
    step = np.exp2(np.floor(np.log2(magnitude[finite]))) * float(info.eps)
    error = np.abs(wide(actual)[finite] - exact[finite]) / step
    assert np.all(error <= ulps), f"{label}: off by {error.max()} ulps"


@contextlib.contextmanager
def blames(source, match, error=tw.CompileError):
    """Expects an error at a line that holds `source`."""
    with pytest.raises(error, match=match) as caught:
        yield caught
    file, line = caught.value.file, caught.value.line
    assert source in linecache.getline(file, line)
    assert f"{file}:{line}: " in str(caught.value)
    assert source in str(caught.value)


def python(*arguments, cwd=None, status=0, **environment):
    """Runs a child interpreter."""
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=cwd,
        env=os.environ | environment,
        timeout=300,
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


def write(path, source):
    path.write_text(textwrap.dedent(source), encoding="utf-8")
    return path


def add_program(dtype="float32"):
    """C = A + B, for matrices of any size."""
    shape = M, N = T.dynamic("M, N")

    @T.prim_func
    def add(A: T.Tensor(shape, dtype), B: T.Tensor(shape, dtype), C: T.Tensor(shape, dtype)):
        with T.Kernel(T.ceildiv(N, 32), T.ceildiv(M, 8), is_npu=True) as (bx, by, _):
            left = T.alloc_ub((8, 32), dtype)
            right = T.alloc_ub((8, 32), dtype)
            T.copy(A[by * 8, bx * 32], left)
            T.copy(B[by * 8, bx * 32], right)
            T.vadd(left, right, left)
            T.copy(left, C[by * 8, bx * 32])

    return add


def apply_each(target, operations, inputs, dtype, shape=None):
    """Runs each `operation(*tiles, result)` in one kernel, on tiles that hold three inputs or less.

    Returns the results by name. Every result tile starts as zero.
    """
    names = {value: key for key, value in NUMPY.items()}
    X, Y, Z = (T.Tensor(x.shape, names[x.dtype]) for x in (inputs * 3)[:3])
    shape = inputs[0].shape if shape is None else shape

    @T.prim_func
    def each(A: X, B: Y, C: Z, Out: T.Tensor((len(operations), *shape), dtype)):
        with T.Kernel(1, is_npu=True):
            tiles = [T.alloc_ub(x.shape, x.dtype) for x in [A, B, C][: len(inputs)]]
            for tensor, tile in zip([A, B, C], tiles, strict=False):
                T.copy(tensor, tile)
            for k, operation in enumerate(operations.values()):
                result = T.alloc_ub(shape, dtype)
                operation(*tiles, result)
                T.copy(result, Out[(k, *[0] * len(shape))])

    results = tw.compile(each, out_idx=-1, target=target)(*(inputs * 3)[:3])
    return dict(zip(operations, results, strict=True))


def check_each(target, cases, inputs, dtype, shape=None):
    """As `apply_each`, for {name: (operation, exactly the expected result)}."""
    results = apply_each(target, {k: v[0] for k, v in cases.items()}, inputs, dtype, shape)
    for name, (_, expected) in cases.items():
        expected = np.broadcast_to(expected, results[name].shape).astype(NUMPY[dtype])
        assert_equal(results[name], expected, name)
