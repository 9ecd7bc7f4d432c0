"""Lets TileLang-Ascend programs run unchanged. Nothing is patched until `install` is called."""

import importlib
import os
import sys
from pathlib import Path

from tilewright import _core
from tilewright.compat.importer import Importer
from tilewright.frontend import context

_STARTUP = str(Path(__file__).with_name("startup"))


def _is_installed() -> bool:
    return any(isinstance(finder, Importer) for finder in sys.meta_path)


def _in_expert_mode() -> bool:
    """Whether upstream would compile a kernel that is defined now in Expert mode."""
    return os.environ.get("TILELANG_ASCEND_MODE", "expert").lower() in ("expert", "exp", "e")


def install() -> None:
    """Makes `tilelang`, `torch_npu` and the npu device resolve to us, here and in children."""
    if _is_installed():
        return
    sys.meta_path.insert(0, Importer())
    _core.allow_reshapes()
    context.Context.is_expert = staticmethod(_in_expert_mode)
    if "torch" in sys.modules:
        importlib.import_module("tilewright.compat.npu").install()
    inherited = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, dict.fromkeys([_STARTUP, *inherited])))
