"""Looks for arguments with which a kernel's factory makes tiles that fit."""

import inspect
import warnings
from collections.abc import Iterable
from typing import Any

from tilewright import _core
from tilewright.kernel import Kernel, remade

_MOST_HALVINGS = 10
_MOST_SHOWN = 3


def _interface(kernel: Kernel) -> list[str]:
    return [f"{parameter.shape}{parameter.dtype}" for parameter in kernel.inputs + kernel.outputs]


def fitting_arguments(kernel: Kernel, args: tuple[Any, ...], chip: str) -> str:
    """Such as "block_M=64 or block_N=128". Empty unless `jit` made the kernel and halving helps."""
    if kernel._origin is None:
        return ""
    factory, given, named = kernel._origin
    call = inspect.signature(factory).bind(*given, **named)
    call.apply_defaults()

    def fits(changes: dict[str, int]) -> bool | None:
        """None if the factory refuses them, or if they make a kernel for other tensors."""
        changed = inspect.BoundArguments(call.signature, call.arguments | changes)
        try:
            with warnings.catch_warnings(action="ignore"):
                other = remade(kernel, factory(*changed.args, **changed.kwargs))
            return (
                _core.fits(other, args, chip) if _interface(other) == _interface(kernel) else None
            )
        except Exception:
            return None

    def halved(names: Iterable[str], times: int) -> dict[str, int]:
        return {name: max(call.arguments[name] >> times, 1) for name in names}

    sizes = [name for name, value in call.arguments.items() if type(value) is int and value > 1]
    sizes = [name for name in sizes if fits(halved([name], 1)) is not None]
    for times in range(1, _MOST_HALVINGS + 1):
        found = [halved([name], times) for name in sizes if fits(halved([name], times))]
        if not found and len(sizes) > 1 and fits(halved(sizes, times)):
            found = [halved(sizes, times)]
            for name in sizes:
                fewer = {other: value for other, value in found[0].items() if other != name}
                found = [fewer] if fits(fewer) else found
        if found:
            words = [", ".join(f"{name}={value}" for name, value in each.items()) for each in found]
            return " or with ".join(words[:_MOST_SHOWN])
    return ""
