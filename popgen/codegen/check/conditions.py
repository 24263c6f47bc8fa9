"""Checks conditions, which narrow the optionals that they test."""

from __future__ import annotations

import ast

from popgen.codegen import terms
from popgen.codegen.check.scope import Binding, Env, Scope
from popgen.codegen.tree import Expr, Literal
from popgen.codegen.types import BOOL, NONE, TENSOR, TRUTH


def joined(both: bool, a: Expr, b: Expr) -> Expr:
    """`a and b`, or `a or b`. A symbolic `a` cannot cut `b` short."""
    if a.type == TRUTH:
        return terms.apply("and" if both else "or", a, b)
    if isinstance(a, Literal):
        return b if a.value == both else a
    return terms.choice(a, b, terms.FALSE) if both else terms.choice(a, terms.TRUE, b)


def condition(scope: Scope, node: ast.expr, as_value: bool = False) -> tuple[Expr, Env, Env]:
    """A bool or a truth, and the narrowed optionals where it holds and where it does not."""
    with scope.blaming(node):
        match node:
            case ast.UnaryOp(ast.Not(), operand):
                value, holds, fails = condition(scope, operand)
                return terms.negation(value), fails, holds
            case ast.BoolOp():
                return _short_circuit(scope, node, as_value)
        value = scope.expression(node)
        if as_value and value.type not in (BOOL, TRUTH, TENSOR):
            raise terms.Mismatch(f"`and` and `or` give a bool, so they do not take {value.type}; use `a if c else b`")
        value = terms.as_truth(value)
    match node:
        case ast.Compare(ast.Name(name), [ast.Is() | ast.IsNot() as test], [ast.Constant(None)]):
            binding = scope.env.get(name)
            if isinstance(binding, Binding) and binding.type.name == "optional":
                absent: Env = {name: Binding(NONE, binding.var)}
                present: Env = {name: Binding(binding.type.item, binding.var)}
                return (value, absent, present) if isinstance(test, ast.Is) else (value, present, absent)
    return value, {}, {}


def _short_circuit(scope: Scope, node: ast.BoolOp, as_value: bool) -> tuple[Expr, Env, Env]:
    both, outer = isinstance(node.op, ast.And), scope.env
    result: Expr = Literal(BOOL, both)
    narrowed: Env = {}
    try:
        for operand in node.values:
            scope.env = outer | narrowed
            value, holds, fails = condition(scope, operand, as_value)
            if result.type == TRUTH and (holds or fails):
                raise terms.Mismatch("a test for None must come before a comparison of sizes")
            result = joined(both, result, value)
            narrowed |= holds if both else fails
            if isinstance(value, Literal) and value.value != both:
                break
    finally:
        scope.env = outer
    return (result, narrowed, {}) if both else (result, {}, narrowed)
