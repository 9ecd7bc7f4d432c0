"""Tilewright: write a kernel as operations on tiles, and run it at native speed."""

import importlib
from types import ModuleType

from tilewright import carver, cuda, ops
from tilewright.autotune import autotune, merge_winners
from tilewright.check import check, verify
from tilewright.errors import CompileError, CompileWarning, KernelError, TuningError, TuningWarning
from tilewright.jit import jit
from tilewright.kernel import Kernel, compile
from tilewright.sizes import cdiv, next_power_of_2
from tilewright.timeline import profile

__version__ = "0.1.0"

__all__ = [
    "CompileError",
    "CompileWarning",
    "Kernel",
    "KernelError",
    "TuningError",
    "TuningWarning",
    "autotune",
    "carver",
    "cdiv",
    "check",
    "compile",
    "cuda",
    "jit",
    "merge_winners",
    "next_power_of_2",
    "ops",
    "profile",
    "verify",
]


def __getattr__(name: str) -> ModuleType:
    """`tw.nn` imports torch, so it is imported only when it is asked for."""
    if name != "nn":
        raise AttributeError(f"module 'tilewright' has no attribute '{name}'")
    return importlib.import_module("tilewright.nn")
