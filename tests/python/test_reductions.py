import numpy as np
import pytest

import tilewright as tw
import tilewright.language as T
from support import NUMPY, apply_each, assert_equal, assert_ulps, check_each, sample, wide


def eighths(rng, shape, dtype):
    """Values whose sums are exact in float32, whatever their order."""
    whole = rng.integers(-100, 100, shape)
    return (whole / 8 if "float" in dtype else whole).astype(NUMPY[dtype])


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "float64", "int32"])
@pytest.mark.parametrize("dim", [0, -1])
def test_reductions_keep_the_rank(target, rng, dtype, dim):
    a = eighths(rng, (19, 37), dtype)
    x = wide(a)
    old = eighths(rng, x.sum(dim, keepdims=True).shape, dtype)

    def along(function, values=x):
        return function(values, dim, keepdims=True)

    def fresh(function):
        return lambda a, old, c: (T.copy(old, c), function(a, c, dim))

    def joined(function):
        return lambda a, old, c: (T.copy(old, c), function(a, c, dim, clear=False))

    cases = {
        "sum": (fresh(T.reduce_sum), along(np.sum)),
        "max": (fresh(T.reduce_max), along(np.max)),
        "min": (fresh(T.reduce_min), along(np.min)),
        "abssum": (fresh(T.reduce_abssum), along(np.sum, abs(x))),
        "absmax": (fresh(T.reduce_absmax), along(np.max, abs(x))),
        "sum on": (joined(T.reduce_sum), along(np.sum) + wide(old)),
        "max on": (joined(T.reduce_max), np.maximum(along(np.max), wide(old))),
        "min on": (joined(T.reduce_min), np.minimum(along(np.min), wide(old))),
    }
    check_each(target, cases, [a, old], dtype, old.shape)


@pytest.mark.parametrize("dims", [[1], [0, 2], [0, 1, 2]])
def test_integer_reductions_take_any_set_of_axes(target, rng, dims):
    a = sample(rng, (3, 5, 21), "int32") | 1
    a[1], a[:, 2], a[2, 3, 4] = 0, 0, 0
    references = {
        "sum": np.add,
        "prod": np.multiply,
        "xori": np.bitwise_xor,
        "ori": np.bitwise_or,
        "any": np.logical_or,
        "all": np.logical_and,
        "max_with_index_left": np.maximum,
        "min_with_index_right": np.minimum,
    }
    cases = {
        mode: (
            lambda a, c, m=mode: T.reduce(a, c, dims, m),
            f.reduce(a, tuple(dims), keepdims=True),
        )
        for mode, f in references.items()
    }
    check_each(target, cases, [a], "int32", cases["sum"][1].shape)


def test_a_long_half_sum_is_accumulated_in_float32(target, rng):
    a = rng.uniform(0, 1, (2, 5001)).astype("float16")
    result = apply_each(target, {"sum": T.reduce_sum}, [a], "float16", (2, 1))["sum"]
    assert_ulps(result, wide(a).sum(1, keepdims=True), 0.6)


def test_maxima_and_minima_propagate_nan(target, rng):
    a = sample(rng, (5, 37))
    a[0, 0] = a[1, 20] = a[2, 36] = np.nan
    a[3] = -np.inf
    cases = {"max": (T.reduce_max, a.max(1)), "min": (T.reduce_min, a.min(1))}
    check_each(target, cases, [a], "float32", (5,))


def test_size_and_slices_limit_a_reduction(target, rng):
    a = eighths(rng, (5, 37), "float32")
    part = np.zeros((5, 1))
    part[:3, 0] = a[:3, :20].sum(1)
    cases = {
        "size": (lambda a, c: T.reduce_sum(a, c, 1, size=[3, 20]), part),
        "slices": (lambda a, c: T.reduce_sum(a[:3, :20], c[:3, :]), part),
    }
    check_each(target, cases, [a], "float32", (5, 1))


def test_an_absolute_reduction_leaves_its_source(target, rng):
    a = sample(rng, (5, 37))

    def reduce_then_copy(a, c):
        T.reduce_absmax(a, T.alloc_ub((5, 1), "float32"))
        T.copy(a, c)

    check_each(target, {"source": (reduce_then_copy, a)}, [a], "float32")


def test_a_reduced_column_is_stored_without_touching_its_neighbours(target, rng):
    @T.prim_func
    def row_sums(A: T.Tensor((16, 128)), Out: T.Tensor((16, 3))):
        with T.Kernel(1, is_npu=True):
            tile, sums = T.alloc_ub((16, 128), "float32"), T.alloc_ub((16, 1), "float32")
            T.copy(A, tile)
            T.reduce_sum(tile, sums)
            T.copy(sums, Out[0, 1])

    a, out = eighths(rng, (16, 128), "float32"), sample(rng, (16, 3))
    expected = out.copy()
    expected[:, 1] = a.sum(1)
    tw.compile(row_sums, target=target)(a, out)
    assert_equal(out, expected)


@pytest.mark.parametrize("dtype", ["float32", "float16", "int64"])
def test_cumsum_runs_along_either_axis_in_either_direction(target, rng, dtype):
    a = eighths(rng, (7, 37), dtype)
    x = wide(a)
    cases = {
        "down": (T.cumsum, x.cumsum(0)),
        "across": (lambda a, c: T.cumsum(a, c, dim=1), x.cumsum(1)),
        "up": (lambda a, c: T.cumsum(a, c, reverse=True), x[::-1].cumsum(0)[::-1]),
        "back": (lambda a, c: T.cumsum(a, c, -1, True), x[:, ::-1].cumsum(1)[:, ::-1]),
        "in place": (lambda a, c: (T.copy(a, c), T.cumsum(c, dim=1)), x.cumsum(1)),
    }
    check_each(target, cases, [a], dtype)


def test_softmax_over_a_symbolic_number_of_rows_and_columns(target, rng):
    M, N = T.dynamic("M N")

    @T.prim_func
    def softmax(A: T.Tensor((M, N)), B: T.Tensor((M, N))):
        with T.Kernel(T.ceildiv(M, 4), is_npu=True) as (cid, _):
            rows = T.alloc_shared((4, N), "float32")
            column = T.alloc_shared((4, 1), "float32")
            T.copy(A[cid * 4, 0], rows)
            T.reduce_max(rows, column)
            T.vsub(rows, column, rows)
            T.vexp(rows, rows)
            T.reduce_sum(rows, column)
            T.vdiv(rows, column, rows)
            T.copy(rows, B[cid * 4, 0])

    kernel = tw.compile(softmax, out_idx=1, target=target)
    for shape in [(1, 1), (7, 129), (13, 1000)]:
        a = sample(rng, shape)
        exact = np.exp(wide(a)) / np.exp(wide(a)).sum(1, keepdims=True)
        np.testing.assert_allclose(kernel(a), exact, rtol=5e-6)
