"""Checks expressions."""

from __future__ import annotations

import ast
import operator
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from popgen._spelling import did_you_mean
from popgen.codegen import tree
from popgen.codegen.check import calls, lists, operations, terms
from popgen.codegen.check.scope import Binding, Env, Scope, Unusable
from popgen.codegen.diagnostics import Rejected
from popgen.codegen.registry import UNSTEADY, OperatorFactory
from popgen.codegen.tree import Expr, Literal
from popgen.codegen.types import BOOL, DTYPE, FLOAT, INT, NONE, SIZE, STRING, TENSOR, TRUTH, Type
from popgen.ir.dtypes import DType

UNKNOWN: Any = object()
_FOLDED: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: lambda a, b: a**b if abs(b) <= 4096 and abs(a) < 2**64 else UNKNOWN,
}
_NAMESPACES = (ModuleType, OperatorFactory)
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


def known(scope: Scope, node: ast.expr) -> Any:
    """The Python object that a name outside the function, or arithmetic on such, stands for; else `UNKNOWN`."""
    if type(node) is ast.Name:
        if node.id in scope.env or node.id in scope.assigned:
            return UNKNOWN
        if (found := scope.names.get(node.id, UNKNOWN)) is UNSTEADY:
            raise scope.error(node, f"`{node.id}` differs between the rules that call this; pass it as an argument")
        return found
    if type(node) is ast.Constant:
        return node.value
    if type(node) is ast.Attribute:
        owner = known(scope, node.value)
        if isinstance(owner, _NAMESPACES) or owner is DType or owner is sys.float_info:
            if (found := getattr(owner, node.attr, UNKNOWN)) is UNKNOWN:
                raise scope.error(node, f"`{ast.unparse(node)}` does not exist{did_you_mean(node.attr, dir(owner))}")
            return found
    elif type(node) is ast.UnaryOp and type(node.op) is ast.USub:
        found = known(scope, node.operand)
        return -found if type(found) in (int, float, complex) else UNKNOWN
    elif type(node) is ast.BinOp and type(node.op) in _FOLDED:
        return _folded(scope, node)
    return UNKNOWN


def _folded(scope: Scope, node: ast.BinOp) -> Any:
    if type(a := known(scope, node.left)) in (int, float) and type(b := known(scope, node.right)) in (int, float):
        try:
            return _FOLDED[type(node.op)](a, b)
        except ArithmeticError as error:
            raise scope.error(node, f"this constant cannot be computed: {error.args[-1]}") from None
    return UNKNOWN


def expression(scope: Scope, node: ast.expr) -> Expr:
    if type(node) is ast.Name and type(binding := scope.env.get(node.id)) is Binding:
        return binding.read()
    try:
        constant = known(scope, node)
        return _computed(scope, node) if constant is UNKNOWN else terms.literal(constant)
    except terms.Mismatch as mismatch:
        raise scope.blame(node, mismatch) from None


def each(scope: Scope, nodes: list[ast.expr]) -> list[Expr]:
    """Check all of `nodes`, so that an error in one does not hide those of the next."""
    values, failures = [], []
    for node in nodes:
        try:
            values.append(expression(scope, node))
        except Rejected as rejected:
            failures.append(rejected)
    if failures:
        raise Rejected(found for failure in failures for found in failure.diagnostics)
    return values


def _computed(scope: Scope, node: ast.expr) -> Expr:
    match node:
        case ast.Call():
            return calls.call(scope, node)
        case ast.BinOp():
            return operations.binary(scope, node.op, *each(scope, [node.left, node.right]))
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
            return condition(scope, node, as_value=True)[0]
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
    operands = each(scope, [node.left, *node.comparators])
    links = [operations.compare(scope, *link) for link in zip(node.ops, operands, operands[1:], strict=False)]
    if len(links) > 1 and any(link.type == TENSOR for link in links):
        raise terms.Mismatch("comparisons of tensors cannot be chained; join them with `&`")
    result = links[0]
    for link in links[1:]:
        result = _joined(True, result, link)
    return result


def _joined(both: bool, a: Expr, b: Expr) -> Expr:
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
        value = expression(scope, node)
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
            result = _joined(both, result, value)
            narrowed |= holds if both else fails
            if isinstance(value, Literal) and value.value != both:
                break
    finally:
        scope.env = outer
    return (result, narrowed, {}) if both else (result, {}, narrowed)


def _choice(scope: Scope, node: ast.IfExp) -> Expr:
    test, holds, fails = condition(scope, node.test)
    outer, arms = scope.env, []
    try:
        for arm, narrowed, taken in ((node.body, holds, True), (node.orelse, fails, False)):
            if not isinstance(test, Literal) or bool(test.value) == taken:
                scope.env = outer | narrowed
                arms.append(expression(scope, arm))
    finally:
        scope.env = outer
    with scope.blaming(node.test if test.type == TRUTH else node):
        return arms[0] if len(arms) == 1 else terms.choice(test, *arms)


def typed(scope: Scope, node: ast.expr, wanted: Type, what: str) -> Expr:
    with scope.blaming(node):
        return terms.convert(expression(scope, node), wanted, what)


def field(value: Expr, index: int) -> Expr:
    if isinstance(value, tree.Collection) and all(isinstance(item, Literal | tree.Var) for item in value.args):
        return value.args[index]
    item = value.type.args[index]
    return tree.Field(item, (value,), index % len(value.type.args))
