import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from support import NUMPY, assert_equal, python, sample, wide
from tilewright import samples

FOLDER = Path(__file__).resolve().parents[2] / "examples"
# One downloads its model and one trains for minutes, so other tests run them at a small size.
EXAMPLES = sorted(set(FOLDER.glob("*.py")) - {FOLDER / "gpt2.py", FOLDER / "train_mhc.py"})
FLOATS = ["float32", "float16", "bfloat16"]
SINGLE = 2.0**-24


def assert_within(actual, exact, dtype, slack):
    """The result is off by no more than `slack`, and then one rounding to its dtype."""
    assert (actual.dtype, actual.shape) == (NUMPY[dtype], exact.shape)
    info = ml_dtypes.finfo(actual.dtype)
    rounding = np.maximum(np.abs(exact), float(info.smallest_normal)) * (float(info.eps) / 2)
    assert np.max(np.abs(wide(actual) - exact) / (slack + rounding)) <= 1


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def swiglu_case(rng, shape, dtype):
    gate, up = sample(rng, shape, dtype), sample(rng, shape, dtype)
    return samples.swiglu(*shape, dtype)(gate, up), wide(gate) / (1 + np.exp(-wide(gate))) * wide(
        up
    )


def softmax_case(rng, shape, dtype):
    x = sample(rng, shape, dtype)
    return samples.softmax(*shape, dtype)(x), softmax(wide(x))


def rms_norm_case(rng, shape, dtype):
    x, weight = sample(rng, shape, dtype), sample(rng, shape[1], dtype)
    rms = np.sqrt(np.mean(wide(x) ** 2, -1, keepdims=True) + 1e-6)
    return samples.rms_norm(*shape, dtype)(x, weight), wide(x) / rms * wide(weight)


row_kernels = pytest.mark.parametrize("case", [swiglu_case, softmax_case, rms_norm_case])


def check_rows(case, rng, shape, dtype):
    actual, exact = case(rng, shape, dtype)
    # These work in float32, and none subtracts one rounded value from another.
    assert_within(actual, exact, dtype, 32 * SINGLE * np.abs(exact))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_an_example_passes_its_own_check(example, tmp_path):
    assert python("-W", "error::UserWarning", example, cwd=tmp_path).stdout


@pytest.mark.any_isa
def test_the_training_example_learns_alike_fused_and_plain_and_plots_it(tmp_path):
    output = python(FOLDER / "train_mhc.py", "--steps", 4, cwd=tmp_path).stdout
    plain, fused = np.array(re.findall(r"loss (\S+) to (\S+),", output), float)
    assert fused[1] < fused[0] and np.allclose(fused, plain, atol=1e-3)
    assert (tmp_path / "train_mhc.png").read_bytes().startswith(b"\x89PNG")


def test_the_demo_checks_five_kernels_and_shows_a_fault(tmp_path):
    output = python("-m", "tilewright", "demo", cwd=tmp_path).stdout
    for text in ["SwiGLU", "Softmax", "RMSNorm", "GEMM", "Attention", "index 8 is out of range"]:
        assert text in output
    assert "WRONG" not in output


@row_kernels
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [(3, 5), (131, 517)], ids=str)
def test_a_row_kernel_is_right_in_partial_tiles(case, dtype, shape, rng):
    check_rows(case, rng, shape, dtype)


@row_kernels
@pytest.mark.parametrize(
    ("dtype", "shape"), [("float32", (2051, 2731)), ("bfloat16", (2731, 4099))], ids=str
)
def test_a_row_kernel_is_right_when_it_streams_rows_of_odd_length(case, dtype, shape, rng):
    """Outputs that outgrow a 32 MiB cache bypass it, in whole lines that these rows straddle."""
    check_rows(case, rng, shape, dtype)


matmul_sizes = pytest.mark.parametrize(("m", "n", "k"), [(1, 3, 5), (259, 301, 523)])


@matmul_sizes
@pytest.mark.parametrize("dtype", FLOATS)
def test_matmul_sums_in_float32(m, n, k, dtype, rng):
    a, b = sample(rng, (m, k), dtype), sample(rng, (k, n), dtype)
    slack = 8 * SINGLE * (np.abs(wide(a)) @ np.abs(wide(b)))
    assert_within(samples.matmul(m, n, k, dtype)(a, b), wide(a) @ wide(b), dtype, slack)


@matmul_sizes
def test_matmul_is_exact_over_the_range_of_int8(m, n, k, rng):
    a, b = sample(rng, (m, k), "int8"), sample(rng, (k, n), "int8")
    product = samples.matmul(m, n, k, "int8")(a, b)
    assert product.dtype == np.int32
    assert_equal(product, wide(a) @ wide(b))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [(1, 3, 5), (3, 301, 72)], ids=str)
def test_attention_ignores_the_keys_past_the_end(shape, dtype, rng):
    q, k, v = (sample(rng, shape, dtype) for _ in range(3))
    weights = softmax(wide(q) @ wide(k).swapaxes(1, 2) * shape[2] ** -0.5)
    # The weights are rounded to the dtype before they meet V.
    error = 32 * SINGLE + float(ml_dtypes.finfo(NUMPY[dtype]).eps) / 2
    actual = samples.attention(*shape, dtype)(q, k, v)
    assert_within(actual, weights @ wide(v), dtype, error * (weights @ np.abs(wide(v))))
