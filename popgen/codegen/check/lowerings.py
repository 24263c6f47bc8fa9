"""Checks one rule against one overload."""

from __future__ import annotations

import ast
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from popgen._registry import Closure, OperatorName, Rule, arity, defaults_of
from popgen._spelling import did_you_mean
from popgen.codegen import types
from popgen.codegen.check.functions import Checker, bind_constants, checked, parameters_of
from popgen.codegen.check.operations import find_operator
from popgen.codegen.check.scope import Scope, written
from popgen.codegen.diagnostics import Span, reject
from popgen.codegen.parse import body_of
from popgen.codegen.terms import Unknown
from popgen.codegen.tree import Lowering
from popgen.codegen.types import NONE, TENSOR, Type, parse_type
from popgen.ir.dtypes import DType
from popgen.pytorch.schemas import Argument, Catalogue, Schema

_NOT_OPERANDS = frozenset({"condition", "mask", "index", "indices", "value"})
_SCALAR_OPERANDS = frozenset({"self", "other", "exponent", "min", "max", "x", "n"})
_RESULTS = ("tensor", "tensor[]", "size", "scalar", "bool")
_PROMOTIONS = {"same": "{}", "float": "__float_type({})", "sum": "__sum_type({})"}


class Unfit(Exception):
    """The rule is not for this overload; the message says why."""


@dataclass
class _Body:
    scope: Scope
    names: list[str]
    statements: list[ast.stmt]
    annotations: dict[str, ast.expr]


def _short_name(name: str) -> str:
    return name.rpartition("::")[2].partition(".")[0]


def _needed(checker: Checker, file: str, operator: str, site: Span) -> int:
    """How many arguments `op.<operator>` must have."""
    if defined := checker.definitions.get(file, {}).get(operator):
        return arity(defined)
    try:
        return sum(one.required for one in find_operator(checker.operators_in(file), operator).parameters)
    except Unknown as unknown:
        raise reject(site, str(unknown)) from None


def _converted(checker: Checker, rule: Rule, unit: str, site: Span, arguments: list[Argument]) -> _Body:
    operator = rule.options["operator"] or _short_name(rule.names[0])
    count = rule.options["arity"] if "arity" in rule.options else _needed(checker, rule.file, operator, site)
    names = ["x" if one.name == "self" else f"{one.name}_" for one in arguments[:count]]
    if count > len(arguments):
        raise Unfit(f"it has {len(arguments)} arguments, not {count}")
    operands = ", ".join(names[index] for index in rule.options.get("order") or range(count))
    scope = Scope(checker, checker.sources[rule.file], {"operator": OperatorName(operator)}, unit, site)
    return _Body(scope, names, written(f"return operator({operands})"), {})


def _function(checker: Checker, rule: Rule, unit: str, site: Span) -> _Body:
    assert rule.closure
    scope, definition = checker.scope(rule.closure, unit, site)
    scope.names = scope.names.copy()
    defaults = defaults_of(rule.closure.function)
    parameters = parameters_of(definition, scope.span)
    bind_constants(scope, rule.closure.function, [one for one in parameters if one.arg in defaults])
    annotations = {one.arg: one.annotation for one in parameters if one.annotation}
    return _Body(scope, [one.arg for one in parameters if one.arg not in defaults], body_of(definition), annotations)


def _result(schema: Schema) -> Type:
    if any(kind not in _RESULTS for kind in schema.returns):
        raise Unfit("it returns something other than tensors and numbers")
    # A backward operator gives None for the gradients that were not asked for.
    is_masked = any(one.name == "output_mask" for one in schema.arguments)
    results = [parse_type(f"{kind}?" if is_masked and kind == "tensor" else kind or "") for kind in schema.returns]
    return NONE if not results else results[0] if len(results) == 1 else types.tuple_of(*results)


def _default_check(name: str, argument: Argument, constants: dict[str, Any]) -> str:
    kind, default = argument.kind or "", f"default_of_{argument.name}"
    constants[default] = argument.default
    test = f"{name} is None"
    if argument.default is not None:
        test = f"__is_number({name}, {default})" if kind.startswith("scalar") else f"__provably({name} == {default})"
        test = test if kind.startswith(("scalar", "size")) else f"{name} == {default}"
        test = f"{name} is not None and {test}" if kind.endswith("?") else test
    return f"__require({test}, {f'`{argument.name}` must have its default value, {argument.default}'!r})"


def _promotion(
    schemas: Catalogue, rule: Rule, schema: Schema, site: Span, arguments: dict[str, Argument], used: Collection[str]
) -> list[str]:
    """The statements that cast the operands, and that set what `output_type()` gives."""
    inferred = None if "promote" in rule.options else schemas.pointwise_result(schema)
    mode = rule.options.get("promote", "none" if inferred is None else "float" if inferred is DType.float32 else "same")
    widen, chosen = rule.options.get("widen", False), rule.options.get("operands")
    if mode == "none" and not widen:
        if chosen:
            raise reject(site, "`operands` has no effect without `promote` or `widen`", is_misfit=True)
        return []

    def promotes(argument: Argument) -> bool:
        if not (argument.kind or "").startswith(("tensor", "scalar")):
            return False
        if chosen is not None:
            return argument.name in chosen
        if argument.name in _SCALAR_OPERANDS:
            return True
        return (argument.kind or "").startswith("tensor") and argument.name not in _NOT_OPERANDS

    known = [argument.name for argument in schema.arguments]
    for name in chosen or ():
        every = {one.name for other in schemas.overloads(schema.name.partition(".")[0]) for one in other.arguments}
        if name not in every and name not in known:
            raise reject(site, f"{schema.name} has no argument `{name}`{did_you_mean(name, known)}")
    operands = {name: argument.kind or "" for name, argument in arguments.items() if promotes(argument)}
    if not operands:
        raise Unfit("it has no operand to promote")
    singles = ", ".join(name for name, kind in operands.items() if "[]" not in kind)
    listed = " + ".join([f"[{singles}]"] * bool(singles) + [name for name, kind in operands.items() if "[]" in kind])
    dtype = _PROMOTIONS.get(mode, "{}").format(f"__result_type({listed})")
    for name, argument in arguments.items():
        if argument.name == "dtype" and argument.kind in ("dtype", "dtype?"):
            dtype = f"{dtype} if {name} is None else {name}"
    lines = [f"__promoted = {dtype}"]
    if "output_type" in used:
        lines.append(f"__output_type = {'__bool_type' if inferred is DType.bool else '__promoted'}")
    if widen:
        lines += ["__narrow = __promoted", "__promoted = __wide_type(__promoted)"]
    for name, kind in operands.items():
        item = "one" if "[]" in kind else name
        cast = f"__constant({item}, __promoted)"
        cast = f"None if {item} is None else {cast}" if "?" in kind else cast
        lines.append(f"{name} = [{cast} for one in {name}]" if "[]" in kind else f"{name} = {cast}")
    return lines


def _declared_shape(rule: Rule, schema: Schema, body: _Body, arguments: dict[str, Argument]) -> list[str]:
    if shape := rule.options.get("shape"):
        body.scope.names["shape_of_output"] = shape
        return [f"__output_shape = shape_of_output({', '.join(body.names[: arity(shape)])})"]
    for name, argument in arguments.items():
        if (argument.name, argument.kind) == ("size", "size[]") and not any(
            one.kind == "tensor" for one in schema.arguments
        ):
            return [f"__output_shape = {name}"]
    if body.scope.checker.schemas.pointwise_result(schema) is None:
        return []
    shapes = ", ".join(f"{name}.shape" for name, argument in arguments.items() if argument.kind == "tensor")
    return [f"__output_shape = __broadcast_shapes([{shapes}])"]


def lowering(
    checker: Checker, rule: Rule, schema: Schema, unit: str, site: Span, gradient: Closure | None = None
) -> Lowering:
    inverse = rule.kind == "inverse"
    arguments = list(schema.arguments)
    if unknown := [argument.name for argument in arguments if argument.kind is None]:
        raise Unfit(f"the spec language has no type for its argument `{unknown[0]}`")
    result = _result(schema)
    if inverse:
        position = [Argument("position", "int", False, None)] * (result.name == "list")
        arguments[1:1] = [Argument("view", "tensor", False, None), *position]
        result = TENSOR
    body = (
        _converted(checker, rule, unit, site, arguments)
        if rule.kind == "convert"
        else _function(checker, rule, unit, site)
    )
    scope, count = body.scope, len(body.names)
    if count > len(arguments):
        raise Unfit(f"it has {len(arguments)} arguments, not {count}")
    used = rule.closure.mentioned if rule.closure else frozenset()
    # The rule reads these through a helper.
    read = {name for name, helper in (("size", "output_shape"), ("dtype", "output_type")) if helper in used}
    if not inverse and (
        needed := [one.name for one in arguments[count:] if not one.has_default and one.name not in read]
    ):
        raise Unfit(f"its argument `{needed[0]}` has no default, so the rule must take it")
    named = dict(zip([*body.names, *(f"__{one.name}__" for one in arguments[count:])], arguments, strict=True))
    kinds = {name: argument.kind or "" for name, argument in named.items()}
    for name, annotation in body.annotations.items():
        # A rule can keep an `int` or a `float` of the schema dynamic.
        dynamic = kinds.get(name, "").replace("int", "size").replace("float", "scalar")
        if dynamic and checker.annotation(scope, annotation) == parse_type(dynamic):
            kinds[name] = dynamic
    prologue: list[str] = []
    if not inverse:
        scope.names["__bool_type"] = DType.bool
        prologue += [
            _default_check(name, named[name], scope.names)
            for name in list(named)[count:]
            if named[name].name not in read
        ]
        prologue += _declared_shape(rule, schema, body, named) if "output_shape" in used else []
        prologue += _promotion(checker.schemas, rule, schema, site, named, used)
        scope.arguments = {name: i for i, name in enumerate(named) if kinds[name] in ("tensor", "tensor?")}
    if gradient:
        scope.gradient = gradient, [f"__given_{name}" for name in body.names]
        prologue += [f"__given_{name} = {name}" for name in body.names]
    statements = written("\n".join(prologue)) + body.statements
    name = schema.name.removeprefix("aten::").replace("::", "_").replace(".", "_").lower() + "_inverse" * inverse
    function = checked(scope, name, {name: parse_type(kind) for name, kind in kinds.items()}, statements, result)
    function.comment = (schema.text, checker.sources[rule.file].quote(rule))
    parameters = tuple((argument.name, kinds[name]) for name, argument in named.items())
    declared = () if inverse else tuple(one for one in arguments if one.has_default or one.length)
    return Lowering("inverse:" * inverse + schema.name, function, parameters, (site.file, site.line), unit, declared)
