"""What configs are tried on: their arguments, the reference and the user's own check."""

import copy
import dataclasses
import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy

from tilewright import _core
from tilewright.dtypes import numpy_dtype, to_torch


def _random(parameter: _core.Parameter, seed: int) -> Any:
    if parameter.shape is None or not all(isinstance(n, int) for n in parameter.shape):
        raise ValueError(f"'{parameter.name}' is known only to a call; give autotune a supply_prog")
    shape = tuple(map(int, parameter.shape))
    random = numpy.random.default_rng(seed)
    if "float" in parameter.dtype:
        values: Any = random.standard_normal(shape, "float32")
    else:
        # Wide integers may be indices, but zeros alone would hide most mistakes.
        low, high = {"int8": (-8, 8), "uint8": (0, 16)}.get(parameter.dtype, (0, 2))
        values = random.integers(low, high, shape, "int8")
    array = numpy.asarray(values).astype(numpy_dtype(parameter.dtype))
    return to_torch(array) if "torch" in sys.modules else array


def _as_list(values: Any) -> list[Any]:
    return [] if values is None else list(values) if isinstance(values, list | tuple) else [values]


def _as_tensor(value: Any) -> Any:
    if hasattr(value, "detach"):
        return value.detach()
    return value if value is None or hasattr(value, "__dlpack__") else numpy.asarray(value)


@dataclasses.dataclass
class Inputs:
    supply_prog: Callable[..., Any] | None
    ref_prog: Callable[..., Any] | None
    manual_check_prog: Callable[..., Any] | None

    @property
    def depend_on_config(self) -> bool:
        supply = self.supply_prog
        return supply is not None and "config" in inspect.signature(supply).parameters

    def _arguments(self, kernel: _core.Kernel, config: dict[str, Any]) -> list[Any]:
        if self.supply_prog is None:
            return [_random(parameter, seed) for seed, parameter in enumerate(kernel.inputs)]
        extra = {"config": dict(config)} if self.depend_on_config else {}
        arguments = _as_list(self.supply_prog(kernel.inputs, **extra))
        if len(arguments) != len(kernel.inputs):
            raise ValueError(f"supply_prog returned {len(arguments)} arguments for {kernel!r}")
        return arguments

    def workload(
        self, kernel: _core.Kernel, config: dict[str, Any]
    ) -> tuple[tuple[Any, ...], object, object]:
        arguments = tuple(self._arguments(kernel, config))
        ref_prog, manual_check_prog = self.ref_prog, self.manual_check_prog
        if ref_prog is None:
            return arguments, None, None
        expected: list[Any] = []

        def reference() -> list[Any]:
            results = [_as_tensor(value) for value in _as_list(ref_prog(*arguments))]
            if manual_check_prog is None:
                return results
            # A result may be one of the arguments, which are put back afterwards.
            expected[:] = expected or copy.deepcopy(results)
            return []

        def check(outputs: list[Any]) -> None:
            verdict = manual_check_prog(outputs, expected) if manual_check_prog else None
            if verdict is not None and not verdict:
                raise AssertionError(f"manual_check_prog returned {verdict}")

        return arguments, reference, check if manual_check_prog else None
