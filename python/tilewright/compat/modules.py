"""What `tilelang` and `torch_npu` hold under `tilewright run`."""

import enum
import importlib
from collections.abc import Callable
from typing import Any

import tilewright
from tilewright import _core, kernel

Names = dict[str, Any]


class PassConfigKey(enum.StrEnum):
    """Switches of TileLang's passes. The checker heeds the first two; the rest change nothing."""

    NPUIR_DISABLE_HIVM_AUTO_INJECT_SYNC = "npuir.disable_hivm_auto_inject_sync"
    NPUIR_ENABLE_AUTO_MULTI_BUFFER = "npuir.enable_auto_multi_buffer"
    TL_DISABLE_TMA_LOWER = enum.auto()
    TL_DISABLE_WARP_SPECIALIZED = enum.auto()
    TL_ENABLE_PLAN_AND_UPDATE_BUFFER_ALLOCATION = enum.auto()


class NPUUtils:
    """Describes the chip that programs size their grids for: a 910B, or the one being checked."""

    @classmethod
    def get(cls) -> "NPUUtils":
        return cls()

    def get_aicore_num(self) -> int:
        return _core.Architecture(kernel.watch.chip if kernel.watch else "910b").matrix_cores

    def get_aivector_core_num(self) -> int:
        return 2 * self.get_aicore_num()


def clear_cache() -> None:
    """Does nothing: entries are keyed by their content, so none can be stale."""


def set_log_level(level: object) -> None:
    """Does nothing: there is no log."""


def lower(func: _core.Program, *options: object, **named_options: object) -> str:
    """The program's text form."""
    return str(func)


def _names(*objects: Any) -> Names:
    return {value.__name__: value for value in objects}


def _language() -> Names:
    """A copy, because some programs assign to its attributes."""
    names = vars(importlib.import_module("tilewright.language"))
    return {name: value for name, value in names.items() if name[0] != "_" or name == "__getattr__"}


def _tilelang() -> Names:
    return _names(tilewright.compile, tilewright.cdiv, PassConfigKey, set_log_level, lower) | {
        "__version__": tilewright.__version__,
        "autotune": tilewright.autotune,
        "jit": tilewright.jit,
        "JITKernel": tilewright.Kernel,
        "disable_cache": clear_cache,
    }


def _carver() -> Names:
    return {name: getattr(tilewright.carver, name) for name in tilewright.carver.__all__}


def _profiler() -> Names:
    from tilewright.profiler import Profiler, do_bench

    return _names(Profiler, do_bench)


def _torch_npu() -> Names:
    return {"npu": importlib.import_module("torch").npu}


# A package imports its submodules as it loads.
MODULES: dict[str, Callable[[], Names]] = {
    "tilelang": _tilelang,
    "tilelang.autotuner": lambda: _names(tilewright.autotune),
    "tilelang.cache": lambda: _names(clear_cache),
    "tilelang.carver": _carver,
    "tilelang.carver.anneal": _carver,
    "tilelang.carver.anneal.policy": _carver,
    "tilelang.carver.arch": _carver,
    "tilelang.carver.template": _carver,
    "tilelang.engine": lambda: _names(lower),
    "tilelang.language": _language,
    "tilelang.math": lambda: _names(tilewright.cdiv, tilewright.next_power_of_2),
    "tilelang.profiler": _profiler,
    "tilelang.tvm": dict,
    "tilelang.utils": lambda: _names(NPUUtils),
    "tilelang.utils.npu_arch": _carver,
    "torch_npu": _torch_npu,
}
