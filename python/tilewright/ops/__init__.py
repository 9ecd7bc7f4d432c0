"""Ready-made operators, on torch tensors, NumPy arrays or any DLPack tensors."""

__all__: list[str] = []
