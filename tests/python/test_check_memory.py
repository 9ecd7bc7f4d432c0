"""The sizes of scratch here are those that Huawei's bishengir-compile 1.2.0 plans."""

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as T
from checking import SINGLE_BUFFERS, assert_clean, checked, inputs_of, only
from tilewright import samples
from tilewright.frontend.context import Context

pytestmark = pytest.mark.any_isa
KIB = 1024


def peaks(report):
    return {peak.space: peak.bytes for peak in report.peaks}


def add(rows, steps=1, stages=0):
    shape = (steps * rows, 128)

    @T.prim_func
    def main(A: T.Tensor(shape), B: T.Tensor(shape), C: T.Tensor(shape)):
        with T.Kernel(1, is_npu=True):
            for i in T.Pipelined(steps, num_stages=stages):
                a = T.alloc_ub((rows, 128), "float32")
                b = T.alloc_ub((rows, 128), "float32")
                c = T.alloc_ub((rows, 128), "float32")
                T.copy(A[i * rows, 0], a)
                T.copy(B[i * rows, 0], b)
                T.vadd(a, b, c)
                T.copy(c, C[i * rows, 0])

    return main


def test_tiles_fit_up_to_the_last_byte_with_the_result_over_an_input():
    report = checked(add(192))
    assert report.ok and peaks(report) == {"ub": 192 * KIB}
    assert [(m.name, m.space, m.bytes) for m in report.memory] == [
        (n, "ub", 96 * KIB) for n in "abc"
    ]


def test_an_overflow_lists_the_buffers_and_a_shape_that_fits():
    finding = only(checked(add(193)), "capacity", "a = T.alloc_ub")
    for part in (
        "197,632 bytes of UB",
        "196,608",
        "98,816  b (193, 128) float32",
        "a as (96, 128)",
    ):
        assert part in finding.message
    assert checked(add(193), chip="950").ok


def test_an_overflow_names_the_factorys_arguments_that_fit_and_leave_the_problem_alone():
    kernel = samples.matmul(512, 512, 512, "float16")
    finding = only(tw.check(kernel, *inputs_of(kernel)), "capacity", "c = T.alloc_fragment")
    assert finding.message.endswith("fits with block_M=128 or with block_N=128")
    assert tw.check(samples.matmul(512, 512, 512, "float16", block_M=128), *inputs_of(kernel)).ok


def test_a_loop_doubles_what_it_copies_unless_that_is_switched_off():
    assert peaks(checked(add(32, steps=4))) == {"ub": 96 * KIB}
    assert peaks(checked(add(32, steps=4), pass_configs=SINGLE_BUFFERS)) == {"ub": 32 * KIB}
    staged = checked(add(32, steps=4, stages=3)).memory
    assert [(m.copies, m.bytes) for m in staged] == [(3, 48 * KIB), (3, 48 * KIB), (2, 32 * KIB)]


def test_stages_that_do_not_fit_are_given_up_with_a_warning():
    report = checked(add(128, steps=4, stages=2))
    assert report.ok and {tile.copies for tile in report.memory} == {1}
    assert any(f.kind == "capacity" and "393,216" in f.message for f in report.findings)


def test_a_reductions_hidden_scratch_can_be_what_overflows():
    @T.prim_func
    def main(X: T.Tensor((64, 640)), Y: T.Tensor((64, 1))):
        with T.Kernel(1, is_npu=True):
            x = T.alloc_ub((64, 640), "float32")
            y = T.alloc_ub((64, 1), "float32")
            T.copy(X, x)
            T.reduce_sum(x, y, dim=1)
            T.copy(y, Y)

    finding = only(checked(main), "capacity", "x = T.alloc_ub")
    assert "81,920  scratch to reduce" in finding.message and "(estimate)" in finding.message


@pytest.mark.parametrize("carried", [False, True])
def test_tiles_share_room_unless_one_has_to_last_round_a_loop(carried):
    @T.prim_func
    def main(X: T.Tensor((4, 200, 128)), Y: T.Tensor((4, 200, 128))):
        with T.Kernel(1, is_npu=True):
            first = T.alloc_ub((200, 128), "float32")
            second = T.alloc_ub((200, 128), "float32")
            if carried:
                T.clear(first)
            for i in T.serial(2):
                if not carried:
                    T.clear(first)
                T.copy(first, Y[2 * i, 0, 0])
                T.copy(X[i, 0, 0], second)
                T.copy(second, Y[2 * i + 1, 0, 0])

    assert peaks(checked(main)) == {"ub": (200 if carried else 100) * KIB}


def test_matrix_tiles_are_placed_by_their_use_and_rounded_up_to_fractals():
    kernel = samples.matmul(100, 100, 100, "float16", 20, 50, 40)
    memory = {
        m.name: (m.space, m.bytes // m.copies) for m in tw.check(kernel, *inputs_of(kernel)).memory
    }
    assert memory["a"] == ("l1", 32 * 48 * 2) and memory["b"] == ("l1", 48 * 64 * 2)
    assert memory["c"] == ("l0c", 32 * 64 * 4)
    assert {space for space, _ in memory.values()} == {"l1", "l0a", "l0b", "l0c"}


@pytest.mark.parametrize(("place", "kib"), [(T.alloc_shared, 32), (T.alloc_ub, 64)])
def test_the_two_vector_cores_share_only_tiles_that_are_left_to_the_compiler(place, kib):
    @T.prim_func
    def main(A: T.Tensor((128, 128), "float16"), C: T.Tensor((128, 128))):
        a = T.alloc_shared((128, 128), "float16")
        sums = T.alloc_fragment((128, 128), "float32")
        c = place((128, 128), "float32")
        T.copy(A, a)
        T.gemm(a, a, sums, initC=True)
        T.copy(sums, c)
        T.vexp(c, c)
        T.copy(c, C)

    report = checked(main)
    assert report.ok and peaks(report)["ub"] == kib * KIB


def test_a_tile_takes_its_size_from_the_call():
    n = T.symbolic("n")

    @T.prim_func
    def main(X: T.Tensor(n), Y: T.Tensor(n)):
        row = T.alloc_ub(n, "float32")
        T.copy(X, row)
        T.copy(row, Y)

    assert checked(main, np.ones(49152, "float32"), out_idx=-1).ok
    only(checked(main, np.ones(49153, "float32"), out_idx=-1), "capacity", "row = ")


def test_an_alias_takes_no_room_and_shares_what_is_written(monkeypatch):
    monkeypatch.setattr(Context, "is_expert", staticmethod(lambda: True))

    @T.prim_func
    def main(X: T.Tensor((320, 128)), Y: T.Tensor(320 * 128)):
        with T.Kernel(1, is_npu=True):
            matrix = T.alloc_ub((320, 128), "float32")
            flat = T.alloc_ub(320 * 128, "float32")
            T.reshape(matrix, flat)
            T.copy(X, matrix)
            flat[3] = matrix[0, 4]
            T.copy(flat, Y)

    report = checked(main)
    assert_clean(report)
    assert [(tile.name, tile.bytes) for tile in report.memory] == [("matrix", 160 * KIB)]
