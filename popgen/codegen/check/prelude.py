"""Checks the spec functions that popgen itself calls: from the table of primitives, or from hand-written code."""

from __future__ import annotations

import dataclasses

from popgen._registry import Rule, arity
from popgen.codegen.check.functions import Checker, parameters_of
from popgen.codegen.diagnostics import Diagnostic, Rejected
from popgen.codegen.primitives import SPECIFIED
from popgen.codegen.tree import Function, Tabled
from popgen.codegen.types import TENSOR, Type, list_of
from popgen.ir.signature import Operand


def _as_annotated(checker: Checker, rule: Rule, unit: str) -> tuple[Function, dict[str, Type]]:
    assert rule.closure
    scope, definition = checker.scope(rule.closure, unit)
    annotated = [(one.arg, one.annotation) for one in parameters_of(definition, scope.span) if one.annotation]
    given = {name: checker.annotation(scope, annotation) for name, annotation in annotated}
    return checker.instance(rule.closure, list(given.values()), unit), given


def _operand(name: str, type_: Type) -> Operand:
    is_optional = type_.name == "optional"
    type_ = type_.item if is_optional else type_
    if type_ == list_of(TENSOR):
        return Operand(name, "tensor", variadic=True)
    return Operand(name, f"{type_.item}s" if type_.name == "list" else type_.name, is_optional)


def tabled(checker: Checker, rules: list[tuple[Rule, str]], errors: list[Diagnostic]) -> list[Tabled]:
    found = []
    for rule, unit in (one for one in rules if one[0].kind == "tabled"):
        assert rule.closure
        try:
            function, given = _as_annotated(checker, rule, unit)
        except Rejected as rejected:
            errors += rejected.diagnostics
        else:
            operands, count = list(map(_operand, given, given.values())), arity(rule.closure.function)
            found.append(Tabled(rule.options["table"], rule.names[0], function, operands[:count], operands[count:]))
    return found


def functions(checker: Checker, rules: list[tuple[Rule, str]], errors: list[Diagnostic]) -> list[Function]:
    found = []
    for rule, unit in rules:
        for name in rule.names if rule.kind == "primitive" else ():
            assert rule.closure
            try:
                if rule.options.get("is_row", True):
                    row = SPECIFIED[name]
                    function = checker.instance(rule.closure, row.parameters, unit, row.result)
                    found.append(dataclasses.replace(function, name=name, takes_builder=row.uses_builder))
                else:
                    found.append(_as_annotated(checker, rule, unit)[0])
            except Rejected as rejected:
                errors += rejected.diagnostics
    return found
