"""Reads a kernel's Python source, and drives the builder with it. It knows no dialect."""

from tilewright.frontend.context import builder, current
from tilewright.frontend.functions import TensorType, macro, prim_func
from tilewright.frontend.loops import Loop, Range

__all__ = ["Loop", "Range", "TensorType", "builder", "current", "macro", "prim_func"]
