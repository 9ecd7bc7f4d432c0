"""The mHC operators beside plain PyTorch. Run by itself, it prints the peak memory of a step."""

import ctypes
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import ModuleType

import limits
import torch
from harness import Case
from torch import Tensor

import tilewright as tw
from tilewright.ops import mhc_plain as plain

N = 4
ROWS = N * (N + 2)
MEMORY = "mhc peak memory"
Function = Callable[..., Tensor | tuple[Tensor, ...]]


def _inputs(operator: str, tokens: int, channels: int, dtype: str) -> list[Tensor]:
    x, h_out = (
        torch.randn(tokens, *shape).to(getattr(torch, dtype))
        for shape in ((N, channels), (channels,))
    )
    rows, gates = (N, 1) if operator == "head" else (ROWS, 3)
    phi = torch.randn(rows, N * channels) / (N * channels) ** 0.5
    parameters = [phi, torch.ones(gates), torch.randn(rows)]
    mixing = [torch.rand(tokens, N, N), h_out, torch.rand(tokens, N)]
    return [x, *{"post": mixing, "post_pre": mixing + parameters}.get(operator, parameters)]


def _step(library: ModuleType, x: Tensor, *parameters: Tensor) -> Tensor:
    h_in, h_post, h_res = library.mhc_pre(x, *parameters)
    return library.mhc_post(x, h_res, h_in, h_post)


def _fused_step() -> Function:
    """A connection around a sublayer that costs nothing."""
    layer = tw.nn.HyperConnection(torch.nn.Identity(), 1)

    def step(x: Tensor, phi: Tensor, alpha: Tensor, bias: Tensor) -> Tensor:
        return torch.func.functional_call(layer, {"phi": phi, "alpha": alpha, "bias": bias}, x)

    return step


def _post_pre(x: Tensor, *rest: Tensor) -> tuple[Tensor, ...]:
    y = plain.mhc_post(x, *rest[:3])
    return y, *plain.mhc_pre(y, *rest[3:])


def _post_by_matmul(x: Tensor, h_res: Tensor, h_out: Tensor, h_post: Tensor) -> Tensor:
    """As transformers has it: quicker in eager mode, for it rounds the coefficients."""
    return h_post.to(x.dtype)[..., None] * h_out[..., None, :] + h_res.to(x.dtype).mT @ x


def _functions(operator: str) -> tuple[Function, Function]:
    if operator == "step":
        return _fused_step(), partial(_step, plain)
    reference = _post_pre if operator == "post_pre" else getattr(plain, f"mhc_{operator}")
    return getattr(tw.ops, f"mhc_{operator}"), reference


def _as_tuple(results: Tensor | tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return results if isinstance(results, tuple) else (results,)


def _with_backward(function: Function, gradients: list[Tensor]) -> Function:
    def run(*inputs: Tensor) -> tuple[Tensor, ...]:
        results = _as_tuple(function(*inputs))
        return *results, *torch.autograd.grad(results, inputs, gradients)

    return run


def _check(ours: Function, reference: Function, inputs: list[Tensor]) -> None:
    """The reference works in float32 too, and rounds where we do."""
    allowed = max(1e-4, torch.finfo(inputs[0].dtype).eps)
    for found, expected in zip(
        _as_tuple(ours(*inputs)), _as_tuple(reference(*inputs)), strict=True
    ):
        error = (found.float() - expected.float()).norm() / expected.float().norm()
        if not error <= allowed:
            raise AssertionError(f"relative error {error:.2g} is above {allowed:.2g}")


def _limits(operator: str, backward: bool, x: Tensor) -> list[limits.Work]:
    """Products with all of phi are bound by arithmetic, and the rest by memory."""
    if operator not in ("post", "head"):
        return limits.arithmetic(2 * ROWS * x.numel() * (3 if backward else 1), "float32")
    # In streams: those read and those written, forward and then in both directions.
    counts = {"post": ((N + 1, N), (3 * N + 2, 2 * N + 1)), "head": ((N, 1), (2 * N + 1, N + 1))}
    read, written = counts[operator][backward]
    inputs = round(read / written)
    return limits.traffic(x.nbytes // N * (read + written) // (inputs + 1), inputs)


def _case(name: str, operator: str, backward: bool, *size: object) -> Case:
    torch.compiler.reset()
    inputs = _inputs(operator, *size)
    ours, reference = _functions(operator)
    peers = {"eager": reference, "torch.compile": torch.compile(reference, dynamic=False)}
    if operator == "post":
        peers["eager with matmul"] = _post_by_matmul
    if backward:
        gradients = [torch.randn_like(result) for result in _as_tuple(ours(*inputs))]
        inputs = [tensor.requires_grad_() for tensor in inputs]
        ours = _with_backward(ours, gradients)
        peers = {peer: _with_backward(function, gradients) for peer, function in peers.items()}
    _check(ours, peers["eager"], inputs)
    works = {peer: partial(function, *inputs) for peer, function in peers.items()}
    return Case(name, partial(ours, *inputs), works, _limits(operator, backward, inputs[0]))


def all_cases() -> Iterator[tuple[str, Callable[[], Case]]]:
    """Each case's name, and a function that sets it up."""
    usual, wide, odd = ((2048, channels, "bfloat16") for channels in (4096, 7168, 4099))
    half, single = ((2048, 4096, dtype) for dtype in ("float16", "float32"))
    few = [(tokens, 4096, "bfloat16") for tokens in (1, 8, 64)]
    # Not every combination, since torch.compile takes up to a minute for each.
    sizes = {
        ("pre", False): [usual, wide, odd, half, single, *few],
        ("pre", True): [usual, wide, single, few[1]],
        ("post", False): [usual, odd, half, single, *few],
        ("post", True): [usual],
        ("head", False): [usual, single, few[0], few[2]],
        ("head", True): [usual],
        ("post_pre", False): [usual],
        ("step", True): [usual],
    }
    cases = [(*kind, *size) for kind, chosen in sizes.items() for size in chosen]
    for operator, backward, tokens, channels, dtype in cases:
        name = f"mhc {operator}{' with backward' * backward}, {tokens}x{channels} {dtype}"
        yield name, partial(_case, name, operator, backward, tokens, channels, dtype)


def _resident_mib(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def _peak_mib(function: Function, warm_up_tokens: int) -> float:
    def prepared(tokens: int) -> limits.Work:
        inputs = [tensor.requires_grad_() for tensor in _inputs("step", tokens, 4096, "bfloat16")]
        return partial(_with_backward(function, [torch.randn_like(inputs[0])]), *inputs)

    prepared(warm_up_tokens)()
    step = prepared(2048)
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = _resident_mib("VmRSS")
    step()
    return _resident_mib("VmHWM") - before


def print_memory() -> None:
    """In a new process, where Tilewright holds no freed outputs that it could use again."""
    subprocess.run([sys.executable, __file__], check=True)


if __name__ == "__main__":
    fused, unfused = _functions("step")
    peer = _peak_mib(torch.compile(unfused, dynamic=False), 2048)
    own = _peak_mib(fused, 64)
    print(f"| {MEMORY} | {own:.0f} MiB | {peer:.0f} MiB, torch.compile | {peer / own:.2f}x | |")
