"""The kernel that this thread is reading."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, ClassVar

from tilewright import _core
from tilewright.errors import CompileError, CompileWarning

if TYPE_CHECKING:
    from tilewright.frontend.bindings import Bindings


class Context:
    # Whether kernels are in TileLang-Ascend's Expert mode. Its stand-ins replace this.
    is_expert: ClassVar[Callable[[], bool]] = staticmethod(lambda: False)

    def __init__(self, name: str, file: str, line: int) -> None:
        self.builder = _core.Builder(name, file, line)
        self.expert = Context.is_expert()
        self.file = file
        self.line = line
        # What the statement being read assigns to; tiles take their names from it.
        self.target_name = ""
        # Those of the kernel, then of each macro being expanded.
        self.bindings: list[Bindings] = []
        self._cells: dict[int, _core.Operand] = {}

    def move_to(self, file: str, line: int) -> None:
        self.file, self.line = file, line
        self.builder.at(file, line)

    def warn(self, message: str, line: int = 0) -> None:
        warnings.warn_explicit(message, CompileWarning, self.file, line or self.line)

    def add_cell(self, tile: _core.Operand) -> None:
        """Makes a one-element tile act as a variable: assigning to its name stores."""
        self._cells[id(tile)] = tile

    def is_cell(self, value: object) -> bool:
        return id(value) in self._cells

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


_current: ContextVar[Context] = ContextVar("kernel")


def current() -> Context:
    context = _current.get(None)
    if context is None:
        raise CompileError("tile operations and macros can be used only inside a T.prim_func")
    return context


def builder() -> _core.Builder:
    return current().builder
