"""Checks what makes, indexes, unpacks and runs over lists and tuples."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import NamedTuple

from popgen.codegen import terms, tree, types
from popgen.codegen.check import conditions
from popgen.codegen.check.scope import Scope
from popgen.codegen.tree import Block, Expr, Literal, Stmt, Var
from popgen.codegen.types import INT, NEVER, TENSOR


def display(scope: Scope, node: ast.List | ast.Tuple) -> Expr:
    if not any(isinstance(item, ast.Starred) for item in node.elts):
        items = scope.each(node.elts)
        return terms.make_list(items) if isinstance(node, ast.List) else terms.make_tuple(items)
    pieces = [
        terms.as_list(scope.expression(item.value))
        if isinstance(item, ast.Starred)
        else terms.make_list([scope.expression(item)])
        for item in node.elts
    ]
    result = pieces[0]
    for piece in pieces[1:]:
        result = terms.apply("+", result, piece)
    return result


def subscript(scope: Scope, node: ast.Subscript) -> Expr:
    value = scope.expression(node.value)
    if value.type == TENSOR:
        raise terms.Mismatch("a tensor cannot be indexed; use `op.slice` or `op.gather`")
    if isinstance(node.slice, ast.Slice):
        start, stop = (
            scope.typed(bound, types.optional(INT), "a slice's bound") if bound else terms.NOTHING
            for bound in (node.slice.lower, node.slice.upper)
        )
        step = scope.typed(node.slice.step, INT, "a step") if node.slice.step else terms.literal(1)
        return terms.apply("sliced", terms.as_list(value), start, stop, step)
    index = scope.typed(node.slice, INT, "an index")
    if value.type.name == "tuple" and isinstance(index, Literal):
        if not -len(value.type.args) <= index.value < len(value.type.args):
            raise terms.Mismatch(f"this tuple has {len(value.type.args)} items")
        return terms.field(value, index.value)
    return terms.apply("at", terms.as_list(value), index)


def bind(scope: Scope, target: ast.expr, value: Expr, block: list[Stmt], owner: object = None) -> None:
    """Assign `value` to a name, an item of a list, or a tuple of those."""
    with scope.blaming(target):
        match target:
            case ast.Name(name):
                scope.assign(name, value, block, owner)
            case ast.Subscript(ast.Name(name) as items, index) if not isinstance(index, ast.Slice):
                value = scope.hold(value, "item", target, block)
                position = scope.typed(index, INT, "an index")
                changed = terms.apply("replaced", _list_variable(scope, items), position, value, shown="[]=")
                scope.assign(name, changed, block)
            case ast.Tuple(targets) | ast.List(targets):
                for one, item in zip(targets, _unpacked(scope, target, value, block), strict=True):
                    bind(scope, one, item, block, owner)
            case _:
                raise terms.Mismatch("only a name, an item of a list or a tuple of them can be assigned")


def _list_variable(scope: Scope, node: ast.Name) -> Expr:
    value = scope.expression(node)
    if value.type.name != "list":
        raise terms.Mismatch(f"only a list can be changed, not {value.type}")
    return value


def label(target: ast.expr) -> str:
    """A name for all that `target` is assigned: `q_r` for `q, r`."""
    names = [one.id for one in ast.walk(target) if isinstance(one, ast.Name) and one.id.strip("_")]
    return "_".join(names) if 0 < len(names) <= 3 else "item"


def _unpacked(scope: Scope, target: ast.Tuple | ast.List, value: Expr, block: list[Stmt]) -> list[Expr]:
    count = len(target.elts)
    name = label(target) if label(target) != "item" else "parts"
    if value.type.name == "list":
        held = scope.hold(terms.apply("of_length", value, terms.literal(count)), name, target, block)
        return [terms.apply("at", held, terms.literal(index)) for index in range(count)]
    if value.type.name != "tuple" or len(value.type.args) != count:
        raise terms.Mismatch(f"{value.type} cannot be unpacked into {count} names")
    if isinstance(value, tree.Collection):
        return [scope.hold(item, "item", (target, index), block) for index, item in enumerate(value.args)]
    held = scope.hold(value, name, target, block)
    return [terms.field(held, index) for index in range(count)]


def change(scope: Scope, name: ast.Name, method: str, arguments: list[Expr], block: list[Stmt]) -> None:
    """`xs.append(v)` and its kin give `xs` a new list."""
    items = _list_variable(scope, name)
    if len(arguments) != (2 if method == "insert" else 1):
        raise terms.Mismatch(f"`{method}` cannot take {len(arguments)} arguments")
    if method == "insert":
        changed = terms.apply("inserted", items, *arguments, shown=method)
    else:
        more = terms.make_list(arguments) if method == "append" else arguments[0]
        changed = terms.apply("+", items, more, shown=method)
    scope.assign(name.id, changed, block)


def _built(scope: Scope, name: str, owner: object, fill: Callable[[Callable[[Expr], Stmt]], list[Stmt]]) -> Expr:
    """A comprehension. `fill` makes its body, given a function that makes the statement to append an item."""
    results: list[tree.Var] = []

    def append(item: Expr) -> Stmt:
        results.append(scope.variable(name, terms.make_list([item]).type, (owner, "result"), is_nameless=True))
        return tree.Append(results[0], item)

    body = fill(append)
    return tree.Comprehension(results[0].type, results[0], tuple(body)) if results else terms.make_list([])


class Rounds(NamedTuple):
    """A loop runs `setup`, and then gives `variable` each of `values`. The loop's target is assigned `item`."""

    setup: Block
    variable: Var
    values: Expr
    item: Expr


def rounds(scope: Scope, items: Expr, target: ast.expr) -> Rounds:
    """A loop over `zip` or `enumerate` needs no list of their rows."""
    match items:
        case tree.Comprehension(_, Var(wish="rows"), (*setup, tree.For(index, indices, (tree.Append(_, row),)))):
            return Rounds(tuple(setup), index, indices, row)
    variable = scope.variable(label(target), items.type.item, target, is_nameless=True)
    return Rounds((), variable, items, variable)


def comprehension(scope: Scope, node: ast.ListComp | ast.GeneratorExp) -> Expr:
    def clauses(generators: list[ast.comprehension], append: Callable[[Expr], Stmt]) -> list[Stmt]:
        if not generators:
            return [append(scope.expression(node.elt))]
        first = generators[0]
        with scope.blaming(first.iter):
            items = terms.as_list(scope.expression(first.iter))
        if items.type.item == NEVER:
            return []
        body: list[Stmt] = []
        setup, variable, values, item = rounds(scope, items, first.target)
        bind(scope, first.target, item, body, first)
        tests = []
        for test in first.ifs:
            value, holds, _ = conditions.condition(scope, test)
            with scope.blaming(test):
                tests.append(terms.as_bool(value))
            scope.env |= holds
        inner = [] if terms.FALSE in tests else clauses(generators[1:], append)
        for value in reversed(tests):
            inner = [tree.If(value, tuple(inner))]
        return [*setup, tree.For(variable, values, (*body, *inner))]

    outer, scope.env = scope.env, scope.env.copy()
    try:
        name = f"per_{label(node.generators[0].target)}"
        return _built(scope, name, node, lambda append: clauses(node.generators, append))
    finally:
        scope.env = outer


def zipped(scope: Scope, node: ast.Call, columns: list[Expr], numbered: bool) -> Expr:
    """`zip`, which needs lists of one length, or `enumerate`."""

    def fill(append: Callable[[Expr], Stmt]) -> list[Stmt]:
        block: list[Stmt] = []
        held = [scope.hold(terms.as_list(one), "column", (node, i), block) for i, one in enumerate(columns)]
        count = terms.apply("len", held[0])
        block += [tree.Evaluate(terms.apply("of_length", one, count)) for one in held[1:]]
        if any(one.type.item == NEVER for one in held):
            return block
        index = scope.variable("index", INT, node, is_nameless=True)
        row = terms.make_tuple([index] * numbered + [terms.apply("at", one, index) for one in held])
        return [
            *block,
            tree.For(index, terms.apply("range", terms.literal(0), count, terms.literal(1)), (append(row),)),
        ]

    return _built(scope, "rows", node, fill)
