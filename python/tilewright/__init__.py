"""Tilewright: write a kernel as operations on tiles, and run it at native speed."""

from tilewright import carver, ops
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
    "jit",
    "merge_winners",
    "next_power_of_2",
    "ops",
    "profile",
    "verify",
]
