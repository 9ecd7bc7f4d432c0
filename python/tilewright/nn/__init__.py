"""PyTorch modules on Tilewright's operators."""

from tilewright.nn.hyper_connections import HyperConnection, HyperHead
from tilewright.nn.patch import patch_transformers

__all__ = ["HyperConnection", "HyperHead", "patch_transformers"]
