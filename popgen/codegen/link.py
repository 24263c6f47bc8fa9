"""Gathers the functions that the rules reach into their units, normalised and uniquely named."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from popgen.codegen import tree
from popgen.codegen.check.scope import RESERVED, identifier
from popgen.codegen.normalise import normalise
from popgen.codegen.simplify import Pattern
from popgen.codegen.tree import Function, Library


def link(library: Library, units: Iterable[str], patterns: list[Pattern]) -> None:
    library.units = {unit: [] for unit in units}
    # The variables of each function's callers, which its name must not clash with.
    shadows: dict[Function, set[str]] = defaultdict(set)
    seen: set[Function] = set()

    def visit(function: Function, patterns: list[Pattern]) -> None:
        if function in seen:
            return
        seen.add(function)
        nodes = tree.walk(function.parameters + function.body)
        variables = {node.name for node in nodes if type(node) is tree.Var}
        normalise(function, variables, patterns)
        for node in nodes:
            if type(node) is tree.Call:
                shadows[node.function] |= variables
                visit(node.function, patterns)
        library.units[function.unit].append(function)

    for function in library.prelude:
        visit(function, [])
    for builder in library.builders:
        for rule in filter(None, (builder.shape_rule, builder.shortcut)):
            visit(rule, [])
    for lowering in library.lowerings:
        visit(lowering.function, patterns)
    for rewrite in library.rewrites:
        visit(rewrite.function, [])
    for functions in library.units.values():
        taken = set(RESERVED)
        for function in functions:
            function.name = stem = identifier(function.name)
            count = 1
            while function.name in taken or function.name in shadows[function]:
                count += 1
                function.name = f"{stem}_{count}"
            taken.add(function.name)
