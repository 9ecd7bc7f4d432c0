import mmap

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as T
from support import assert_equal, check_each, sample


def test_a_copy_takes_its_extent_from_its_operands(target, rng):
    a, deep, vector = sample(rng, (9, 21)), sample(rng, (2, 6, 3, 17)), sample(rng, 6)

    def placed(values, row=0, column=0):
        out = np.zeros((6, 17))
        out[row : row + values.shape[0], column : column + values.shape[1]] = values
        return out

    cases = {
        "point to buffer": (lambda a, d, v, c: T.copy(a[2, 3], c), a[2:8, 3:20]),
        "point to slice": (
            lambda a, d, v, c: T.copy(a[2, 3], c[1:3, 4:9]),
            placed(a[2:4, 3:8], 1, 4),
        ),
        "slice to point": (
            lambda a, d, v, c: T.copy(a[2:4, 3:8], c[1, 4]),
            placed(a[2:4, 3:8], 1, 4),
        ),
        "slice to buffer": (lambda a, d, v, c: T.copy(a[2:4, 3:8], c), placed(a[2:4, 3:8])),
        "buffer to slice": (lambda a, d, v, c: T.copy(a, c[1:3, 4:9]), placed(a[:2, :5], 1, 4)),
        "size": (
            lambda a, d, v, c: T.copy(a[2, 3], c[1, 4], size=[2, 5]),
            placed(a[2:4, 3:8], 1, 4),
        ),
        "size third": (lambda a, d, v, c: T.copy(a[2, 3], c, [2, 5]), placed(a[2:4, 3:8])),
        "short size": (lambda a, d, v, c: T.copy(a[2, 3], c, size=[5]), placed(a[2:3, 3:8])),
        "width third": (lambda a, d, v, c: T.copy(a[0, 0], c, 4), a[:6, :17]),
        "unit dimensions": (lambda a, d, v, c: T.copy(d[1, :, 2, :], c), deep[1, :, 2]),
        "vector to column": (lambda a, d, v, c: T.copy(v, c[:, 3]), placed(vector[:, None], 0, 3)),
        "nd2nz": (lambda a, d, v, c: T.load_nd2nz(a[2, 3], c, [2, 5]), placed(a[2:4, 3:8])),
        "nz2nd": (lambda a, d, v, c: T.store_nz2nd(a[2, 3], c, [2, 5]), placed(a[2:4, 3:8])),
        "fixpipe": (
            lambda a, d, v, c: T.store_fixpipe(a, c[0, 0], [6, 17], pre_relu_mode="relu"),
            np.maximum(a[:6, :17], 0),
        ),
    }
    check_each(target, cases, [a, deep, vector], "float32", (6, 17))


@pytest.mark.parametrize("dtype", ["int8", "bfloat16", "float32"])
def test_a_copy_reads_zero_and_writes_nothing_outside_a_tensor(target, rng, dtype):
    @T.prim_func
    def window(
        A: T.Tensor((5, 37), dtype),
        Seen: T.Tensor((4, 20), dtype),
        Out: T.Tensor((5, 37), dtype),
        row: T.int32,
        column: T.int32,
    ):
        tile = T.alloc_ub((4, 20), dtype)
        T.fill(tile, 9)
        T.copy(A[row, column], tile)
        T.copy(tile, Seen)
        T.fill(tile, 1)
        T.copy(tile, Out[row, column])

    kernel = tw.compile(window, out_idx=1, target=target)
    a = sample(rng, (5, 37), dtype)
    for row, column in [(0, 0), (3, 30), (-2, -7), (4, -19), (5, 0), (0, 37), (-40, 40)]:
        under = np.s_[50 + row : 54 + row, 50 + column : 70 + column]
        memory = np.zeros((7, 37), a.dtype)
        assert_equal(kernel(a, memory[1:6], row, column), np.pad(a, 50)[under])
        written = np.zeros((105, 137))
        written[under] = 1
        assert_equal(memory, np.pad(written[50:55, 50:87], [(1, 1), (0, 0)]))


def test_a_size_written_as_a_row_suits_a_column(target, rng):
    column = sample(rng, (9, 1))
    cases = {
        "row": (
            lambda a, c: T.copy(a, c[0, 2], size=[1, 7]),
            np.pad(column[:7].T, [(0, 1), (2, 0)]),
        )
    }
    check_each(target, cases, [column], "float32", (2, 9))


def test_a_grid_made_with_floor_division_leaves_the_remainder(target, rng):
    @T.prim_func
    def partial(A: T.Tensor((10, 37)), B: T.Tensor((10, 37))):
        with T.Kernel((10 // 4) * (37 // 16), is_npu=True) as (cid, _):
            tile = T.alloc_ub((4, 16), "float32")
            T.copy(A[cid // 2 * 4, cid % 2 * 16], tile)
            T.copy(tile, B[cid // 2 * 4, cid % 2 * 16])

    a, b = sample(rng, (10, 37)), sample(rng, (10, 37))
    expected = b.copy()
    expected[:8, :32] = a[:8, :32]
    tw.compile(partial, target=target)(a, b)
    assert_equal(b, expected)
    assert_equal(
        tw.compile(partial, out_idx=1, target=target)(a), np.pad(a[:8, :32], [(0, 2), (0, 5)])
    )


def test_tails_can_be_shortened_at_run_time_and_every_block_may_do_all_the_work(target, rng):
    N = T.symbolic("N")

    @T.prim_func
    def doubled(A: T.Tensor(N), B: T.Tensor(N)):
        with T.Kernel(3, is_npu=True):
            tile = T.alloc_shared(32, "float32")
            for i in T.serial(T.ceildiv(N, 32)):
                start = i * 32
                end = T.min(start + 32, N)
                count = end - start
                T.copy(A[start:end], tile[0:count])
                T.vmul(tile[0:count], 2, tile[0:count])
                T.copy(tile[0:count], B[start:end])

    kernel = tw.compile(doubled, out_idx=1, target=target)
    for n in [0, 1, 31, 32, 33, 1025]:
        a = sample(rng, n)
        assert_equal(kernel(a), a * 2)


def test_a_tile_starts_as_zero_in_every_block(target, rng):
    @T.prim_func
    def accumulate(A: T.Tensor((64, 19)), B: T.Tensor((64, 19))):
        with T.Kernel(64, is_npu=True) as (cid, _):
            total = T.alloc_ub(19, "float32")
            T.vadd(total, A[cid, :], total)
            T.copy(total, B[cid, :])

    a = sample(rng, (64, 19))
    assert_equal(tw.compile(accumulate, out_idx=1, target=target)(a), a)


@pytest.mark.parametrize("dtype", ["float32", "float16", "int32"])
def test_atomic_add_counts_every_block(target, rng, dtype):
    @T.prim_func
    def total(A: T.Tensor((400, 3, 37), dtype), Sum: T.Tensor((3, 37), dtype), n: T.int32):
        with T.Kernel(400, is_npu=True) as (cid, _):
            tile = T.alloc_ub((3, 37), dtype)
            T.copy(A[cid, 0, 0], tile)
            T.atomic_add(Sum[0, 0], tile, [3, n])
            T.atomic_add(Sum[2, 36], 1)

    a, start = (rng.integers(-3, 4, shape).astype(dtype) for shape in [(400, 3, 37), (3, 37)])
    expected = start.astype("float64")
    expected[:, :30] += a[:, :, :30].sum(0, dtype="float64")
    expected[2, 36] += 400
    tw.compile(total, target=target)(a, start, 30)
    assert_equal(start, expected)


def test_iterations_of_a_parallel_loop_can_share_a_scratch_tile(target, rng):
    @T.prim_func
    def added(A: T.Tensor((5, 12)), B: T.Tensor((5, 12))):
        with T.Kernel(1, is_npu=True):
            four = T.alloc_ub((1, 4), "float32")
            for i, j in T.Parallel(5, 3):
                T.copy(A[i, j * 4], four, [1, 4])
                T.atomic_addx4(B[i, j * 4], four, [1, 4])

    a, b = sample(rng, (5, 12)), sample(rng, (5, 12))
    expected = a + b
    tw.compile(added, target=target)(a, b)
    assert_equal(b, expected)


def test_a_flat_index_can_pass_two_to_the_31(host_target):
    rows, columns = 3, 2**30 + 5

    @T.prim_func
    def far(A: T.Tensor((rows, columns), "int8"), Out: T.Tensor(20, "int8"), row: T.int32):
        A[row, columns - 1] = 7
        T.copy(A[row, columns - 20], Out)

    # Pages that are never touched take no memory.
    a = np.frombuffer(mmap.mmap(-1, rows * columns), "int8").reshape(rows, columns)
    a[2, -20] = 5
    assert_equal(tw.compile(far, out_idx=1, target=host_target)(a, 2), [5] + [0] * 18 + [7])
    assert a[2, -1] == 7


def test_print_shows_scalars_and_slices(host_target, capfd):
    @T.prim_func
    def show(A: T.Tensor((2, 3), "int32")):
        T.print(A[1, 0:2], msg="部分")
        T.print(A[0, 1] + 1000, "sum")
        T.print(A[0, 2], hex=True)

    tw.compile(show, target=host_target)(np.array([[1, 234, 255], [4321, 8765, 999]], "int32"))
    text = capfd.readouterr().out
    assert all(part in text.lower() for part in ["部分", "4321", "8765", "sum", "1234", "ff"])
    assert "999" not in text
