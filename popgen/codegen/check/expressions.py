"""Checks expressions."""

from __future__ import annotations

import ast

from popgen._spelling import did_you_mean
from popgen.codegen import terms
from popgen.codegen.check import calls, conditions, constants, lists, operations
from popgen.codegen.check.scope import Binding, Scope, Unusable
from popgen.codegen.diagnostics import Rejected
from popgen.codegen.tree import Expr, Literal
from popgen.codegen.types import BOOL, DTYPE, FLOAT, INT, SIZE, STRING, TENSOR, TRUTH

_ATTRIBUTES = {TENSOR: {"shape": "tensor_shape", "rank": "rank", "dtype": "scalar_type"}, DTYPE: {"bits": "bits"}}
_PRINTABLE = (BOOL, INT, FLOAT, SIZE, STRING, DTYPE)
_OUTSIDE = {
    ast.Dict: "a dict; use `if` or lists",
    ast.DictComp: "a dict; use `if` or lists",
    ast.Set: "a set; use a list",
    ast.SetComp: "a set; use a list",
    ast.Lambda: "a lambda inside a rule; define a function beside the rule",
    ast.NamedExpr: "`:=`; use an assignment",
}


def expression(scope: Scope, node: ast.expr) -> Expr:
    if type(node) is ast.Name and type(binding := scope.env.get(node.id)) is Binding:
        return binding.read()
    try:
        constant = constants.known(scope, node)
        return _computed(scope, node) if constant is constants.UNKNOWN else terms.literal(constant)
    except terms.Mismatch as mismatch:
        raise scope.blame(node, mismatch) from None


def _computed(scope: Scope, node: ast.expr) -> Expr:
    match node:
        case ast.Call():
            return calls.call(scope, node)
        case ast.BinOp():
            return operations.binary(scope, node.op, *scope.each([node.left, node.right]))
        case ast.Name():
            raise _unreadable(scope, node)
        case ast.Attribute(owner, name):
            value = expression(scope, owner)
            attributes = _ATTRIBUTES.get(value.type, {})
            if name not in attributes:
                fix = did_you_mean(name, attributes) or terms.advice(value.type, TENSOR) * (
                    value.type.name == "optional"
                )
                raise terms.Mismatch(f"{value.type} has no attribute `{name}`{fix}")
            return terms.apply(attributes[name], value)
        case ast.UnaryOp(ast.Not()) | ast.BoolOp():
            return conditions.condition(scope, node, as_value=True)[0]
        case ast.UnaryOp(symbol, operand):
            return operations.unary(scope, symbol, expression(scope, operand))
        case ast.Compare():
            return _comparison(scope, node)
        case ast.IfExp():
            return _choice(scope, node)
        case ast.List() | ast.Tuple():
            return lists.display(scope, node)
        case ast.ListComp() | ast.GeneratorExp():
            return lists.comprehension(scope, node)
        case ast.Subscript():
            return lists.subscript(scope, node)
        case ast.JoinedStr(pieces):
            text = terms.literal("")
            for index, piece in enumerate(pieces):
                text = terms.apply("+", text, _piece(scope, piece)) if index else _piece(scope, piece)
            return text
    raise terms.Unknown(f"outside the spec language: {_OUTSIDE.get(type(node), 'this kind of expression')}")


def _unreadable(scope: Scope, node: ast.Name) -> Rejected:
    if isinstance(binding := scope.env.get(node.id), Unusable):
        return scope.blame(node, terms.Mismatch(binding.reason)) if binding.reason else Rejected()
    if node.id in scope.assigned:
        return scope.error(node, f"`{node.id}` is read before it is assigned")
    return scope.error(node, f"`{node.id}` is not defined{calls.suggestion(scope, node.id)}")


def _piece(scope: Scope, node: ast.expr) -> Expr:
    if not isinstance(node, ast.FormattedValue):
        return expression(scope, node)
    value = expression(scope, node.value)
    printable = value.type in _PRINTABLE or (value.type.name == "list" and value.type.item in _PRINTABLE)
    if node.format_spec or node.conversion != -1 or not printable:
        raise terms.Mismatch("an f-string takes numbers, sizes, strings, dtypes and lists of them, with no format")
    return value if value.type == STRING else terms.apply("text", value)


def _comparison(scope: Scope, node: ast.Compare) -> Expr:
    operands = scope.each([node.left, *node.comparators])
    links = [operations.compare(scope, *link) for link in zip(node.ops, operands, operands[1:], strict=False)]
    if len(links) > 1 and any(link.type == TENSOR for link in links):
        raise terms.Mismatch("comparisons of tensors cannot be chained; join them with `&`")
    result = links[0]
    for link in links[1:]:
        result = conditions.joined(True, result, link)
    return result


def _choice(scope: Scope, node: ast.IfExp) -> Expr:
    test, holds, fails = conditions.condition(scope, node.test)
    outer, arms = scope.env, []
    try:
        for arm, narrowed, taken in ((node.body, holds, True), (node.orelse, fails, False)):
            if not isinstance(test, Literal) or bool(test.value) == taken:
                scope.env = outer | narrowed
                arms.append(expression(scope, arm))
    finally:
        scope.env = outer
    with scope.blaming(node.test if test.type == TRUTH else node):
        return arms[0] if len(arms) == 1 else terms.choice(scope.observed(test, node.test), *arms)
