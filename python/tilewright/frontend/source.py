"""Finds a function's syntax tree, and the Python values that its names refer to."""

import ast
import contextlib
import functools
import linecache
import sys
from types import FrameType, FunctionType
from typing import Any

from tilewright.errors import CompileError


@functools.lru_cache(maxsize=32)
def _definitions(text: str) -> dict[tuple[str, int], ast.FunctionDef]:
    """The functions of a file, by name and first line."""
    try:
        tree = ast.parse(text)
    except SyntaxError:
        return {}
    found = {}
    pending: list[ast.AST] = [tree]
    while pending:
        node = pending.pop()
        pending += (
            child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr)
        )
        if isinstance(node, ast.FunctionDef):
            first = node.decorator_list[0] if node.decorator_list else node
            found[node.name, first.lineno] = node
    return found


def definition_of(function: FunctionType) -> ast.FunctionDef:
    code = function.__code__
    linecache.checkcache(code.co_filename)
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    definition = _definitions(text).get((code.co_name, code.co_firstlineno))
    if definition is None:
        raise CompileError(
            f"cannot find the source of {code.co_name}; a kernel must be a `def` in a notebook "
            "cell, or in a file that has not changed since it was imported",
            code.co_filename,
            code.co_firstlineno,
        )
    return definition


def visible_names(function: FunctionType) -> dict[str, Any]:
    """The globals and the closure, as of now."""
    names = dict(function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        names.pop(name, None)
        with contextlib.suppress(ValueError):  # not assigned yet
            names[name] = cell.cell_contents
    return names


def enclosing_locals(function: FunctionType) -> dict[str, Any]:
    """The variables of the running functions that `function` is written in.

    A closure leaves out the names that only annotations use, and those that the body rebinds.
    """
    names: dict[str, Any] = {}
    inner = function.__code__
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if any(constant is inner for constant in frame.f_code.co_consts):
            names = {**frame.f_locals, **names}
            inner = frame.f_code
        frame = frame.f_back
    return names
