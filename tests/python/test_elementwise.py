import math

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as T
from support import (
    DTYPES,
    FLOATS,
    INTEGERS,
    NUMPY,
    apply_each,
    assert_equal,
    assert_ulps,
    check_each,
    sample,
    wide,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SHAPE = (3, 37)
COMPARISONS = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}


def with_specials(array):
    array = array.copy()
    array.flat[:5] = [np.nan, np.inf, -np.inf, 0.0, -0.0]
    return array


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_arithmetic_is_correctly_rounded(target, rng, dtype):
    a, b = with_specials(sample(rng, SHAPE, dtype)), with_specials(sample(rng, SHAPE, dtype))[::-1]
    b = np.ascontiguousarray(b)
    x, y = wide(a), wide(b)
    tenth = wide(NUMPY[dtype].type(0.1))
    cases = {
        "add": (T.vadd, x + y),
        "sub": (T.vsub, x - y),
        "mul": (T.vmul, x * y),
        "div": (T.vdiv, x / y),
        "max": (T.vmax, np.maximum(x, y)),
        "min": (T.vmin, np.minimum(x, y)),
        "abs": (lambda a, b, c: T.vabs(a, c), np.abs(x)),
        "relu": (lambda a, b, c: T.vrelu(a, c), np.maximum(x, 0)),
        "rec": (lambda a, b, c: T.vrec(a, c), 1 / x),
        "sqrt": (lambda a, b, c: T.vsqrt(a, c), np.sqrt(x)),
        "scalar rounds first": (lambda a, b, c: T.vmul(a, 0.1, c), x * tenth),
        "scalar on the left": (lambda a, b, c: T.vsub(2, a, c), 2 - x),
        "point": (lambda a, b, c: T.vadd(a, b[1, 5], c), x + y[1, 5]),
        "clamp": (lambda a, b, c: T.vclamp(a, c, -0.5, 0.25), np.clip(x, -0.5, 0.25)),
        "clamp by tile": (lambda a, b, c: T.vclamp(a, c, b, 1), np.minimum(np.maximum(x, y), 1)),
    }
    check_each(target, cases, [a, b], dtype)


@pytest.mark.parametrize("dtype", FLOATS)
def test_math_functions_are_accurate_far_from_zero(target, rng, dtype):
    a = with_specials((rng.standard_normal(SHAPE) * [[0.01], [1], [20]]).astype(NUMPY[dtype]))
    x = wide(a)
    cases = {
        "exp": (T.vexp, np.exp(x)),
        "ln": (T.vln, np.log(x)),
        "rsqrt": (T.vrsqrt, 1 / np.sqrt(x)),
        "sigmoid": (T.vsigmoid, 1 / (1 + np.exp(-x))),
        "tanh": (T.vtanh, np.tanh(x)),
        "erf": (T.verf, np.vectorize(math.erf)(x)),
        "sin": (T.vsin, np.sin(x)),
        "cos": (T.vcos, np.cos(x)),
        "pow": (lambda a, c: T.vpow(a, 1.5, c), x**1.5),
    }
    results = apply_each(target, {name: case[0] for name, case in cases.items()}, [a], dtype)
    for name, (_, exact) in cases.items():
        assert_ulps(results[name], exact, 4 if a.itemsize >= 4 else 0.51, name)


def test_tanh_is_one_at_the_ends(target):
    a = np.array([-3e38, -1e4, -89, -20, 20, 89, 1e4, 3e38], "float32")
    check_each(target, {"tanh": (T.vtanh, np.sign(a))}, [a], "float32")


def test_exp2_and_log2_write_the_second_argument_and_leave_the_scratch(target, rng):
    a = rng.uniform(0.5, 3, SHAPE).astype("float32")

    def spare():
        return T.alloc_ub(SHAPE, "float32")

    operations = {
        "exp2": lambda a, c: T.vexp2(a, c, spare()),
        "exp2 scratch": lambda a, c: T.vexp2(a, spare(), c),
        "log2": lambda a, c: T.vlog2(a, c, spare()),
        "log2 scratch": lambda a, c: T.vlog2(a, spare(), c),
    }
    x = wide(a)
    results = apply_each(target, operations, [a], "float32")
    for name, exact in zip(results, [2**x, x * math.log(2), np.log2(x), np.log(x)], strict=True):
        assert_ulps(results[name], exact, 6, name)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_arithmetic_wraps_and_never_traps(target, rng, dtype):
    a, b = sample(rng, SHAPE, dtype), sample(rng, SHAPE, dtype) >> rng.integers(0, 7, SHAPE, dtype)
    a[0, :2], b[0, :2] = np.iinfo(dtype).min, np.array([0, -1]).astype(dtype)
    n = rng.integers(0, 8, SHAPE, dtype)
    quotient = np.where(b == 0, 0, (a - np.fmod(a, b)) // b)
    cases = {
        "add": (lambda a, b, n, c: T.vadd(a, b, c), a + b),
        "sub": (lambda a, b, n, c: T.vsub(a, b, c), a - b),
        "mul": (lambda a, b, n, c: T.vmul(a, b, c), a * b),
        "div": (lambda a, b, n, c: T.vdiv(a, b, c), quotient),
        "max": (lambda a, b, n, c: T.vmax(a, b, c), np.maximum(a, b)),
        "min": (lambda a, b, n, c: T.vmin(a, b, c), np.minimum(a, b)),
        "pow": (lambda a, b, n, c: T.vpow(a, n, c), a**n),
        "and": (lambda a, b, n, c: T.vand(a, b, c), a & b),
        "or": (lambda a, b, n, c: T.vor(a, b, c), a | b),
        "xor": (lambda a, b, n, c: T.vxor(a, b, c), a ^ b),
        "not": (lambda a, b, n, c: T.vnot(a, c), ~a),
        "shl": (lambda a, b, n, c: T.vshl(a, n, c), a << n),
        "shr": (lambda a, b, n, c: T.vshr(a, n, c), a >> n),
        "shr by scalar": (lambda a, b, n, c: T.vshr(a, 3, c), a >> 3),
        "abs": (lambda a, b, n, c: T.vabs(a, c), np.abs(a)),
        "relu": (lambda a, b, n, c: T.vrelu(a, c), np.maximum(a, 0)),
    }
    check_each(target, cases, [a, b, n], dtype)


def test_bitwise_operations_are_logical_on_bool(target, rng):
    a, b = sample(rng, SHAPE, "bool"), sample(rng, SHAPE, "bool")
    cases = {
        "and": (T.vand, a & b),
        "or": (T.vor, a | b),
        "xor": (T.vxor, a ^ b),
        "not": (lambda a, b, c: T.vnot(a, c), ~a),
    }
    check_each(target, cases, [a, b], "bool")


@pytest.mark.parametrize(("dtype", "bits"), [("float16", "uint16"), ("float32", "uint32")])
def test_bitwise_operations_act_on_the_bits_of_floats(target, rng, dtype, bits):
    a, b = sample(rng, SHAPE, dtype), sample(rng, SHAPE, dtype)
    x, y = a.view(bits), b.view(bits)
    cases = {
        "and": (T.vand, (x & y).view(dtype)),
        "or": (T.vor, (x | y).view(dtype)),
        "xor": (T.vxor, (x ^ y).view(dtype)),
    }
    check_each(target, cases, [a, b], dtype)


@pytest.mark.parametrize("dtype", ["int8", "uint32", "int64", "float16", "bfloat16", "float32"])
def test_comparisons_store_one_byte_for_each_element(target, rng, dtype):
    a, b = sample(rng, SHAPE, dtype), sample(rng, SHAPE, dtype)
    if dtype in FLOATS:
        a = with_specials(a)
    b[:, ::3] = a[:, ::3]
    operations = {m: lambda a, b, c, m=m: T.vcmp(a, b, c, m) for m in COMPARISONS}
    operations["scalar"] = lambda a, b, c: T.vcmp(a, 1, c, "gt")
    results = apply_each(target, operations, [a, b], "bool")
    for mode, compare in COMPARISONS.items():
        assert_equal(results[mode].view("uint8"), compare(a, b), mode)
    assert_equal(results["scalar"], a > 1)


@pytest.mark.parametrize("dtype", ["int8", "bfloat16", "float64"])
def test_select_takes_tiles_and_scalars(target, rng, dtype):
    mask, a, b = sample(rng, SHAPE, "bool"), sample(rng, SHAPE, dtype), sample(rng, SHAPE, dtype)
    cases = {
        "tiles": (T.vselect, np.where(mask, a, b)),
        "scalar": (lambda m, a, b, c: T.vselect(m, a, -2, c), np.where(mask, wide(a), -2)),
        "row mask": (lambda m, a, b, c: T.vselect(m[1, :], a, b, c), np.where(mask[1], a, b)),
    }
    check_each(target, cases, [mask, a, b], dtype)


def test_inputs_broadcast_as_in_numpy(target, rng):
    full, column, row = sample(rng, SHAPE), sample(rng, (3, 1)), sample(rng, (37,))
    middle = np.zeros(SHAPE)
    middle[1] = row * row
    cases = {
        "column": (lambda f, c, r, out: T.vsub(f, c, out), full - column),
        "column first": (lambda f, c, r, out: T.vdiv(c, f, out), column / full),
        "lower rank": (lambda f, c, r, out: T.vadd(f, r, out), full + row),
        "outer": (lambda f, c, r, out: T.vmul(c, r, out), column * row),
        "into a row": (lambda f, c, r, out: T.vmul(r, r, out[1, :]), middle),
        "brc column": (lambda f, c, r, out: T.vbrc(c, out), column),
        "brc point": (lambda f, c, r, out: T.vbrc(f[2, 9], out), full[2, 9]),
        "brc literal": (lambda f, c, r, out: T.vbrc(1.5, out), 1.5),
        "fill": (lambda f, c, r, out: T.fill(out, -T.infinity("float32")), -np.inf),
        "clear": (lambda f, c, r, out: (T.fill(out, 1), T.clear(out[0:2, :])), [[0], [0], [1]]),
    }
    check_each(target, cases, [full, column, row], "float32")


def test_an_overlapping_operation_reads_the_old_values(target, rng):
    a = sample(rng, SHAPE)
    shifted = a.copy()
    shifted[:, 1:] += a[:, :-1]

    def on_copy(operation):
        return lambda a, c: (T.copy(a, c), operation(c))

    cases = {
        "shifted": (on_copy(lambda c: T.vadd(c[:, 1:], c[:, :36], c[:, 1:])), shifted),
        "own column": (on_copy(lambda c: T.vsub(c, c[:, 0:1], c)), a - a[:, :1]),
        "own point": (on_copy(lambda c: T.vdiv(c, c[0, 0], c)), a / a[0, 0]),
    }
    check_each(target, cases, [a], "float32")


def test_a_chain_keeps_every_half_precision_rounding(target, rng):
    a, b = sample(rng, SHAPE, "float16"), sample(rng, SHAPE, "float16")

    def chain(a, b, c):
        T.vmul(a, b, c)
        T.vadd(c, a, c)
        T.vdiv(c, b, c)

    check_each(target, {"chain": (chain, (a * b + a) / b)}, [a, b], "float16")


def converted(values, dtype):
    if dtype in INTEGERS:
        info = np.iinfo(dtype)
        exact = values.tolist() if values.dtype.kind in "biu" else np.rint(wide(values)).tolist()
        return np.array([min(max(int(x), info.min), info.max) for x in exact], dtype)
    narrow = dtype not in ("float64", "bool")
    return (values.astype("float32") if narrow else values).astype(NUMPY[dtype])


@pytest.mark.parametrize("source", DTYPES)
def test_a_copy_converts_to_every_dtype_rounding_and_saturating(target, rng, source):
    a = sample(rng, 37, source)
    if source in FLOATS:
        a = (wide(a) * 90).astype(a.dtype)
        a[:4] = [0.5, 1.5, -2.5, 0]

    @T.prim_func
    def through(A: T.Tensor(37, source), Out: T.Tensor((len(DTYPES), 37), "float64")):
        for k, dtype in enumerate(DTYPES):
            tile = T.alloc_ub(37, dtype)
            T.copy(A, tile)
            T.copy(tile, Out[k, :])

    results = tw.compile(through, out_idx=1, target=target)(a)
    for dtype, result in zip(DTYPES, results, strict=True):
        assert_equal(result, converted(a, dtype), dtype)


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_vcast_rounds_to_whole_numbers_in_each_mode(target, rng, dtype):
    a = np.concatenate([np.arange(-4, 4, 0.5), rng.standard_normal(21) * 50]).astype("float32")
    x = wide(a)
    references = {
        "rint": np.rint(x),
        "round": np.sign(x) * np.floor(np.abs(x) + 0.5),
        "floor": np.floor(x),
        "ceil": np.ceil(x),
        "trunc": np.trunc(x),
    }
    cases = {m: (lambda a, c, m=m: T.vcast(a, c, round_mode=m), y) for m, y in references.items()}
    cases["mode third"] = (lambda a, c: T.vcast(a, c, "ceil"), np.ceil(x))
    cases["size"] = (lambda a, c: T.vcast(a, c, [9]), np.rint(x) * (np.arange(37) < 9))
    check_each(target, cases, [a], dtype)


def test_vcast_picks_a_neighbour_in_each_mode(target, rng):
    a = np.concatenate([[1 + 2**-11, -1 - 2**-11, 3], rng.standard_normal(34)]).astype("float32")
    nearest = a.astype("float16")
    below = np.where(nearest > a, np.nextafter(nearest, np.float16(-np.inf)), nearest)
    above = np.where(nearest < a, np.nextafter(nearest, np.float16(np.inf)), nearest)
    references = {
        "rint": nearest,
        "round": np.where(a - below == above - a, np.where(a < 0, below, above), nearest),
        "floor": below,
        "ceil": above,
        "trunc": np.where(a < 0, above, below),
        "odd": np.where(below.view("uint16") & 1, below, above),
    }
    cases = {m: (lambda a, c, m=m: T.vcast(a, c, round_mode=m), y) for m, y in references.items()}
    check_each(target, cases, [a], "float16")


def test_vbitcast_returns_a_tile_of_the_same_bits(target, rng):
    a = sample(rng, SHAPE, "float16")
    cases = {"bits": (lambda a, c: T.copy(T.vbitcast(a, "int16"), c), a.view("int16"))}
    check_each(target, cases, [a], "int16")
