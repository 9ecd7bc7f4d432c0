"""Ready-made operators, on torch tensors, NumPy arrays or any DLPack tensors."""

from tilewright.ops._gemm import Packed, grouped_matmul, matmul, pack, quant_matmul, unpack
from tilewright.ops._mhc import (
    mhc_expand,
    mhc_head,
    mhc_post,
    mhc_post_pre,
    mhc_pre,
    mhc_pre_backward,
    sinkhorn,
)

__all__ = [
    "Packed",
    "grouped_matmul",
    "matmul",
    "mhc_expand",
    "mhc_head",
    "mhc_post",
    "mhc_post_pre",
    "mhc_pre",
    "mhc_pre_backward",
    "pack",
    "quant_matmul",
    "sinkhorn",
    "unpack",
]
