"""Constructs well-typed expressions."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from types import FunctionType
from typing import Any

from popgen._registry import AtenName, OperatorName
from popgen.codegen import tree, types
from popgen.codegen.primitives import PRIMITIVES
from popgen.codegen.tree import Expr, Literal
from popgen.codegen.types import ANY, BOOL, DTYPE, FLOAT, INT, NEVER, NONE, SCALAR, SIZE, STRING, TRUTH, Type
from popgen.ir.dtypes import DType

TRUE, FALSE, NOTHING = Literal(BOOL, True), Literal(BOOL, False), Literal(NONE, None)
_LITERALS = {bool: BOOL, int: INT, float: FLOAT, complex: SCALAR, str: STRING, DType: DTYPE, type(None): NONE}
_MAX_ITEMS = 65536
_SURROGATE = re.compile("[\ud800-\udfff]")


class Mismatch(Exception):
    """A type error. Whoever catches it knows the place."""


class Unknown(Mismatch):
    """An error that no other types would mend."""


def literal(value: Any, depth: int = 0) -> Expr:
    """A Python constant in the language."""
    if type(value) in _LITERALS:
        if type(value) is int and not -(2**63) <= value < 2**63:
            raise Mismatch("this integer does not fit 64 bits; write it as a float")
        if type(value) is str and _SURROGATE.search(value):
            raise Mismatch("this string is not valid Unicode")
        return Literal(_LITERALS[type(value)], value)
    if isinstance(value, FunctionType | OperatorName | AtenName):
        return Literal(Type("function", static=value), None)
    if isinstance(value, list | tuple | range) and depth < 20:
        if value[_MAX_ITEMS:]:
            raise Mismatch(f"this constant has more than {_MAX_ITEMS} items, which is the limit")
        items = [literal(item, depth + 1) for item in value]
        return make_tuple(items) if isinstance(value, tuple) else make_list(items)
    fix = "; use a `DType`, such as `DType.float32`" if type(value).__name__ == "dtype" else ""
    raise Mismatch(f"a value of type `{type(value).__name__}` is outside the spec language{fix}")


def static_value(type_: Type) -> Expr:
    return tree.Collection(type_, ()) if type_.name == "list" else Literal(type_, None)


def require_value(value: Expr) -> None:
    """Code that needs only the type of `value` leaves it out, and with it the checks of a call that gives nothing."""
    if value.type == NONE and isinstance(value, tree.Call):
        raise Mismatch("this call gives no value; make it a statement of its own, or add a `return`")


def _storable(items: Sequence[Expr]) -> None:
    if any(item.type.name == "function" for item in items):
        raise Mismatch("a function can be called or passed, but not stored")


def make_list(items: Sequence[Expr]) -> Expr:
    _storable(items)
    item = types.join_all([one.type for one in items])
    if item is None:
        raise Mismatch(f"a list cannot mix {' and '.join(dict.fromkeys(str(one.type) for one in items))}")
    return tree.Collection(types.list_of(item), tuple(convert(one, item) for one in items))


def make_tuple(items: Sequence[Expr]) -> Expr:
    _storable(items)
    return tree.Collection(types.tuple_of(*(item.type for item in items)), tuple(items))


def advice(source: Type, target: Type) -> str:
    """How to get from one type to the other."""
    if source.name == "optional" and types.converts(source.item, target):
        return "; test it with `is None` first"
    target = target.item if target.name == "optional" else target
    if source == TRUTH and target == BOOL:
        return "; ask `provably(...)`"
    if source in (SIZE, SCALAR) and target in (INT, FLOAT):
        return f"; `{'clong' if target == INT else 'cfloat'}(...)` reads a constant"
    if source == SCALAR and target == SIZE:
        return "; use `as_size(...)`"
    if source == types.list_of(SIZE) and target == types.list_of(INT):
        return "; `clong_list(...)` reads constants"
    return "; use `constant(value, dtype)`" if target == types.TENSOR and types.converts(source, SCALAR) else ""


def convert(value: Expr, target: Type, what: str = "this") -> Expr:
    if value.type == target:
        return value
    if not types.converts(value.type, target):
        raise Mismatch(f"{what} must be {target}, not {value.type}{advice(value.type, target)}")
    if target.name == "optional" and value.type.name not in ("optional", "none"):
        return tree.Convert(target, (convert(value, target.item),))
    if isinstance(value, Literal) and target in (INT, SIZE, TRUTH, FLOAT):
        return Literal(target, float(value.value) if target == FLOAT else int(value.value))
    if isinstance(value, tree.Collection) and target.name in ("list", "tuple"):
        places = target.args * len(value.args) if target.name == "list" else target.args
        return tree.Collection(target, tuple(map(convert, value.args, places)))
    return tree.Convert(target, (value,))


def as_list(value: Expr) -> Expr:
    """A list, or a tuple of one type as a list."""
    item = types.join_all(value.type.args) if value.type.name in ("list", "tuple") else None
    if item is None:
        fix = "; test it with `is None` first" if value.type.name == "optional" else ""
        raise Mismatch(f"this must be a list, not {value.type}{fix}")
    return convert(value, types.list_of(item))


def _bound(parameter: Type, given: Type) -> list[Type]:
    """What `T` must cover for `given` to fit `parameter`."""
    if parameter == ANY:
        return [given]
    if parameter.name in ("list", "optional") and given.name in (parameter.name, "tuple"):
        return [found for item in given.args for found in _bound(parameter.item, item)]
    return []


def _substituted(type_: Type, bound: Type) -> Type:
    return bound if type_ == ANY else Type(type_.name, tuple(_substituted(item, bound) for item in type_.args))


def try_apply(name: str, arguments: Sequence[Expr]) -> Expr | None:
    if (found := _signature(name, tuple([argument.type for argument in arguments]))) is None:
        return None
    primitive, parameters, result = found
    if result == NEVER:
        raise Mismatch("this list is always empty")
    converted = tuple(map(convert, arguments, parameters))
    return converted[0] if primitive.python == "{0}" else tree.Apply(result, converted, primitive)


@functools.lru_cache(maxsize=4096)
def _signature(name: str, given: tuple[Type, ...]) -> tuple[tree.Primitive, list[Type], Type] | None:
    for primitive in PRIMITIVES[name]:
        if len(primitive.parameters) != len(given):
            continue
        bound = types.join_all(
            [found for pair in zip(primitive.parameters, given, strict=True) for found in _bound(*pair)]
        )
        if bound is None or bound.name == "function":
            continue
        parameters = [_substituted(parameter, bound) for parameter in primitive.parameters]
        if all(map(types.converts, given, parameters)):
            return primitive, parameters, _substituted(primitive.result, bound)
    return None


def apply(name: str, *arguments: Expr, shown: str = "") -> Expr:
    """The first signature of the primitive `name` that `arguments` fit."""
    if found := try_apply(name, arguments):
        return found
    signatures = [primitive.parameters for primitive in PRIMITIVES[name]]
    fitting = [one for one in signatures if len(one) == len(arguments)]
    if not fitting:
        counts = " or ".join(map(str, sorted({len(one) for one in signatures})))
        raise Mismatch(f"`{shown or name}` takes {counts} arguments, not {len(arguments)}")
    fixes = (advice(given.type, wanted) for one in fitting for given, wanted in zip(arguments, one, strict=True))
    given = " and ".join(str(argument.type) for argument in arguments)
    raise Mismatch(f"`{shown or name}` does not take {given}{next(filter(None, fixes), '')}")


def negation(value: Expr) -> Expr:
    if isinstance(value, Literal) and value.type == BOOL:
        return Literal(BOOL, not value.value)
    return apply("not", value)


def choice(condition: Expr, then: Expr, otherwise: Expr) -> Expr:
    if condition.type == TRUTH:
        if found := try_apply("select", [condition, then, otherwise]):
            return found
        as_bool(condition)
    result = types.join(then.type, otherwise.type)
    if result is None or result.name == "function":
        raise Mismatch(f"one arm is {then.type}, the other {otherwise.type}")
    return tree.Choice(result, condition, convert(then, result), convert(otherwise, result))


def as_truth(value: Expr) -> Expr:
    """What Python would test: a bool, or a truth where sizes decide."""
    kind = value.type
    if kind in (BOOL, TRUTH):
        return value
    if kind == types.TENSOR:
        raise Mismatch("a tensor cannot be a condition: it has no value yet; use `op.where` or `if when(flag):`")
    if kind == SIZE:
        return negation(apply("==", value, literal(0)))
    if isinstance(value, Literal) and kind.name != "function":
        return Literal(BOOL, bool(value.value))
    if kind == types.EMPTY_LIST:
        return FALSE
    if kind.name == "list":
        return apply("differ", apply("len", value), literal(0))
    if kind in (INT, FLOAT, STRING):
        return apply("differ", value, literal("" if kind == STRING else 0))
    fix = "; test it with `is None`" if kind.name == "optional" else "; compare it"
    raise Mismatch(f"{kind} cannot be a condition{fix}")


def as_bool(value: Expr) -> Expr:
    value = as_truth(value)
    if value.type == TRUTH:
        raise Mismatch("this condition is about a size that may be symbolic; ask `provably(...)` or `guard(...)`")
    return value


def field(value: Expr, index: int) -> Expr:
    if isinstance(value, tree.Collection) and all(isinstance(item, Literal | tree.Var) for item in value.args):
        return value.args[index]
    item = value.type.args[index]
    return tree.Field(item, (value,), index % len(value.type.args))
