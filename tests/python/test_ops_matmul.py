"""tw.ops' matrix products on NumPy arrays. Each distinct operation compiles a kernel, so most tests
share the few float32 ones. Small whole numbers make every sum exact, whatever its order."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from support import NUMPY, assert_equal, assert_ulps, python, sample, wide
from tilewright import ops

any_isa = pytest.mark.any_isa


def whole(rng, *shape, dtype="float32"):
    return rng.integers(-4, 5, shape).astype(NUMPY[dtype])


def column_major(matrix):
    return np.ascontiguousarray(matrix.swapaxes(-1, -2)).swapaxes(-1, -2)


def grouped_reference(a, b, ends):
    out = np.zeros((len(a), b.shape[2]))
    for matrix, first, end in zip(b, [0, *ends], ends, strict=False):
        out[first:end] = wide(a[first:end]) @ wide(matrix)
    return out


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_a_product_with_a_packed_weight_is_summed_in_float32_and_rounded_once(dtype, rng):
    a, b = sample(rng, (7, 301), dtype), sample(rng, (301, 131), dtype)
    result = ops.matmul(a, ops.pack(b))
    assert result.dtype == a.dtype
    exact = wide(a) @ wide(b)
    if dtype == "float32":
        assert_ulps(result, exact, 4, scale=np.abs(wide(a)) @ np.abs(wide(b)))
    else:
        assert_ulps(result, exact, 0.6, scale=np.maximum(np.abs(exact), 1))


def test_int8_sums_are_exact_over_the_whole_range(rng):
    a, b = sample(rng, (7, 1027), "int8"), sample(rng, (1027, 131), "int8")
    a[0], b[:, 0] = -128, -128
    result = ops.matmul(a, ops.pack(b))
    assert result.dtype == np.int32
    assert_equal(result, wide(a) @ wide(b))


@any_isa
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((5, 9), (9, 70)),
        ((9,), (9, 70)),
        ((5, 9), (9,)),
        ((9,), (9,)),
        ((3, 5, 9), (9,)),
        ((9,), (3, 9, 70)),
        ((2, 3, 5, 9), (9, 70)),
        ((2, 3, 5, 9), (2, 3, 9, 70)),
        ((2, 1, 5, 9), (3, 9, 70)),
        ((5, 9), (2, 1, 3, 9, 70)),
        ((2, 3, 1, 9), (2, 1, 9, 70)),
        ((1, 1), (1, 70)),
        ((0, 9), (9, 70)),
        ((5, 9), (9, 0)),
        ((5, 0), (0, 70)),
        ((0, 5, 9), (1, 9, 70)),
        ((0,), (0,)),
    ],
    ids=str,
)
def test_shapes_follow_numpy(left, right, rng):
    a, b = whole(rng, *left), whole(rng, *right)
    assert_equal(ops.matmul(a, b), a @ b)


@any_isa
@pytest.mark.parametrize("m", [5, 150])
def test_transposed_operands_are_read_where_they_lie(m, rng):
    a, b = whole(rng, m, 67), whole(rng, 67, 70)
    assert_equal(ops.matmul(column_major(a), column_major(b)), a @ b)


@any_isa
def test_any_strides_give_the_same_result(rng):
    a, b = whole(rng, 4, 3, 10, 18)[::-1, :, ::-2, ::2], whole(rng, 9, 140)[:, ::-2]
    assert_equal(ops.matmul(a, b), a @ b)
    row = np.broadcast_to(whole(rng, 18)[::2], (5, 9))
    assert_equal(ops.matmul(row, b), row @ b)


@any_isa
@pytest.mark.parametrize("rows", [slice(-1, None), slice(0, 3), slice(None, None, 2)], ids=str)
def test_a_packed_weight_serves_a_stack_whose_rows_are_sliced(rows, rng):
    a, b = whole(rng, 2, 3, 6, 9)[:, :, rows], whole(rng, 9, 70)
    assert_equal(ops.matmul(a, ops.pack(b)), a @ b)


@any_isa
def test_a_packed_stack_broadcasts(rng):
    a, b = whole(rng, 2, 3, 5, 9), whole(rng, 3, 9, 70)
    assert_equal(ops.matmul(a, ops.pack(b)), a @ b)
    assert_equal(ops.matmul(a, ops.pack(b[:1])), a @ b[:1])


@any_isa
@pytest.mark.parametrize("k", [9, 0])
def test_bias_and_activation_apply_before_the_one_rounding(k, rng):
    a, b = whole(rng, 5, k, dtype="float16"), whole(rng, k, 70, dtype="float16")
    bias = sample(rng, 70)
    x = wide(a) @ wide(b) + bias
    exact = x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2)))
    result = ops.matmul(a, b, bias=bias, activation="gelu", out_dtype=np.float32)
    assert result.dtype == np.float32
    assert_ulps(result, exact, 4, scale=x)


@any_isa
def test_out_is_filled_and_returned_and_its_neighbours_are_kept(rng):
    a, b, frame = whole(rng, 2, 5, 9), whole(rng, 9, 70), np.full((2, 7, 72), 7, np.float32)
    out, expected = frame[:, 1:-1, 1:-1], frame.copy()
    expected[:, 1:-1, 1:-1] = a @ b
    assert ops.matmul(a, b, out=out) is out
    assert_equal(frame, expected)


@any_isa
def test_out_may_overlap_an_input_that_a_later_call_reads(rng):
    a, b = whole(rng, 2, 3, 5, 70), whole(rng, 3, 70, 70)
    expected = a @ b
    assert_equal(ops.matmul(a, b, out=a[::-1]), expected)


@any_isa
def test_threads_may_multiply_at_once(rng):
    b = whole(rng, 9, 70)
    lefts = [whole(rng, 1 + i % 30, 9) for i in range(200)]
    with ThreadPoolExecutor(4) as pool:
        for a, result in zip(lefts, pool.map(lambda a: ops.matmul(a, b), lefts), strict=True):
            assert_equal(result, a @ b)


@any_isa
@pytest.mark.parametrize("offsets", [[3, 3, 20, 21], [0, 0, 0, 0], [0, 0, 0, 25]], ids=str)
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_groups_may_be_empty_and_later_rows_are_zero(offsets, dtype, rng):
    a, b = whole(rng, 25, 9), whole(rng, 4, 9, 70)
    for weights in b, ops.pack(b):
        result = ops.grouped_matmul(a, weights, np.array(offsets, dtype))
        assert_equal(result, grouped_reference(a, b, offsets))


@any_isa
def test_no_groups_give_zeros(rng):
    result = ops.grouped_matmul(whole(rng, 5, 9), whole(rng, 0, 9, 70), np.zeros(0, np.int64))
    assert_equal(result, np.zeros((5, 70)))
    assert ops.grouped_matmul([], []) == []


@any_isa
def test_lists_may_mix_large_small_and_empty_products(rng):
    sizes = [(60, 300, 400), (0, 70, 9), (3, 70, 0), *((1 + i, 70 + i, 30) for i in range(40))]
    a = [whole(rng, m, k) for m, _, k in sizes]
    b = [whole(rng, k, n) for _, n, k in sizes]
    results = ops.grouped_matmul(a, [*b[:-1], ops.pack(b[-1])])
    for result, left, right in zip(results, a, b, strict=True):
        assert_equal(result, left @ right)


@any_isa
def test_scales_apply_to_the_exact_sums_in_order(rng):
    a, b = sample(rng, (5, 99), "int8"), sample(rng, (99, 70), "int8")
    scale, per_token = sample(rng, 70, "float16") / 64, sample(rng, 5, "float32") / 64
    sums = (wide(a) @ wide(b)).astype(np.float32)
    expected = (sums * scale.astype(np.float32) * per_token[:, None]).astype(np.float16)
    result = ops.quant_matmul(a, b, scale, per_token)
    assert result.dtype == np.float16
    assert_equal(result, expected)


@any_isa
def test_the_fractal_layouts_put_each_element_where_ascend_does(rng):
    b = sample(rng, (21, 19))
    i, j = np.indices(b.shape)
    places = {"zN": j // 8 * 32 * 8 + i * 8 + j % 8, "nZ": i // 8 * 32 * 8 + j * 8 + i % 8}
    for layout, place in places.items():
        expected = np.zeros(32 * 24)
        expected[place] = b
        assert_equal(ops.pack(b, layout).data, expected, layout)


@any_isa
def test_fractal_operands_multiply(rng):
    a, b = whole(rng, 21, 19), whole(rng, 19, 70)
    assert_equal(ops.matmul(ops.pack(a, "zN"), ops.pack(b, "nZ")), a @ b)


@pytest.mark.parametrize("shape", [(3, 21, 70), (0, 5), (0, 3, 5)], ids=str)
def test_unpack_undoes_pack_also_after_pickling(shape, rng):
    b = sample(rng, shape)
    packed = pickle.loads(pickle.dumps(ops.pack(b)))
    assert (packed.shape, packed.dtype) == (shape, np.float32)
    assert_equal(ops.unpack(packed), b)


@any_isa
def test_a_weight_packed_for_another_instruction_set_is_refused(tmp_path, rng):
    a, b = whole(rng, 5, 9), whole(rng, 9, 70)
    code = (
        "import numpy, pickle, tilewright; packed = tilewright.ops.pack(numpy.ones((9, 70), 'f'))"
    )
    saving = f"{code}; open('weight', 'wb').write(pickle.dumps(packed))"
    python("-c", saving, cwd=tmp_path, TILEWRIGHT_CPU_ISA="baseline")
    foreign, own = pickle.loads((tmp_path / "weight").read_bytes()), ops.pack(b)
    if foreign.layout == own.layout:
        pytest.skip("this CPU has only the baseline")
    assert_equal(ops.matmul(a, own), a @ b)
    for use in ops.unpack, lambda weight: ops.matmul(a, weight):
        with pytest.raises(ValueError, match="packed for another machine"):
            use(foreign)


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


def frozen(array):
    array.flags.writeable = False
    return array


A, B, G = ones(5, 9), ones(9, 70), ones(2, 9, 70)
QA, QB = ones(5, 9, dtype="int8"), ones(9, 70, dtype="int8")
REPEATED = np.lib.stride_tricks.as_strided(ones(70), (5, 70), (0, 4))

WRONG_TYPES = {
    "'a' must be a tensor, not list": lambda: ops.matmul([[1.0]], B),
    "'b' must be a tensor, not NoneType": lambda: ops.matmul(A, None),
    "'a' must have dtype float32, float16, bfloat16 or int8": lambda: ops.matmul(wide(A), B),
    "'b' must have the dtype of 'a'": lambda: ops.matmul(A, QB),
    "'out_dtype' must be float32, float16 or": lambda: ops.matmul(A, B, out_dtype="int32"),
    "'out_dtype' must be a dtype": lambda: ops.matmul(A, B, out_dtype="fast"),
    "'out_dtype' .* not int32": lambda: ops.matmul(QA, QB, activation="gelu"),
    "'bias' must have dtype int32": lambda: ops.matmul(QA, QB, bias=ones(70)),
    "'activation' must be a string": lambda: ops.matmul(A, B, activation=np.tanh),
    "'out' must have dtype float32": lambda: ops.matmul(A, B, out=ones(5, 70, dtype="f2")),
    "'offsets' must have dtype int32 or int64": lambda: ops.grouped_matmul(A, G, ones(2)),
    "needs 'offsets'": lambda: ops.grouped_matmul(A, G),
    "'a' must have dtype int8": lambda: ops.quant_matmul(A, B, ones(70), ones(5)),
    "must be a result of pack": lambda: ops.unpack(B),
}
WRONG_VALUES = {
    "70 rows, but 'a' .* 9 columns; if it is N x K": lambda: ops.matmul(A, B.T),
    r"'b' of shape \(10, 70\) has 10 rows": lambda: ops.matmul(A, ops.pack(ones(10, 70))),
    "'a' must be a vector": lambda: ops.matmul(ones(), B),
    "does not broadcast": lambda: ops.matmul(ones(3, 5, 9), G),
    r"'bias' must have shape \(70,\)": lambda: ops.matmul(A, B, bias=ones(5)),
    "'activation' must be 'relu'": lambda: ops.matmul(A, B, activation="tanh"),
    r"'out' must have shape \(5, 70\)": lambda: ops.matmul(A, B, out=ones(1, 5, 70)),
    "'out' is read-only": lambda: ops.matmul(A, B, out=frozen(ones(5, 70))),
    "'out' has elements that overlap": lambda: ops.matmul(A, B, out=REPEATED),
    "for the right operand only": lambda: ops.matmul(ops.pack(A), B),
    "'b' must hold the": lambda: ops.matmul(A, replace(ops.pack(B), shape=(9, 700))),
    "one contiguous run": lambda: ops.matmul(A, replace(ops.pack(B), data=B)),
    "element 1 is 2 after 3": lambda: ops.grouped_matmul(A, G, np.array([3, 2])),
    "element 0 is -1": lambda: ops.grouped_matmul(A, G, np.array([-1, 2])),
    "must not pass the 5 rows": lambda: ops.grouped_matmul(A, G, np.array([3, 6])),
    "no leading zero": lambda: ops.grouped_matmul(A, G, np.array([0, 3, 5])),
    "'b' must be G x K x N": lambda: ops.grouped_matmul(A, ops.pack(B), np.array([5])),
    "as many matrices": lambda: ops.grouped_matmul([A, A], [B]),
    r"'b\[1\]' of shape": lambda: ops.grouped_matmul([A, A], [B, A]),
    r"'scale' must have shape \(70,\)": lambda: ops.quant_matmul(QA, QB, ones(5), ones(70)),
    "'per_token_scale' must have shape": lambda: ops.quant_matmul(QA, QB, ones(70), ones(5, 1)),
    "'b' must be K x N": lambda: ops.pack(ones(9)),
    "'layout' must be": lambda: ops.pack(B, "zZ"),
}


@any_isa
@pytest.mark.parametrize("message", [*WRONG_TYPES, *WRONG_VALUES])
def test_a_wrong_argument_is_refused_by_name(message):
    with pytest.raises(TypeError if message in WRONG_TYPES else ValueError, match=message):
        (WRONG_TYPES | WRONG_VALUES)[message]()


@any_isa
def test_few_rows_that_do_not_lie_along_k_cause_no_copy_of_a_transposed_weight():
    script = """
import numpy as np
from tilewright import ops

def peak_bytes():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024

rng = np.random.default_rng(0)
block, x = (rng.integers(-4, 5, (rows, 4096)).astype("float32") for rows in (64, 10))
weight = np.tile(block, (64, 1))
before = peak_bytes()
for a in (x[:, ::-1], x.reshape(2, 5, 4096)[::-1, :, ::-1]):
    assert (ops.matmul(a, weight.T) == np.tile(a.astype(float) @ block.T, 64)).all()
print((peak_bytes() - before) / weight.nbytes)
"""
    assert float(python("-c", script).stdout) < 0.5


@any_isa
def test_a_product_does_not_import_torch():
    code = "ops.matmul(ones((5, 9), 'f'), ones((9, 70), 'f')); assert 'torch' not in sys.modules"
    python("-c", f"import sys; from numpy import ones; from tilewright import ops; {code}")
