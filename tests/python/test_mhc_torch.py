"""The mHC operators within PyTorch. They share kernels: float32 and four streams."""

import copy
import importlib

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import tilewright as tw
from support import python, write
from tilewright.ops import mhc_plain as plain

pytestmark = pytest.mark.any_isa

C = 24
LEADING = (2, 33)


@pytest.fixture(autouse=True)
def fresh():
    torch.manual_seed(0)
    torch.compiler.reset()


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(tw.nn.HyperConnection(nn.Linear(C, C), C) for _ in range(2))
        self.head = tw.nn.HyperHead(C)
        for part in (*self.layers, self.head):
            nn.init.ones_(part.alpha)

    def forward(self, h, run=lambda layer, x: layer(x)):
        x = tw.ops.mhc_expand(h)
        for layer in self.layers:
            x = run(layer, x)
        return self.head(x)

    def plain(self, h):
        x = plain.mhc_expand(h)
        for layer in self.layers:
            h_in, h_post, h_res = plain.mhc_pre(x, layer.phi, layer.alpha, layer.bias)
            x = plain.mhc_post(x, h_res, layer.sublayer(h_in), h_post)
        return plain.mhc_head(x, self.head.phi, self.head.alpha, self.head.bias)


def step(model, h, forward=None):
    h = h.detach().requires_grad_()
    result = (forward or model)(h)
    return result, *torch.autograd.grad(result.square().sum(), [h, *model.parameters()])


def assert_near(found, expected, tolerance=1e-4):
    """Gradients that vanish in theory are held to the scale of the largest."""
    floor = 1e-3 * max(tensor.norm() for tensor in expected)
    for actual, exact in zip(found, expected, strict=True):
        assert (actual - exact).norm() <= tolerance * max(exact.norm(), floor)


@pytest.fixture
def model():
    return Model()


@pytest.fixture
def h():
    return torch.randn(*LEADING, C)


def test_the_modules_agree_with_plain_pytorch_in_float64(model, h):
    wide = copy.deepcopy(model).double()
    found = step(model, h)
    assert_near(found, step(wide, h.double(), wide.plain))
    with torch.no_grad():
        assert torch.equal(model(h), found[0])


def test_a_connection_keeps_x_and_little_else_for_its_backward_pass():
    x = torch.randn(*LEADING, 4, C, requires_grad=True)
    layer = tw.nn.HyperConnection(lambda h_in, factor: factor * h_in, C)
    kept = {}

    def keep(tensor):
        if not isinstance(tensor, nn.Parameter):
            kept[tensor.data_ptr()] = tensor.nbytes
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        layer(x, factor=2)
    h_out, coefficients, projection = 4 * C, 4 * (4 + 16), 100
    assert sum(kept.values()) == x.nbytes + 66 * (h_out + coefficients + projection)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_changes_no_bit(model, h, reentrant):
    expected = step(model, h)[2:]
    result = model(h.requires_grad_(), lambda *call: checkpoint(*call, use_reentrant=reentrant))
    result.square().sum().backward()
    for parameter, gradient in zip(model.parameters(), expected, strict=True):
        assert torch.equal(parameter.grad, gradient)


def test_autocast_narrows_the_sublayer_and_not_the_streams(model, h):
    with torch.autocast("cpu", torch.bfloat16):
        found = step(model, h)
        x = torch.randn(*LEADING, 4, C)
        h_in, h_post, h_res = tw.ops.mhc_pre(x, *list(model.layers[0].parameters())[:3])
        h_out = model.layers[0].sublayer(h_in)
        y = tw.ops.mhc_post(x, h_res, h_out, h_post)
    assert (found[0].dtype, h_out.dtype) == (torch.float32, torch.bfloat16)
    assert torch.equal(y, tw.ops.mhc_post(x, h_res, h_out.float(), h_post))
    assert_near(found, step(model, h), tolerance=0.05)


def test_one_graph_serves_any_number_of_tokens(model):
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager", dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for tokens in (33, 41):
            h = torch.randn(2, tokens, C)
            assert all(map(torch.equal, step(model, h, compiled), step(model, h)))


def test_a_graph_break_in_the_sublayer_keeps_the_gradient():
    layer = tw.nn.HyperConnection(torch.compiler.disable(torch.sin), C)
    x = torch.randn(*LEADING, 4, C)
    compiled = torch.compile(layer, backend="aot_eager")
    assert all(map(torch.equal, step(layer, x, compiled), step(layer, x)))


def test_inductor_compiles_a_connection_whole():
    # With no arithmetic of its own to do, inductor needs no C++ compiler.
    layer = tw.nn.HyperConnection(nn.Linear(C, C, bias=False), C)
    x = torch.randn(*LEADING, 4, C)
    assert_near(step(layer, x, torch.compile(layer, fullgraph=True)), step(layer, x), 1e-6)


def leaves(*shapes):
    return tuple(torch.randn(shape, requires_grad=True) for shape in shapes)


def operator_calls():
    x, _, h_out, _ = mixing = leaves((66, 4, C), (66, 4, 4), (66, C), (66, 4))
    numbers = None, None, 20, 1e-6, 1e-6
    pre = x, *leaves((24, 4 * C), (3,), (24,)), *numbers
    return {
        "mhc_pre": pre,
        "mhc_linked_pre": pre,
        "mhc_head": (x, *leaves((4, 4 * C), (1,), (4,)), *numbers),
        "mhc_post": (*mixing, None),
        "mhc_expand": (h_out, 4),
        "sinkhorn": (torch.randn(5, 3, 3, requires_grad=True), 20, 1e-6),
    }


@pytest.mark.parametrize("name", list(operator_calls()))
def test_an_operator_passes_opcheck(name):
    importlib.import_module("tilewright.ops._mhc_torch")
    torch.library.opcheck(getattr(torch.ops.tilewright, name).default, operator_calls()[name])


def test_a_second_derivative_raises(model, h):
    h.requires_grad_()
    (gradient,) = torch.autograd.grad(model(h).sum() * 2, h, create_graph=True)
    with pytest.raises(NotImplementedError, match="no derivative"):
        gradient.square().sum().backward()


def test_function_transforms_work_or_raise(model, h):
    def loss(h):
        return model(h).square().sum()

    assert torch.equal(torch.func.grad(loss)(h), step(model, h)[1])
    with pytest.raises(NotImplementedError):
        torch.func.jvp(loss, (h,), (h,))


def test_a_model_can_be_made_and_traced_on_the_meta_device():
    with torch.device("meta"):
        assert Model()(torch.empty(3, C)).shape == (3, C)


def test_a_sublayer_that_returns_a_tuple_is_refused():
    with pytest.raises(TypeError, match="'sublayer' must return a tensor"):
        tw.nn.HyperConnection(lambda h_in: (h_in, None), C)(torch.randn(66, 4, C))


TWO_RANKS = """
import copy, os, sys, torch, torch.distributed as dist, tilewright as tw
from torch.distributed.fsdp import fully_shard

def gradients(model, x):
    model(x).square().mean().backward()
    return [parameter.grad for parameter in model.parameters()]

def rank_main(rank):
    dist.init_process_group("gloo", store=dist.FileStore(sys.argv[1], 2), rank=rank, world_size=2)
    torch.manual_seed(0)
    connection = tw.nn.HyperConnection(torch.nn.Linear(24, 24), 24)
    model, x = torch.nn.Sequential(connection, tw.nn.HyperHead(24)), torch.randn(2, 66, 4, 24)
    expected = gradients(copy.deepcopy(model), x)

    replicated = torch.nn.parallel.DistributedDataParallel(copy.deepcopy(model))
    torch.testing.assert_close(gradients(replicated, x[rank]), expected, rtol=1e-4, atol=1e-7)

    first_bias = connection.bias.detach().clone()
    mesh = dist.init_device_mesh("cpu", (2,))
    for part in (connection, model):
        fully_shard(part, mesh=mesh)
    sharded = [gradient.full_tensor() for gradient in gradients(model, x[rank])]
    torch.testing.assert_close(sharded, expected, rtol=1e-4, atol=1e-7)

    torch.nn.init.zeros_(connection.bias)
    connection.reset_parameters()
    assert torch.equal(connection.bias.full_tensor(), first_bias)
    dist.destroy_process_group()

os.environ["GLOO_SOCKET_IFNAME"] = "lo"
torch.set_num_threads(1)
torch.multiprocessing.start_processes(rank_main, nprocs=2, start_method="fork")
"""


def test_two_ranks_of_ddp_and_of_fsdp2_match_one_process(tmp_path):
    python(write(tmp_path / "ranks.py", TWO_RANKS), tmp_path / "store")


def test_a_patched_deepseek_v4_has_the_same_logits_gradients_and_keys():
    from transformers import DeepseekV4Config, DeepseekV4ForCausalLM

    config = DeepseekV4Config(
        vocab_size=50,
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        head_dim=16,
        q_lora_rank=16,
        o_groups=2,
        o_lora_rank=8,
        moe_intermediate_size=16,
        n_routed_experts=4,
        num_experts_per_tok=2,
        initializer_range=0.2,
        hc_eps=1e-3,
        rms_norm_eps=1e-2,
    )
    original = DeepseekV4ForCausalLM(config)
    patched = tw.nn.patch_transformers(tw.nn.patch_transformers(copy.deepcopy(original)))
    assert list(patched.state_dict()) == list(original.state_dict())
    assert sum("Fused" in type(part).__name__ for part in patched.modules()) == 5

    tokens = torch.randint(50, LEADING)
    results = []
    for model in (patched, original):
        output = model(tokens, labels=tokens, use_cache=False)
        output.loss.backward()
        results.append([p.grad for p in model.parameters() if p.grad is not None])
        assert_near([output.logits], [original(tokens, use_cache=False).logits], 1e-5)
    assert_near(*results)


def test_a_model_with_nothing_to_patch_is_refused():
    with pytest.raises(ValueError, match="'model' has no DeepseekV4HyperConnection"):
        tw.nn.patch_transformers(nn.Linear(1, 1))
