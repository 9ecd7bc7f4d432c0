"""Answers the imports of `tilelang` and `torch_npu`, and adds the npu device once torch loads."""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _StandIn:
    """Loads a module of tilewright.compat.modules."""

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        from tilewright.compat.modules import MODULES

        vars(module).update(MODULES[module.__name__]())
        for name in MODULES:
            if name.rpartition(".")[0] == module.__name__:
                importlib.import_module(name)


class _TorchLoader:
    """Stands in for torch's own loader just long enough to patch what it loads."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        importlib.import_module("tilewright.compat.npu").install()


class Importer:
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == "torch":
            return self._find_torch()
        if name.partition(".")[0] not in ("tilelang", "torch_npu"):
            return None
        from tilewright.compat.modules import MODULES

        loader: Any = _StandIn()
        return ModuleSpec(name, loader, is_package=True) if name in MODULES else None

    def _find_torch(self) -> ModuleSpec | None:
        for finder in sys.meta_path:
            if finder is not self and (spec := finder.find_spec("torch", None)):
                loader: Any = _TorchLoader(spec.loader)
                spec.loader = loader
                return spec
        return None
