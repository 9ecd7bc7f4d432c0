"""The mHC operators against float64 autograd. Each new dtype, n or option costs a compilation."""

import functools

import numpy as np
import pytest
import torch

from support import python
from tilewright import ops
from tilewright.ops import mhc_plain as plain

pytestmark = pytest.mark.any_isa

BF16, FP16, FP32 = torch.bfloat16, torch.float16, torch.float32


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def projection(leading, channels, *, n=4, dtype=BF16, deviation=1.0, head=False, parameters=FP32):
    """x, phi, alpha and bias, for logits of about this standard deviation."""
    rows = n if head else n * (n + 2)
    phi = torch.randn(rows, n * channels) * deviation / (n * channels) ** 0.5
    alpha = 0.9 + 0.2 * torch.rand(1 if head else 3)
    others = (tensor.to(parameters) for tensor in (phi, alpha, 0.1 * torch.randn(rows)))
    return [torch.randn(*leading, n, channels).to(dtype), *others]


def mixing(leading, channels, n=4, dtype=BF16):
    x, h_out = torch.randn(*leading, n, channels), torch.randn(*leading, channels)
    return [x.to(dtype), torch.rand(*leading, n, n), h_out.to(dtype), torch.rand(*leading, n)]


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def results_and_gradients(function, inputs, weights=None):
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]
    results = as_tuple(function(*leaves))
    weights = weights or [torch.randn(result.shape).to(result.dtype) for result in results]
    matching = [weight.to(result.dtype) for weight, result in zip(weights, results, strict=True)]
    gradients = torch.autograd.grad(results, leaves, matching)
    return [result.detach() for result in (*results, *gradients)], weights


def assert_accurate(actual, exact):
    assert actual.shape == exact.shape
    error = (actual.double() - exact).abs()
    if actual.dtype == FP32:
        assert error.norm() <= 1e-4 * exact.norm()
    elif actual.numel():
        info = torch.finfo(actual.dtype)
        ulp = info.eps * exact.abs().clamp(min=info.tiny).log2().floor().exp2()
        assert (error <= ulp + 1e-5 * exact.abs().max()).all()


def check(name, inputs, *keywords, **options):
    """Both directions. The last inputs are passed by these keywords."""

    def call(library, *tensors):
        split = len(tensors) - len(keywords)
        named = dict(zip(keywords, tensors[split:], strict=True))
        return getattr(library, name)(*tensors[:split], **named, **options)

    found, weights = results_and_gradients(functools.partial(call, ops), inputs)
    wide = [tensor.double() for tensor in inputs]
    exact, _ = results_and_gradients(functools.partial(call, plain), wide, weights)
    assert [of.dtype for of in found[-len(inputs) :]] == [tensor.dtype for tensor in inputs]
    for actual, expected in zip(found, exact, strict=True):
        assert_accurate(actual, expected)
    return found


def assert_same_bits(first, second):
    for a, b in zip(first, second, strict=True):
        assert a.dtype == b.dtype and torch.equal(a, b)


@pytest.mark.parametrize("eps", [1e-6, 1e-2])
@pytest.mark.parametrize("deviation", [1, 4, 10])
def test_pre_is_exact_for_wide_logits(deviation, eps):
    check("mhc_pre", projection((3, 50), 1100, deviation=deviation), eps=eps)


@pytest.mark.parametrize(
    ("leading", "channels"),
    [((), 1), ((1,), 4097), ((64,), 17), ((65,), 512), ((2, 1, 3, 7), 255), ((7001,), 3)],
)
def test_pre_and_post_take_any_leading_dimensions_and_channels(leading, channels):
    check("mhc_pre", projection(leading, channels))
    check("mhc_post", mixing(leading, channels))


@pytest.mark.parametrize("iters", [1, 2, 21, 100])
def test_the_gradient_is_that_of_the_unrolled_iteration(iters):
    check("mhc_pre", projection((40,), 24, deviation=4), iters=iters)
    check("sinkhorn", [4 * torch.randn(2, 19, 3, 3)], iters=iters, eps=1e-3)


def test_pre_takes_fp16_parameters_a_norm_weight_and_pre_mix_on_three_streams():
    inputs = projection((67,), 300, n=3, dtype=FP16, deviation=4, parameters=FP16)
    more = [1 + 0.3 * torch.randn(3, 300).to(FP16), torch.rand(67, 3)]
    check("mhc_pre", inputs + more, "norm_weight", "pre_mix")


def test_the_head_and_expand_are_exact():
    check("mhc_head", projection((5, 15), 700, dtype=FP32, deviation=4, head=True), eps=1e-2)
    check("mhc_expand", [torch.randn(3, 5, 77).to(BF16)], n=8)


def test_zero_tokens_give_empty_results_and_zero_gradients():
    found = check("mhc_pre", projection((2, 0), 64))
    assert not found[-3].any()
    check("mhc_post", mixing((0,), 64))


@pytest.mark.parametrize("alpha", [1.0, 1e4, 1e30])
def test_all_zero_tokens_and_huge_logits_stay_finite(alpha):
    inputs = projection((40,), 64)
    inputs[0][::3] = 0
    inputs[2] *= alpha
    found, _ = results_and_gradients(ops.mhc_pre, inputs)
    assert all(tensor.isfinite().all() for tensor in found)


def test_a_nan_stays_in_its_token():
    inputs = projection((40,), 21)
    inputs[0][17, 0, 0] = torch.nan
    found, _ = results_and_gradients(ops.mhc_pre, inputs)
    for tensor in found[:4]:
        assert tensor.isnan().flatten(1).any(1).nonzero().tolist() == [[17]]


def test_long_sums_of_like_terms_do_not_drift():
    x, *parameters = projection((1,), 8)
    *results, saved = ops.mhc_pre(x, *parameters, return_saved=True)
    per_token = [*map(torch.randn_like, results), x, *saved]

    def mean_gradients(count):
        *given, u, r = (torch.repeat_interleave(tensor, count, 0) for tensor in per_token)
        return [of / count for of in ops.mhc_pre_backward(*given, *parameters, saved=(u, r))[1:]]

    torch.testing.assert_close(mean_gradients(200_000), mean_gradients(1), rtol=2e-6, atol=0)


def test_strided_and_broadcast_tensors_give_the_same_bits():
    x, phi, alpha, bias = projection((6, 7), 40)
    turned = x.transpose(0, 1).contiguous().transpose(0, 1)
    weights = [torch.ones((), dtype=BF16), torch.ones(6, 7, 4), torch.randn(6, 7, 4, 4)]
    weights[0] = weights[0].expand(6, 7, 40)
    expected, _ = results_and_gradients(
        ops.mhc_pre, [x, phi, alpha, bias], [weight.contiguous() for weight in weights]
    )
    found, _ = results_and_gradients(
        ops.mhc_pre, [turned, phi.T.contiguous().T, alpha, bias], weights
    )
    assert_same_bits(found, expected)

    x, h_res, h_out, h_post = mixing((9,), 40)
    x, h_out = x[:, :1, 3:].expand(9, 4, 37), h_out[:, 3:]
    expected = ops.mhc_post(x.contiguous(), h_res, h_out.contiguous(), h_post)
    assert torch.equal(ops.mhc_post(x, h_res, h_out, h_post), expected)


def test_the_bits_do_not_depend_on_the_threads():
    inputs, mix = projection((333,), 777), mixing((333,), 777)
    threads, runs = torch.get_num_threads(), []
    try:
        for count in (1, 2, 5):
            torch.set_num_threads(count)
            torch.manual_seed(1)
            runs.append(results_and_gradients(ops.mhc_pre, inputs)[0])
            runs[-1] += results_and_gradients(ops.mhc_post, mix)[0]
    finally:
        torch.set_num_threads(threads)
    assert_same_bits(runs[0], runs[1])
    assert_same_bits(runs[0], runs[2])


@pytest.mark.parametrize("channels", [4096, 4099])
def test_outputs_that_bypass_the_caches_equal_those_of_a_few_of_their_tokens(channels):
    inputs = mixing((1200,), channels)
    x = inputs[0]
    found, (weight,) = results_and_gradients(ops.mhc_post, inputs)
    pre_inputs = [x, *projection((), channels)[1:]]
    of_pre, weights = results_and_gradients(ops.mhc_pre, pre_inputs)
    for some in (slice(0, 70), slice(560, 630), slice(1130, 1200)):
        part, _ = results_and_gradients(ops.mhc_post, [t[some] for t in inputs], [weight[some]])
        assert_same_bits(part, [tensor[some] for tensor in found])
        part, _ = results_and_gradients(
            ops.mhc_pre, [x[some], *pre_inputs[1:]], [weight[some] for weight in weights]
        )
        assert_same_bits(part[:4], [tensor[some] for tensor in of_pre[:4]])


def test_post_pre_has_the_bits_of_post_and_then_pre():
    inputs, parameters = mixing((75,), 601), projection((), 601)[1:]
    y = ops.mhc_post(*inputs)
    assert_same_bits(ops.mhc_post_pre(*inputs, *parameters), [y, *ops.mhc_pre(y, *parameters)])


def test_the_plain_backward_equals_autograd_with_and_without_what_was_saved():
    inputs = projection((5, 8), 33)
    found, weights = results_and_gradients(ops.mhc_pre, inputs)
    *_, saved = ops.mhc_pre(*inputs, return_saved=True)
    assert sum(tensor.nbytes for tensor in saved) == 100 * 40
    assert_same_bits(ops.mhc_pre_backward(*weights, *inputs, saved=saved), found[3:])
    assert_same_bits(ops.mhc_pre_backward(*weights, *inputs), found[3:])


def test_no_number_of_tokens_needs_another_kernel():
    program = """
import os, numpy as np, tilewright as tw
def step(tokens):
    shapes = (tokens, 4, 8), (24, 32), 3, 24
    inputs = [np.ones(shape, np.float32) for shape in shapes]
    *results, saved = tw.ops.mhc_pre(*inputs, return_saved=True)
    tw.ops.mhc_pre_backward(*results, *inputs, saved=saved)
step(7)
os.environ["CXX"] = "no-such-compiler"
for tokens in (0, 1, 64, 65, 1000):
    step(tokens)
"""
    python("-c", program)


def test_numpy_arrays_need_no_torch():
    program = """
import sys, numpy as np, tilewright as tw
h_res = tw.ops.sinkhorn(np.zeros((2, 3, 3), np.float32), eps=0)
assert type(h_res) is np.ndarray and np.allclose(h_res, 1 / 3) and "torch" not in sys.modules
"""
    python("-c", program)


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


def with_gradient(array):
    return torch.from_numpy(array).requires_grad_()


PRE = {"x": zeros(5, 2, 3), "phi": zeros(8, 6), "alpha": zeros(3), "bias": zeros(8)}
POST = {"x": PRE["x"], "h_res": zeros(5, 2, 2), "h_out": zeros(5, 3), "h_post": zeros(5, 2)}
BACKWARD = PRE | {"grad_h_in": zeros(5, 3), "grad_h_post": zeros(5, 2), "grad_h_res": POST["h_res"]}


@pytest.mark.parametrize(
    ("function", "arguments", "name", "value", "error"),
    [
        (ops.mhc_pre, PRE, "x", zeros(6), ValueError),
        (ops.mhc_pre, PRE, "x", zeros(5, 9, 3), ValueError),
        (ops.mhc_pre, PRE, "x", zeros(5, 2, 0), ValueError),
        (ops.mhc_pre, PRE, "x", zeros(5, 2, 3, dtype=np.float64), TypeError),
        (ops.mhc_pre, PRE, "x", None, TypeError),
        (ops.mhc_pre, PRE, "phi", zeros(6, 8), ValueError),
        (ops.mhc_pre, PRE, "phi", zeros(8, 6, dtype=np.float16), TypeError),
        (ops.mhc_pre, PRE, "alpha", 1.0, TypeError),
        (ops.mhc_pre, PRE, "bias", zeros(8, 1), ValueError),
        (ops.mhc_pre, PRE, "norm_weight", zeros(3), ValueError),
        (ops.mhc_pre, PRE, "pre_mix", zeros(2), ValueError),
        (ops.mhc_pre, PRE, "iters", 0, ValueError),
        (ops.mhc_pre, PRE, "iters", 2.5, TypeError),
        (ops.mhc_pre, PRE, "eps", -1e-6, ValueError),
        (ops.mhc_pre, PRE, "norm_eps", float("nan"), ValueError),
        (ops.mhc_head, PRE, "phi", PRE["phi"], ValueError),
        (ops.mhc_post, POST, "h_res", zeros(5, 4), ValueError),
        (ops.mhc_post, POST, "h_out", zeros(5, 3, dtype=np.float16), TypeError),
        (ops.mhc_post, POST, "h_post", zeros(4, 2), ValueError),
        (ops.mhc_pre_backward, BACKWARD, "grad_h_in", zeros(5, 2, 3), ValueError),
        (ops.mhc_pre_backward, BACKWARD, "saved", zeros(5, 8), TypeError),
        (ops.mhc_expand, {"h": zeros(3)}, "n", 9, ValueError),
        (ops.sinkhorn, {}, "logits", zeros(3, 4), ValueError),
    ],
)
@pytest.mark.parametrize("convert", [np.asarray, with_gradient])
def test_a_wrong_argument_is_refused_by_name(function, arguments, name, value, error, convert):
    given = (arguments | {name: value}).items()
    with pytest.raises(error, match=f"argument '{name}'"):
        function(**{key: convert(x) if isinstance(x, np.ndarray) else x for key, x in given})


@pytest.mark.parametrize("convert", [torch.from_numpy, with_gradient])
def test_a_tensor_on_another_device_is_refused_by_name(convert):
    arguments = {name: convert(array) for name, array in PRE.items()}
    with pytest.raises(ValueError, match="argument 'phi'"):
        ops.mhc_pre(**arguments | {"phi": arguments["phi"].to("meta")})
