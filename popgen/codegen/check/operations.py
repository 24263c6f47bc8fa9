"""Gives infix operators and IR operators their meaning on typed operands."""

from __future__ import annotations

import ast
import functools
from collections.abc import Sequence

from popgen._spelling import did_you_mean
from popgen.codegen import terms, tree, types
from popgen.codegen.check.scope import Scope
from popgen.codegen.irdefs import Operator, Parameter
from popgen.codegen.tree import Expr, Literal
from popgen.codegen.types import BOOL, FLOAT, INT, NONE, SCALAR, SIZE, TENSOR, TRUTH, Type

# Each symbol, and the IR operator that it builds on tensors.
_SYMBOLS: dict[type, tuple[str, str]] = {
    ast.Add: ("+", "add"),
    ast.Sub: ("-", "sub"),
    ast.Mult: ("*", "mul"),
    ast.Div: ("/", "div"),
    ast.Pow: ("**", "pow"),
    ast.MatMult: ("@", "matmul"),
    ast.FloorDiv: ("//", ""),
    ast.Mod: ("%", ""),
    ast.BitAnd: ("&", "logical_and"),
    ast.BitOr: ("|", "logical_or"),
    ast.BitXor: ("^", "logical_xor"),
    ast.LShift: ("<<", ""),
    ast.RShift: (">>", ""),
    ast.Lt: ("<", "less"),
    ast.LtE: ("<=", "less_or_equal"),
    ast.Gt: (">", "greater"),
    ast.GtE: (">=", "greater_or_equal"),
}
_READERS = {INT: "clong", FLOAT: "cfloat", types.list_of(INT): "clong_list"}


def find_operator(operators: dict[str, Operator], name: str) -> Operator:
    if name not in operators:
        raise terms.Unknown(f"the IR has no operator `{name}`{did_you_mean(name, operators)}")
    return operators[name]


def as_constant(value: Expr, wanted: Type) -> Expr:
    """What must be constant reads its value from a size or a scalar, and fails if that is not constant."""
    if types.converts(value.type, wanted):
        return value
    if value.type.name == "optional" and wanted.name != "optional":
        value = terms.apply("present", value)
    inner = wanted.item if wanted.name == "optional" else wanted
    if not types.converts(value.type, wanted) and value.type not in (TENSOR, FLOAT):
        if inner in _READERS:
            return terms.try_apply(_READERS[inner], [value]) or value
        if inner == BOOL and value.type == INT:
            return terms.as_bool(value)
    return value


def operand(operator: Operator, parameter: Parameter, value: Expr) -> Expr:
    wanted = parameter.given
    value = as_constant(value, wanted)
    if not types.converts(value.type, wanted):
        fix = terms.advice(value.type, wanted)
        raise terms.Mismatch(
            f"`{parameter.name}` of `op.{operator.name}` must be {parameter.type}, not {value.type}{fix}"
        )
    return terms.convert(value, wanted)


def build(scope: Scope, name: str, values: Sequence[Expr]) -> Expr:
    """Infix operators always mean ours."""
    operator = find_operator(scope.checker.ours, name)
    rest = operator.parameters[len(values) :]
    if len(values) > len(operator.parameters) or any(parameter.required for parameter in rest):
        raise terms.Mismatch(f"{describe(operator)} cannot take {len(values)} arguments")
    given = [*values, *(terms.literal(parameter.operand.default) for parameter in rest)]
    pairs = zip(operator.parameters, given, strict=True)
    return tree.Build(operator.result(), tuple(operand(operator, *pair) for pair in pairs), operator)


@functools.lru_cache(maxsize=1024)
def describe(operator: Operator) -> str:
    names = (one.name if one.required else f"{one.name}={one.operand.default}" for one in operator.parameters)
    return f"`op.{operator.name}({', '.join(names)})`"


def _real(value: Expr) -> Expr:
    return terms.apply("cfloat", value) if value.type == SCALAR else value


def binary(scope: Scope, node: ast.operator | ast.cmpop, a: Expr, b: Expr) -> Expr:
    symbol, operator = _SYMBOLS[type(node)]
    if TENSOR in (a.type, b.type):
        for side in (a, b):
            if not types.converts(side.type, SCALAR):
                raise terms.Mismatch(
                    f"`{symbol}` does not take tensor and {side.type}{terms.advice(side.type, SCALAR)}"
                )
        if not operator:
            raise terms.Mismatch(f"`{symbol}` does not take tensors; call an `op`")
        return build(scope, operator, [a, b])
    if symbol in ("@", "&", "|", "^", "<<", ">>"):
        raise terms.Mismatch(f"`{symbol}` does not take {a.type} and {b.type}")
    if symbol == "*" and b.type.name == "list":
        a, b = b, a
    if symbol not in ("+", "-", "*"):
        a, b = _real(a), _real(b)
    return terms.apply(symbol, a, b)


def unary(scope: Scope, node: ast.unaryop, value: Expr) -> Expr:
    if isinstance(node, ast.UAdd) and types.converts(value.type, SCALAR) and value.type != BOOL:
        return value
    if value.type == TENSOR:
        return build(scope, "neg" if isinstance(node, ast.USub) else "logical_not", [value])
    if not isinstance(node, ast.USub):
        raise terms.Mismatch(f"this operator does not take {value.type}")
    return terms.apply("negate", value, shown="-")


def _is_plain(type_: Type) -> bool:
    """Whether equality of the type is known while lowering."""
    return type_ not in (TENSOR, SIZE, TRUTH, SCALAR) and all(map(_is_plain, type_.args))


def require_plain(type_: Type, what: str) -> None:
    if not _is_plain(type_):
        raise terms.Mismatch(f"`{what}` cannot search {type_}, whose equality may be unknown; compare in a loop")


def _equality(scope: Scope, a: Expr, b: Expr, same: bool) -> Expr:
    if isinstance(a, Literal) and isinstance(b, Literal) and types.join(a.type, b.type) and a.type.name != "function":
        return Literal(BOOL, (a.value == b.value) == same)
    if TENSOR in (a.type, b.type):
        equal = build(scope, "equal", [a, b])
        return equal if same else build(scope, "logical_not", [equal])
    if SCALAR in (a.type, b.type):
        a, b = _real(a), _real(b)
    if _is_plain(a.type) and _is_plain(b.type):
        return terms.apply("same" if same else "differ", a, b, shown="==" if same else "!=")
    truth = terms.apply("==", a, b)
    return truth if same else terms.negation(truth)


def compare(scope: Scope, node: ast.cmpop, a: Expr, b: Expr) -> Expr:
    match node:
        case ast.Eq() | ast.NotEq():
            return _equality(scope, a, b, isinstance(node, ast.Eq))
        case ast.Is() | ast.IsNot():
            if b.type != NONE:
                if not (same := terms.try_apply("is", [a, b])):
                    raise terms.Mismatch("`is` compares with None, or two tensors; use `==`")
                return same if isinstance(node, ast.Is) else terms.negation(same)
            terms.require_value(a)
            found = terms.apply("is_none", a) if a.type.name == "optional" else Literal(BOOL, a.type == NONE)
            return found if isinstance(node, ast.Is) else terms.negation(found)
        case ast.In() | ast.NotIn():
            b = terms.as_list(b)
            require_plain(types.tuple_of(a.type, b.type), "in")
            found = terms.apply("in", a, b)
            return found if isinstance(node, ast.In) else terms.negation(found)
    return binary(scope, node, a, b)
