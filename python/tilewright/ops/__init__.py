"""Ready-made operators, on torch tensors, NumPy arrays or any DLPack tensors."""

from tilewright.ops._gemm import Packed, grouped_matmul, matmul, pack, quant_matmul, unpack

__all__ = [
    "Packed",
    "grouped_matmul",
    "matmul",
    "pack",
    "quant_matmul",
    "unpack",
]
