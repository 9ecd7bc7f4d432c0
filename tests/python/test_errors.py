import pickle
import runpy

import pytest

import tilewright as tw
import tilewright.language as T
from support import blames

HEADER = """\
import tilewright.language as T

@T.prim_func
def main(A: T.Tensor((16, 16)), B: T.Tensor((256,), "int32"), n: T.int32):
    with T.Kernel(2, is_npu=True) as (cid, _):
        big, small = T.alloc_ub(256, "float32"), T.alloc_ub(128, "float32")
"""

# The last line of each body is the one to blame.
MISTAKES = {
    "while cid < 1: pass": "`while` is not supported",
    "for i in range(4):\n    break": "`break` is not supported",
    "for i in range(4):\n    continue": "`continue` is not supported",
    "return": "`return` is not supported",
    "import math": "`import` is not supported",
    "del big": "`del` is not supported",
    "def inner(): pass": "`def` is not supported",
    "A[0, 0] = (x := 1)": "`:=`",
    "T.vaddd(big, big, big)": "no T.vaddd; did you mean T.vadd",
    "T.vadd(big, big)": "missing 1 required positional argument",
    "T.vadd(big, small, big)": r"cannot broadcast small \(128,?\) to big \(256,?\)",
    "T.vadd(big, None, big)": "expected a buffer, a slice or a scalar, but got None",
    "T.vadd(big, big, 1)": "a buffer is needed",
    "T.vcmp(big, big, big, '>')": "cmp_mod must be one of",
    "T.vcast(big, B, round_mode='up')": "round_mode must be one of",
    "T.vbitcast(big, 'int16')": "widths differ",
    "T.reduce(big, small, 0, 'none')": "reduce_mode must be one of",
    "T.reduce_sum(A, small, dim=2)": "no axis 2",
    "T.reduce_sum(A, small, dim=cid)": "constant integer",
    "T.copy(big, small)": "must agree",
    "T.copy(A[0, 0], big[0])": "needs a size",
    "T.copy(A[0, 0:4], big, size=[4])": "either a size or slices",
    "T.copy(A[0, 0:8:2], big)": "cannot have a step",
    "T.gemm(A, A[0:8, :], A)": "disagree on K",
    "T.gemm(A, A, A, True)": "fourth argument",
    "T.store_fixpipe(big, B, pre_relu_mode='prelu')": "pre_relu_mode must be one of",
    "T.reshape(big, small)": "element counts differ",
    "T.transpose(A, A, [0, 0])": "each axis",
    "T.pad(small, big, 0, [0.5], [0])": "must be an integer",
    "T.interleave(small, big)": "1 sources for 2 channels",
    "T.alloc_ub(4, 'float17')": "unknown dtype 'float17'",
    "T.alloc_ub(-4, 'int8')": "negative extent",
    "T.serial(4)": "does nothing outside",
    "T.Scope('Cube')": "does nothing outside",
    "with T.Scope('Tensor'): pass": "'Cube', 'Vector'",
    "with T.Kernel(2): pass": "a launch cannot be inside",
    "for i, j in T.Parallel(4): pass": "1 indices, not 2",
    "for x in big: pass": "cannot be unpacked or iterated",
    "xs = [i for i in T.serial(4)]": "belongs in a `for` statement",
    "A[0] = 1": "takes 2 subscripts",
    "A[0, 0] = big": "a single value is needed",
    "A[0, A[0, 0]] = 1": "must be an integer",
    "A[0, 0] = cid / 2": "floor division",
    "A[0, 0] = [1, 2][cid]": "known only when the kernel runs",
    "A[0, 0] = float(n)": "known only when the kernel runs",
    "B[0] = 2**70": "does not fit in 64 bits",
    "xs = [0]\nxs[0] = cid": "cannot assign into a Python list",
    "A.shape = 3": "only to names",
    "assert cid > 0": "decidable",
    "assert A.shape[0] == 8, 'eight rows'": "eight rows",
    "raise ValueError('unsupported size')": "ValueError: unsupported size",
    "x = missing": "NameError",
}


@pytest.mark.parametrize(("body", "message"), MISTAKES.items(), ids=list(MISTAKES))
def test_a_mistake_is_reported_at_its_line(tmp_path, body, message):
    lines = body.splitlines()
    script = tmp_path / "kernel.py"
    script.write_text(HEADER + "".join(f"        {line}\n" for line in [*lines, "pass"]))
    with blames(lines[-1].strip(), message) as caught:
        runpy.run_path(str(script))
    assert (caught.value.file, caught.value.line) == (str(script), HEADER.count("\n") + len(lines))


def test_a_python_exception_is_chained_and_survives_pickling():
    with blames("A[0] = 1 // 0", "ZeroDivisionError") as caught:

        @T.prim_func
        def main(A: T.Tensor(1)):
            for _ in T.serial(2):
                A[0] = 1 // 0

    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_a_mistake_in_a_macro_names_its_line_and_the_call():
    @T.macro
    def broken(A):
        A[0, 0] = 1

    with blames("A[0, 0] = 1", "subscripts") as caught:

        @T.prim_func
        def main(A: T.Tensor(1)):
            broken(A)

    assert caught.value.__notes__ == [
        f"in the macro broken, called at {__file__}:{caught.value.line + 6}"
    ]


def test_a_parameter_needs_a_known_annotation():
    with blames("bare,", "'bare' needs an annotation"):

        @T.prim_func
        def main(
            A: T.Tensor(1),
            bare,
        ):
            pass


def test_a_discarded_value_draws_a_warning():
    with pytest.warns(tw.CompileWarning, match="no effect"):

        @T.prim_func
        def main(A: T.Tensor(4)):
            T.vbitcast(A, "int32")


def test_an_operation_outside_a_kernel_is_refused():
    with pytest.raises(tw.CompileError, match=r"only inside a T\.prim_func"):
        T.alloc_ub(4, "float32")


def test_a_value_of_another_kernel_is_refused():
    kept = []

    @T.prim_func
    def first(A: T.Tensor(4)):
        kept.append(A)

    with blames("B[0] = kept[0][0]", "A"):

        @T.prim_func
        def second(B: T.Tensor(4)):
            B[0] = kept[0][0]
