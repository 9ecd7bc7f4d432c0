"""Cells that are out of range or never written, and what the chips lack."""

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as T
from checking import assert_clean, assert_names, checked, line_of, only
from support import add_program

pytestmark = pytest.mark.any_isa


def test_an_element_out_of_range_is_an_error_with_its_index():
    @T.prim_func
    def main(X: T.Tensor(8), Y: T.Tensor(8)):
        for i in T.Parallel(8):
            Y[i] = X[i + 1]

    assert "index 8" in only(checked(main), "out-of-bounds", "X[i + 1]").message


def test_a_load_that_its_condition_keeps_in_range_is_no_finding():
    @T.prim_func
    def main(X: T.Tensor(8), Y: T.Tensor(8)):
        for i in T.Parallel(8):
            Y[i] = T.if_then_else(i < 7, X[i + 1], 0)

    assert_clean(checked(main))


def test_a_clipped_copy_is_one_warning_however_many_blocks_make_it():
    report = checked(add_program(), *[np.ones((17, 64), "float32")] * 2, out_idx=-1)
    assert report.ok and [(f.kind, f.count) for f in report.findings] == [("out-of-bounds", 2)] * 3
    assert "writes C[16:24, 0:32], but its shape is (17, 64)" in report.findings[2].message
    assert_clean(checked(add_program(), *[np.ones((16, 64), "float32")] * 2, out_idx=-1))


def with_tail(middle):
    """Five rows and 24 columns of an 8 x 32 tile are loaded, and the same part of `y` is stored."""

    @T.prim_func
    def main(X: T.Tensor((5, 24)), Y: T.Tensor((5, 24))):
        x = T.alloc_shared((8, 32), "float32")
        y = T.alloc_shared((8, 32), "float32")
        T.copy(X, x[:5, :24])
        middle(x, y)
        T.copy(y[:5, :24], Y)

    return main


@T.macro
def row_sums(x, y):
    sums = T.alloc_shared((8, 1), "float32")
    T.reduce_sum(x, sums, dim=1)
    T.vbrc(sums, y)


@T.macro
def masked_by_position(x, y):
    for i, j in T.Parallel(8, 32):
        x[i, j] = T.if_then_else(j < 24, x[i, j], 0)
    row_sums(x, y)


@T.macro
def masked_by_branch(x, y, columns=24):
    for i, j in T.Parallel(8, 32):
        if j >= columns:
            x[i, j] = 0
    row_sums(x, y)


@T.macro
def masked_one_by_one(x, y):
    for i, j in T.grid(8, 32):
        value = x[i, j]
        x[i, j] = T.if_then_else(j < 24, value, 0)
    row_sums(x, y)


@T.macro
def masked_by_tile(x, y, columns=24):
    place = T.alloc_shared((8, 32), "int32")
    keep = T.alloc_shared((8, 32), "bool")
    positive = T.alloc_shared((8, 32), "bool")
    T.arange(place, [0, 1])
    T.vcmp(place, columns, keep, "lt")
    T.vcmp(x, 0, positive, "gt")
    T.vand(keep, positive, keep)
    T.vselect(keep, x, 0, x)
    row_sums(x, y)


@T.macro
def product(x, y, depth):
    right = T.alloc_shared((32, 32), "float32")
    T.clear(right)
    T.gemm(x, right, y, size=[8, depth, 32], initC=True)


HARMLESS = {
    "map": T.vexp,
    "scan": lambda x, y: T.cumsum(x, y, dim=1),
    "masked by position": masked_by_position,
    "masked by a branch": masked_by_branch,
    "masked one by one": masked_one_by_one,
    "masked by a tile": masked_by_tile,
    "rows of a product": lambda x, y: product(x, y, 24),
}
HARMFUL = {
    "reduction": row_sums,
    "scan": lambda x, y: T.cumsum(x, y, dim=0, reverse=True),
    "flip": lambda x, y: T.flip(x, y, 1),
    "branch one too late": lambda x, y: masked_by_branch(x, y, 25),
    "mask one too wide": lambda x, y: masked_by_tile(x, y, 25),
    "times zero, which may be NaN": lambda x, y: (T.vmul(x, 0, x), row_sums(x, y)),
    "depth of a product": lambda x, y: product(x, y, 32),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_a_stale_tail_that_is_thrown_away_is_no_finding(name):
    assert_clean(checked(with_tail(HARMLESS[name])))


@pytest.mark.parametrize("name", HARMFUL)
def test_a_stale_tail_that_reaches_the_output_is_an_error(name):
    report = checked(with_tail(HARMFUL[name]))
    assert not report.ok and {finding.kind for finding in report.findings} == {"uninitialized"}
    assert_names(report.findings[0], "T.copy(y[:5, :24], Y)")


def test_an_accumulator_that_is_never_cleared_is_blamed_where_it_is_first_read():
    @T.prim_func
    def main(A: T.Tensor((16, 16), "float16"), C: T.Tensor((16, 16))):
        a = T.alloc_L1((16, 16), "float16")
        c = T.alloc_L0C((16, 16), "float32")
        T.copy(A, a)
        T.gemm(a, a, c)
        T.copy(c, C)

    assert "c[0, 0]" in only(checked(main), "uninitialized", "T.gemm").message


@pytest.mark.parametrize("use", ["an index", "a branch", "a loop's bounds", "gather"])
def test_a_stale_cell_may_not_steer(use):
    @T.prim_func
    def main(X: T.Tensor(8), Y: T.Tensor(8)):
        stale = T.alloc_ub(8, "int32")
        x = T.alloc_ub(8, "float32")
        T.copy(X, x)
        if use == "gather":
            T.gather(x, x, stale)
        else:
            value = stale[3] + 1
            if use == "an index":
                Y[0] = x[value]
            elif use == "a branch":
                if value > 0:
                    Y[0] = 1
            else:
                for _ in T.serial(value):
                    Y[0] = 1

    finding = only(checked(main), "uninitialized", "stale")
    assert f"reaches {use.replace('gather', 'an index')}" in finding.message


@pytest.mark.parametrize("kept", [5, 6])
def test_a_stale_tail_may_pass_through_a_workspace(kept):
    @T.prim_func
    def main(X: T.Tensor(5), Work: T.Tensor(8), Y: T.Tensor(kept)):
        x = T.alloc_ub(8, "float32")
        y = T.alloc_ub(8, "float32")
        T.copy(X, x[:5])
        T.copy(x, Work)
        T.copy(Work, y)
        T.copy(y[:kept], Y)

    assert_clean(checked(main)) if kept == 5 else only(checked(main), "uninitialized", "(x, Work)")


def test_the_last_tensor_written_is_an_output_though_it_is_read_back():
    @T.prim_func
    def main(X: T.Tensor(5), Y: T.Tensor(8)):
        x = T.alloc_ub(8, "float32")
        T.copy(X, x[:5])
        T.copy(x, Y)
        T.copy(Y, x)

    only(checked(main), "uninitialized", "(x, Y)")


def test_the_only_tensor_returned_is_an_output_though_it_is_read_back():
    @T.prim_func
    def main(X: T.Tensor(5), First: T.Tensor(1), Y: T.Tensor(8)):
        x = T.alloc_ub(8, "float32")
        T.copy(X, x[:5])
        T.copy(x, Y)
        First[0] = Y[0]

    only(checked(main, out_idx=-1), "uninitialized", "(x, Y)")


def test_the_cells_of_a_tile_far_beyond_its_buffer_are_not_followed():
    @T.prim_func
    def main(X: T.Tensor(8)):
        x = T.alloc_ub((2048, 1024), "float32")
        T.copy(x[0, :8], X)

    report = checked(main)
    only(report, "capacity", "T.alloc_ub")
    assert "accesses and signals" in report.not_checked[0]


def test_a_returned_tensor_starts_unwritten():
    @T.prim_func
    def sums(X: T.Tensor(8), Y: T.Tensor(8)):
        x = T.alloc_ub(8, "float32")
        T.copy(X, x)
        T.atomic_add(Y, x)

    @T.prim_func
    def half(X: T.Tensor(8), Y: T.Tensor(16)):
        x = T.alloc_ub(8, "float32")
        T.copy(X, x)
        T.copy(x, Y[0])

    assert_clean(checked(sums))
    only(checked(sums, out_idx=-1), "uninitialized", "T.atomic_add")
    assert (
        "8 of the 16" in only(checked(half, out_idx=-1), "uninitialized", "Y: ", "warning").message
    )


def through(first, second, dtype="float16"):
    @T.prim_func
    def main(X: T.Tensor((16, 32), dtype), Y: T.Tensor((16, 32), dtype)):
        a = first((16, 32), dtype)
        b = second((16, 32), dtype)
        T.copy(X, a)
        T.copy(a, b)
        T.copy(b, Y)

    return main


def test_only_the_950_copies_from_ub_to_l1():
    assert (
        "from UB (a) to L1 (b)"
        in only(checked(through(T.alloc_ub, T.alloc_L1)), "unsupported", "(a, b)").message
    )
    assert_clean(checked(through(T.alloc_ub, T.alloc_L1), chip="950"))


def test_no_chip_has_float64():
    report = checked(through(T.alloc_ub, T.alloc_ub, "float64"), chip="950")
    assert not report.ok and "float64" in report.findings[0].message


def multiply(dtype, sums="float32", place=T.alloc_L1, column=0):
    @T.prim_func
    def main(A: T.Tensor((32, 64), dtype), C: T.Tensor((32, 32), sums)):
        a = place((32, 64), dtype)
        c = T.alloc_L0C((32, 32), sums)
        T.copy(A, a)
        T.gemm(a[:, column : column + 32], a[:, :32], c, initC=True)
        T.copy(c, C)

    return main


@pytest.mark.parametrize(
    ("options", "chip", "words"),
    [
        (("float8_e4m3",), "950", ""),
        (("float8_e4m3",), "a3", "float8_e4m3"),
        (("int8", "int32"), "910b", ""),
        (("int16", "int32"), "910b", "cannot multiply int16"),
        (("float16", "float16"), "910b", "sums float16 in float32"),
        (("float16", "float32", T.alloc_ub), "910b", "reads its inputs from L1"),
        (("float16", "float32", T.alloc_L1, 16), "910b", ""),
        (("float16", "float32", T.alloc_L1, 8), "910b", "does not start on a fractal"),
    ],
)
def test_the_matrix_unit_takes_some_dtypes_places_and_offsets(options, chip, words):
    report = checked(multiply(*options), chip=chip)
    assert only(report, "unsupported", "T.gemm").message.count(words) if words else report.ok


def test_vector_work_belongs_in_ub_and_in_the_vector_scope():
    @T.prim_func
    def main(X: T.Tensor(64)):
        with T.Kernel(1, is_npu=True):
            with T.Scope("Cube"):
                x = T.alloc_ub(64, "float32")
                T.clear(x)
            with T.Scope("Vector"):
                y = T.alloc_L1(64, "float32")
                T.vexp(y, y)

    lines = [line_of(f).strip() for f in checked(main).findings if f.kind == "unsupported"]
    assert lines == ["T.clear(x)", "T.vexp(y, y)"]


@pytest.mark.parametrize(
    ("dtype", "start", "words"), [("bfloat16", 0, "no bfloat16"), ("float32", 3, "12 bytes")]
)
def test_what_a_compiler_can_make_up_for_is_a_warning(dtype, start, words):
    @T.prim_func
    def main(X: T.Tensor(64, dtype)):
        x = T.alloc_ub(64, dtype)
        T.copy(X, x)
        T.vmul(x[start:], 2, x[start:])

    assert words in only(checked(main), "unsupported", "T.vmul", "warning").message


@pytest.mark.parametrize(
    ("rows", "columns", "words"),
    [(32, 768, None), (1536, 8, "bursts of about 32 bytes"), (64, 768, "24 of the 48")],
)
def test_short_bursts_and_idle_cores_are_warnings(rows, columns, words):
    @T.prim_func
    def main(X: T.Tensor((1536, 768), "float32")):
        with T.Kernel(1536 // rows, 768 // columns, is_npu=True) as (i, j, _):
            x = T.alloc_ub((rows, columns), "float32")
            T.copy(X[i * rows, j * columns], x)

    report = checked(main)
    assert (
        words in only(report, "performance", "T.", "warning").message
        if words
        else not report.findings
    )


def test_wrong_arguments_raise_as_in_a_call():
    kernel, x = tw.compile(add_program(), out_idx=-1), np.ones((8, 32), "float32")
    for error, words, arguments, chip in [
        (TypeError, "takes 2 arguments", (kernel, x), "910b"),
        (TypeError, "'B' must have dtype", (kernel, x, x.astype("int32")), "910b"),
        (TypeError, "compile it first", (add_program(), x, x), "910b"),
        (ValueError, "h100.* not an Ascend chip", (kernel, x, x), "h100"),
        (ValueError, "z80", (kernel, x, x), "z80"),
        (TypeError, "chip must be a name", (kernel, x, x), 950),
    ]:
        for function in (tw.check, tw.profile):
            with pytest.raises(error, match=words):
                function(*arguments, chip=chip)
