"""An "npu" device for PyTorch that keeps its tensors in host memory.

Moving a tensor to or from it copies, as on hardware, so a reference never shares memory with a
kernel's output. `tensor.device` still says "cpu"; `tensor.is_npu` tells the two apart.
"""

import functools
import sys
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch

from tilewright import _core

_DEVICE_COUNT = 16
_MARK = "_is_npu"
_PRODUCTS = frozenset({"matmul", "__matmul__", "mm", "bmm"})


class Device(str):
    """What torch.device("npu") gives: a string, since torch takes those wherever a device goes."""

    type = "npu"

    @property
    def index(self) -> int | None:  # type: ignore[override]
        return int(self[4:]) if self[4:] else None

    def __enter__(self) -> "Device":
        return self

    def __exit__(self, *exception: object) -> None:
        pass


def _names_npu(value: object) -> bool:
    return isinstance(value, str) and value.partition(":")[0] == "npu"


def _on_host(device: Any) -> Any:
    return "cpu" if _names_npu(device) else device


def _is_npu(value: object) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and _is_npu(value[0])
    return isinstance(value, torch.Tensor) and _MARK in vars(value)


def _mark(result: Any) -> Any:
    for value in result if isinstance(result, list | tuple) else [result]:
        if not isinstance(value, torch.Tensor):
            break
        setattr(value, _MARK, True)
    return result


def _move(tensor: Any, *args: Any, **kwargs: Any) -> Any:
    """Tensor.to, for a call that names a device."""
    to_npu = any(map(_names_npu, (*args, *kwargs.values())))
    args = tuple(map(_on_host, args))
    moved = tensor.to(*args, **{key: _on_host(value) for key, value in kwargs.items()})
    # A kernel's outputs carry no mark, so a move to "cpu" by name always copies.
    leaves = any(value == "cpu" for value in (*args, *kwargs.values())) and not to_npu
    if moved is tensor and (leaves or (to_npu and not _is_npu(tensor))):
        moved = tensor.clone()
    return _mark(moved) if to_npu or (_is_npu(tensor) and not leaves) else moved


def _product(func: Callable[..., Any], a: Any, b: Any) -> Any:
    """As on the device: the result has the dtype of `a`, and float16 is summed in float32."""
    if not (isinstance(b, torch.Tensor) and a.is_floating_point() and b.is_floating_point()):
        return func(a, b)
    dtype = torch.promote_types(a.dtype, b.dtype)
    wide = torch.float32 if dtype == torch.float16 else dtype
    return func(a.to(wide), b.to(wide)).to(a.dtype)


class _NpuMode(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Sees every call into torch."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is torch.Tensor.to:
            return _move(*args, **kwargs)
        if func is torch.Tensor.cpu:
            return _move(args[0], "cpu", **kwargs)
        if func is torch.device and args and _names_npu(args[0]):
            return Device(":".join(map(str, (*args, *kwargs.values()))))
        if func is torch._C._nn._parse_to:
            args = tuple(map(_on_host, args))
        if _names_npu(kwargs.get("device")):
            return _mark(func(*args, **kwargs | {"device": "cpu"}))
        if not any(map(_is_npu, args)):
            return func(*args, **kwargs)
        if getattr(func, "__name__", "") in _PRODUCTS and len(args) == 2 and not kwargs:
            return _mark(_product(func, *args))
        return _mark(func(*args, **kwargs))


def _npu_module() -> ModuleType:
    selected = 0

    def set_device(device: int | str) -> None:
        nonlocal selected
        selected = device if isinstance(device, int) else Device(device).index or 0

    module = ModuleType("torch.npu")
    vars(module).update(
        set_device=set_device,
        current_device=lambda: selected,
        device_count=lambda: _DEVICE_COUNT,
        is_available=lambda: True,
        get_device_name=lambda device=None: "Tilewright",
        synchronize=lambda device=None: None,
        empty_cache=lambda: None,
        manual_seed=torch.manual_seed,
        manual_seed_all=torch.manual_seed,
    )
    return module


def _taking_npu(function: Callable[..., Any]) -> Callable[..., Any]:
    """For the functions that take a device but that a mode does not see."""

    @functools.wraps(function)
    def on_host(*args: Any, **kwargs: Any) -> Any:
        return function(*map(_on_host, args), **{k: _on_host(v) for k, v in kwargs.items()})

    return on_host


def _enter_mode_in_new_threads() -> None:
    start = threading.Thread.start

    @functools.wraps(start)
    def start_in_mode(thread: Any) -> None:
        run = thread.run

        def run_in_mode() -> None:
            with _NpuMode():
                run()

        thread.run = run_in_mode
        start(thread)

    threading.Thread.start = start_in_mode  # type: ignore[method-assign, assignment]


def install() -> None:
    torch.npu = sys.modules["torch.npu"] = _npu_module()
    torch.Tensor.npu = lambda self, device=None, non_blocking=False: self.to("npu")
    torch.Tensor.is_npu = property(_is_npu)
    torch.nn.Module.npu = lambda self, device=None: self
    torch.load = _taking_npu(torch.load)
    torch.set_default_device = _taking_npu(torch.set_default_device)
    _core.set_default_output(torch.Tensor)
    _NpuMode().__enter__()
    _enter_mode_in_new_threads()
