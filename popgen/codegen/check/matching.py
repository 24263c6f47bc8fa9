"""Checks the helpers by which a rewrite names operators and options, and reads nodes."""

from __future__ import annotations

import ast
import functools

from popgen._registry import OperatorName
from popgen._spelling import did_you_mean
from popgen.codegen import terms, tree, types
from popgen.codegen.check import operations
from popgen.codegen.check.scope import Checks, Scope
from popgen.codegen.irdefs import Operator
from popgen.codegen.tree import Expr
from popgen.codegen.types import STRING, TENSOR, Type

_MAYBE = types.optional(TENSOR)
_OPTIONS = {bool: "option", int: "integer_option", str: "string_option"}


def matched_operator(checker: Checks, file: str, name: str) -> Operator:
    """A node to match is ours, even where a target's operator has the same name."""
    return checker.ours.get(name) or operations.find_operator(checker.operators_in(file), name)


def places_of(operator: Operator) -> list[str]:
    """Where a node holds each parameter: `0` for an input, `1:` for a list of inputs, or the name of an attribute."""
    tensors = [one for one in operator.parameters if one.variable]
    return [
        f"{tensors.index(one)}{':' * one.operand.variadic}" if one.variable else one.name for one in operator.parameters
    ]


def named(scope: Scope, value: Expr) -> Expr:
    """`op.<name>` as the string that a node has."""
    if not isinstance(value.type.static, OperatorName):
        return value
    return terms.literal(matched_operator(scope.checker, scope.source.file, value.type.static.name).name)


def option(scope: Scope, values: list[Expr]) -> Expr:
    """A call of `option`, whose type is that of the option's default."""
    match values:
        case [tree.Literal(_, str(name))]:
            if name not in (known := scope.checker.options):
                fix = did_you_mean(name, known) or "; declare it under `options` in target.yaml"
                raise terms.Unknown(f"the target has no option `{name}`{fix}")
            return terms.apply(_OPTIONS[type(known[name])], *values)
    raise terms.Mismatch('`option` takes a name that is written out, as in `option("assume_finite")`')


@functools.cache
def _reader(type_: Type, place: str) -> tree.Primitive:
    """The row of `operand` for one type of result, at one of `places_of`."""
    part = f"inputs[{place}]" if place[0].isdigit() else "attributes.get({1})"
    return tree.Primitive("operand", (_MAYBE, STRING), type_, "{0}.node." + part, tree.Effect.ORDERED)


def made_by(scope: Scope, node: ast.Call, values: list[Expr]) -> Expr:
    """None, or the parameters on which the operators agree."""
    if len(values) < 2 or not all(isinstance(one.type.static, OperatorName) for one in values[1:]):
        raise terms.Mismatch("`made_by` takes a tensor and operators, as in `made_by(x, op.mul)`")
    x = terms.convert(values[0], _MAYBE, "the first argument")
    operators = [matched_operator(scope.checker, scope.source.file, one.type.static.name) for one in values[1:]]
    if any(isinstance(one, tree.Call | tree.Build | tree.Comprehension) for one in tree.walk((x,))):
        raise scope.error(node.args[0], "`made_by` reads this more than once; assign it to a variable first")
    fields = []
    for column in zip(*(zip(one.parameters, places_of(one), strict=True) for one in operators), strict=False):
        (first, key), *others = column
        if any((other.type, other_key) != (first.type, key) for other, other_key in others):
            break
        fields.append(tree.Apply(first.type, (x, terms.literal(key)), _reader(first.type, key)))
    if not fields:
        raise terms.Mismatch("these operators have no first parameter in common; ask `maker(x)`")
    names = terms.literal([one.name for one in operators])
    maker = terms.apply("maker", x)
    test = terms.apply("in", maker, names) if operators[1:] else terms.apply("same", maker, named(scope, values[1]))
    return terms.choice(test, terms.make_tuple(fields), terms.NOTHING)


def outputs(value: Expr) -> Expr:
    """What a rewrite returns, as a list."""
    if value.type == TENSOR:
        return terms.make_list([value])
    return terms.apply("listed", value) if value.type == _MAYBE else value
