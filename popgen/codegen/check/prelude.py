"""Checks the spec functions that stand behind rows of the table of primitives."""

from __future__ import annotations

import dataclasses

from popgen._registry import Rule
from popgen.codegen.check.functions import Checker
from popgen.codegen.diagnostics import Diagnostic, Rejected
from popgen.codegen.primitives import SPECIFIED
from popgen.codegen.tree import Function


def functions(checker: Checker, rules: list[tuple[Rule, str]], errors: list[Diagnostic]) -> list[Function]:
    """One for each row, with that row's id as its name and that row's types."""
    found = []
    for rule, unit in rules:
        for name in rule.names if rule.kind == "primitive" else ():
            assert rule.closure
            row = SPECIFIED[name]
            try:
                function = checker.instance(rule.closure, row.parameters, unit, row.result)
            except Rejected as rejected:
                errors += rejected.diagnostics
            else:
                found.append(dataclasses.replace(function, name=name, takes_builder="(ir" in row.python))
    return found
