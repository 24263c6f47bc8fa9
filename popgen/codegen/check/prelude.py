"""Checks the spec functions that stand behind rows of the table of primitives, or that hand-written code calls."""

from __future__ import annotations

import dataclasses

from popgen._registry import Rule
from popgen.codegen.check.functions import Checker
from popgen.codegen.diagnostics import Diagnostic, Rejected
from popgen.codegen.primitives import SPECIFIED
from popgen.codegen.tree import Function


def functions(checker: Checker, rules: list[tuple[Rule, str]], errors: list[Diagnostic]) -> list[Function]:
    found = []
    for rule, unit in rules:
        for name in rule.names if rule.kind == "primitive" else ():
            assert rule.closure
            try:
                if rule.options.get("is_row", True):
                    row = SPECIFIED[name]
                    function = checker.instance(rule.closure, row.parameters, unit, row.result)
                    found.append(dataclasses.replace(function, name=name, takes_builder="(ir" in row.python))
                else:
                    scope, definition = checker.scope(rule.closure, unit)
                    given = [
                        checker.annotation(scope, one.annotation) for one in definition.args.args if one.annotation
                    ]
                    found.append(checker.instance(rule.closure, given, unit))
            except Rejected as rejected:
                errors += rejected.diagnostics
    return found
