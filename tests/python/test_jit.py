import copy
import dataclasses

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as T
from support import add_program


@tw.jit(out_idx=[-1], target="interpreter")
def constant(value, **_):
    @T.prim_func
    def main(Out: T.Tensor(1, "float64")):
        Out[0] = value if isinstance(value, int | float) else 0

    return main


@dataclasses.dataclass
class Config:
    tile: list


def test_equal_arguments_give_the_same_kernel_even_if_unhashable():
    makers = [
        lambda: 3,
        lambda: [1, [2]],
        lambda: {"a": {1}},
        lambda: np.arange(3),
        lambda: Config([8]),
        lambda: T.symbolic("M"),
    ]
    for make in makers:
        assert constant(make(), a=1, b=[]) is constant(make(), b=[], a=1)


def test_arguments_that_only_compare_equal_give_different_kernels():
    values = [1, 1.0, True, 0.0, -0.0, [1], (1,), [1.0], T.symbolic("M"), T.symbolic("N")]
    assert len({id(constant(value)) for value in values}) == len(values)
    assert np.signbit(constant(-0.0)()[0])


def test_an_argument_that_changes_in_place_gives_a_new_kernel():
    config, array = Config([8]), np.zeros(2)
    before = constant(config), constant(array)
    config.tile[0] = array[0] = 16
    assert constant(config) is not before[0]
    assert constant(array) is not before[1]


def test_the_options_of_tilelang_are_accepted_and_others_refused():
    options = {"execution_backend": "cython", "verbose": True, "pass_configs": {"any.key": 1}}
    kernel = tw.jit.compile(func=add_program(), out_idx=2, target="npuir", **options)
    assert repr(kernel) == "<kernel add(A, B) -> C>"
    assert repr(tw.jit(add_program)()) == "<kernel add(A, B, C) -> None>"
    with pytest.raises(TypeError, match="out_index"):
        tw.compile(add_program(), out_index=2)
    with pytest.raises(ValueError, match="abacus"):
        tw.compile(add_program(), target="abacus")
    with pytest.raises(TypeError, match=r"must return a T\.prim_func"):
        tw.jit(lambda: None)()


def test_a_deep_copy_shares_its_kernels():
    assert copy.deepcopy([constant(1)])[0] is constant(1)


def test_a_kernel_shows_its_source_for_each_target():
    kernel = tw.compile(add_program())
    assert kernel.get_kernel_source("interpreter").startswith("program add")
    assert "#include" in kernel.get_kernel_source()


def test_the_profiler_makes_inputs_for_fixed_shapes_and_counts_calls():
    assert constant(1).get_profiler().do_bench(warmup=0, rep=0) > 0
    profiler = tw.compile(add_program()).get_profiler()
    with pytest.raises(ValueError, match=r"'A'.*input_tensors"):
        profiler.do_bench()
    calls = []
    profiler.do_bench(calls.append, n_warmup=2, n_repeat=3, input_tensors=["x"])
    assert calls == ["x"] * 6
