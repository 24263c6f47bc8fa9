"""Checks `loop` and `when`, the control flow that runs in the graph."""

from __future__ import annotations

import ast

from popgen.codegen import terms, tree, types
from popgen.codegen.check import calls
from popgen.codegen.check.scope import Binding, Scope, Unusable, assigned_names
from popgen.codegen.tree import Expr, Stmt
from popgen.codegen.types import SIZE, TENSOR, TRUTH
from popgen.ir.dtypes import DType

_TENSORS = types.list_of(TENSOR)


def _not_carried(name: str) -> Unusable:
    return Unusable(f"`{name}` is assigned inside `loop` or `when`, which carry only tensors that every path sets")


def _is_tensor(binding: Binding | Unusable | None) -> bool:
    return isinstance(binding, Binding) and binding.type == TENSOR


def _tensors(scope: Scope, names: list[str], node: ast.stmt) -> Expr:
    values = [scope.typed(ast.copy_location(ast.Name(name), node), TENSOR, f"`{name}`") for name in names]
    return tree.Collection(_TENSORS, tuple(values))


def _spread(scope: Scope, names: list[str], values: Expr, out: list[Stmt]) -> None:
    for index, name in enumerate(names):
        scope.assign(name, terms.apply("at", values, terms.literal(index)), out)


def _inside(scope: Scope, body: list[ast.stmt], out: list[Stmt]) -> None:
    scope.graph_depth += 1
    checked, _ = scope.checker.block(scope, body)
    scope.graph_depth -= 1
    out += checked


def _without_stacked(scope: Scope, body: list[ast.stmt]) -> tuple[list[ast.stmt], list[str]]:
    """Within the body, `ys = stacked(y)` is `ys = y`."""
    plain, names = [], []
    for node in body:
        match node:
            case ast.Assign([ast.Name(name)], ast.Call(_, [value], [])):
                if calls.primitive_name(scope, node.value) == "stacked":
                    names.append(name)
                    node = ast.copy_location(ast.Assign(node.targets, value), node)
        plain.append(node)
    return plain, names


def loop(scope: Scope, node: ast.For, call: ast.Call, out: list[Stmt]) -> None:
    flags = [flag.id for flag in call.args[1:] if isinstance(flag, ast.Name)]
    if not isinstance(node.target, ast.Name) or call.keywords or len(flags) > 1 or len(call.args) != 1 + len(flags):
        raise scope.error(call, "write `for i in loop(count):`, or `for i in loop(count, going):` with a variable")
    count = scope.hold(scope.typed(call.args[0], types.optional(SIZE), "the count"), "count", node, out)
    body, stacked = _without_stacked(scope, node.body)
    assigned = [name for name in assigned_names(body) if name != node.target.id]
    carried = [name for name in assigned if _is_tensor(scope.env.get(name)) and name not in stacked]
    lost = {name: _not_carried(name) for name in (*assigned, node.target.id) if name not in carried}
    first = scope.hold(_tensors(scope, carried, node), "first", node, out)
    going = scope.hold(_tensors(scope, flags, node), "going", node, out)
    opened = scope.hold(terms.apply("begin_loop", first), "body", node, out)
    outer = scope.env
    scope.env = outer | lost
    scope.assign(node.target.id, terms.field(opened, 0), out)
    _spread(scope, carried, terms.field(opened, 1), out)
    _inside(scope, body, out)
    going = terms.apply("+", going, _tensors(scope, flags, node))
    closed = terms.apply(
        "end_loop", count, going, first, _tensors(scope, carried, node), _tensors(scope, stacked, node)
    )
    scope.env = outer | lost
    _spread(scope, carried + stacked, scope.hold(closed, "last", node, out), out)


def _read_elsewhere(scope: Scope, node: ast.If) -> set[str]:
    inside = set(ast.walk(node))
    reads = (one for statement in scope.body for one in ast.walk(statement) if one not in inside)
    return {one.id for one in reads if isinstance(one, ast.Name)}


def when(scope: Scope, node: ast.If, call: ast.Call, out: list[Stmt]) -> None:
    if len(call.args) != 1 or call.keywords:
        raise scope.error(call, "write `if when(flag):`")
    flag = scope.expression(call.args[0])
    if types.converts(flag.type, TRUTH):
        flag = terms.apply("constant", flag, terms.literal(DType.bool))
    with scope.blaming(call.args[0]):
        flag = scope.hold(terms.convert(flag, TENSOR, "the flag"), "flag", node, out)
    assigned = assigned_names(node.body + node.orelse)
    # Both branches are lowered, one after the other, so the second must not see what the first assigned.
    outer = scope.env.copy()
    for name in assigned:
        binding = outer.get(name)
        if isinstance(binding, Binding) and binding.var:
            scope.assign(name, binding.read(), out, owner=node)
    saved, branches = scope.env, []
    for body in (node.body, node.orelse):
        scope.env = saved.copy()
        code: list[Stmt] = [tree.Evaluate(terms.apply("open_graph"))]
        _inside(scope, body, code)
        branches.append((code, scope.env))
    wanted = _read_elsewhere(scope, node) | set(outer)
    carried = [name for name in assigned if name in wanted and all(_is_tensor(env.get(name)) for _, env in branches)]
    graphs = []
    for label, (code, scope.env) in zip(("then", "otherwise"), branches, strict=True):
        out += code
        graphs.append(scope.hold(terms.apply("close_graph", _tensors(scope, carried, node)), label, node, out))
    failed = {name for _, env in branches for name in assigned if env.get(name) == Unusable()}
    scope.env = outer | {name: Unusable() if name in failed else _not_carried(name) for name in assigned}
    _spread(scope, carried, scope.hold(terms.apply("join_branches", flag, *graphs), "chosen", node, out), out)
