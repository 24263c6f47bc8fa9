"""Rewrites expressions: `a and b` becomes `both(a, lambda: b)`, `f(x)` becomes `callee(f)(x)`, and so on."""

from __future__ import annotations

import ast
import copy
from typing import Any

from popgen.trace.rewriting import syntax
from popgen.trace.rewriting.syntax import EMIT, FLOW, ITEM, ITEMS, hook, later, name, none, on_flow, tuple_of

_COMPARISONS = {ast.In: "is_in", ast.NotIn: "is_in", ast.Is: "is_same", ast.IsNot: "is_same"}
# The operators that match the keys of one set or dict with those of another, by their names in `operator`.
_ON_TABLES: dict[type, str] = {ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"}
_ON_TABLES |= {ast.BitOr: "or_", ast.BitAnd: "and_", ast.BitXor: "xor", ast.Sub: "sub"}


class Expressions(ast.NodeTransformer):
    """`receiver` is the first parameter of the function, and `own` has the variables of that function."""

    def __init__(self) -> None:
        self.receiver: str | None = None
        self.own: set[str] = set()

    def visit(self, node: ast.AST) -> Any:
        new = super().visit(node)
        return ast.copy_location(new, node) if isinstance(new, ast.expr) and new is not node else new

    def truth(self, node: ast.expr) -> ast.expr:
        """An expression of which only the truth matters."""
        if isinstance(node, ast.BoolOp):
            tests = [ast.copy_location(ast.Call(name(ITEM), [value], []), value) for value in node.values]
            node = ast.copy_location(ast.BoolOp(node.op, list(tests)), node)
        visited: ast.expr = self.visit(node)
        return visited

    def visit_Name(self, node: ast.Name) -> Any:
        is_read = isinstance(node.ctx, ast.Load) and node.id.isidentifier() and node.id != "__class__"
        return hook("load", node) if is_read else node

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        self.generic_visit(node)
        return hook("namespace", node) if node.attr == "__dict__" and isinstance(node.ctx, ast.Load) else node

    def visit_NamedExpr(self, node: ast.NamedExpr) -> Any:
        return hook("bind", later(name(node.target.id)), self.visit(node.value))

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        if syntax.suspends(node):
            return self.generic_visit(node)
        peeks = [[later(self.visit(copy.deepcopy(one)))] if syntax.tests_none(one) else [] for one in node.values[1:]]
        *firsts, result = map(self.visit, node.values)
        for first, peek in zip(firsts[::-1], peeks[::-1], strict=True):
            kind = "both" if isinstance(node.op, ast.And) else "either"
            result = hook(kind, first, later(result), *peek)
        return result

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        return hook("negated", self.truth(node.operand)) if isinstance(node.op, ast.Not) else self.generic_visit(node)

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        if syntax.suspends(node):
            return self.generic_visit(node)
        sides = later(self.visit(node.body)), later(self.visit(node.orelse))
        return hook("choose", self.truth(node.test), *sides)

    def visit_Compare(self, node: ast.Compare) -> Any:
        left, rights = self.visit(node.left), [self.visit(one) for one in node.comparators]
        if len(rights) == 1:
            return _compared(left, node.ops[0], rights[0])
        if syntax.suspends(*rights):
            return ast.Compare(left, node.ops, rights)
        tests = [later(_compared(name(ITEM), test, name(ITEMS)), ITEM, ITEMS) for test in node.ops]
        return hook("chained", left, *(tuple_of(pair) for pair in zip(tests, map(later, rights), strict=True)))

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        self.generic_visit(node)
        if type(node.op) in _ON_TABLES:
            return hook("combined", ast.Constant(_ON_TABLES[type(node.op)]), node.left, node.right)
        special = {ast.Mod: "modulo", ast.Mult: "multiplied"}.get(type(node.op))
        return hook(special, node.left, node.right) if special else node

    def visit_JoinedStr(self, node: ast.JoinedStr) -> Any:
        for part in node.values:
            if isinstance(part, ast.FormattedValue):
                part.value = self.visit(part.value)
                part.format_spec = part.format_spec and self.visit_JoinedStr(part.format_spec).args[0]  # type: ignore[arg-type]
        return hook("marked", node)

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        self.generic_visit(node)
        node.value = ast.copy_location(hook("indexed", node.value), node)
        return node

    def visit_Dict(self, node: ast.Dict) -> Any:
        self.generic_visit(node)
        pairs = [
            ast.Starred(hook("entries", value), ast.Load()) if key is None else tuple_of([key, value])
            for key, value in zip(node.keys, node.values, strict=True)
        ]
        return hook("make_dict", tuple_of(pairs)) if pairs else node

    def visit_Set(self, node: ast.Set) -> Any:
        self.generic_visit(node)
        is_constant = all(isinstance(item, ast.Constant) for item in node.elts)
        return node if is_constant else hook("make_set", tuple_of(node.elts))

    def visit_List(self, node: ast.List | ast.Tuple) -> Any:
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load) or not any(isinstance(item, ast.Starred) for item in node.elts):
            return node
        parts = (one.value if isinstance(one, ast.Starred) else tuple_of([one]) for one in node.elts)
        return hook("spliced" if isinstance(node, ast.List) else "spliced_tuple", *parts)

    visit_Tuple = visit_List

    def visit_Call(self, node: ast.Call) -> Any:
        called = node.func.id if isinstance(node.func, ast.Name) else None
        if called == ITEM:
            return hook("truth_of", self.truth(node.args[0]))
        if called == "super" and not node.args and self.receiver:
            return ast.Call(node.func, [name("__class__"), name(self.receiver)], [])
        if called in ("locals", "vars", "eval", "exec") and len(node.args) == (called in ("eval", "exec")):
            given = [self.visit(one) for one in node.args]
            return hook("with_variables", node.func, syntax.variables(sorted(self.own)), *given)
        first = node.args[0] if node.args else None
        if called == "zip" and isinstance(first, ast.Starred) and len(node.args) == 1:
            unzipping = hook("unzip", self.visit(node.func), self.visit(first.value))
            unzipping.keywords = list(map(self.visit, node.keywords))
            return unzipping
        steps = self._steps(copy.deepcopy(first)) if isinstance(first, ast.GeneratorExp) else None
        self.generic_visit(node)
        if steps is None:
            node.func = ast.copy_location(hook("callee", node.func), node.func)
            return node
        generator: Any = node.args[0]
        items, generator.generators[0].iter = generator.generators[0].iter, name(ITEMS)
        consumed = hook("consume", node.func, items, steps, later(generator, ITEMS), *node.args[1:])
        consumed.keywords = node.keywords
        return consumed

    def visit_ListComp(self, node: ast.ListComp | ast.SetComp | ast.DictComp) -> Any:
        steps = self._steps(node)
        if steps is None:
            return self.generic_visit(node)
        collected = hook("collect", self.visit(node.generators[0].iter), steps)
        if isinstance(node, ast.ListComp):
            return collected
        return hook("make_set" if isinstance(node, ast.SetComp) else "make_dict", collected)

    visit_SetComp = visit_DictComp = visit_ListComp

    def _steps(self, node: Any) -> ast.Lambda | None:
        """A function that runs a comprehension over its first iterable, and hands each element to `emit`."""
        targets = [part for one in node.generators for part in ast.walk(one.target)]
        if syntax.suspends(node) or any(isinstance(part, ast.Attribute | ast.Subscript) for part in targets):
            return None
        element = tuple_of([node.key, node.value]) if isinstance(node, ast.DictComp) else node.elt
        step: ast.expr = ast.Call(name(EMIT), [self.visit(element)], [])
        for generator in reversed(node.generators):
            for test in reversed(generator.ifs):
                step = ast.copy_location(on_flow("branch", self.truth(test), later(step), none()), test)
            bound = hook("bind", _pattern(generator.target), name(ITEM))
            body = later(tuple_of([bound, on_flow("block", later(step))]), ITEM)
            items = name(ITEMS) if generator is node.generators[0] else self.visit(generator.iter)
            step = ast.copy_location(on_flow("loop", items, body, none()), generator.iter)
        names = sorted({part.id for part in targets if isinstance(part, ast.Name)})
        whole = tuple_of([on_flow("own", syntax.variables(names)), step])
        return ast.Lambda(syntax.parameters(FLOW, EMIT, ITEMS, optional=names), whole)

    def visit_Lambda(self, node: ast.Lambda) -> Any:
        node.args = self.visit(node.args)
        if syntax.suspends(node.body):
            return node
        # The walrus now assigns through a cell, so a variable that only it assigns needs declaring.
        given = {argument.arg for argument in ast.walk(node.args) if isinstance(argument, ast.arg)}
        assigned = sorted(syntax.bound_names([node.body]) - given)
        outer, self.own = self.own, given | set(assigned)
        body: ast.expr = hook("evaluate", later(self.visit(node.body)))
        if assigned:
            body = ast.Call(ast.Lambda(syntax.parameters(optional=assigned), body), [], [])
        node.body, self.own = ast.copy_location(body, node.body), outer
        return node

    def visit_arg(self, node: ast.arg) -> Any:
        return node


def _compared(left: ast.expr, test: ast.cmpop, right: ast.expr) -> ast.expr:
    if type(test) not in _COMPARISONS:
        return hook("combined", ast.Constant(_ON_TABLES[type(test)]), left, right)
    found = hook(_COMPARISONS[type(test)], left, right)
    return hook("negated", found) if isinstance(test, ast.NotIn | ast.IsNot) else found


def _pattern(target: ast.expr) -> ast.expr:
    """A target as `bind` takes it: a function for a variable, a tuple for unpacking, and a list for a starred part."""
    if isinstance(target, ast.Tuple | ast.List):
        return tuple_of(map(_pattern, target.elts))
    if isinstance(target, ast.Starred):
        return ast.List([_pattern(target.value)], ast.Load())
    assert isinstance(target, ast.Name)
    return later(name(target.id))
