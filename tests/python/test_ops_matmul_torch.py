"""tw.ops' matrix products under PyTorch, against its own operators in float64."""

import copy
import io
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.autograd import forward_ad

from support import python, write
from tilewright import ops

pytestmark = pytest.mark.any_isa

ACTIVATIONS = {
    None: lambda x: x,
    "relu": F.relu,
    "silu": F.silu,
    "gelu": F.gelu,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
}
OFFSETS = torch.tensor([3, 3, 11], dtype=torch.int32)
# With these, the products of a backward pass are alike enough to share their kernels.
M, N, K = 13, 50, 40


def tensors(*shapes):
    generator = torch.Generator().manual_seed(7)
    return [torch.randn(shape, generator=generator) / 2 for shape in shapes]


def grouped(a, b):
    ends = OFFSETS.tolist()
    parts = [a[first:end] @ matrix for first, end, matrix in zip([0, *ends], ends, b, strict=False)]
    return torch.cat([*parts, a.new_zeros(len(a) - ends[-1], b.shape[2])])


def derivatives(function, inputs, order):
    """The result, and the gradients of a loss that is built on those of the order before."""
    inputs = [x.detach().requires_grad_() for x in inputs]
    found = latest = [function(*inputs)]
    for remaining in reversed(range(order)):
        loss = sum(x.sin().sum() for x in latest)
        latest = torch.autograd.grad(loss, inputs, create_graph=remaining > 0)
        found = [*found, *latest]
    return found


def assert_same_derivatives(ours, theirs, inputs, order=1):
    exact = derivatives(theirs, [x.double() for x in inputs], order)
    for actual, expected in zip(derivatives(ours, inputs, order), exact, strict=True):
        assert (actual.dtype, actual.shape) == (torch.float32, expected.shape)
        assert (actual - expected).abs().max() <= 2e-5 * expected.abs().max()


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_first_and_second_derivatives_with_bias_and_activation(activation):
    assert_same_derivatives(
        lambda a, b, bias: ops.matmul(a, b, bias=bias, activation=activation),
        lambda a, b, bias: ACTIVATIONS[activation](a @ b + bias),
        tensors((M, K), (K, N), N),
        order=2,
    )


@pytest.mark.parametrize(
    "shapes",
    [[(2, M, K), (K, N)], [(2, 1, M, K), (3, K, N)], [K, (2, K, N)], [(2, M, K), K], [K, K]],
    ids=str,
)
def test_gradients_sum_over_what_was_broadcast(shapes):
    assert_same_derivatives(ops.matmul, torch.matmul, tensors(*shapes))


def test_gradients_pass_through_a_packed_weight():
    assert_same_derivatives(
        lambda a, b: ops.matmul(a, ops.pack(b)), torch.matmul, tensors((M, K), (K, N)), order=2
    )


def test_first_and_second_derivatives_of_groups():
    assert_same_derivatives(
        lambda a, b: ops.grouped_matmul(a, b, OFFSETS), grouped, tensors((M, K), (3, K, N)), order=2
    )


def test_gradients_of_lists():
    assert_same_derivatives(
        lambda a, b, c: torch.cat(ops.grouped_matmul([a, b], [c, c])),
        lambda a, b, c: torch.cat([a @ c, b @ c]),
        tensors((M, K), (3, K), (K, N)),
    )


def test_gradients_of_scales():
    a, b = ((x * 4).to(torch.int8) for x in tensors((M, K), (K, N)))
    assert_same_derivatives(
        lambda scale, token: ops.quant_matmul(a, b, scale, token, out_dtype=torch.float32),
        lambda scale, token: a.double() @ b.double() * scale * token[:, None],
        [x / 4 for x in tensors(N, M)],
    )


@pytest.mark.filterwarnings("ignore:There is a performance drop", "ignore::FutureWarning")
def test_function_transforms_work_and_forward_mode_raises():
    a, b = tensors((2, M, K), (K, N))

    def per_sample(multiply):
        gradient = torch.func.grad(lambda b, a: multiply(a, b).sin().sum())
        return torch.func.vmap(gradient, (None, 0))(b, a)

    torch.testing.assert_close(per_sample(ops.matmul), per_sample(torch.matmul))
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="jvp"):
        ops.matmul(forward_ad.make_dual(a, a), b)


def test_autocast_narrows_the_operands_unless_a_weight_is_packed():
    a, b = tensors((M, K), (K, N))
    with torch.autocast("cpu", torch.bfloat16):
        narrow, kept = ops.matmul(a, b), ops.matmul(a.bfloat16(), ops.pack(b))
        with pytest.raises(TypeError, match="must have the dtype of 'a'"):
            ops.matmul(a, ops.Packed(torch.zeros(K * 64, dtype=torch.int8), (K, N), "zN"))
    torch.testing.assert_close(narrow, (a.bfloat16().double() @ b.bfloat16().double()).bfloat16())
    torch.testing.assert_close(kept, a.bfloat16().float() @ b)


def test_a_profile_shows_the_operator_and_meta_tensors_give_shapes():
    a, b = tensors((M, K), (K, N))
    with torch.autograd.profiler.profile() as profile:
        mixed = ops.matmul(a, b.numpy())
    assert "tilewright::matmul" in {event.name for event in profile.function_events}
    torch.testing.assert_close(mixed, a @ b)
    assert ops.matmul(a.to("meta"), ops.pack(b.to("meta"))).shape == (M, N)


def test_autograd_notices_that_out_overwrote_what_it_saved():
    a, b, out = tensors((M, K), (K, N), (M, N))
    loss = (torch.ones(1, requires_grad=True) * out).sum()
    ops.matmul(a, b, out=out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_read_only_out_is_refused_also_when_autograd_watches():
    a, b = tensors((M, K), (K, N))
    out = np.zeros((M, N), "float32")
    out.flags.writeable = False
    with pytest.raises(ValueError, match="'out' is read-only"):
        ops.matmul(a.requires_grad_(), b, out=out)
    assert not out.any()


def test_the_thread_count_changes_no_bit_where_the_last_tile_is_a_sliver():
    a, weight = tensors((400, 2048), (400, 2048))
    sizes = [(m, n) for m in (7, 39) for n in (65, 130, 193, 257, 324, 385)]
    sizes += [(m, n) for m in (49, 99, 147, 195, 387) for n in (7, 39)]
    before = torch.get_num_threads()
    results = []
    try:
        for threads in (1, 2, 3, 8):
            torch.set_num_threads(threads)
            results.append([ops.matmul(a[:m], weight[:n].T) for m, n in sizes])
    finally:
        torch.set_num_threads(before)
    for size, first, *others in zip(sizes, *results, strict=True):
        assert all(torch.equal(first, other) for other in others), size


def test_a_packed_weight_survives_saving_and_copying():
    a, b = tensors((M, K), (K, N))
    file = io.BytesIO()
    torch.save(copy.deepcopy(ops.pack(b)), file)
    with torch.serialization.safe_globals([ops.Packed]):
        loaded = torch.load(io.BytesIO(file.getvalue()))
    torch.testing.assert_close(ops.matmul(a, loaded), a @ b)


def test_the_registered_shapes_are_the_real_ones():
    a, b, stack = tensors((M, K), (K, N), (3, K, N))
    ops.matmul(a.to("meta"), b.to("meta"))  # registers them
    registered, packed = torch.ops.tilewright, ops.pack(b)
    for operator, *arguments in [
        (registered.pack, b, "packed"),
        (registered.pack, b, "zN"),
        (registered.pack, b, "nZ"),
        (registered.unpack, packed.data, packed.shape, packed.layout),
        (registered.matmul, a, stack, [], "", None, None, None),
        (registered.matmul, a, b[:, 0].contiguous(), [], "", None, None, None),
        (registered.grouped_matmul, a, stack, [], "", OFFSETS),
        (registered.grouped_outer, a, a @ b, OFFSETS),
    ]:
        torch.library.opcheck(operator, arguments, test_utils=["test_schema", "test_faketensor"])


def test_every_product_compiles_as_one_graph_for_any_number_of_rows():
    b, bias, stack, scale = tensors((K, N), N, (3, K, N), N)
    packed, whole = ops.pack(b), (b * 4).to(torch.int8)

    def model(a, b):
        out = a.new_empty(len(a), N)
        ops.matmul(a.detach(), packed, out=out)
        rows = a.detach()[:, 0].contiguous()
        return (
            out
            + ops.matmul(a, b, bias=bias, activation="silu", out_dtype=torch.float32)
            + ops.matmul(a, ops.pack(b))
            + ops.grouped_matmul(a, stack, OFFSETS)
            + ops.grouped_matmul([a], [b])[0]
            + ops.quant_matmul((a * 4).to(torch.int8), whole, scale, rows, out_dtype="float32")
        )

    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend="aot_eager")
    with torch._dynamo.config.patch(error_on_recompile=True):
        for rows in M, M + 4:
            inputs = tensors((rows, K), (K, N))
            actual, expected = derivatives(compiled, inputs, 1), derivatives(model, inputs, 1)
            torch.testing.assert_close(actual, expected)


def test_the_first_call_may_be_compiled_though_torch_is_imported_later(tmp_path):
    source = f"""
        from tilewright import ops
        import torch

        a, b = torch.randn({M}, {K}), torch.randn({K}, {N})
        compiled = torch.compile(ops.matmul, fullgraph=True, backend="eager")
        torch.testing.assert_close(compiled(a, b), a @ b)
    """
    python(write(tmp_path / "first.py", source))


def test_the_result_is_a_torch_tensor_if_any_argument_is():
    a, b = tensors((M, K), (K, N))
    assert isinstance(ops.matmul(a.numpy(), ops.pack(b)), torch.Tensor)
    assert isinstance(ops.matmul(a.numpy(), b.numpy()), np.ndarray)


def test_the_gpt2_example_gives_the_logits_and_tokens_of_the_original():
    from transformers import GPT2Config, GPT2LMHeadModel

    example = runpy.run_path(Path(__file__).resolve().parents[2] / "examples/gpt2.py")
    torch.manual_seed(0)
    sizes = {"vocab_size": 90, "n_embd": 64, "n_layer": 2, "n_head": 2, "n_positions": 32}
    config = GPT2Config(**sizes, initializer_range=0.3, bos_token_id=0, eos_token_id=0)
    original = GPT2LMHeadModel(config).eval()
    with torch.no_grad():
        for parameter in original.parameters():
            parameter += torch.randn_like(parameter) / 10  # the biases start as zero
        packed, prompt = example["with_packed_weights"](original), torch.randint(90, (2, 3))
        expected = original(prompt).logits
        torch.testing.assert_close(packed(prompt).logits, expected, rtol=0, atol=2e-4)
    assert torch.equal(*(example["generate"](model, prompt, 6) for model in (packed, original)))
