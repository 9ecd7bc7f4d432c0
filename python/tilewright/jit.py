"""Compiles what a kernel factory returns, once for each set of arguments."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, overload

from tilewright import _core
from tilewright.kernel import Kernel, compile


def _key(value: Any) -> object:
    """Equal for arguments that make the same kernel. Raises TypeError where it cannot tell."""
    kind = type(value)
    if kind is int or kind is str or value is None:
        return value
    if isinstance(value, float):
        return kind, value.hex()
    if isinstance(value, list | tuple):
        return kind, *map(_key, value)
    if isinstance(value, dict):
        return kind, *map(_key, value.items())
    if isinstance(value, set):
        return kind, frozenset(map(_key, value))
    if kind is _core.Operand:
        return kind, id(value)
    if hasattr(kind, "tolist"):  # an array or a tensor, which may change in place
        return kind, str(value.dtype), _key(value.tolist())
    if kind.__hash__ is None:
        return kind, _key(vars(value))
    hash(value)
    return kind, value


def memoised(make: Callable[..., Kernel]) -> Callable[..., Kernel]:
    """Calls `make` once for each set of arguments."""
    # An entry keeps its arguments alive, since a key may hold their addresses.
    entries: dict[object, tuple[Kernel, object]] = {}

    @functools.wraps(make)
    def kernel_for(*args: Any, **kwargs: Any) -> Kernel:
        try:
            key = _key(args), _key(sorted(kwargs.items())) if kwargs else None
        except (TypeError, RecursionError):
            key = None
        if key is None:
            return make(*args, **kwargs)
        entry = entries.get(key) or entries.setdefault(key, (make(*args, **kwargs), (args, kwargs)))
        return entry[0]

    return kernel_for


def _compiling(factory: Callable[..., Any], options: dict[str, Any]) -> Callable[..., Kernel]:
    @functools.wraps(factory)
    def build(*args: Any, **kwargs: Any) -> Kernel:
        program = factory(*args, **kwargs)
        if not isinstance(program, _core.Program):
            name = getattr(factory, "__name__", "the factory")
            raise TypeError(f"{name} must return a T.prim_func, not {type(program).__name__}")
        kernel = compile(program, **options)
        kernel._origin = factory, args, kwargs
        return kernel

    return build


class _Jit:
    compile = staticmethod(compile)

    @overload
    def __call__(self, func: _core.Program, **options: Any) -> Kernel: ...
    @overload
    def __call__(self, func: Callable[..., Any], **options: Any) -> Callable[..., Kernel]: ...
    @overload
    def __call__(self, **options: Any) -> Callable[[Callable[..., Any]], Callable[..., Kernel]]: ...

    def __call__(
        self,
        func: Any = None,
        *,
        out_idx: int | Sequence[int] | None = None,
        target: str = "auto",
        **options: Any,
    ) -> Any:
        """Decorates a function that returns a T.prim_func, so that it returns the kernel.

        Equal arguments give the same kernel. The options are those of `compile`.
        """
        options.update(out_idx=out_idx, target=target)
        if func is None:
            return functools.partial(self, **options)
        if isinstance(func, _core.Program):
            return compile(func, **options)
        if not callable(func):
            raise TypeError(f"jit decorates a function, and takes options by keyword; got {func!r}")
        return memoised(_compiling(func, options))


jit = _Jit()
