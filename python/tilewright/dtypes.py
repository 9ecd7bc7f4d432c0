"""The names of dtypes in kernels, NumPy and PyTorch."""

from typing import Any

_KERNEL_NAMES = {"float8_e4m3fn": "float8_e4m3", "float": "float32", "int": "int32"}
_LIBRARY_NAMES = {"float8_e4m3": "float8_e4m3fn"}


def dtype_name(dtype: object) -> str:
    """The kernel's name for a dtype given as a string, or as a Python, NumPy or torch type."""
    name = dtype.__name__ if isinstance(dtype, type) else str(dtype).removeprefix("torch.")
    return _KERNEL_NAMES.get(name, name)


def numpy_dtype(name: str) -> Any:
    import numpy

    if name.startswith(("bfloat", "float8")):
        import ml_dtypes

        return numpy.dtype(getattr(ml_dtypes, _LIBRARY_NAMES.get(name, name)))
    return numpy.dtype(name)


def torch_dtype(name: str) -> Any:
    import torch

    return getattr(torch, _LIBRARY_NAMES.get(name, name))


def to_torch(array: Any) -> Any:
    """A tensor on the memory of a NumPy array, whose dtype may come from ml_dtypes."""
    import torch

    bits = torch.from_numpy(array.view(f"i{array.itemsize}"))
    return bits.view(getattr(torch, array.dtype.name))
