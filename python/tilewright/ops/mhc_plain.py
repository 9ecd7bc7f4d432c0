"""The mHC operators in plain PyTorch, to compare with. They work in float32, or in float64."""

import torch
from torch import Tensor


def _wide(tensor: Tensor) -> Tensor:
    return tensor if tensor.dtype == torch.float64 else tensor.float()


def _normed_projection(x: Tensor, phi: Tensor, norm_eps: float, weight: Tensor | None) -> Tensor:
    flat = x.flatten(-2)
    inv_rms = torch.rsqrt(flat.square().mean(-1, keepdim=True) + norm_eps)
    phi = _wide(phi) if weight is None else _wide(phi) * _wide(weight).flatten()
    return torch.nn.functional.linear(flat, phi) * inv_rms


def sinkhorn(logits: Tensor, *, iters: int = 20, eps: float = 1e-6) -> Tensor:
    matrix = _wide(logits).softmax(-1) + eps
    for axis in [-2] + [-1, -2] * (iters - 1):
        matrix = matrix / (matrix.sum(axis, keepdim=True) + eps)
    return matrix


def mhc_pre(
    x: Tensor,
    phi: Tensor,
    alpha: Tensor,
    bias: Tensor,
    *,
    iters: int = 20,
    eps: float = 1e-6,
    norm_eps: float = 1e-6,
    norm_weight: Tensor | None = None,
    pre_mix: Tensor | None = None,
) -> tuple[Tensor, ...]:
    n, streams = x.shape[-2], _wide(x)
    groups = [n, n, n * n]
    parts = _normed_projection(streams, phi, norm_eps, norm_weight).split(groups, -1)
    pre, post, res = (
        part * scale + shift
        for part, scale, shift in zip(parts, alpha, bias.split(groups), strict=True)
    )
    h_pre = pre.sigmoid() + eps
    h_in = ((h_pre if pre_mix is None else pre_mix)[..., None] * streams).sum(-2).to(x.dtype)
    results = h_in, 2 * post.sigmoid(), sinkhorn(res.unflatten(-1, (n, n)), iters=iters, eps=eps)
    return results if pre_mix is None else (*results, h_pre)


def mhc_post(x: Tensor, h_res: Tensor, h_out: Tensor, h_post: Tensor) -> Tensor:
    # Written out, so that torch.compile makes one loop of it.
    y = h_post[..., None] * _wide(h_out)[..., None, :]
    for weights, stream in zip(h_res.unbind(-2), _wide(x).unbind(-2), strict=True):
        y = y + weights[..., None] * stream[..., None, :]
    return y.to(x.dtype)


def mhc_head(
    x: Tensor,
    phi: Tensor,
    alpha: Tensor,
    bias: Tensor,
    *,
    eps: float = 1e-6,
    norm_eps: float = 1e-6,
    norm_weight: Tensor | None = None,
) -> Tensor:
    streams = _wide(x)
    logits = _normed_projection(streams, phi, norm_eps, norm_weight) * alpha + bias
    return ((logits.sigmoid() + eps)[..., None] * streams).sum(-2).to(x.dtype)


def mhc_expand(h: Tensor, n: int = 4) -> Tensor:
    return torch.stack([h] * n, -2)
