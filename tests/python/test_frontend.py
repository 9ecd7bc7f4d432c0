import math
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as T
from support import add_program, assert_equal, blames, python, sample, write

Four = T.Tensor(4, "int32")


def result(program, *arguments):
    return tw.compile(program, out_idx=-1, target="interpreter")(*arguments).tolist()


def test_an_if_on_a_python_value_never_evaluates_the_other_branch():
    mode = "second"

    @T.prim_func
    def pick(Out: Four):
        if mode == "first":
            T.no_such_name()
        elif mode == "second":
            Out[0] = 1
        else:
            raise ValueError(mode)
        Out[1] = 2 if mode else T.no_such_name()
        Out[2] = (mode == "first" and T.no_such_name()) or 3

    assert result(pick) == [1, 2, 3, 0]


def test_logic_works_on_run_time_values():
    @T.prim_func
    def logic(Out: T.Tensor((5, 6), "bool")):
        for i in range(6):
            Out[0, i] = i > 1 and i != 3 and True
            Out[1, i] = i == 0 or i > 4
            Out[2, i] = not i % 2
            Out[3, i] = 0 < 1 <= i < 4
            Out[4, i] = max(i, 2, 1) == min(i, 4)

    assert result(logic) == [
        [i > 1 and i != 3 for i in range(6)],
        [i == 0 or i > 4 for i in range(6)],
        [not i % 2 for i in range(6)],
        [1 <= i < 4 for i in range(6)],
        [2 <= i <= 4 for i in range(6)],
    ]


def test_binding_an_element_reads_it_at_that_moment():
    @T.prim_func
    def swap(Out: Four):
        Out[0] = 5
        before = Out[0] + 1
        Out[0] = 7
        Out[1] = before
        Out[0], Out[1] = Out[1], Out[0]
        Out[2] = Out[3] = Out[2] + 1

    assert result(swap) == [6, 7, 1, 1]


def test_assignment_makes_a_new_binding():
    @T.prim_func
    def rebind(n: T.int32, Out: Four):
        first = n
        n = n * 2
        n %= 7
        Out[0], Out[1] = first, n

    assert result(rebind, 5) == [5, 3, 0, 0]


def test_a_binding_ends_with_its_block_even_under_a_constant_condition():
    with pytest.warns(tw.CompileWarning, match="after its block.*'size'") as warned:

        @T.prim_func
        def lost(Out: Four):
            size = 1
            if True:
                size = 2
                Out[0] = size
            Out[1] = size

    assert result(lost) == [2, 1, 0, 0]
    line = (
        test_a_binding_ends_with_its_block_even_under_a_constant_condition.__code__.co_firstlineno
    )
    assert [(w.filename, w.lineno) for w in warned] == [(__file__, line + 7)]


def test_nothing_is_carried_round_a_loop():
    with pytest.warns(tw.CompileWarning, match="next iteration.*'total'"):

        @T.prim_func
        def lost(Out: Four):
            total = 10
            for i in T.serial(4):
                Out[i] = total
                if i > 0:
                    total += i

    assert result(lost) == [10] * 4


def test_a_name_that_is_only_reused_draws_no_warning():
    @T.prim_func
    def reuse(Out: Four):
        value = 1
        for i in T.serial(2):
            value = i + 1
            if i == 0:
                value = 5
                Out[0] = value
            else:
                Out[1] = value
        value = 3
        Out[2] = value

    assert result(reuse) == [5, 2, 3, 0]


def test_a_name_whose_block_has_ended_is_explained():
    with blames("Out[0] = inner", "'inner'.*binding at line"):

        @T.prim_func
        def ended(Out: Four):
            for i in T.serial(4):
                inner = i
            Out[0] = inner


def test_assigned_floats_are_float32_constants_that_still_fold():
    @T.prim_func
    def constants(Half: T.Tensor(1, "float16"), Out: T.Tensor(4, "float64")):
        tenth = 0.1
        rows = 9 / 2
        count = math.ceil(rows) + int(rows) + round(float(rows) * 2)
        tile = T.alloc_ub(count, "float32")
        Out[0], Out[1] = tenth, tile.shape[0]
        Out[2] = Half[0] * tenth
        Out[3] = Half[0] * 0.1

    tenth = np.float32(0.1)
    expected = [tenth, 18, np.float32(3) * tenth, np.float16(3) * np.float16(0.1)]
    assert result(constants, np.array([3], "float16")) == [float(x) for x in expected]


def test_python_collections_are_iterated_while_reading():
    weights = {"a": 2, "b": 3}

    @T.prim_func
    def unrolled(A: Four, Out: Four):
        total = 0
        for k, weight in enumerate(weights.values()):
            total = total + A[k] * weight
        Out[0] = total
        Out[1] = sum(A[k] * total for k in range(4) if k != 1)
        Out[2:4] = len(f"{A.shape}{A.dtype}")

    assert result(unrolled, np.array([1, 10, 100, 1000], "int32")) == [32, 32 * 1101, 9, 9]


def test_a_variable_carries_a_value_round_a_loop():
    @T.macro
    def bump(counter):
        counter += 100

    @T.prim_func
    def fibonacci(Out: Four):
        a, b = T.alloc_var("int32"), T.alloc_var("int32", 1)
        start = b
        for _ in T.serial(10):
            a, b = b, a + b
        bump(b)
        Out[0], Out[1], Out[2] = a, b[0], start

    assert result(fibonacci) == [55, 189, 1, 0]


def test_a_variable_starts_afresh_each_time_it_is_declared():
    @T.prim_func
    def fresh(Out: Four):
        for i in T.serial(4):
            total = T.alloc_var("int32")
            total += i
            Out[i] = total

    assert result(fresh) == [0, 1, 2, 3]


def test_macros_nest_allocate_and_may_hold_the_launch():
    offset = 1

    @T.macro
    def put(Out: T.Tensor((999,), "bool"), index, value=7):
        tile = T.alloc_ub(1, "int32")
        tile[0] = value + offset
        Out[index] = tile[0]

    @T.macro(hygienic=False)
    def put_offset(Out):
        Out[3] = offset

    @T.macro
    def launch(Out):
        with T.Kernel(2, is_npu=True) as (cid, _):
            offset = 50
            put(Out, cid, value=cid)
            put(Out, 2)
            put_offset(Out)
            assert offset == 50

    @T.prim_func
    def main(Out: Four):
        launch(Out)

    assert result(main) == [1, 2, 8, 50]


def test_a_body_can_rebind_a_variable_of_its_factory():
    def factory(size):
        @T.prim_func
        def main(Out: Four):
            size = size // 2  # noqa: F823
            Out[0] = size

        return main

    assert result(factory(9)) == [4, 0, 0, 0]


def test_tiles_and_loop_variables_take_their_names_in_any_script(target, rng):
    @T.prim_func
    def 加倍(输入: T.Tensor[(3, 5), T.float32], 输出: T.Buffer([3, 5])):
        缓冲 = T.alloc_ub(5, T.float32)
        for 行 in T.serial(3):
            T.copy(输入[行, :], 缓冲)
            T.vadd(缓冲, 缓冲, 缓冲)
            T.copy(缓冲, 输出[行, :])

    assert all(name in str(加倍) for name in ["加倍", "输入", "缓冲", "行"])
    a = sample(rng, (3, 5))
    assert_equal(tw.compile(加倍, out_idx=1, target=target)(a), a * 2)


def test_symbolic_sizes_of_one_name_are_one_size():
    @T.prim_func
    def same(A: T.Tensor(T.symbolic("n")), Out: T.Tensor((T.symbolic("n") + 1,), "int32")):
        Out[T.symbolic("n")] = A.shape[0]

    assert result(same, np.zeros(2, "float32")) == [0, 0, 2]


def test_dtype_names_are_strings_constants_and_annotations():
    @T.prim_func
    def typed(x: T.float16, flag: T.bool, Out: T.Tensor(4, T.float64)):
        narrow: T.int8 = 2.9
        Out[0], Out[1], Out[2], Out[3] = x, flag, T.float16(0.1), narrow

    assert T.float16 == "float16"
    assert result(typed, 0.3, True) == [float(np.float16(0.3)), 1, float(np.float16(0.1)), 2]


def test_scalar_functions_of_python_numbers_give_python_numbers():
    values = [T.ceildiv(7, 2), T.min(3, 4, 5), T.max(1, 2.5), tw.cdiv(8, 4), T.log2(8)]
    assert [(type(x), x) for x in values] == [
        (int, 4),
        (int, 3),
        (float, 2.5),
        (int, 2),
        (float, 3),
    ]
    assert [tw.next_power_of_2(n) for n in (0, 1, 5, 64)] == [1, 1, 8, 64]


def test_every_operation_has_a_docstring_and_an_old_name():
    public = {name: value for name, value in vars(T).items() if name[0] != "_"}
    assert [name for name, value in public.items() if not value.__doc__] == []
    aliases = {"npuir_add": "vadd", "npuir_dot": "gemm", "npuir_vsin": "vsin", "vLn": "vln"}
    assert all(public[old] is public[new] for old, new in aliases.items())
    targets = {public[name] for name in public if name.startswith("npuir_")}
    assert [n for n in public if re.match("v(?!ector)", n) and public[n] not in targets] == []


def test_threads_read_kernels_at_the_same_time():
    dtypes = ["float32", "int8", "bfloat16", "int64"] * 25
    with ThreadPoolExecutor(8) as pool:
        texts = list(pool.map(lambda dtype: str(add_program(dtype)), dtypes))
    assert texts == [str(add_program(dtype)) for dtype in dtypes[:4]] * 25


KERNEL = """
import tilewright as tw
import tilewright.language as T

def factory(rows, dtype):
    def inner(columns):
        @T.prim_func
        def main(Out: T.Tensor((rows, columns), dtype), value: T.int32):
            T.fill(Out, value)
        return main
    return inner(2)

rows = 99
print(tw.compile(factory(1, "int8"), out_idx=0, target="interpreter")(7).tolist())
"""


def test_postponed_annotations_see_the_variables_of_enclosing_functions(tmp_path):
    script = write(tmp_path / "later.py", "from __future__ import annotations\n" + KERNEL)
    assert python(script).stdout == "[[7, 7]]\n"


def test_a_kernel_can_be_written_in_a_notebook_cell(tmp_path):
    pytest.importorskip("IPython")
    code = (
        "from IPython import InteractiveShell; shell = InteractiveShell.instance()\n"
        f"shell.run_cell({'%xmode Plain' + KERNEL!r}).raise_error()\n"
        f"shell.run_cell({KERNEL.replace('Out, value)', 'Out, -value)')!r}).raise_error()"
    )
    assert python("-c", code, IPYTHONDIR=str(tmp_path)).stdout.endswith("[[7, 7]]\n[[-7, -7]]\n")


def test_a_function_without_source_is_refused():
    with pytest.raises(tw.CompileError, match="cannot find the source of main"):
        exec(compile(KERNEL, "<nowhere>", "exec"), {})


def test_importing_loads_no_heavy_package_and_patches_nothing():
    code = """if True:
        import sys
        finders = list(sys.meta_path)
        import tilewright, tilewright.language
        assert sys.meta_path == finders
        print(sorted({"torch", "numpy", "rich", "ml_dtypes", "tilelang"} & set(sys.modules)))
    """
    assert python("-c", code).stdout == "[]\n"
