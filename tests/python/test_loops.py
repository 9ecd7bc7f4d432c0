import math

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as T
from support import assert_equal, assert_ulps, blames, sample, wide


def test_a_parallel_loop_means_its_iterations_in_order(target, rng):
    @T.prim_func
    def ordered(
        A: T.Tensor(70, "int32"), Index: T.Tensor(70, "int32"), Out: T.Tensor((4, 70), "int32")
    ):
        with T.Kernel(1, is_npu=True):
            running = T.alloc_ub(70, "int32")
            T.copy(A, running)
            for i in T.Parallel(69):
                running[i + 1] += running[i]
            T.copy(running, Out[0, :])
            for i in T.Parallel(70):
                Out[1, Index[i]] += A[i]
            for i in T.Parallel(70):
                Out[2, Index[i]] = A[i]
            for i in T.Parallel(70):
                Out[3, i] = A[Index[69 - i]]

    a, index = sample(rng, 70, "int32"), rng.integers(0, 9, 70, "int32")
    expected = np.zeros((4, 70), "int32")
    expected[0], expected[3] = a.cumsum(dtype="int32"), a[index[::-1]]
    np.add.at(expected[1], index, a)
    for i in range(70):
        expected[2, index[i]] = a[i]
    assert_equal(tw.compile(ordered, out_idx=2, target=target)(a, index), expected)


def test_a_parallel_loop_keeps_the_row_pitch_of_a_wider_tile(target, rng):
    @T.prim_func
    def widen(A: T.Tensor((9, 4)), Out: T.Tensor((9, 8))):
        with T.Kernel(1, is_npu=True):
            narrow, broad = T.alloc_ub((9, 4), "float32"), T.alloc_ub((9, 8), "float32")
            T.copy(A, narrow)
            T.clear(broad)
            for i, j in T.Parallel(9, 4):
                broad[i, j] = narrow[i, j]
            T.copy(broad, Out)

    a = sample(rng, (9, 4))
    assert_equal(tw.compile(widen, out_idx=1, target=target)(a), np.pad(a, [(0, 0), (0, 4)]))


def test_a_parallel_loop_may_hold_branches_and_serial_loops(target, rng):
    @T.prim_func
    def pool(A: T.Tensor((5, 37)), Out: T.Tensor((5, 37))):
        for i, j in T.Parallel(5, 37):
            Out[i, j] = A[i, j]
            for k in T.serial(-1, 2):
                if 0 <= j + k < 37 and A[i, j + k] > Out[i, j]:
                    Out[i, j] = A[i, j + k]

    a = sample(rng, (5, 37))
    padded = np.pad(a, [(0, 0), (1, 1)], mode="edge")
    expected = np.max([padded[:, :-2], a, padded[:, 2:]], 0)
    assert_equal(tw.compile(pool, out_idx=1, target=target)(a), expected)


def test_every_kind_of_loop_runs_the_iterations_of_range(target, rng):
    @T.prim_func
    def visit(
        A: T.Tensor((12, 20), "int32"),
        Out: T.Tensor((8, 20), "int32"),
        start: T.int32,
        stop: T.int32,
        step: T.int32,
    ):
        with T.Kernel(1, is_npu=True):
            loops = [
                T.Pipelined(start, stop, num_stages=3),
                T.serial(start, stop),
                T.unroll(start, stop),
                T.vectorized(start, stop),
                range(start, stop, 3),
                range(stop - 1, start - 1, -2),
                range(start, stop, step),
                range(9, 2, -3),
            ]
            for row, loop in enumerate(loops):
                tile, total = T.alloc_ub(20, "int32"), T.alloc_ub(20, "int32")
                for i in loop:
                    T.copy(A[i, 0], tile)
                    T.vmul(total, 3, total)
                    T.vadd(total, tile, total)
                T.copy(total, Out[row, :])

    kernel = tw.compile(visit, out_idx=1, target=target)
    a = sample(rng, (12, 20), "int32")
    for start, stop, step in [(0, 12, 5), (3, 4, 1), (2, 9, 2), (5, 5, 1), (8, 1, -3)]:
        ranges = [range(start, stop)] * 4 + [range(start, stop, 3), range(stop - 1, start - 1, -2)]
        expected = np.zeros((8, 20), "int32")
        for row, indices in enumerate([*ranges, range(start, stop, step), range(9, 2, -3)]):
            for i in indices:
                expected[row] = expected[row] * 3 + a[i]
        assert_equal(kernel(a, start, stop, step), expected)


def test_loop_bounds_can_be_loaded(target, rng):
    @T.prim_func
    def segments(A: T.Tensor(50, "int64"), Ends: T.Tensor(5, "int32"), Out: T.Tensor(4, "int64")):
        with T.Kernel(4) as segment:
            total = T.alloc_var("int64")
            for i in T.serial(Ends[segment], Ends[segment + 1]):
                total += A[i]
            Out[segment] = total

    a, ends = rng.integers(0, 2**40, 50), np.array([0, 7, 7, 30, 50], "int32")
    expected = [a[ends[i] : ends[i + 1]].sum() for i in range(4)]
    assert_equal(tw.compile(segments, out_idx=2, target=target)(a, ends), expected)


def test_grids_yield_their_indices_and_launches_run_in_order(target):
    @T.prim_func
    def indices(A: T.Tensor((2, 3, 4), "int32"), B: T.Tensor((2, 3, 4), "int32")):
        with T.Kernel(4, 3, 2, threads=128) as (x, y, z):
            A[z, y, x] += z * 12 + y * 4 + x
        with T.Kernel(2, is_npu=True) as (cid, vid):
            for i, j in T.grid(3, 4):
                B[cid, i, j] += A[1 - cid, i, j] + 100 * vid

    a, b = tw.compile(indices, out_idx=[0, 1], target=target)()
    assert_equal(a, np.arange(24).reshape(2, 3, 4))
    assert_equal(b, a[::-1])


def test_integer_division_floors_and_casts_truncate(target, rng):
    @T.prim_func
    def scalars(
        A: T.Tensor(37, "int32"),
        B: T.Tensor(37, "int32"),
        X: T.Tensor(37),
        Out: T.Tensor((12, 37), "int32"),
    ):
        for i in T.Parallel(37):
            a, b = A[i], B[i]
            values = [a // b, a % b, T.floordiv(i - 9, 4), T.floormod(i - 9, 4), T.ceildiv(a, 7)]
            values += [X[i], T.cast(X[i], "int32"), T.Cast("int32", X[i]), X[i].astype("int32")]
            values += [T.reinterpret("int32", X[i]), T.clamp(a, -5, 9), (a >> 1 ^ b << 2) & ~a | 1]
            for row, value in enumerate(values):
                Out[row, i] = value

    a, b = rng.integers(-99, 99, 37, "int32"), rng.integers(-9, 9, 37, "int32") | 1
    x, i = sample(rng, 37) * 9, np.arange(37)
    expected = [a // b, a % b, (i - 9) // 4, (i - 9) % 4, -(-a // 7), *[np.trunc(x)] * 4]
    expected += [x.view("int32"), a.clip(-5, 9), (a >> 1 ^ b << 2) & ~a | 1]
    assert_equal(tw.compile(scalars, out_idx=3, target=target)(a, b, x), expected)


def test_scalar_functions_need_no_launch(target, rng):
    references = {
        T.abs: np.abs,
        T.exp: np.exp,
        T.exp2: np.exp2,
        T.log: np.log,
        T.log2: np.log2,
        T.sqrt: np.sqrt,
        T.rsqrt: lambda x: x**-0.5,
        T.sigmoid: lambda x: 1 / (1 + np.exp(-x)),
        T.tanh: np.tanh,
        T.erf: np.vectorize(math.erf),
        T.sin: np.sin,
        T.cos: np.cos,
        T.floor: np.floor,
        T.ceil: np.ceil,
        T.trunc: np.trunc,
        T.nearbyint: np.rint,
        T.round: lambda x: np.floor(x + 0.5),
        (lambda x: T.pow(x, x)): lambda x: x**x,
    }

    @T.prim_func
    def in_place(A: T.Tensor((len(references), 37))):
        for row, function in enumerate(references):
            for i in T.Parallel(37):
                A[row, i] = function(A[row, i])

    x = np.append(rng.uniform(0.1, 5, 36), 2.5).astype("float32")
    a = np.tile(x, (len(references), 1))
    tw.compile(in_place, target=target)(a)
    for result, (function, reference) in zip(a, references.items(), strict=True):
        assert_ulps(result, reference(wide(x)), 4, function.__name__)


def test_only_the_chosen_arm_reads_memory(target, rng):
    @T.prim_func
    def shifted(A: T.Tensor(37), Out: T.Tensor((2, 37))):
        for i in T.Parallel(37):
            Out[0, i] = T.if_then_else(i < 30, A[i + 7], -1)
            Out[1, i] = A[i - 7] if i >= 7 else 0.5

    a = sample(rng, 37)
    expected = [np.append(a[7:], [-1] * 7), np.append([0.5] * 7, a[:30])]
    assert_equal(tw.compile(shifted, out_idx=1, target=target)(a), expected)


@pytest.mark.parametrize("bad", [-1, 37, 2**31 - 1])
def test_an_index_out_of_range_faults_at_its_line_and_writes_nothing_outside(target, bad):
    @T.prim_func
    def scatter(Index: T.Tensor(37, "int32"), Out: T.Tensor(37)):
        for i in T.Parallel(37):
            Out[Index[i]] = 1

    index, memory = np.arange(37, dtype="int32"), np.zeros(39, "float32")
    index[20] = bad
    with blames("Out[Index[i]] = 1", f"{bad}.*Out|Out.*{bad}", tw.KernelError):
        tw.compile(scatter, target=target)(index, memory[1:-1])
    assert memory[0] == memory[-1] == 0


def test_a_kernel_that_only_passes_writes_nothing(target):
    M = T.symbolic("M")

    @T.prim_func
    def idle(A: T.Tensor(M)):
        """A docstring is allowed."""
        with T.Kernel(T.ceildiv(M, 8), is_npu=True) as (_, _):
            pass

    a = np.ones(20, "float32")
    assert tw.compile(idle, target=target)(a) is None
    assert_equal(a, np.ones(20))
