"""Checks a call of a built-in lowering, such as `aten.chunk(x, 2, -1)`."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from popgen._registry import AtenName
from popgen._spelling import did_you_mean
from popgen.codegen import terms, tree, types
from popgen.codegen.check import operations
from popgen.codegen.check.scope import Scope
from popgen.codegen.tree import Expr, Function
from popgen.codegen.types import SCALAR, TENSOR, Type, parse_type
from popgen.pytorch import schemas
from popgen.pytorch.schemas import Argument, Schema

# These primitives refer to the call that the model made, which is not the one that a spec makes.
_ABOUT_THE_CALL = {"write": "writes into an argument", "meta_type": "has no rule for its dtype"}
_ABOUT_THE_CALL |= {"meta_shape": "has no rule for its shape"}


def _argument(argument: Argument, value: Expr, wanted: Type) -> Expr:
    """As in PyTorch, one number stands for a list of fixed length, such as `int[2] stride`."""
    if argument.length and types.converts(value.type, types.SIZE):
        value = terms.make_list([value] * argument.length)
    return terms.convert(operations.as_constant(value, wanted), wanted, f"`{argument.name}`")


def _bound(schema: Schema, given: list[Expr], named: dict[str, Expr]) -> list[Expr]:
    names = [one.name for one in schema.arguments]
    if len(given) > len(names):
        raise terms.Mismatch(f"it takes at most {len(names)} arguments")
    if extra := [name for name in named if name not in names[len(given) :]]:
        raise terms.Mismatch(f"`{extra[0]}` is given twice" if extra[0] in names else f"it has no `{extra[0]}`")
    values = dict(zip(names, given, strict=False)) | named
    if missing := [one.name for one in schema.arguments if one.name not in values and not one.has_default]:
        raise terms.Mismatch(f"it needs `{missing[0]}`")
    return [values[one.name] if one.name in values else terms.literal(one.default) for one in schema.arguments]


def _distance(argument: Argument, value: Expr) -> int:
    """How far a value is from what the schema declares. A tensor passes for a scalar only as a last resort."""
    if argument.kind is None:
        raise terms.Mismatch(f"the spec language has no type for `{argument.name}`")
    wanted = parse_type(argument.kind.removesuffix("?"))
    given = value.type.item if value.type.name == "optional" else value.type
    _argument(argument, value, parse_type(argument.kind))
    return 100 if (given, wanted) == (TENSOR, SCALAR) else int(given not in (wanted, types.NONE))


def _obstacles(function: Function) -> Iterator[str]:
    for node in tree.walk(function.body):
        if isinstance(node, tree.Apply) and node.primitive.id in _ABOUT_THE_CALL:
            yield _ABOUT_THE_CALL[node.primitive.id]


def _overloads(scope: Scope, node: ast.Call, callee: AtenName) -> list[Schema]:
    name, _, overload = callee.name.partition(".")
    found = [one for one in scope.checker.schemas.overloads(f"aten::{name}") if not one.is_out]
    if not found:
        fix = did_you_mean(name, schemas.operator_names("aten"))
        raise scope.error(node.func, f"PyTorch has no operator `aten::{name}`{fix}")
    names = [one.name.partition(".")[2] for one in found]
    if overload and overload not in names:
        raise scope.error(node.func, f"`aten::{name}` has no overload `{overload}`; it has {', '.join(names)}")
    return [found[names.index(overload)]] if overload else found


def call(scope: Scope, node: ast.Call, callee: AtenName) -> Expr:
    """The overload is the one that the arguments fit best, among those that have a spec."""
    if stars := [one for one in node.keywords if one.arg is None]:
        raise scope.error(stars[0], "outside the spec language: `**` in a call; pass each argument")
    values = scope.each([*node.args, *(one.value for one in node.keywords)])
    for value in values:
        terms.require_value(value)
    given = values[: len(node.args)]
    named = {str(one.arg): value for one, value in zip(node.keywords, values[len(given) :], strict=True)}
    fitting, problems = [], []
    for schema in _overloads(scope, node, callee):
        try:
            bound = _bound(schema, given, named)
            fitting.append((sum(map(_distance, schema.arguments, bound)), schema, bound))
        except terms.Mismatch as mismatch:
            problems.append(f"\n  {schema.text}: {mismatch}")
    if not fitting:
        raise terms.Mismatch(f"these arguments fit no overload of `aten.{callee.name}`{''.join(problems)}")
    fitting.sort(key=lambda one: one[0])
    for _, schema, bound in fitting:
        if function := scope.checker.built_in(schema, scope.unit):
            if obstacle := next(_obstacles(function), None):
                raise scope.error(node.func, f"a spec cannot call `{schema.name}`, which {obstacle}")
            wanted = [one.type for one in function.parameters]
            return tree.Call(function.result, tuple(map(_argument, schema.arguments, bound, wanted)), function)
    raise scope.error(node.func, f"`{fitting[0][1].name}` has no built-in spec; `popgen coverage` lists those that do")
