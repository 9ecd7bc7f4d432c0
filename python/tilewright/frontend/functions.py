"""The decorators that make kernels and macros of Python functions."""

import ast
import functools
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

from tilewright import _core
from tilewright.errors import CompileError
from tilewright.frontend.context import Context, current
from tilewright.frontend.source import definition_of, enclosing_locals, visible_names
from tilewright.frontend.statements import Reader


class TensorType:
    """Annotates a tensor parameter with its shape and dtype."""

    def __init__(self, shape: Any, dtype: str = "float32") -> None:
        self.shape = shape
        self.dtype = dtype

    def __class_getitem__(cls, key: Any) -> "TensorType":
        if isinstance(key, tuple) and key and isinstance(key[-1], str):
            return cls(key[0] if len(key) == 2 else key[:-1], key[-1])
        return cls(key)


def _require_function(function: object) -> FunctionType:
    if not isinstance(function, FunctionType):
        raise TypeError(f"expected a function made with `def`, not {type(function).__name__}")
    return function


def _outer_names(function: FunctionType, enclosing: dict[str, Any]) -> dict[str, Any]:
    """What the body's names mean before it binds any."""
    own = function.__code__.co_varnames + function.__code__.co_cellvars
    return visible_names(function) | {name: enclosing[name] for name in own if name in enclosing}


def _declare(builder: _core.Builder, name: str, annotation: Any) -> _core.Operand:
    if isinstance(annotation, TensorType):
        return builder.tensor(name, annotation.shape, annotation.dtype)
    if isinstance(annotation, str) or annotation in (bool, int, float):
        return builder.scalar(name, "int64" if annotation is int else annotation)
    raise CompileError(
        f"parameter '{name}' needs an annotation such as T.Tensor(shape, dtype) or T.int32"
    )


def _read_kernel(function: FunctionType) -> _core.Program:
    definition = definition_of(function)
    file = function.__code__.co_filename
    context = Context(function.__name__, file, definition.lineno)
    enclosing = enclosing_locals(function)
    header = Reader(context, file, visible_names(function) | enclosing)
    body = Reader(context, file, _outer_names(function, enclosing))
    signature = definition.args
    with context.active(), body.at(definition):
        if signature.vararg or signature.kwarg or signature.kwonlyargs or signature.defaults:
            raise CompileError("a kernel's parameters must be positional, with no defaults")
        for parameter in signature.posonlyargs + signature.args:
            with header.at(parameter):
                annotation = function.__annotations__.get(parameter.arg)
                if type(annotation) is str and parameter.annotation:
                    annotation = header.evaluate(_unquoted(parameter.annotation))
                value = _declare(context.builder, parameter.arg, annotation)
            header.bindings.bind(parameter.arg, value)
            body.bindings.bind(parameter.arg, value)
        body.read_function(definition)
        return context.builder.finish()


def _unquoted(annotation: ast.expr) -> ast.expr:
    match annotation:
        case ast.Constant(str(text)) if not text.isidentifier():
            return ast.parse(text, mode="eval").body
    return annotation


def prim_func(func: Callable[..., None]) -> _core.Program:
    """Reads a function as a kernel. Its body is interpreted from the source, and never called."""
    try:
        return _read_kernel(_require_function(func))
    except CompileError as error:
        # The frames of the reader would only bury the user's line.
        raise error.with_traceback(None) from error.__cause__


def macro(func: Callable[..., None] | None = None, *, hygienic: bool = True) -> Any:
    """Marks a function that is expanded wherever a kernel calls it.

    Its free names are those around its definition or, if not `hygienic`, around the call.
    """
    if func is None:
        return functools.partial(macro, hygienic=hygienic)
    function = _require_function(func)
    definition = definition_of(function)
    signature = inspect.signature(function)
    enclosing = enclosing_locals(function)

    @functools.wraps(function)
    def expand(*args: Any, **kwargs: Any) -> None:
        context = current()
        arguments = signature.bind(*args, **kwargs)
        arguments.apply_defaults()
        names = _outer_names(function, enclosing)
        if not hygienic:
            names |= context.bindings[-1].values
        reader = Reader(context, function.__code__.co_filename, names)
        for name, value in arguments.arguments.items():
            reader.bindings.bind(name, value)
        caller = f"{context.file}:{context.line}"
        try:
            reader.read_function(definition)
        except CompileError as error:
            error.add_note(f"in the macro {function.__name__}, called at {caller}")
            raise

    return expand
