"""Whether a call may go straight to C++. This module must not import torch.

An operator is written as follows. torch.compile carries out an import statement as it traces, so
the operators are registered in time even if the first call is compiled.

    def sinkhorn(logits, iters):
        if needs_torch(logits):
            from tilewright.ops import _mhc_torch

            return _mhc_torch.sinkhorn(logits, iters)
        return _core.sinkhorn(logits, iters)
"""

from sys import modules

from tilewright import _core


def needs_torch(*tensors: object) -> bool:
    """Whether PyTorch must see a call on these, of which any may be None or of another library.

    It must for autograd, autocast, tracing, profiling, modes, subclasses and function transforms.
    Its dispatcher takes longer than a small product, so other calls go round it.
    """
    torch = modules.get("torch")
    return torch is not None and (
        torch.compiler.is_dynamo_compiling() or _core.torch_is_watching(tensors)
    )
