"""Interprets the statements of a kernel or a macro."""

import ast
import contextlib
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tilewright import _core
from tilewright.errors import CompileError
from tilewright.frontend.bindings import Bindings, Block
from tilewright.frontend.context import Context
from tilewright.frontend.expressions import BUILTINS, compile_expression, is_run_time
from tilewright.frontend.loops import Loop, Range

_OPERATORS: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.MatMult: operator.matmul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
}

_KEYWORDS = {"FunctionDef": "def", "ClassDef": "class", "Delete": "del", "ImportFrom": "import"}
_ADVICE = {
    "while": "; loop to an upper bound, and put the body under an `if`",
    "break": "; put the rest of the loop under an `if`",
    "continue": "; put the rest of the loop under an `if`",
    "return": "; results go into a tensor or a tile",
    "def": "; define a T.macro outside it",
}


class Reader:
    """Reads one function body into the context's builder."""

    def __init__(self, context: Context, file: str, names: dict[str, Any]) -> None:
        self.context = context
        self.builder = context.builder
        self.file = file
        self.bindings = Bindings(names | {"__builtins__": BUILTINS}, context.warn)

    def read_function(self, definition: ast.FunctionDef) -> None:
        self.context.bindings.append(self.bindings)
        self.read(definition.body)
        self.context.bindings.pop()

    @contextlib.contextmanager
    def at(self, node: ast.stmt | ast.expr | ast.arg) -> Iterator[None]:
        """Blames this line for what is built, and for any exception that names no other."""
        outer = self.context.file, self.context.line
        self.context.move_to(self.file, node.lineno)
        try:
            yield
        except CompileError as error:
            if error.line:
                raise
            raise CompileError(error.message, self.file, node.lineno) from error.__cause__
        except Warning:
            raise
        except Exception as error:
            raise CompileError(self._explain(error), self.file, node.lineno) from error
        self.context.move_to(*outer)

    def _explain(self, error: Exception) -> str:
        message = f"{type(error).__name__}: {error}"
        if isinstance(error, NameError) and (line := self.bindings.ended_at(error.name or "")):
            message += f"; its binding at line {line} ended with the block around it"
        return message

    def evaluate(self, node: ast.expr) -> Any:
        code, reads = compile_expression(node, self.file)
        self.bindings.note_reads(reads)
        return eval(code, self.bindings.values)

    def read(self, body: list[ast.stmt]) -> None:
        for statement in body:
            with self.at(statement):
                self.context.target_name = ""
                getattr(self, f"_read_{type(statement).__name__}", self._refuse)(statement)

    def _refuse(self, node: ast.stmt) -> None:
        kind = type(node).__name__
        keyword = _KEYWORDS.get(kind, kind.lower())
        raise CompileError(f"`{keyword}` is not supported in a kernel{_ADVICE.get(keyword, '')}")

    def _read_Pass(self, node: ast.Pass) -> None:
        pass

    def _read_Expr(self, node: ast.Expr) -> None:
        value = self.evaluate(node.value)
        if isinstance(value, Loop | contextlib.AbstractContextManager):
            raise CompileError("this does nothing outside a `for` or `with` statement")
        if isinstance(value, _core.Operand):
            self.context.warn("this value is never used, so the statement has no effect")

    def _read_Assert(self, node: ast.Assert) -> None:
        condition = self.evaluate(node.test)
        if is_run_time(condition):
            raise CompileError("an `assert` in a kernel must be decidable when it is compiled")
        if not condition:
            reason = self.evaluate(node.msg) if node.msg else ast.unparse(node.test)
            raise AssertionError(reason)

    def _read_Raise(self, node: ast.Raise) -> None:
        if node.exc is None:
            return self._refuse(node)
        raise self.evaluate(node.exc)

    # Assignments

    def _read_Assign(self, node: ast.Assign) -> None:
        self._assign_all(node.targets, node.value)

    def _read_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value is None:
            raise CompileError("a declaration needs a value")
        dtype = self.evaluate(node.annotation)
        value = self.evaluate(node.value)
        self._assign(node.target, _core.cast(value, dtype) if isinstance(dtype, str) else value)

    def _assign_all(self, targets: list[ast.expr], source: ast.expr) -> None:
        value = self._right_side(targets[0], source)
        if len(targets) > 1:
            value = self._snapshot("value", value)
        for target in targets:
            self._assign(target, value)

    def _right_side(self, target: ast.expr, source: ast.expr) -> Any:
        if isinstance(target, ast.Tuple) and isinstance(source, ast.Tuple):
            starred = any(isinstance(part, ast.Starred) for part in target.elts + source.elts)
            if not starred and len(target.elts) == len(source.elts):
                return tuple(map(self._right_side, target.elts, source.elts))
        self.context.target_name = _name_of(target, "")
        value = self.evaluate(source)
        # Naming a variable reads it; only its allocation hands over the variable itself.
        is_read = self.context.is_cell(value) and not isinstance(source, ast.Call)
        return value[0] if is_read else value

    def _read_AugAssign(self, node: ast.AugAssign) -> None:
        combine = _OPERATORS[type(node.op)]
        if isinstance(node.target, ast.Subscript):
            owner, key = self.evaluate(node.target.value), self.evaluate(node.target.slice)
            self._store(owner, key, combine(owner[key], self.evaluate(node.value)))
        elif isinstance(node.target, ast.Name):
            old = self.evaluate(ast.copy_location(ast.Name(node.target.id, ast.Load()), node))
            self._assign(node.target, combine(old, self.evaluate(node.value)))
        else:
            self._assign(node.target, None)

    def _assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            bound = self.bindings.values.get(target.id)
            if self.context.is_cell(bound) and not self.context.is_cell(value):
                return self._store(bound, 0, value)
            if isinstance(value, float):
                value = _core.cast(value, "float32")
            self.bindings.bind(target.id, self._snapshot(target.id, value), target.lineno)
        elif isinstance(target, ast.Tuple | ast.List):
            # All are read before any is stored, so that a swap works.
            pairs = [
                (part, self._snapshot(_name_of(part, "value"), item))
                for part, item in _unpack(target, value)
            ]
            for part, item in pairs:
                self._assign(part, item)
        elif isinstance(target, ast.Subscript):
            self._store(self.evaluate(target.value), self.evaluate(target.slice), value)
        else:
            raise CompileError("a kernel can assign only to names and to elements of buffers")

    def _snapshot(self, name: str, value: Any) -> Any:
        """Reads now whatever memory the value depends on."""
        if is_run_time(value) and (value.is_scalar or value.is_point):
            return self.builder.let(name, value)
        return value

    def _store(self, owner: Any, key: Any, value: Any) -> None:
        if not isinstance(owner, _core.Operand):
            raise CompileError(f"a kernel cannot assign into a Python {type(owner).__name__}")
        place = owner[key]
        if place.is_point:
            self.builder.store(place, value)
        else:
            self.builder.fill(value, place)

    # Blocks

    def _read_block(self, body: list[ast.stmt]) -> Block:
        with self.bindings.block() as block:
            self.read(body)
        return block

    def _bind_header(self, target: ast.expr, value: Any) -> None:
        """Binds what follows `for` or `as`."""
        if isinstance(target, ast.Name):
            self.bindings.bind(target.id, value)
        elif isinstance(target, ast.Tuple | ast.List):
            for part, item in _unpack(target, value):
                self._bind_header(part, item)
        else:
            raise CompileError("only names can follow `for` and `as` in a kernel")

    def _read_If(self, node: ast.If) -> None:
        condition = self.evaluate(node.test)
        if not is_run_time(condition):
            return self.bindings.retire(self._read_block(node.body if condition else node.orelse))
        self.builder.begin_if(condition)
        branches = [self._read_block(node.body)]
        if node.orelse:
            self.builder.begin_else()
            branches.append(self._read_block(node.orelse))
        self.builder.end()
        self.bindings.retire(*branches)

    def _read_With(self, node: ast.With) -> None:
        with self.bindings.block() as block, contextlib.ExitStack() as stack:
            for item in node.items:
                with self.at(item.context_expr):
                    value = stack.enter_context(self.evaluate(item.context_expr))
                    if item.optional_vars:
                        self._bind_header(item.optional_vars, value)
            self.read(node.body)
        self.bindings.retire(block)

    def _read_For(self, node: ast.For) -> None:
        if node.orelse:
            raise CompileError("a `for` cannot have an `else` in a kernel")
        items = self.evaluate(node.iter)
        if isinstance(items, range):
            items = Loop([Range(items.start, items.stop, items.step)])
        if isinstance(items, Loop):
            return self._read_loop(node, items)
        # A Python collection repeats the body here and now, so bindings carry on as in Python.
        for item in items:
            self._bind_header(node.target, item)
            self.read(node.body)

    def _read_loop(self, node: ast.For, loop: Loop) -> None:
        unpacks = isinstance(node.target, ast.Tuple | ast.List)
        targets: list[ast.expr] = getattr(node.target, "elts", [node.target])
        if unpacks and len(targets) != len(loop.ranges):
            raise CompileError(f"the loop has {len(loop.ranges)} indices, not {len(targets)}")
        names = [_name_of(target, "i") for target in targets]
        indices = loop.begin(self.builder, names if unpacks else names * len(loop.ranges))
        with self.bindings.block(repeats=True) as block:
            self._bind_header(node.target, indices if unpacks or len(indices) > 1 else indices[0])
            self.read(node.body)
        loop.end(self.builder)
        self.bindings.retire(block)


def _name_of(target: ast.expr, default: str) -> str:
    return target.id if isinstance(target, ast.Name) else default


def _unpack(target: ast.Tuple | ast.List, value: Iterable[Any]) -> Iterable[tuple[ast.expr, Any]]:
    items = list(value)
    if len(items) != len(target.elts):
        raise CompileError(f"cannot unpack {len(items)} values into {len(target.elts)} names")
    return zip(target.elts, items, strict=True)
