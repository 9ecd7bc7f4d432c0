"""Evaluates a kernel's expressions: Python does the work, once its logic is made overloadable."""

import ast
import builtins
import copy
import functools
import weakref
from collections.abc import Callable
from types import CodeType
from typing import Any, NamedTuple, TypeGuard

from tilewright import _core
from tilewright.errors import CompileError
from tilewright.frontend.loops import Loop, Range

Lazy = Callable[[], Any]


def is_run_time(value: object) -> TypeGuard[_core.Operand]:
    return isinstance(value, _core.Operand) and not value.is_constant


def _and(left: Any, right: Lazy) -> Any:
    return _core.logical_and(left, right()) if is_run_time(left) else left and right()


def _or(left: Any, right: Lazy) -> Any:
    return _core.logical_or(left, right()) if is_run_time(left) else left or right()


def _not(value: Any) -> Any:
    return _core.logical_not(value) if is_run_time(value) else not value


def _choose(condition: Any, if_true: Lazy, if_false: Lazy) -> Any:
    if is_run_time(condition):
        return _core.select(condition, if_true(), if_false())
    return if_true() if condition else if_false()


def _chain(left: Any, compare: Callable[[Any, Any], Any], right: Lazy, *rest: Any) -> Any:
    middle = right()
    result = compare(left, middle)
    return _and(result, lambda: _chain(middle, *rest)) if rest else result


def _extremum(name: str) -> Callable[..., Any]:
    def extremum(*values: Any, **options: Any) -> Any:
        if len(values) > 1 and not options and any(map(is_run_time, values)):
            return functools.reduce(functools.partial(_core.call, name), values)
        return getattr(builtins, name)(*values, **options)

    return extremum


def _range(*bounds: Any) -> range | Loop:
    return Loop([Range.of(*bounds)]) if any(map(is_run_time, bounds)) else range(*bounds)


# The dots keep these names apart from any that a user can write.
_HELPERS = {f".{helper.__name__}": helper for helper in (_and, _or, _not, _choose, _chain)}
BUILTINS = vars(builtins) | _HELPERS
BUILTINS.update(min=_extremum("min"), max=_extremum("max"), range=_range)


def _call(helper: Callable[..., Any], *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(f".{helper.__name__}", ast.Load()), list(arguments), [])


def _lambda(body: ast.expr, *parameters: str) -> ast.expr:
    names = [ast.arg(name) for name in parameters]
    return ast.Lambda(ast.arguments([], names, None, [], [], None, []), body)


class _Overload(ast.NodeTransformer):
    """Turns what Python decides by truth value into calls."""

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        helper = _and if isinstance(node.op, ast.And) else _or
        values: list[ast.expr] = [self.visit(value) for value in node.values]
        return functools.reduce(lambda left, right: _call(helper, left, _lambda(right)), values)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        return _call(_not, node.operand) if isinstance(node.op, ast.Not) else node

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        self.generic_visit(node)
        return _call(_choose, node.test, _lambda(node.body), _lambda(node.orelse))

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        if len(node.ops) == 1:
            return node
        links = []
        for op, right in zip(node.ops, node.comparators, strict=True):
            compare = ast.Compare(ast.Name("a", ast.Load()), [op], [ast.Name("b", ast.Load())])
            links += [_lambda(compare, "a", "b"), _lambda(right)]
        return _call(_chain, node.left, *links)

    def refuse(self, node: ast.AST) -> ast.expr:
        raise CompileError("`:=`, `yield` and `await` are not supported in a kernel")

    visit_NamedExpr = visit_Yield = visit_YieldFrom = visit_Await = refuse


class Compiled(NamedTuple):
    code: CodeType
    reads: tuple[str, ...]


_compiled: weakref.WeakKeyDictionary[ast.expr, Compiled] = weakref.WeakKeyDictionary()


def _free_names(node: ast.expr) -> tuple[str, ...]:
    parts = list(ast.walk(node))
    names = [part for part in parts if isinstance(part, ast.Name)]
    own = {part.arg for part in parts if isinstance(part, ast.arg)}
    own |= {name.id for name in names if isinstance(name.ctx, ast.Store)}
    return tuple(dict.fromkeys(name.id for name in names if name.id not in own))


def compile_expression(node: ast.expr, file: str) -> Compiled:
    compiled = _compiled.get(node)
    if compiled is None or compiled.code.co_filename != file:
        logic = ast.BoolOp, ast.Not, ast.IfExp, ast.Compare
        # Only logic is rewritten, and the tree is shared between threads.
        rewrites = any(isinstance(part, logic) for part in ast.walk(node))
        body = ast.copy_location(_Overload().visit(copy.deepcopy(node) if rewrites else node), node)
        code = compile(ast.fix_missing_locations(ast.Expression(body)), file, "eval")
        compiled = _compiled[node] = Compiled(code, _free_names(node))
    return compiled
