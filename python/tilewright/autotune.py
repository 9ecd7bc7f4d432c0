"""Chooses a kernel factory's tile sizes by trying them. See docs/autotuning.md."""

import contextlib
import dataclasses
import functools
import inspect
import itertools
import math
import numbers
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tilewright import _core
from tilewright import kernel as kernels
from tilewright.autotune_progress import ProgressBar
from tilewright.check_watch import Watch
from tilewright.errors import KernelError, TuningError, TuningWarning
from tilewright.jit import memoised
from tilewright.kernel import Kernel

Config = dict[str, Any]
Configs = Iterable[Mapping[str, Any]] | Mapping[str, Iterable[Any]]
Factory = Callable[..., Kernel]

_MOST_REASONS_SHOWN = 3


def _describe(value: Any) -> str:
    """Text that is the same in every process."""
    if isinstance(value, Mapping):
        return ", ".join(f"{name}={_describe(item)}" for name, item in value.items())
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_describe, value))}]"
    text = getattr(value, "__qualname__", None) or str(value)
    return type(value).__name__ if " at 0x" in text or "\n" in text else text


def _expand(configs: Configs) -> list[Config]:
    if isinstance(configs, Mapping):
        rows = itertools.product(*configs.values())
        configs = [dict(zip(configs, row, strict=True)) for row in rows]
    listed = list(configs)
    if not listed or not all(isinstance(config, Mapping) for config in listed):
        raise ValueError("configs must hold at least one dict of the factory's arguments")
    return list(map(dict, listed))


def _build(factory: Factory, call: inspect.BoundArguments, config: Config) -> Kernel:
    kernel = factory(*call.args, **call.kwargs, **config)
    if not isinstance(kernel, Kernel):
        raise _NotAKernel(f"autotune goes above jit; the factory returned {type(kernel).__name__}")
    return kernel


class _NotAKernel(TypeError):
    """A mistake in the use of the decorators, for which no config is to blame."""


@dataclasses.dataclass
class _Tuner:
    configs: list[Config] | Callable[..., Configs]
    programs: tuple[Any, Any, Any]
    tolerance: _core.Tolerance
    skip_check: bool
    options: _core.SearchOptions

    def open_configs(self, factory: Factory, call: inspect.BoundArguments) -> list[Config]:
        """The distinct configs, less the arguments that the call gives."""
        configs = self.configs
        if callable(configs):
            takes_arguments = inspect.signature(configs).parameters
            configs = _expand(configs(*call.args, **call.kwargs) if takes_arguments else configs())
        given = call.arguments.keys() | call.kwargs.keys()
        distinct: dict[str, Config] = {}
        for config in configs:
            rest = {name: value for name, value in config.items() if name not in given}
            try:
                call.signature.bind(*call.args, **call.kwargs, **rest)
            except TypeError as error:
                raise TypeError(f"{_describe(factory)} with the config {config}: {error}") from None
            distinct.setdefault(repr(rest), rest)
        return list(distinct.values())

    def choose(self, factory: Factory, call: inspect.BoundArguments) -> Kernel:
        configs = self.open_configs(factory, call)
        if configs == [{}]:
            return _build(factory, call, {})

        rows: list[tuple[str, Any, str]] = []
        for config in configs:
            name = _describe(config) or "the defaults"
            name += f" (number {len(rows)})" if any(name == row[0] for row in rows) else ""
            try:
                rows.append((name, _build(factory, call, config), ""))
            except _NotAKernel as error:
                raise TypeError(*error.args) from None
            except Exception as error:
                rows.append((name, None, f"{type(error).__name__}: {error}"))

        title = getattr(factory, "__name__", "kernel")
        problem = f"{title}({_describe(call.arguments)})"
        if kernels.watch and (best := self.best_for(kernels.watch, problem, configs, rows)):
            return best
        result, notices = self.search(problem, configs, rows)
        for notice in notices + _remarks(title, [row[0] for row in rows], result):
            warnings.warn(notice, TuningWarning, stacklevel=4)
        kernel: Kernel = rows[result.winner][1]
        kernel._tuner_result = _report(configs, result)
        return kernel

    def best_for(
        self, watch: Watch, problem: str, configs: list[Config], rows: list[tuple[str, Any, str]]
    ) -> Kernel | None:
        """The correct config with the best estimate; one that fits the chip, if any does."""
        from tilewright.autotune_inputs import Inputs

        inputs = Inputs(*self.programs)
        supplied: dict[object, tuple[Any, ...]] = {}

        def arguments(index: int) -> tuple[Any, ...]:
            kernel = rows[index][1]
            key = index if inputs.depend_on_config else str([p.shape for p in kernel.inputs])
            if key not in supplied:
                supplied.clear()
                supplied[key] = inputs.workload(kernel, configs[index])[0]
            return supplied[key]

        ranking = []
        for index in (index for index, row in enumerate(rows) if row[1] is not None):
            with contextlib.suppress(KernelError, TypeError, ValueError):
                estimate = _core.profile(rows[index][1], arguments(index), watch.chip, 0)
                ranking.append((not estimate["fits"], estimate["microseconds"], index))
        for *_, microseconds, index in sorted(ranking):
            with contextlib.suppress(TuningError):
                result = self.search(f"{problem} on {watch.chip}", [configs[index]], [rows[index]])[
                    0
                ]
                winner: Kernel = rows[index][1]
                winner._tuner_result = _report([configs[index]], result)
                winner._tuner_result["estimated_us"] = microseconds
                # Many scripts only tune, and never call the winner.
                watch.examine(winner, arguments(index))
                return winner
        return None

    def search(
        self, problem: str, configs: list[Config], rows: list[tuple[str, Any, str]]
    ) -> tuple[_core.TuningResult, list[str]]:
        from tilewright.autotune_inputs import Inputs

        inputs = Inputs(*self.programs)
        notices: list[str] = []
        with contextlib.closing(ProgressBar(problem.partition("(")[0])) as bar:
            result = _core.autotune(
                problem,
                rows,
                lambda index: inputs.workload(rows[index][1], configs[index]),
                inputs.depend_on_config,
                self.tolerance,
                self.skip_check,
                self.options,
                bar.update,
                notices.append,
            )
        return result, notices


def _remarks(title: str, names: list[str], result: _core.TuningResult) -> list[str]:
    remarks = []
    failures = [
        f"\n  {name}: {outcome.reason}"
        for name, outcome in zip(names, result.outcomes, strict=True)
        if outcome.status == _core.Status.failed
    ]
    if failures:
        shown = "".join(failures[:_MOST_REASONS_SHOWN])
        remarks.append(
            f"{title}: skipped {len(failures)} of {len(names)} configs; "
            f"get_tuner_result()['trials'] has every reason{shown}"
        )
    if result.unchecked and len(names) > 1:
        remarks.append(
            f"{title}: the winner is unchecked, since no other config ran on the same inputs; "
            "give autotune a ref_prog"
        )
    return remarks


class _Report(dict[str, Any]):
    def __repr__(self) -> str:
        return repr({key: self[key] for key in ("latency", "config", "ref_latency")})


def _report(configs: list[Config], result: _core.TuningResult) -> dict[str, Any]:
    trials = []
    for config, outcome in zip(configs, result.outcomes, strict=True):
        timed = outcome.status in (_core.Status.timed, _core.Status.outrun)
        trials.append(
            {
                "config": dict(config),
                "status": outcome.status.name,
                "latency": outcome.median_ms if timed else None,
                "spread": outcome.spread if timed else None,
                "reason": outcome.reason or None,
            }
        )
    best = {key: trials[result.winner][key] for key in ("latency", "config", "spread")}
    return _Report(best, ref_latency=result.reference_ms, stored=result.stored, trials=trials)


def _amount(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real) or not float(value) >= 0:
        raise ValueError(f"{name} must be a number that is not negative, not {value!r}")
    return float(value)


def autotune(
    *,
    configs: Configs | Callable[..., Configs],
    ref_prog: Callable[..., Any] | None = None,
    supply_prog: Callable[..., Any] | None = None,
    rtol: float = 1e-2,
    atol: float = 1e-2,
    max_mismatched_ratio: float | None = None,
    skip_check: bool = False,
    manual_check_prog: Callable[..., Any] | None = None,
    warmup: float = 25,
    rep: float = 100,
    timeout: float | None = 100,
    budget: float | None = None,
    supply_type: object = None,
    cache_input_tensors: bool = False,
) -> Callable[[Factory], Factory]:
    """Goes above `jit`, so that the factory returns its fastest correct kernel among `configs`.

    Each config is a dict of the factory's arguments. It is checked against `ref_prog`, or else
    against the others, on what `supply_prog` returns or on seeded random tensors. `warmup` and
    `rep` are in milliseconds, `timeout` (for a call) and `budget` (for the search) in seconds.
    The winner is stored for later processes. `supply_type` and `cache_input_tensors` are ignored.
    """
    if manual_check_prog is not None and ref_prog is None:
        raise ValueError("manual_check_prog needs a ref_prog, whose results it is given")
    tolerance = _core.Tolerance()
    tolerance.rtol, tolerance.atol = _amount("rtol", rtol), _amount("atol", atol)
    if max_mismatched_ratio is not None:
        tolerance.max_mismatched_ratio = _amount("max_mismatched_ratio", max_mismatched_ratio)
        tolerance.max_miss = math.inf
    options = _core.SearchOptions()
    options.warmup_ms, options.measure_ms = _amount("warmup", warmup), _amount("rep", rep)
    options.timeout_s = _amount("timeout", timeout or math.inf)
    options.budget_s = _amount("budget", math.inf if budget is None else budget)
    tuner = _Tuner(
        configs if callable(configs) else _expand(configs),
        (supply_prog, ref_prog, manual_check_prog),
        tolerance,
        bool(skip_check),
        options,
    )

    def decorate(factory: Factory) -> Factory:
        if isinstance(factory, Kernel) or not callable(factory):
            raise TypeError("autotune goes above jit, on a function that returns a T.prim_func")
        signature = inspect.signature(factory)

        @functools.wraps(factory)
        def tuned(*args: Any, **kwargs: Any) -> Kernel:
            return tuner.choose(factory, signature.bind_partial(*args, **kwargs))

        return memoised(tuned)

    return decorate


def merge_winners(path: str | os.PathLike[str]) -> int:
    """Takes in the winners of another machine's winners.txt. Returns how many were new or newer."""
    notices: list[str] = []
    count = _core.merge_winners(os.fspath(path), notices.append)
    for notice in notices:
        warnings.warn(notice, TuningWarning, stacklevel=2)
    return count
