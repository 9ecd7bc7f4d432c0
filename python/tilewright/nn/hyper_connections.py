import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from tilewright import ops
from tilewright.ops import _mhc_torch

_MAX_STREAMS = 8
# The paper's: the coefficients start nearly the same for every token.
_FIRST_ALPHA = 0.01
# With four streams, each then keeps 95% of itself.
_FIRST_DIAGONAL = 4.0


class _Gates(nn.Module):  # type: ignore[misc]
    """The parameters of the first `gates` among pre, post and res."""

    def __init__(
        self, hidden_size: int, n: int, gates: int, eps: float, norm_eps: float, norm_weight: bool
    ) -> None:
        super().__init__()
        if not 1 <= n <= _MAX_STREAMS:
            raise ValueError(f"argument 'n' must be from 1 to {_MAX_STREAMS}, not {n}")
        if hidden_size < 1:
            raise ValueError(f"argument 'hidden_size' must be positive, not {hidden_size}")
        self.hidden_size, self.n, self.eps, self.norm_eps = hidden_size, n, eps, norm_eps
        rows = sum((n, n, n * n)[:gates])
        self.phi = nn.Parameter(torch.empty(rows, n * hidden_size))
        self.alpha = nn.Parameter(torch.empty(gates))
        self.bias = nn.Parameter(torch.empty(rows))
        self.norm_weight = nn.Parameter(torch.empty(n * hidden_size)) if norm_weight else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Starts close to a plain residual connection on the mean of the streams."""
        n = self.n
        nn.init.normal_(self.phi, std=self.phi.shape[1] ** -0.5)
        nn.init.constant_(self.alpha, _FIRST_ALPHA)
        if self.norm_weight is not None:
            nn.init.ones_(self.norm_weight)
        pre = [-math.log(n - 1) if n > 1 else _FIRST_DIAGONAL] * n
        res = [_FIRST_DIAGONAL * (i == j) for i in range(n) for j in range(n)]
        bias = torch.tensor([*pre, *[0.0] * n, *res][: len(self.bias)], device=self.bias.device)
        if hasattr(self.bias, "device_mesh"):
            from torch.distributed.tensor import distribute_tensor

            bias = distribute_tensor(bias, self.bias.device_mesh, self.bias.placements)
        with torch.no_grad():
            self.bias.copy_(bias)

    def extra_repr(self) -> str:
        return f"hidden_size={self.hidden_size}, n={self.n}"


class HyperConnection(_Gates):
    """Takes the place of `x + sublayer(x)`, on n streams: (..., n, hidden_size) in and out.

    The sublayer maps (..., hidden_size) to the same, and gets any further arguments of a call.
    """

    def __init__(
        self,
        sublayer: Callable[..., Tensor],
        hidden_size: int,
        n: int = 4,
        *,
        iters: int = 20,
        eps: float = 1e-6,
        norm_eps: float = 1e-6,
        norm_weight: bool = False,
    ) -> None:
        super().__init__(hidden_size, n, 3, eps, norm_eps, norm_weight)
        self.sublayer = sublayer
        self.iters = iters

    def forward(self, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        tensors = x, self.phi, self.alpha, self.bias
        link = None
        if torch.is_grad_enabled():
            link, h_in, h_post, h_res, *_ = _mhc_torch.linked_pre(
                *tensors, self.norm_weight, None, self.iters, self.eps, self.norm_eps
            )
        else:
            h_in, h_post, h_res = ops.mhc_pre(
                *tensors,
                iters=self.iters,
                eps=self.eps,
                norm_eps=self.norm_eps,
                norm_weight=self.norm_weight,
            )
        h_out = self.sublayer(h_in, *args, **kwargs)
        if not isinstance(h_out, Tensor):
            raise TypeError(f"'sublayer' must return a tensor, not {type(h_out).__name__}")
        mixing = x, h_res, h_out.to(x.dtype), h_post
        return ops.mhc_post(*mixing) if link is None else _mhc_torch.post(*mixing, link)


class HyperHead(_Gates):
    """Collapses the streams after the last layer: (..., n, hidden_size) to (..., hidden_size)."""

    def __init__(
        self,
        hidden_size: int,
        n: int = 4,
        *,
        eps: float = 1e-6,
        norm_eps: float = 1e-6,
        norm_weight: bool = False,
    ) -> None:
        super().__init__(hidden_size, n, 1, eps, norm_eps, norm_weight)

    def forward(self, x: Tensor) -> Tensor:
        return ops.mhc_head(
            x,
            self.phi,
            self.alpha,
            self.bias,
            eps=self.eps,
            norm_eps=self.norm_eps,
            norm_weight=self.norm_weight,
        )
