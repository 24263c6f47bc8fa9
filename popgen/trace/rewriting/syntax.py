"""Builds and inspects the pieces of syntax that rewriting deals in."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import Any

# No program can spell these names. `RUNTIME` is a constant, which the module of hooks replaces after compilation.
RUNTIME = "\0popgen"
FLOW, ITEM, EMIT, ITEMS = ".flow", ".item", ".emit", ".items"

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_SUSPENDING = (ast.Yield, ast.YieldFrom, ast.Await)


def name(identifier: str) -> ast.Name:
    return ast.Name(identifier, ast.Load())


def hook(function: str, *args: ast.expr) -> ast.Call:
    """A call of a function in `popgen.trace.python.runtime`."""
    return ast.Call(ast.Attribute(ast.Constant(RUNTIME), function, ast.Load()), list(args), [])


def on_flow(method: str, *args: ast.expr) -> ast.Call:
    """A call of a method of the running function's `Activation`."""
    return ast.Call(ast.Attribute(name(FLOW), method, ast.Load()), list(args), [])


def parameters(*names: str, optional: Iterable[str] = ()) -> ast.arguments:
    rest = list(optional)
    return ast.arguments([], [ast.arg(one) for one in (*names, *rest)], None, [], [], None, [none() for _ in rest])


def later(body: ast.expr, *names: str) -> ast.Lambda:
    return ast.Lambda(parameters(*names), body)


def tuple_of(items: Iterable[ast.expr]) -> ast.Tuple:
    return ast.Tuple(list(items), ast.Load())


def variables(names: Iterable[str]) -> ast.Lambda:
    """A function that is never called. Its closure gives the tracer the cells of these variables."""
    return later(tuple_of(map(name, names)))


def none() -> ast.Constant:
    return ast.Constant(None)


def in_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """All nodes that run in the scope of `nodes`, or in a comprehension there."""
    pending = list(nodes)
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, _SCOPES):
            inner = node.body if isinstance(node.body, list) else [node.body]
            pending += [child for child in ast.iter_child_nodes(node) if child not in inner]
        elif not isinstance(node, ast.Name | ast.Constant):
            pending += ast.iter_child_nodes(node)


def suspends(*nodes: ast.AST) -> bool:
    """Whether some code yields, and so cannot move into a function of its own."""
    return any(isinstance(node, _SUSPENDING) or getattr(node, "is_async", 0) for node in in_scope(nodes))


def tests_none(node: ast.expr) -> bool:
    """Whether an expression is `name is None` or `name is not None`, perhaps marked as a truth."""
    match node:
        case ast.Call(ast.Name(function), [inner]) if function == ITEM:
            return tests_none(inner)
        case ast.Compare(ast.Name(), [ast.Is() | ast.IsNot()], [ast.Constant(None)]):
            return True
    return False


def bound_names(nodes: Iterable[ast.AST]) -> set[str]:
    """The variables that some statements assign or delete."""
    found: set[str] = set()
    private: set[ast.AST] = set()
    node: Any
    for node in in_scope(nodes):
        if isinstance(node, ast.comprehension):
            private.update(ast.walk(node.target))
        elif isinstance(node, ast.Name):
            found.update([node.id] if not isinstance(node.ctx, ast.Load) and node not in private else [])
        elif isinstance(node, ast.alias):
            found.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.MatchMapping):
            found.add(node.rest or "")
        elif isinstance(node, (*_SCOPES, ast.ExceptHandler, ast.MatchAs, ast.MatchStar)):
            found.add(getattr(node, "name", None) or "")
    return found - {""}


def declared(nodes: Iterable[ast.AST], kind: type[ast.Global | ast.Nonlocal]) -> set[str]:
    return {one for node in in_scope(nodes) if isinstance(node, kind) for one in node.names}


def exits(statement: ast.AST, in_loop: bool = False) -> bool:
    """Whether a statement may end by a `return`, or by a `break` or `continue` of a loop around it."""
    if isinstance(statement, ast.Return):
        return True
    if isinstance(statement, ast.Break | ast.Continue):
        return not in_loop
    if isinstance(statement, (*_SCOPES, ast.expr)):
        return False
    body = statement.body if isinstance(statement, ast.For | ast.While) else []
    return any(exits(child, in_loop or child in body) for child in ast.iter_child_nodes(statement))
