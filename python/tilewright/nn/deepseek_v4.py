"""Fused forms of transformers' DeepSeek-V4 modules."""

from torch import Tensor
from transformers.models.deepseek_v4.modeling_deepseek_v4 import (
    DeepseekV4HyperConnection,
    DeepseekV4HyperHead,
)

from tilewright import ops


class FusedHyperConnection(DeepseekV4HyperConnection):  # type: ignore[misc]
    def forward(self, hidden_streams: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        h_in, h_post, h_res = ops.mhc_pre(
            hidden_streams,
            self.fn,
            self.scale,
            self.base,
            iters=max(self.hc_sinkhorn_iters, 1),
            eps=self.hc_eps,
            norm_eps=self.input_norm.variance_epsilon,
        )
        return h_post, h_res, h_in


class FusedHyperHead(DeepseekV4HyperHead):  # type: ignore[misc]
    def forward(self, x: Tensor) -> Tensor:
        parameters = self.hc_fn, self.hc_scale, self.hc_base
        return ops.mhc_head(x, *parameters, eps=self.eps, norm_eps=self.input_norm.variance_epsilon)


FUSED = {DeepseekV4HyperConnection: FusedHyperConnection, DeepseekV4HyperHead: FusedHyperHead}
