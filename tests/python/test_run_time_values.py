"""Sizes and scalars that are known only to a call, at their extremes."""

import sys

import numpy as np
import pytest
import torch

import tilewright as tw
import tilewright.language as T

M, N, K = T.symbolic("M"), T.symbolic("N"), T.symbolic("K")


def test_a_loaded_extent_sizes_no_scratch_tile_by_its_dtype(target, rng):
    @T.prim_func
    def main(
        X: T.Tensor((M, N)),
        W: T.Tensor((N, 8)),
        n: T.Tensor(1, "int32"),
        sums: T.Tensor((1, N)),
        product: T.Tensor((M, 8)),
    ):
        T.reduce_sum(X[:, 0 : n[0]], sums[:, 0 : n[0]], dim=0)
        T.gemm(X[:, 0 : n[0]], W[0 : n[0], :], product, initC=True)

    x, w = (rng.integers(-4, 5, shape).astype("float32") for shape in ((5, 40), (40, 8)))
    sums, product = tw.compile(main, [3, 4], target)(x, w, np.array([33], "int32"))
    np.testing.assert_array_equal(sums[0], np.r_[x.sum(0)[:33], np.zeros(7)])
    np.testing.assert_array_equal(product, x[:, :33] @ w[:33])


def test_a_hash_of_the_index_wraps(target):
    @T.prim_func
    def main(out: T.Tensor(100, "int64")):
        for i in T.Parallel(100):
            a = (i + 1) * 1103515245
            out[i] = ((a ^ (a >> 7)) * 1103515245 + 12345) % 5

    a = np.arange(1, 101) * 1103515245
    expected = ((a ^ (a >> 7)) * 1103515245 + 12345) % 5
    np.testing.assert_array_equal(tw.compile(main, 0, target)(), expected)


def test_an_index_that_overflows_to_a_negative_is_caught(target):
    @T.prim_func
    def main(X: T.Tensor(64), out: T.Tensor(64)):
        for i in T.Parallel(64):
            out[i] = X[T.min(((i + 1) * 1103515245 & 0xFFFFFFFFFFFF) * 1103515245, 63)]

    with pytest.raises(tw.KernelError, match="out of range"):
        tw.compile(main, 1, target)(np.zeros(64, "float32"))


@pytest.mark.parametrize("limit", [sys.maxsize, -sys.maxsize - 1, 20])
def test_a_comparison_with_an_extreme_scalar(target, limit):
    @T.prim_func
    def main(X: T.Tensor(50), n: T.int64, out: T.Tensor(50)):
        for j in T.Parallel(50):
            out[j] = T.if_then_else(j <= n, X[j], 0.0)

    result = tw.compile(main, 2, target)(np.ones(50, "float32"), limit)
    np.testing.assert_array_equal(result, np.arange(50) <= limit)


def test_a_scalar_wider_than_the_tile_keeps_its_value(target):
    @T.prim_func
    def main(
        X: T.Tensor(3, "uint8"),
        n: T.int32,
        less: T.Tensor(3, "bool"),
        total: T.Tensor(3, "int32"),
        bits: T.Tensor(3, "int32"),
    ):
        T.vcmp(X, n, less, "lt")
        T.vadd(X, n, total)
        T.vor(X, 256, bits)

    results = tw.compile(main, [2, 3, 4], target)(np.array([1, 100, 255], "uint8"), 300)
    assert [r.tolist() for r in results] == [[True] * 3, [301, 400, 555], [257, 356, 511]]


def test_abs_reductions_widen_first(target):
    @T.prim_func
    def main(X: T.Tensor((1, 4), "int8"), total: T.Tensor((1, 1), "int32")):
        T.reduce_abssum(X, total)

    assert tw.compile(main, 1, target)(np.array([[-128, 1, 2, 3]], "int8")).item() == 134


def test_ceildiv_by_a_negative_rounds_up(target):
    @T.prim_func
    def main(a: T.int32, b: T.int32, out: T.Tensor(1, "int64")):
        out[0] = T.ceildiv(a, b)

    kernel = tw.compile(main, 2, target)
    assert [kernel(a, b).item() for a, b in ((4, -2), (5, -2), (5, 2), (-5, 2))] == [-2, -2, 3, -2]


@pytest.mark.parametrize(
    "operation",
    [
        lambda x, y, out: T.vadd(x, y, out),
        lambda x, y, out: T.copy(y, out),
        lambda x, y, out: T.gemm(x, y, out),
        lambda x, y, out: T.concat(x, y, out, dim=0),
    ],
)
def test_whole_dimensions_that_differ_are_a_fault(target, operation):
    @T.prim_func
    def main(X: T.Tensor((M, N)), Y: T.Tensor((K, N)), out: T.Tensor((M, N))):
        operation(X, Y, out)

    with pytest.raises(tw.KernelError, match=r"test_run_time_values.py:\d+: this operation pairs"):
        tw.compile(main, 2, target)(np.ones((3, 5), "float32"), np.ones((1, 5), "float32"))


def test_a_scattered_atomic_add_checks_its_index(target):
    @T.prim_func
    def main(X: T.Tensor(1), where: T.int32, out: T.Tensor(4)):
        T.atomic_add(out[where], X[0])

    kernel = tw.compile(main, 2, target)
    assert kernel(np.ones(1, "float32"), 3).tolist() == [0, 0, 0, 1]
    with pytest.raises(tw.KernelError, match="index 4 is out of range"):
        kernel(np.ones(1, "float32"), 4)


def test_an_unused_read_is_still_checked(target):
    @T.prim_func
    def main(X: T.Tensor(4), where: T.int32):
        _unused = X[where] + 1

    with pytest.raises(tw.KernelError, match="index 4 is out of range"):
        tw.compile(main, target=target)(np.ones(4, "float32"), 4)


def test_a_slice_does_not_count_from_the_end():
    with pytest.raises(tw.CompileError, match="do not count from the end"):

        @T.prim_func
        def main(X: T.Tensor(N), out: T.Tensor(2)):
            T.copy(X[-2:], out)


def test_autograd_notices_an_overwritten_tensor(target):
    @T.prim_func
    def main(X: T.Tensor(4)):
        T.clear(X)

    weight, saved = torch.ones(4, requires_grad=True), torch.ones(4)
    loss = (weight * saved).sum()
    tw.compile(main, target=target)(saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
