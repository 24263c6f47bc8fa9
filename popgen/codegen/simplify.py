"""Matches the expressions of `simplify` rules."""

from __future__ import annotations

from dataclasses import dataclass

from popgen.codegen import terms, tree
from popgen.codegen.diagnostics import Span, reject
from popgen.codegen.irdefs import Operator
from popgen.codegen.tree import Build, Convert, Expr, Function, Literal, Var


@dataclass(frozen=True)
class Pattern:
    operator: Operator
    parameters: tuple[Var, ...]
    shape: Build


def pattern_of(operator: Operator, function: Function, site: Span) -> Pattern:
    if operator.result() != function.result:
        raise reject(site, f"`simplify` needs an operator with one output; `{operator.name}` gives {operator.result()}")
    match function.body:
        case (tree.Return(Build() as shape),):
            nodes = tree.walk((shape,))
            plain = all(isinstance(node, Build | Convert | Literal | Var | tree.Collection) for node in nodes)
            complete = not any(one.required for one in operator.parameters[len(function.parameters) :])
            if plain and complete and all(parameter in nodes for parameter in function.parameters):
                return Pattern(operator, function.parameters, shape)
    raise reject(site, "`simplify` needs one expression of operators and constants that uses each of the operands")


def _spelling(literal: Literal) -> str:
    """2 matches 2.0, but 1 does not match True, nor 0.0 its negative."""
    return repr(literal.value).removesuffix(".0")


def _may_draw(nodes: tuple[Expr | tree.Stmt, ...]) -> bool:
    """Two equal expressions that draw random numbers are two values."""
    return any(
        (isinstance(node, Build) and node.operator.signature.random)
        or (isinstance(node, tree.Call) and _may_draw(node.function.body))
        for node in tree.walk(nodes)
    )


def _matches(shape: Expr, value: Expr, bound: dict[Var, Expr]) -> bool:
    if isinstance(shape, Var):
        if shape in bound:
            return bound[shape] == value and not _may_draw((value,))
        bound[shape] = value
        return shape.type == value.type
    if isinstance(shape, Literal):
        return isinstance(value, Literal) and _spelling(shape) == _spelling(value)
    if type(shape) is not type(value) or getattr(shape, "operator", None) is not getattr(value, "operator", None):
        return False
    assert isinstance(shape, tree.Compound) and isinstance(value, tree.Compound)
    same_count = len(shape.args) == len(value.args)
    return same_count and all(_matches(a, b, bound) for a, b in zip(shape.args, value.args, strict=True))


def simplified(value: Build, patterns: list[Pattern]) -> Build:
    for pattern in patterns:
        bound: dict[Var, Expr] = {}
        if _matches(pattern.shape, value, bound):
            operator = pattern.operator
            given = [bound[parameter] for parameter in pattern.parameters]
            given += [terms.literal(one.operand.default) for one in operator.parameters[len(given) :]]
            pairs = zip(given, operator.parameters, strict=True)
            return Build(value.type, tuple(terms.convert(one, parameter.given) for one, parameter in pairs), operator)
    return value
