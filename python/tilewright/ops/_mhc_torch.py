"""The mHC operators as `torch.ops.tilewright.*`, with their derivatives.

A schema returns a fixed number of tensors, so an absent gradient is an empty one.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from tilewright import _core
from tilewright.ops._torch import autocast, define

Tensors = tuple[Any, ...]

_PROJECTION = (
    "Tensor x, Tensor phi, Tensor alpha, Tensor bias, Tensor? norm_weight, Tensor? pre_mix, "
    "int iters, float eps, float norm_eps"
)
_BACKWARD = f"{_PROJECTION}, Tensor? hc_before_norm, Tensor? inv_rms, Tensor grad_h_in"
_MIXING = "Tensor h_res, Tensor h_out, Tensor h_post"
# How many of the projection's arguments are tensors, and how many there are.
_TENSORS, _ARGUMENTS = 6, 9


def _returns(count: int) -> str:
    return f"({', '.join(['Tensor'] * count)})"


def _like(tensor: Tensor) -> Tensor:
    return tensor.new_empty(tensor.shape)


def _per_token(x: Tensor, *shape: int) -> Tensor:
    return x.new_empty((*x.shape[:-2], *shape), dtype=torch.float32)


def _padded(gradients: Iterable[Tensor], given: Tensors) -> Tensors:
    """From a gradient for each given tensor that is not None, one for each."""
    rest = iter(gradients)
    return tuple(given[0].new_empty(0) if tensor is None else next(rest) for tensor in given)


def after_autocast(h_out: Any, x: Any) -> Any:
    """Autocast picks the dtype of a sublayer's result, but the streams keep theirs."""
    both = isinstance(h_out, Tensor) and isinstance(x, Tensor)
    return autocast(h_out, x.dtype) if both else h_out


# Pre and the head.


def _fake_head(x: Tensor, phi: Tensor, *_: Any) -> Tensors:
    h_in = x.new_empty((*x.shape[:-2], x.shape[-1]))
    return h_in, _per_token(x, phi.shape[0]), _per_token(x, 1)


def _fake_pre(x: Tensor, phi: Tensor, *_: Any) -> Tensors:
    n = x.shape[-2]
    h_in, *saved = _fake_head(x, phi)
    return h_in, _per_token(x, n), _per_token(x, n, n), _per_token(x, n), *saved


def _define_backward(schema: str, run: Any) -> Any:
    def compute(*arguments: Any) -> Tensors:
        gradients = run(arguments[:_ARGUMENTS], *arguments[_ARGUMENTS:])
        return _padded(gradients, arguments[:_TENSORS])

    def fake(*arguments: Any) -> Tensors:
        given = arguments[:_TENSORS]
        return _padded((_like(tensor) for tensor in given if tensor is not None), given)

    return define(f"{schema} -> {_returns(_TENSORS)}", compute, fake)


pre_backward = _define_backward(
    f"mhc_pre_backward({_BACKWARD}, Tensor grad_h_post, Tensor grad_h_res, Tensor? grad_h_pre, "
    "Tensor? grad_y, Tensor? h_res)",
    _core.mhc_pre_backward,
)
head_backward = _define_backward(f"mhc_head_backward({_BACKWARD})", _core.mhc_head_backward)


def _save_projection(ctx: Any, inputs: Tensors, output: Tensors, *more: Tensor) -> None:
    ctx.save_for_backward(*inputs[:_TENSORS], *output[-2:], *more)
    ctx.numbers = inputs[_TENSORS:]
    ctx.mark_non_differentiable(*output[-2:])


def _differentiate(backward: Any, ctx: Any, *gradients: Any) -> Tensors:
    """`backward` takes the tensors that were saved beyond the projection's after `gradients`."""
    tensors = ctx.saved_tensors
    given, saved, more = tensors[:_TENSORS], tensors[_TENSORS:][:2], tensors[_TENSORS:][2:]
    results = backward(*given, *ctx.numbers, *saved, *gradients, *more)
    found = (None if tensor is None else of for tensor, of in zip(given, results, strict=True))
    return *found, None, None, None


pre = define(
    f"mhc_pre({_PROJECTION}) -> {_returns(6)}",
    lambda *projection: _core.mhc_pre(projection, True, True),
    _fake_pre,
    save=lambda ctx, inputs, output: _save_projection(ctx, inputs, output),
    backward=lambda ctx, *of: _differentiate(pre_backward, ctx, *of[:4], None, None),
)
head = define(
    f"mhc_head({_PROJECTION}) -> {_returns(3)}",
    lambda *projection: _core.mhc_head(projection, True),
    _fake_head,
    save=lambda ctx, inputs, output: _save_projection(ctx, inputs, output),
    backward=lambda ctx, *of: _differentiate(head_backward, ctx, of[0]),
)


def _link(x: Tensor) -> Tensor:
    return x.new_zeros(()).as_strided(x.shape, [0] * x.ndim)


# `pre` after one more result, the link: a stand-in for x that holds no memory. `post`, given the
# link and this call's h_res, sends its own gradient back along the link as it is. The backward pass
# here then mixes it into that of x, which saves writing a second gradient of x and adding the two.
linked_pre = define(
    f"mhc_linked_pre({_PROJECTION}) -> {_returns(7)}",
    lambda *projection: (_link(projection[0]), *_core.mhc_pre(projection, True, True)),
    lambda *projection: (_link(projection[0]), *_fake_pre(*projection)),
    save=lambda ctx, inputs, output: _save_projection(ctx, inputs, output, output[3]),
    backward=lambda ctx, *of: _differentiate(pre_backward, ctx, *of[1:5], of[0]),
)


# Post.


def _compute_post_backward(grad_y: Tensor, x: Tensor, *rest: Any) -> Tensors:
    gradients = _core.mhc_post_backward(grad_y, x, *rest)
    return gradients if rest[-1] else (x.new_empty(0), *gradients)


post_backward = define(
    f"mhc_post_backward(Tensor grad_y, Tensor x, {_MIXING}, bool with_x) -> {_returns(4)}",
    _compute_post_backward,
    lambda _, x, *rest: (_like(x) if rest[-1] else x.new_empty(0), *map(_like, rest[:-1])),
)


def _save_post(ctx: Any, inputs: Tensors, output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:4])
    ctx.linked = inputs[4] is not None


def _differentiate_post(ctx: Any, grad_y: Tensor) -> Tensors:
    of_x, *others = post_backward(grad_y, *ctx.saved_tensors, not ctx.linked)
    return (None, *others, grad_y) if ctx.linked else (of_x, *others, None)


post = define(
    f"mhc_post(Tensor x, {_MIXING}, Tensor? link) -> Tensor",
    lambda *arguments: _core.mhc_post(*arguments[:4]),
    lambda x, *_: _like(x),
    save=_save_post,
    backward=_differentiate_post,
)
post_pre = define(
    f"mhc_post_pre({_MIXING}, {_PROJECTION}) -> {_returns(5)}",
    lambda h_res, h_out, h_post, *rest: _core.mhc_post_pre(rest, h_res, h_out, h_post, True),
    lambda *arguments: (_like(arguments[3]), *_fake_pre(*arguments[3:])[:4]),
)


# Expand, and Sinkhorn by itself.

expand_backward = define(
    "mhc_expand_backward(Tensor grad_y) -> Tensor",
    _core.mhc_expand_backward,
    lambda grad_y: grad_y.new_empty((*grad_y.shape[:-2], grad_y.shape[-1])),
)
expand = define(
    "mhc_expand(Tensor h, int n) -> Tensor",
    _core.mhc_expand,
    lambda h, n: h.new_empty((*h.shape[:-1], n, h.shape[-1])),
    backward=lambda ctx, grad_y: (expand_backward(grad_y), None),
)
sinkhorn_backward = define(
    "sinkhorn_backward(Tensor grad_h_res, Tensor logits, int iters, float eps) -> Tensor",
    _core.sinkhorn_backward,
    lambda _, logits, *numbers: _like(logits),
)


def _save_sinkhorn(ctx: Any, inputs: Tensors, output: Tensor) -> None:
    ctx.save_for_backward(inputs[0])
    ctx.numbers = inputs[1:]


sinkhorn = define(
    "sinkhorn(Tensor logits, int iters, float eps) -> Tensor",
    _core.sinkhorn,
    lambda logits, *_: logits.new_empty(logits.shape, dtype=torch.float32),
    save=_save_sinkhorn,
    backward=lambda ctx, of: (sinkhorn_backward(of, *ctx.saved_tensors, *ctx.numbers), None, None),
)
