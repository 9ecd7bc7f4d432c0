"""Compiled kernels."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tilewright import _core

if TYPE_CHECKING:
    from tilewright.check_watch import Watch
    from tilewright.profiler import Profiler

# Options of TileLang that do not change what a kernel computes.
_IGNORED_OPTIONS = frozenset(
    {
        "compile_flags",
        "debug_root_path",
        "execution_backend",
        "target_host",
        "verbose",
    }
)

# Each is called with every new kernel.
observers: list[Callable[[Kernel], None]] = []
# Set while `tilewright check` or `tilewright profile` runs the program.
watch: Watch | None = None


class Kernel(_core.Kernel):
    """Takes tensors (torch, NumPy, any DLPack) and scalars; returns None, a tensor or a list.

    Outputs are torch tensors if an input is one, otherwise NumPy arrays. A tensor that the kernel
    never uses may be None. Autograd does not see the call.
    """

    _tuner_result: dict[str, Any] | None = None
    # The factory under `jit` that made it, with its arguments, and the options of `compile`.
    _origin: tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]] | None = None
    _options: tuple[list[int], str, Mapping[str, Any]]

    def get_tuner_result(self) -> dict[str, Any]:
        """How `autotune` chose this kernel: `config`, `latency` in ms, `ref_latency` and more."""
        if self._tuner_result is None:
            raise ValueError("this kernel was not chosen by autotune")
        return self._tuner_result

    def get_kernel_source(self, target: str = "cpu") -> str:
        """The code generated for `target`; for "interpreter", the program's text form."""
        return self._source(target)

    def get_profiler(self, tensor_supply_type: object = None) -> Profiler:
        """Times this kernel."""
        from tilewright.profiler import Profiler

        return Profiler(self)

    def __deepcopy__(self, memo: object) -> Kernel:
        """A kernel never changes, so the copies of a model that holds one can share it."""
        return self

    def benchmark(self, warmup: float = 25, rep: float = 100) -> float:
        """Milliseconds for a call on random inputs."""
        return self.get_profiler().do_bench(warmup=warmup, rep=rep)

    def __repr__(self) -> str:
        inputs = ", ".join(parameter.name for parameter in self.inputs)
        outputs = ", ".join(parameter.name for parameter in self.outputs)
        return f"<kernel {self.program.name}({inputs}) -> {outputs or None}>"


def compile(
    func: _core.Program,
    out_idx: int | Sequence[int] | None = None,
    target: str = "auto",
    *,
    pass_configs: Mapping[str, Any] | None = None,
    **options: Any,
) -> Kernel:
    """Makes a kernel of a T.prim_func. Native code is built at its first call.

    `out_idx` names the parameters that a call allocates and returns instead of taking. `target`
    is "auto" (or "npuir"), "cpu", "cuda" or "interpreter". `pass_configs` can switch off an Ascend
    compiler's synchronisation or multi-buffering. TileLang's other options are accepted.
    """
    if not isinstance(func, _core.Program):
        raise TypeError(f"func must be a T.prim_func, not {type(func).__name__}")
    if unknown := options.keys() - _IGNORED_OPTIONS:
        raise TypeError(f"unknown option {min(unknown)!r}")
    if not isinstance(pass_configs, Mapping | None):
        raise TypeError(f"pass_configs must be a dict, not {type(pass_configs).__name__}")
    kernel = _make(func, _indices(out_idx), target, pass_configs or {})
    for observer in observers:
        observer(kernel)
    return kernel


def remade(kernel: Kernel, func: _core.Program) -> Kernel:
    """Another program with the options of a kernel. No observer hears of it."""
    return _make(func, *kernel._options)


def _make(
    func: _core.Program, out_idx: list[int], target: str, passes: Mapping[str, Any]
) -> Kernel:
    auto_sync = not passes.get("npuir.disable_hivm_auto_inject_sync", False)
    multi_buffer = bool(passes.get("npuir.enable_auto_multi_buffer", True))
    if not (auto_sync and multi_buffer):
        func = _core.with_ascend_options(func, auto_sync, multi_buffer)
    kernel = Kernel(func, out_idx, target)
    kernel._options = out_idx, target, passes
    return kernel


def _indices(out_idx: Any) -> list[int]:
    if out_idx is None:
        return []
    try:
        return list(map(operator.index, out_idx if isinstance(out_idx, Sequence) else [out_idx]))
    except TypeError:
        raise TypeError(f"out_idx must be an integer or a list of them, not {out_idx!r}") from None
