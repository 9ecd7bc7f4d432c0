"""What test_check_mutants.py does not reach: messages, limits, and how the chips differ."""

import numpy as np
import pytest

import tilewright.language as T
from checking import BY_HAND, assert_clean, assert_names, checked, line_of, only

pytestmark = pytest.mark.any_isa


def pipeline(
    steps=4, *, signal=True, reply=True, set_on="PIPE_FIX", wait_on="PIPE_MTE2", first_id=0
):
    @T.prim_func
    def main(
        X: T.Tensor((steps, 16, 16)), Work: T.Tensor((2, 16, 16)), Y: T.Tensor((steps, 16, 16))
    ):
        with T.Kernel(1, is_npu=True) as (_, vid):
            with T.Scope("Cube"):
                x = T.alloc_L1((16, 16), "float32")
                c = T.alloc_L0C((16, 16), "float32")
                for i in T.serial(steps):
                    T.copy(X[i, 0, 0], x)
                    T.gemm(x, x, c, initC=True)
                    if reply and i >= 2:
                        with T.rs("PIPE_FIX"):
                            T.sync_block_wait(first_id + 1)
                    T.copy(c, Work[i % 2, 0, 0])
                    if signal:
                        with T.rs(set_on):
                            T.sync_block_set(first_id)
            with T.Scope("Vector"):
                y = T.alloc_ub((8, 16), "float32")
                for i in T.serial(steps):
                    if signal:
                        with T.rs(wait_on):
                            T.sync_block_wait(first_id)
                    T.copy(Work[i % 2, vid * 8, 0], y)
                    if reply and i + 2 < steps:
                        with T.rs("PIPE_MTE2"):
                            T.sync_block_set(first_id + 1)
                    T.copy(y, Y[i, vid * 8, 0])

    return main


@pytest.mark.parametrize("chip", ["910b", "a3", "950"])
def test_a_long_pipeline_with_replies_is_clean(chip):
    assert_clean(checked(pipeline(40), chip=chip))


@pytest.mark.parametrize("fault", [{"signal": False}, {"set_on": "PIPE_M"}])
def test_a_hand_over_without_a_signal_on_its_pipe_names_both_lines_once(fault):
    finding = only(checked(pipeline(2, **fault)), "race", "T.copy(Work[")
    assert_names(finding, "T.copy(c, Work[")
    assert 'T.rs("PIPE_FIX")' in finding.message and finding.count > 1


def test_slots_with_no_reply_are_reused_too_early_and_overflow_the_counter_at_sixteen():
    finding = only(checked(pipeline(15, reply=False)), "race", "T.copy(Work[")
    assert "reused too early" in finding.message
    findings = checked(pipeline(16, reply=False)).findings
    assert {(f.kind, line_of(f).strip()) for f in findings if f.severity == "error"} == {
        ("flag", "T.sync_block_set(first_id)"),
        ("race", "T.copy(Work[i % 2, vid * 8, 0], y)"),
    }


def test_a_wait_holds_the_whole_core_except_on_the_950():
    assert_clean(checked(pipeline(2, wait_on="PIPE_MTE3")))
    only(checked(pipeline(2, wait_on="PIPE_MTE3"), chip="950"), "race", "T.copy(Work[")


@pytest.mark.parametrize(
    ("number", "severities"), [(13, set()), (15, {"warning"}), (16, {"error"}), (-1, {"error"})]
)
def test_ids_between_cores_end_at_fifteen_and_the_last_two_are_reserved(number, severities):
    findings = checked(pipeline(2, first_id=number)).findings
    assert {finding.severity for finding in findings if finding.kind == "flag"} == severities


def test_a_counter_overflows_even_where_the_waits_happen_to_keep_up():
    @T.prim_func
    def main(X: T.Tensor(1)):
        with T.Kernel(1, is_npu=True):
            for _ in T.serial(16):
                with T.Scope("Vector"):
                    T.sync_block_set(0)
                    T.subblock_barrier(1)
                with T.Scope("Cube"):
                    T.sync_block_wait(0)

    only(checked(main), "flag", "T.sync_block_set(0)")


def test_a_deadlock_is_reported_and_not_raised_and_the_rest_is_said_to_be_unchecked():
    @T.prim_func
    def main(X: T.Tensor(1)):
        with T.Kernel(1, is_npu=True):
            with T.Scope("Cube"):
                T.sync_block_wait(0)
                T.sync_block_set(1)
            with T.Scope("Vector"):
                T.sync_block_wait(1)
                T.sync_block_set(0)

    report = checked(main)
    finding = only(report, "deadlock", "T.sync_block_wait(0)")
    assert f"{finding.file}:{finding.line + 3}: Vector 0 waits" in finding.message
    assert "all that follows" in report.not_checked[0]


@pytest.mark.parametrize(
    ("blocks", "skipping", "ok"), [(48, -1, True), (49, -1, False), (4, 2, False)]
)
def test_a_barrier_needs_every_block_to_run_at_once_and_to_come(blocks, skipping, ok):
    @T.prim_func
    def main(X: T.Tensor(1)):
        with T.Kernel(blocks, is_npu=True) as (cid, _):
            if cid != skipping:
                T.block_barrier(0)

    assert_clean(checked(main)) if ok else only(checked(main), "deadlock", "T.block_barrier")


def everyone_writes(varying, mixed):
    @T.macro
    def body(X, Y, who):
        x = T.alloc_ub(64, "float32")
        T.copy(X, x)
        T.vadd(x[40:48], who * varying, x[40:48])
        T.copy(x, Y)
        T.copy(Y, x)

    @T.prim_func
    def main(X: T.Tensor(64), Y: T.Tensor(64)):
        with T.Kernel(1 if mixed else 3, is_npu=True) as (cid, vid):
            if mixed:
                with T.Scope("Vector"):
                    body(X, Y, vid)
            else:
                body(X, Y, cid)

    return main


@pytest.mark.parametrize("mixed", [False, True])
def test_writes_to_one_place_race_only_if_their_values_differ(mixed):
    assert_clean(checked(everyone_writes(0, mixed)))
    report = checked(everyone_writes(1, mixed))
    assert not report.ok and {finding.kind for finding in report.findings} == {"race"}
    assert ("Vector 1 of block 0" if mixed else "block 1") + " writes Y[40]" in str(report)


def test_a_second_write_races_with_another_block_even_if_the_first_was_equal():
    @T.prim_func
    def main(Y: T.Tensor(1, "int32")):
        with T.Kernel(2, is_npu=True) as (cid, _):
            Y[0] = 7
            if cid == 1:
                Y[0] = 8

    assert_names(only(checked(main), "race", "Y[0] = 8"), "Y[0] = 7")


@pytest.mark.parametrize("peek", [False, True])
def test_atomic_additions_race_with_a_read_but_not_with_each_other(peek):
    @T.prim_func
    def main(X: T.Tensor((4, 8)), Y: T.Tensor(8)):
        with T.Kernel(4, is_npu=True) as (cid, _):
            x = T.alloc_ub(8, "float32")
            T.copy(X[cid, 0], x)
            T.atomic_add(Y, x)
            if peek and cid == 0:
                T.copy(Y, x)

    assert_names(only(checked(main), "race", "(Y, x)"), "(Y, x)") if peek else assert_clean(
        checked(main)
    )


@pytest.mark.parametrize(("places", "ok"), [([2, 0, 1], True), ([2, 0, 2], False)])
def test_a_scatter_races_for_the_indices_that_it_is_given(places, ok):
    @T.prim_func
    def main(Places: T.Tensor(3, "int32"), Y: T.Tensor(3, "int32")):
        with T.Kernel(3, is_npu=True) as (cid, _):
            places = T.alloc_ub(3, "int32")
            T.copy(Places, places)
            Y[places[cid]] = cid

    output = np.full(3, -1, "int32")
    report = checked(main, np.array(places, "int32"), output)
    assert report.ok == ok and "other shapes and data" in report.not_checked
    assert (output == -1).all()


def test_a_second_launch_may_read_what_any_block_of_the_first_wrote():
    @T.prim_func
    def main(Y: T.Tensor(4), Z: T.Tensor(4)):
        with T.Kernel(4, is_npu=True) as (cid, _):
            Y[cid] = cid
        with T.Kernel(4, is_npu=True) as (cid, _):
            Z[cid] = Y[3 - cid]

    assert_clean(checked(main))


@pytest.mark.parametrize("barrier", [False, True])
def test_pipes_need_flags_only_where_automatic_synchronisation_is_off(barrier):
    @T.prim_func
    def main(X: T.Tensor(64), Y: T.Tensor(64)):
        x = T.alloc_ub(64, "float32")
        with T.rs("PIPE_MTE2"):
            T.copy(X, x)
            T.set_flag("PIPE_V", 0)
        with T.rs("PIPE_V"):
            T.wait_flag("PIPE_MTE2", 0)
            T.vabs(x, x)
            if barrier:
                T.pipe_barrier("PIPE_V")
            for i in T.Parallel(64):
                x[i] = x[i] * 2
        T.copy(x, Y)

    assert_clean(checked(main))
    findings = checked(main, pass_configs=BY_HAND).findings
    expected = {("error", "T.copy(x, Y)")} | (
        set() if barrier else {("warning", "x[i] = x[i] * 2")}
    )
    assert {(f.severity, line_of(f).strip()) for f in findings if f.kind == "race"} == expected
