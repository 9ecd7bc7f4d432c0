"""Registers `tilewright::` operators with PyTorch. Import it only once `needs_torch` says so."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import torch
from torch.autograd import forward_ad

_LIBRARY = torch.library.Library("tilewright", "DEF")
# The dispatcher would refuse other types with a RuntimeError that prints the whole argument.
_ACCEPTED: dict[str, tuple[type, ...]] = {
    "Tensor": (torch.Tensor,),
    "Optional[Tensor]": (torch.Tensor, type(None)),
    "int": (int, torch.SymInt, Integral),
    "float": (float, torch.SymFloat, Real),
}


def _save_nothing(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    pass


def define(
    schema: str,
    run: Callable[..., Any],
    fake: Callable[..., Any],
    *,
    save: Callable[..., None] = _save_nothing,
    backward: Callable[..., Any] | None = None,
) -> Callable[..., Any]:
    """Makes `torch.ops.tilewright.NAME`, and returns the function to call it by.

    `schema` is such as "scale(Tensor x, Tensor? bias, float by) -> Tensor": every argument is
    positional, has no default and is left unchanged. `run` computes new contiguous tensors, and
    `fake` makes empty ones like them. `save(ctx, inputs, output)` and `backward(ctx, *gradients)`
    are as in `torch.autograd.Function`. A derivative that has no formula raises.
    """
    name = _LIBRARY.define(schema, tags=[torch.Tag.pt2_compliant_tag])
    qualified = f"tilewright::{name}"
    operator = getattr(torch.ops.tilewright, name).default

    parameters = [
        (parameter.name, _ACCEPTED.get(str(parameter.type), (object,)))
        for parameter in operator._schema.arguments
    ]

    def fake_on_one_device(*arguments: Any) -> Any:
        # One meta tensor among real ones also leads here, where nothing is computed.
        first = None
        for (parameter, _), value in zip(parameters, arguments, strict=False):
            if isinstance(value, torch.Tensor) and value.device != (first := first or value.device):
                raise ValueError(
                    f"{name}: argument '{parameter}' is on {value.device}, not {first}"
                )
        return fake(*arguments)

    def refuse(ctx: Any, *gradients: Any) -> Any:
        raise NotImplementedError(f"{qualified} has no derivative")

    # The dispatcher passes an empty set of keywords, which a bound C++ function may refuse.
    _LIBRARY.impl(name, lambda *arguments: run(*arguments), "CompositeExplicitAutograd")
    torch.library.register_fake(qualified, fake_on_one_device, lib=_LIBRARY)
    torch.library.register_autograd(qualified, backward or refuse, setup_context=save, lib=_LIBRARY)

    # A registered formula is invisible to torch.func, and forward mode would get a silent zero.
    function: Any = type(
        name,
        (torch.autograd.Function,),
        {
            "generate_vmap_rule": True,
            "forward": staticmethod(lambda *arguments: operator(*arguments)),
            "setup_context": staticmethod(save),
            "backward": staticmethod(backward or refuse),
        },
    )

    def call(*arguments: Any) -> Any:
        for (parameter, types), value in zip(parameters, arguments, strict=True):
            if not isinstance(value, types):
                wanted, given = types[0].__name__, type(value).__name__
                raise TypeError(f"{name}: argument '{parameter}' must be {wanted}, not {given}")
        if torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
            return function.apply(*arguments)
        return operator(*arguments)

    return call


def autocast(tensor: Any, dtype: Any = None) -> Any:
    """What autocast, where it is on, makes of an operand of a product: its dtype, or this one."""
    if tensor is None or not tensor.is_floating_point() or tensor.dtype == torch.float64:
        return tensor
    device = tensor.device.type
    if device == "meta" or not torch.is_autocast_enabled(device):
        return tensor
    return tensor.to(dtype or torch.get_autocast_dtype(device))
