"""Waiting for CUDA devices, and what a call on CUDA tensors takes from PyTorch."""

import atexit
import os
import sys
from typing import Any

from tilewright import _core
from tilewright.dtypes import torch_dtype
from tilewright.errors import KernelError


def synchronize(device: int = 0) -> None:
    """Waits for all work on a device, and raises `KernelError` if a kernel failed a check."""
    _core.cuda_synchronize(device)


def cubin(source: str, architecture: int = 90) -> bytes:
    """The machine code of what `get_kernel_source("cuda")` gives. It needs NVRTC, but no GPU."""
    return _core.cubin(source, architecture)


def _stream(device: int) -> int:
    return int(sys.modules["torch"]._C._cuda_getCurrentRawStream(device))


def _empty(shape: list[int], dtype: str, device: int) -> Any:
    torch = sys.modules["torch"]
    return torch.empty(shape, dtype=torch_dtype(dtype), device=torch.device("cuda", device))


@atexit.register
def _report_unseen_fault() -> None:
    try:
        _core.raise_cuda_faults()
    except KernelError as error:
        print(
            f"tilewright: a CUDA kernel failed, so its results were wrong: {error}", file=sys.stderr
        )


# Where NVIDIA's wheels for CUDA 13 and 12 put NVRTC.
for _site in sys.path:
    if os.path.isabs(_site) and _site.endswith(("site-packages", "dist-packages")):
        for _wheel in ("cu13", "cuda_nvrtc"):
            _core.add_cuda_library_folder(os.fsencode(os.path.join(_site, "nvidia", _wheel, "lib")))
