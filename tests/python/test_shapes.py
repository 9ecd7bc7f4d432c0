import itertools

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as T
from support import assert_equal, blames, check_each, sample

each_width = pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "int64"])


def cornered(values, shape):
    return np.pad(values, [(0, n - m) for n, m in zip(shape, values.shape, strict=True)])


@each_width
def test_rearrangements_of_a_matrix(target, rng, dtype):
    a, b = sample(rng, (18, 38), dtype), sample(rng, (18, 38), dtype)
    index = rng.integers(0, 38, (18, 38), "int32")
    shape = (38, 76)
    woven = np.stack([a, b], -1).reshape(18, 76)
    cases = {
        "reshape": (lambda a, b, i, c: T.reshape(a, c[:36, :19]), a.reshape(36, 19)),
        "transpose": (lambda a, b, i, c: T.transpose(a, c[:, :18], [1, 0]), a.T),
        "flip rows": (lambda a, b, i, c: T.flip(a, c[:18, :38], 0), a[::-1]),
        "flip columns": (lambda a, b, i, c: T.flip(a, c[:18, :38], 1), a[:, ::-1]),
        "stack": (lambda a, b, i, c: T.concat(a, b, c[:36, :38], 0), np.vstack([a, b])),
        "join": (
            lambda a, b, i, c: T.concat(a, b[:, :5], c[:18, :43], 1),
            np.hstack([a, b[:, :5]]),
        ),
        "pad": (
            lambda a, b, i, c: T.pad(a, c, 7, [0, 6 / 2], [0, 4]),
            np.pad(a, [(0, 0), (3, 4)], constant_values=7),
        ),
        "gather": (lambda a, b, i, c: T.gather(a, c[:18, :38], i), np.take_along_axis(a, index, 1)),
        "interleave": (lambda a, b, i, c: T.interleave(a, b, c[:18, :]), woven),
        "deinterleave": (
            lambda a, b, i, c: T.deinterleave(a, c[:18, :19], c[:18, 19:38]),
            np.hstack([a[:, ::2], a[:, 1::2]]),
        ),
        "odd channel": (
            lambda a, b, i, c: T.deinterleave(a, c[:18, :19], index_mode="CHANNEL_1"),
            a[:, 1::2],
        ),
    }
    cases = {name: (case[0], cornered(case[1], shape)) for name, case in cases.items()}
    check_each(target, cases, [a, b, index], dtype, shape)


def test_size_is_the_extent_of_the_source(target, rng):
    a, b = sample(rng, (9, 12)), sample(rng, (9, 12))
    x, y, size = a[:3, :4], b[:3, :4], [3, 4]
    cases = {
        "transpose": (lambda a, b, c: T.transpose(a, c, [1, 0], size), x.T),
        "flip": (lambda a, b, c: T.flip(a[2, 3], c, 1, size), a[2:5, 6:2:-1]),
        "concat": (lambda a, b, c: T.concat(a, b, c, 0, size=size), np.vstack([x, y])),
        "pad": (
            lambda a, b, c: T.pad(a, c, 0.0, [2, 0], [1, 0], size),
            np.pad(x, [(2, 1), (0, 0)]),
        ),
        "interleave": (
            lambda a, b, c: T.interleave(a, b, c, size=size),
            np.stack([x, y], -1).reshape(3, 8),
        ),
        "deinterleave": (
            lambda a, b, c: T.deinterleave(a, c, index_mode="CHANNEL_0", size=size),
            x[:, ::2],
        ),
    }
    cases = {name: (case[0], cornered(case[1], a.shape)) for name, case in cases.items()}
    check_each(target, cases, [a, b], "float32")


def test_transpose_takes_every_permutation(target, rng):
    a = sample(rng, (3, 5, 7))
    cases = {
        str(order): (
            lambda a, c, p=order: T.transpose(a, c[tuple(slice(a.shape[i]) for i in p)], p),
            cornered(a.transpose(order), (7, 7, 7)),
        )
        for order in itertools.permutations(range(3))
    }
    check_each(target, cases, [a], "float32", (7, 7, 7))


def test_rearrangements_work_in_place(target, rng):
    a = sample(rng, (19, 19))
    cases = {
        "transpose": (lambda a, c: (T.copy(a, c), T.transpose(c, c, [1, 0])), a.T),
        "flip": (lambda a, c: (T.copy(a, c), T.flip(c, c, 1)), a[:, ::-1]),
        "reshape": (lambda a, c: (T.copy(a, c), T.reshape(c, c)), a),
    }
    check_each(target, cases, [a], "float32")


def test_arange_restarts_in_each_tile_and_takes_run_time_arguments(target):
    @T.prim_func
    def ramps(Out: T.Tensor((2, 6, 19), "float16"), step: T.int32):
        with T.Kernel(2, is_npu=True) as (cid, _):
            tile = T.alloc_ub((3, 19), "float16")
            strides = [1, 2]
            T.arange(tile, strides, offset=1)
            T.copy(tile, Out[0, cid * 3, 0])
            T.arange(tile, [step, -1], cid)
            T.copy(tile, Out[1, cid * 3, 0])

    i, j = np.indices((6, 19))
    expected = [1 + i % 3 + 2 * j, i // 3 + i % 3 * 50 - j]
    assert_equal(tw.compile(ramps, out_idx=0, target=target)(50), expected)


def test_pad_takes_amounts_that_vary_by_block(target, rng):
    @T.prim_func
    def padded(A: T.Tensor((2, 5)), Out: T.Tensor((3, 6, 5))):
        with T.Kernel(3, is_npu=True) as (cid, _):
            small, large = T.alloc_ub((2, 5), "float32"), T.alloc_ub((6, 5), "float32")
            T.copy(A, small)
            T.pad(small, large, -1.0, [cid, 0], [cid, 0])
            T.copy(large, Out[cid, 0, 0])

    a = sample(rng, (2, 5))
    expected = [cornered(np.pad(a, [(n, n), (0, 0)], constant_values=-1), (6, 5)) for n in range(3)]
    assert_equal(tw.compile(padded, out_idx=1, target=target)(a), expected)


@pytest.mark.parametrize("bad", [-1, 20])
def test_gather_faults_on_an_index_out_of_range(target, bad):
    @T.prim_func
    def pick(A: T.Tensor(20), Index: T.Tensor(20, "int32"), Out: T.Tensor(20)):
        T.gather(A, Out, Index)

    index = np.arange(20, dtype="int32")
    index[18] = bad
    with blames("T.gather(A, Out, Index)", str(bad), tw.KernelError):
        tw.compile(pick, out_idx=2, target=target)(np.ones(20, "float32"), index)
