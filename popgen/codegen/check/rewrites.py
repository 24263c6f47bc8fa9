"""Checks `@rewrite` rules against the operators that they replace."""

from __future__ import annotations

import ast
import functools
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from popgen._paths import TARGETS
from popgen._registry import OperatorName, Rule, defaults_of
from popgen._spelling import did_you_mean
from popgen.codegen import targetdefs, terms, types
from popgen.codegen.check import matching
from popgen.codegen.check.functions import Checker, bind_constants, checked
from popgen.codegen.check.operations import describe
from popgen.codegen.diagnostics import Diagnostic, Rejected, Span, reject
from popgen.codegen.irdefs import Operator
from popgen.codegen.parse import Definition, body_of
from popgen.codegen.tree import Function, Rewrite
from popgen.codegen.types import TENSOR, Type
from popgen.ir.dtypes import DType

_RESULT = types.optional(types.list_of(TENSOR))
_BUNDLED = f"{TARGETS.resolve()}{os.sep}"
_ON = ("illegal", "legal", "any")
_TYPES = {"on": str, "priority": int, "group": str, "widen": bool}


def rewrites(
    checker: Checker, rules: list[tuple[Rule, str]], target: targetdefs.Definition, errors: list[Diagnostic]
) -> list[Rewrite]:
    found: list[Rewrite] = []
    checker.is_rewriting, checker.options = True, target.options()
    for rule, unit in rules:
        try:
            rows = checker.recall(functools.partial(list, _rows(checker, rule, unit, target.sets)), rule, unit)
        except Rejected as rejected:
            errors += rejected.diagnostics
            continue
        found += rows
        if "on" not in rule.options and not rule.file.startswith(_BUNDLED):
            site = functools.partial(checker.sources[rule.file].argument_span, rule, 0)
            passed = (_passed_over(checker, row, target, Path(rule.file)) for row in rows)
            errors += [Diagnostic(site(), message, is_warning=True) for message in passed if message]
    checker.is_rewriting = False
    return found


def _passed_over(checker: Checker, row: Rewrite, target: targetdefs.Definition, file: Path) -> str:
    """A warning, if the rule's author may not know that it gets only the nodes that are not legal.

    An author who has listed the operator under `legal` knows, unless that leaves the rule nothing.
    """
    operator = checker.ours.get(row.operator) or checker.operators.get(row.operator)
    if operator is None or row.on != "illegal":
        return ""
    wanted = (row.dtypes or target.sets["any"]) & operator.dtypes.get("T", target.sets["any"]) - target.sets["complex"]
    rows, folder = target.legality(row.operator, is_ours=row.operator in checker.ours)
    is_known = folder is not None and file.is_relative_to(folder)
    always = [one for one in rows if one[1:] == (0, targetdefs.LAST_OPSET)]
    legal = wanted & frozenset().union(*(dtypes for dtypes, _, _ in (always if is_known else rows)))
    if not legal or (is_known and legal != wanted):
        return ""
    where = "every dtype that this rule takes" if legal == wanted else ", ".join(map(str, sorted(legal)))
    advice = 'add `on="any"` to get them, or `on="illegal"` if that is meant'
    return f"`{row.operator}` is legal in {where}, so the rule is not offered such nodes; {advice}"


def _rows(checker: Checker, rule: Rule, unit: str, sets: Mapping[str, frozenset[DType]]) -> Iterator[Rewrite]:
    source = checker.sources[rule.file]
    stages, options = _options(checker, rule, sets)
    functions: dict[Any, Function] = {}
    for index, given in enumerate(rule.names):
        site = source.argument_span(rule, index)
        if rule.closure is None or not isinstance(given, OperatorName | str):
            raise reject(site, "write `@rewrite(op.<name>)` on a function")
        name = given if isinstance(given, str) else given.name
        try:
            operator = None if name == "*" else matching.matched_operator(checker, rule.file, name)
        except terms.Unknown as unknown:
            raise reject(site, str(unknown)) from None
        scope, definition = checker.scope(rule.closure, unit, site)
        taken, constants = _parameters(definition, defaults_of(rule.closure.function), operator, site)
        key = tuple((parameter, type_) for parameter, (type_, _) in taken.items())
        label = definition.name if isinstance(definition, ast.FunctionDef) else name.replace("*", "any_operator")
        if key not in functions:
            scope.gives_outputs = True
            bind_constants(scope, rule.closure.function, constants)
            function = functions[key] = checked(scope, label, dict(key), body_of(definition), _RESULT)
            doc = ast.get_docstring(definition) if isinstance(definition, ast.FunctionDef) else None
            function.comment = (source.quote(rule), *(doc or "").splitlines())
        parameters = " ".join(place for _, place in taken.values())
        for stage in stages:
            chosen: dict[str, Any] = {"stage": stage, "on": "illegal" if stage == "legalise" else "any"} | options
            place = (site.file, site.line)
            yield Rewrite(label, operator.name if operator else name, functions[key], parameters, place, **chosen)


def _parameters(
    definition: Definition, defaults: dict[str, Any], operator: Operator | None, site: Span
) -> tuple[dict[str, tuple[Type, str]], list[ast.arg]]:
    """The rule's parameters that a node gives, each with its type and its place there; and those that are constant."""
    given, what = definition.args, describe(operator) if operator else "a rule for any operator"
    if given.kwarg:
        raise reject(site, "outside the spec language: a `**` parameter; end with `*_` to ignore the rest")
    places = zip(operator.parameters, matching.places_of(operator), strict=True) if operator else ()
    offered = {one.name: (one.type, place) for one, place in places}
    positional = [*given.posonlyargs, *given.args]
    taken = {one.arg: place for one, place in zip(positional, offered.values(), strict=False)}
    taken |= {one.arg: offered[one.arg] for one in given.kwonlyargs if one.arg in offered}
    rest = [one for one in (*positional, *given.kwonlyargs) if one.arg not in taken]
    if unknown := [one.arg for one in rest if one.arg not in defaults]:
        raise reject(site, f"{what} has nothing to pass for `{unknown[0]}`{did_you_mean(unknown[0], offered)}")
    if not given.vararg and (missing := [name for name, place in offered.items() if place not in taken.values()]):
        raise reject(
            site, f"the rule leaves out `{missing[0]}` of {what}; take it, or end with `*_` to ignore the rest"
        )
    return taken, rest


def _options(checker: Checker, rule: Rule, sets: Mapping[str, frozenset[DType]]) -> tuple[list[str], dict[str, Any]]:
    """The stages, and the other options."""

    def error(keyword: str, message: str) -> Rejected:
        return reject(checker.sources[rule.file].argument_span(rule, -1, keyword), message)

    def listed(value: Any) -> list[Any]:
        return list(value) if isinstance(value, list | tuple | set | frozenset) else [value]

    options = dict(rule.options)
    for name, value in options.items():
        if name not in (known := (*_TYPES, "stage", "dtypes")):
            raise error(name, f"`@rewrite` has no option `{name}`{did_you_mean(name, known)}")
        if type(value) is not _TYPES.get(name, type(value)):
            raise error(name, f"`{name}` must be of type {_TYPES[name].__name__}")
    if options.get("on", "any") not in _ON:
        raise error("on", f"`on` must be one of {', '.join(_ON)}")
    stages = listed(options.pop("stage", "legalise"))
    if not stages or not all(isinstance(stage, str) and stage.isidentifier() for stage in stages):
        raise error("stage", "`stage` must be a name, or a list of names")
    if "dtypes" in options:
        names = [str(one) for one in listed(options["dtypes"])]
        if unknown := [name for name in names if name not in sets]:
            raise error("dtypes", f"`{unknown[0]}` is no dtype{did_you_mean(unknown[0], sets)}")
        options["dtypes"] = frozenset().union(*(sets[name] for name in names))
    return stages, options
