"""Manifold-constrained hyper-connections. docs/mhc.md states the mathematics.

There are n streams of C channels, m is 2n + n*n, and "..." is any leading dimensions.
"""

from typing import Any

from tilewright import _core
from tilewright.ops._route import needs_torch


def mhc_pre(
    x: Any,
    phi: Any,
    alpha: Any,
    bias: Any,
    *,
    iters: int = 20,
    eps: float = 1e-6,
    norm_eps: float = 1e-6,
    norm_weight: Any = None,
    pre_mix: Any = None,
    return_saved: bool = False,
) -> tuple[Any, ...]:
    """Returns a sublayer's input h_in (..., C), and h_post (..., n) and h_res (..., n, n).

    x is (..., n, C), phi (m, n*C), alpha (3) and bias (m). `norm_weight`, (n*C) or (n, C), scales
    x in the projection alone. With `pre_mix` (..., n), that weighs the streams in h_in, and h_pre
    is returned as well. `return_saved` appends the `saved` of `mhc_pre_backward`.
    """
    projection = x, phi, alpha, bias, norm_weight, pre_mix, iters, eps, norm_eps
    count = 3 if pre_mix is None else 4
    if needs_torch(x, phi, alpha, bias, norm_weight, pre_mix):
        from tilewright.ops import _mhc_torch

        results = _mhc_torch.pre(*projection)
    else:
        results = _core.mhc_pre(projection, count == 4, bool(return_saved))
    return (*results[:count], tuple(results[-2:])) if return_saved else tuple(results[:count])


def mhc_post(x: Any, h_res: Any, h_out: Any, h_post: Any) -> Any:
    """Returns the next streams: y[j] = h_post[j] * h_out + the sum of h_res[i, j] * x[i]."""
    if needs_torch(x, h_res, h_out, h_post):
        from tilewright.ops import _mhc_torch

        return _mhc_torch.post(x, h_res, _mhc_torch.after_autocast(h_out, x), h_post, None)
    return _core.mhc_post(x, h_res, h_out, h_post)


def mhc_post_pre(
    x: Any,
    h_res: Any,
    h_out: Any,
    h_post: Any,
    phi: Any,
    alpha: Any,
    bias: Any,
    *,
    iters: int = 20,
    eps: float = 1e-6,
    norm_eps: float = 1e-6,
    norm_weight: Any = None,
    pre_mix: Any = None,
) -> tuple[Any, ...]:
    """Returns y = `mhc_post(x, h_res, h_out, h_post)`, and then what `mhc_pre` does for y.

    The bits are the same, from one pass over memory. It is for inference, and has no derivative.
    """
    projection = x, phi, alpha, bias, norm_weight, pre_mix, iters, eps, norm_eps
    if needs_torch(x, h_res, h_out, h_post, phi, alpha, bias, norm_weight, pre_mix):
        from tilewright.ops import _mhc_torch

        results = _mhc_torch.post_pre(
            h_res, _mhc_torch.after_autocast(h_out, x), h_post, *projection
        )
        return tuple(results[: 4 if pre_mix is None else 5])
    return _core.mhc_post_pre(projection, h_res, h_out, h_post, pre_mix is not None)


def mhc_head(
    x: Any,
    phi: Any,
    alpha: Any,
    bias: Any,
    *,
    eps: float = 1e-6,
    norm_eps: float = 1e-6,
    norm_weight: Any = None,
) -> Any:
    """Collapses the streams for good, as h_in does. phi is (n, n*C), alpha (1) and bias (n)."""
    projection = x, phi, alpha, bias, norm_weight, None, 1, eps, norm_eps
    if needs_torch(x, phi, alpha, bias, norm_weight):
        from tilewright.ops import _mhc_torch

        return _mhc_torch.head(*projection)[0]
    return _core.mhc_head(projection, False)[0]


def mhc_expand(h: Any, n: int = 4) -> Any:
    """Returns the first streams: n copies of h (..., C), as (..., n, C)."""
    if needs_torch(h):
        from tilewright.ops import _mhc_torch

        return _mhc_torch.expand(h, n)
    return _core.mhc_expand(h, n)


def sinkhorn(logits: Any, *, iters: int = 20, eps: float = 1e-6) -> Any:
    """Returns h_res in float32, from its logits (..., n, n)."""
    if needs_torch(logits):
        from tilewright.ops import _mhc_torch

        return _mhc_torch.sinkhorn(logits, iters, eps)
    return _core.sinkhorn(logits, iters, eps)


def mhc_pre_backward(
    grad_h_in: Any,
    grad_h_post: Any,
    grad_h_res: Any,
    x: Any,
    phi: Any,
    alpha: Any,
    bias: Any,
    *,
    saved: tuple[Any, Any] | None = None,
    iters: int = 20,
    eps: float = 1e-6,
    norm_eps: float = 1e-6,
    norm_weight: Any = None,
    pre_mix: Any = None,
    grad_h_pre: Any = None,
) -> tuple[Any, ...]:
    """Returns the gradients of x, phi, alpha, bias and, if given, `norm_weight` and `pre_mix`.

    `saved` is (hc_before_norm, inv_rms), which are (..., m) and (..., 1) in float32. Without it
    they are computed again.
    """
    if saved is not None and not (isinstance(saved, tuple | list) and len(saved) == 2):
        raise TypeError("argument 'saved' must be the pair (hc_before_norm, inv_rms)")
    projection = x, phi, alpha, bias, norm_weight, pre_mix, iters, eps, norm_eps
    more = *(saved or (None, None)), grad_h_in, grad_h_post, grad_h_res, grad_h_pre, None, None
    if needs_torch(*projection[:6], *more):
        from tilewright.ops import _mhc_torch

        gradients = _mhc_torch.pre_backward(*projection, *more)
        return tuple(
            of for of, given in zip(gradients, projection[:6], strict=True) if given is not None
        )
    return _core.mhc_pre_backward(projection, *more)
