"""Lets TileLang-Ascend programs run unchanged. Nothing is patched until `install` is called."""

import importlib
import os
import sys
from pathlib import Path

from tilewright import _core
from tilewright.compat.importer import Importer

_STARTUP = str(Path(__file__).with_name("startup"))


def _is_installed() -> bool:
    return any(isinstance(finder, Importer) for finder in sys.meta_path)


def in_expert_mode() -> bool:
    """Whether this is a TileLang-Ascend program that upstream would compile in Expert mode."""
    mode = os.environ.get("TILELANG_ASCEND_MODE", "expert").lower()
    return _is_installed() and mode in ("expert", "exp", "e")


def install() -> None:
    """Makes `tilelang`, `torch_npu` and the npu device resolve to us, here and in children."""
    if _is_installed():
        return
    sys.meta_path.insert(0, Importer())
    _core.allow_reshapes()
    if "torch" in sys.modules:
        importlib.import_module("tilewright.compat.npu").install()
    inherited = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, dict.fromkeys([_STARTUP, *inherited])))
