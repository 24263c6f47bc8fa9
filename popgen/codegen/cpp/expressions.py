"""Prints expressions of the typed tree as C++.

An expression is printed *exactly*, with the C++ type of its own type, or *loosely*, where its place has a declared type
that C++ converts to on its own: `{1, n}` for `Shape{1, n}`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from popgen.codegen.cpp import primitives
from popgen.codegen.cpp.syntax import identifier, literal, type_name
from popgen.codegen.irdefs import Operator
from popgen.codegen.terms import negation
from popgen.codegen.tree import (
    Apply,
    Build,
    Call,
    Choice,
    Collection,
    Convert,
    Expr,
    Field,
    Function,
    Literal,
    Unwrap,
    Var,
)
from popgen.codegen.types import BOOL, DTYPE, FLOAT, INT, NEVER, NONE, STRING, Type

# How tightly C++ binds, from loosest to tightest.
_CHOICE, _OR, _AND, _COMPARISON, _SUM, _PRODUCT, _UNARY, _POSTFIX = range(8)
_LEVELS = {"+": _SUM, "-": _SUM, "*": _PRODUCT, "/": _PRODUCT}


@dataclass(slots=True)
class Code:
    text: str
    level: int = _POSTFIX

    def within(self, level: int) -> str:
        return self.text if self.level >= level else f"({self.text})"


@functools.lru_cache(maxsize=1024)
def _is_implicit(source: Type, target: Type) -> bool:
    if target.name == "optional":
        return source == target.item or _is_implicit(source, target.item)
    return not source.args and not target.args and source not in (NONE, NEVER) and (source, target) != (INT, FLOAT)


def _converted(value: Expr, type_: Type) -> Expr:
    return value if value.type == type_ else Convert(type_, (value,))


def plain(node: Expr) -> Expr:
    """The same value, without what needs no code: identities, and conversions of literals and collections."""
    if type(node) is not Convert:
        return plain(node.args[0]) if type(node) is Apply and node.primitive.id in primitives.IDENTITIES else node
    type_, inner = node.type, plain(node.args[0])
    if inner.type == type_:
        return inner
    if isinstance(inner, Literal) and inner.value is None:
        return Literal(type_, None)
    if type_.name == "optional" and inner.type.name not in ("optional", "none", "never"):
        if isinstance(inner, Convert) and _is_implicit(inner.args[0].type, inner.type):
            inner = inner.args[0] if inner.type == type_.item else inner
        keeps = _is_implicit(inner.type, type_)
        return Convert(type_, (inner if keeps else plain(_converted(inner, type_.item)),))
    if isinstance(inner, Collection):
        places = type_.args if type_.name == "tuple" else type_.args * len(inner.args)
        return Collection(type_, tuple(map(_converted, inner.args, places)))
    if isinstance(inner, Literal) and type_ == FLOAT:
        return Literal(FLOAT, float(inner.value))
    return node if inner is node.args[0] else Convert(type_, (inner,))


class Expressions:
    """Prints the expressions of one function, and notes what they use."""

    def __init__(self, callee: Callable[[Function], str]) -> None:
        self._callee = callee
        self.callees: set[Function] = set()
        self.operators: set[Operator] = set()
        self.uses_builder = False

    def loose(self, node: Expr) -> str:
        return identifier(node.name) if type(node) is Var else self.code(node, True).text

    def exact(self, node: Expr) -> str:
        return identifier(node.name) if type(node) is Var else self.code(node).text

    def code(self, node: Expr, loose: bool = False) -> Code:
        node = plain(node)
        if type(node) is Var:
            return Code(identifier(node.name))
        if type(node) is Apply:
            return self._apply(node)
        if type(node) is Literal:
            return self._literal(node, loose)
        if type(node) is Convert:
            inner = node.args[0]
            if not _is_implicit(inner.type, node.type):
                return Code(f"rt::as<{type_name(node.type)}>({self.exact(inner)})")
            # Braces alone would make an empty optional, and not an optional of an empty list.
            code = self.code(inner, loose=isinstance(inner, Literal))
            return code if loose else Code(f"{type_name(node.type)}({code.text})")
        match node:
            case Build():
                self.operators.add(node.operator)
                return self._call(f"op::{identifier(node.operator.name)}", node.args)
            case Call():
                self.callees.add(node.function)
                return self._call(self._callee(node.function), node.args, node.function.takes_builder)
            case Collection():
                return Code(f"{'' if loose else type_name(node.type)}{{{', '.join(map(self._item, node.args))}}}")
            case Unwrap():
                return Code(f"*{self.code(node.args[0]).within(_POSTFIX)}", _UNARY)
            case Field():
                return Code(f"std::get<{node.index}>({self.exact(node.args[0])})")
            case Choice():
                return self._choice(node)
        raise AssertionError(f"{type(node).__name__} is left after normalising")

    def _item(self, node: Expr) -> str:
        """Braces within braces can choose the wrong constructor."""
        return self.exact(node) if isinstance(plain(node), Collection) else self.loose(node)

    def _literal(self, node: Literal, loose: bool) -> Code:
        if node.value is None:
            return Code("std::nullopt" if loose and node.type.name == "optional" else f"{type_name(node.type)}()")
        text = literal(node.value)
        if loose or node.type in (BOOL, FLOAT, DTYPE):
            return Code(text, _UNARY if text[0] == "-" else _POSTFIX)
        return Code(f"{type_name(node.type)}({text})")

    def _call(self, name: str, arguments: Sequence[Expr], takes_builder: bool = True) -> Code:
        self.uses_builder |= takes_builder
        return Code(f"{name}({', '.join(['ir'] * takes_builder + list(map(self.loose, arguments)))})")

    def _choice(self, node: Choice) -> Code:
        condition, then, otherwise = map(self.code, (node.condition, node.then, node.otherwise))
        if node.type == BOOL and otherwise.text == "false":
            return Code(f"{condition.within(_AND)} && {then.within(_AND)}", _AND)
        if node.type == BOOL and otherwise.text == "true" != then.text:
            return self._choice(Choice(BOOL, negation(node.condition), node.otherwise, node.then))
        if node.type == BOOL and then.text == "true":
            # Compilers warn of a bare `&&` within `||`.
            a, b = (side.within(_COMPARISON if side.level == _AND else _OR) for side in (condition, otherwise))
            return Code(f"{a} || {b}", _OR)
        if node.type == INT or node.type.name == "size":
            then, otherwise = self._operands(node.then, node.otherwise, only_literals=True)
        return Code(f"{condition.within(_OR)} ? {then.within(_OR)} : {otherwise.text}", _CHOICE)

    def _operands(self, a: Expr, b: Expr, only_literals: bool = False) -> tuple[Code, Code]:
        """One exact operand selects the operator, so the other may be loose."""

        def gains(node: Expr) -> bool:
            return not node.type.args and isinstance(plain(node), Literal if only_literals else Literal | Convert)

        return self.code(a, gains(a) and not gains(b)), self.code(b, gains(b))

    def _binary(self, a: Code, symbol: str, b: Code) -> Code:
        level = _LEVELS.get(symbol, _COMPARISON)
        # Compilers warn of a comparison whose left operand is a bare comparison or negation.
        tight = level == _COMPARISON and (a.level == _COMPARISON or a.text[0] == "!")
        return Code(f"{a.within(_POSTFIX if tight else level)} {symbol} {b.within(level + 1)}", level)

    def _pieces(self, node: Expr) -> list[str]:
        node = plain(node)
        if isinstance(node, Apply) and node.primitive.id == "string_add":
            return [piece for part in node.args for piece in self._pieces(part)]
        if isinstance(node, Apply) and node.primitive.id == "text" and node.args[0].type == STRING:
            return self._pieces(node.args[0])
        return [self.loose(node)]

    def _sides(self, node: Apply) -> tuple[Code, str, Code]:
        if node.primitive.id in primitives.BINARY:
            a, b = self._operands(node.args[0], node.args[1])
            return a, primitives.BINARY[node.primitive.id], b
        left, symbol, right = primitives.WITH_CONSTANT[node.primitive.id]
        a, b = (Code(side) if side else self.code(node.args[0]) for side in (left, right))
        return a, symbol, b

    def _apply(self, node: Apply) -> Code:
        name, arguments = node.primitive.id, node.args
        if name == "string_add":
            return Code(f"rt::joined({{{', '.join(self._pieces(node))}}})")
        if name in primitives.BINARY or name in primitives.WITH_CONSTANT:
            return self._binary(*self._sides(node))
        if name == "not" and isinstance(inner := plain(arguments[0]), Apply):
            if inner.primitive.id == "is_none":
                return self._presence(inner.args[0], "")
            if inner.primitive.id in primitives.OPPOSITES:
                a, _, b = self._sides(inner)
                return self._binary(a, primitives.OPPOSITES[inner.primitive.id], b)
        if name in primitives.UNARY:
            return Code(primitives.UNARY[name] + self.code(arguments[0]).within(_POSTFIX), _UNARY)
        if name in primitives.METHODS:
            return Code(f"{self.code(arguments[0]).within(_POSTFIX)}.{name}()")
        if name == "is_none":
            return self._presence(arguments[0], "!")
        texts = [
            self.exact(one) if primitives.is_generic(type_) else self.loose(one)
            for one, type_ in zip(arguments, node.primitive.parameters, strict=True)
        ]
        self.uses_builder |= node.primitive.uses_builder
        return Code(primitives.call_format(node.primitive).format(*texts))

    def _presence(self, optional: Expr, negation: str) -> Code:
        if optional.type.name != "optional":
            optional = Convert(Type("optional", (optional.type if optional.type != NONE else BOOL,)), (optional,))
        return Code(f"{negation}{self.code(optional).within(_POSTFIX)}.has_value()", _UNARY if negation else _POSTFIX)
