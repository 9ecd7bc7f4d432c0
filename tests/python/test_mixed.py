import numpy as np
import pytest

import tilewright as tw
import tilewright.language as T
from support import assert_equal, blames


def test_cube_and_vector_take_turns_through_a_workspace(target, rng):
    Blocks = T.Tensor((5, 8, 8))

    @T.macro
    def square(State, cid):
        x, product = T.alloc_L1((8, 8), "float32"), T.alloc_L0C((8, 8), "float32")
        T.load_nd2nz(State[cid, 0, 0], x)
        T.gemm(x, x, product, initC=True)
        with T.rs("PIPE_FIX"):
            T.store_fixpipe(product, State[cid, 0, 0], [8, 8], enable_nz2nd=True)
            T.sync_block_set(0)

    @T.prim_func
    def alternate(State: Blocks):
        with T.Kernel(5, is_npu=True) as (cid, vid):
            with T.Scope("Cube"):
                for _ in T.serial(3):
                    square(State, cid)
                    with T.rs("PIPE_MTE2"):
                        T.sync_block_wait(0)
            with T.Scope("Vector"):
                half = T.alloc_ub((4, 8), "float32")
                for _ in T.serial(3):
                    with T.rs("PIPE_MTE2"):
                        T.sync_block_wait(0)
                        T.copy(State[cid, vid * 4, 0], half)
                        T.set_flag("PIPE_V", 1)
                    with T.rs("PIPE_V"):
                        T.wait_flag("PIPE_MTE2", 1)
                        T.vclamp(half, half, -3, 2 + vid)
                        T.pipe_barrier("PIPE_V")
                    with T.rs("PIPE_MTE3"):
                        T.copy(half, State[cid, vid * 4, 0])
                        T.sync_block_set(0)

    state = rng.integers(-1, 2, (5, 8, 8)).astype("float32")
    expected = state.copy()
    for _ in range(3):
        expected = np.clip(expected @ expected, -3, np.repeat([2, 3], 4)[:, None])
    tw.compile(alternate, target=target)(state)
    assert_equal(state, expected)


def test_signals_count_and_their_ids_may_vary(target):
    @T.prim_func
    def ahead(Slots: T.Tensor(16, "int32"), Out: T.Tensor((2, 16), "int32")):
        with T.Kernel(1, is_npu=True) as (_, vid):
            with T.Scope("Vector"), T.rs("PIPE_MTE2"):
                for i in T.serial(16):
                    T.sync_block_wait(i % 2)
                    Out[vid, i] = Slots[i] + vid
            with T.Scope("Cube"), T.rs("PIPE_FIX"):
                for i in T.serial(16):
                    Slots[i] = i * i
                    T.sync_block_set(i % 2)

    _, out = tw.compile(ahead, out_idx=[0, 1], target=target)()
    assert_equal(out, np.arange(16) ** 2 + [[0], [1]])


def test_code_outside_the_scopes_runs_in_each_instance_on_private_tiles(target):
    @T.prim_func
    def count(Out: T.Tensor(3, "int32")):
        with T.Kernel(4, is_npu=True) as (_, vid):
            own = T.alloc_ub(1, "int32")
            own[0] += 1
            with T.Scope("Cube"):
                T.atomic_add(Out[2], own)
            with T.Scope("Vector"):
                own[0] += 10 * vid
                T.atomic_add(Out[vid], own)

    assert_equal(tw.compile(count, out_idx=0, target=target)(), [4, 44, 4])


@pytest.mark.parametrize("flag", [0, 1])
def test_a_sub_block_barrier_orders_the_vector_instances_on_every_path(target, flag):
    @T.prim_func
    def swap(Shared: T.Tensor(2, "int32"), Out: T.Tensor(2, "int32"), flag: T.int32):
        with T.Kernel(1, is_npu=True) as (_, vid), T.Scope("Vector"), T.rs("PIPE_ALL"):
            Shared[vid] = 10 + vid
            if flag == 1:
                T.subblock_barrier(0)
            else:
                T.subblock_barrier(0)
            Out[vid] = Shared[1 - vid]

    assert_equal(tw.compile(swap, out_idx=[0, 1], target=target)(flag)[1], [11, 10])


def test_a_block_barrier_joins_all_blocks_and_keeps_their_tiles(host_target):
    @T.prim_func
    def rotate(Shared: T.Tensor(9, "int32"), Out: T.Tensor(9, "int32")):
        with T.Kernel(9, is_npu=True) as (cid, _):
            own = T.alloc_ub(1, "int32")
            own[0] = cid * 100
            Shared[cid] = cid + 1
            with T.rs("PIPE_ALL"):
                T.block_barrier(0)
            Out[cid] = Shared[(cid + 1) % 9] + own[0]

    _, out = tw.compile(rotate, out_idx=[0, 1], target=host_target)()
    assert_equal(out, np.roll(np.arange(1, 10), -1) + np.arange(9) * 100)


def test_a_deadlock_names_each_waiting_line(target):
    @T.prim_func
    def stuck(Out: T.Tensor(1)):
        with T.Kernel(2, is_npu=True):
            with T.Scope("Cube"), T.rs("PIPE_MTE2"):
                T.sync_block_wait(1)
            with T.Scope("Vector"), T.rs("PIPE_MTE2"):
                T.sync_block_wait(2)

    first = test_a_deadlock_names_each_waiting_line.__code__.co_firstlineno
    with blames("T.sync_block_wait", "deadlock", tw.KernelError) as caught:
        tw.compile(stuck, out_idx=0, target=target)()
    # A device has room to report one of them.
    named = [f":{first + line}" in str(caught.value) for line in (5, 7)]
    assert any(named) if target == "cuda" else all(named)
