"""Gathers the functions that the rules reach into their units, each once and uniquely named."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable

from popgen.codegen import tree
from popgen.codegen.check.functions import alias
from popgen.codegen.check.scope import RESERVED, identifier
from popgen.codegen.naming import name_variables
from popgen.codegen.normalise import normalise
from popgen.codegen.simplify import Pattern
from popgen.codegen.tree import Function, Library, Outline


def outline(function: Function, patterns: list[Pattern], aliases: Collection[str]) -> Outline:
    """Bring the function into its final form, unless it is already."""
    if function.outline:
        return function.outline
    nodes = tree.walk(function.parameters + function.body)
    variables = [node for node in nodes if type(node) is tree.Var]
    made = normalise(function, {one.name for one in variables}, patterns)
    if any(one.wish for one in variables + made):
        name_variables(function, {*aliases, *(node.function.name for node in nodes if type(node) is tree.Call)})
    nodes = tree.walk(function.parameters + function.body)
    code = repr([len(function.parameters), function.result, *map(tree.label, nodes)])
    function.outline = Outline(
        hashlib.sha256(code.encode()).digest(),
        tuple(node.function for node in nodes if type(node) is tree.Call),
        frozenset(node.name for node in nodes if type(node) is tree.Var),
    )
    return function.outline


class _Linker:
    def __init__(self, units: Iterable[str], runtime: Collection[str]) -> None:
        self._runtime = runtime  # Units whose functions are never merged: they are found by name, or lack C++.
        self.units: dict[str, list[Function]] = {unit: [] for unit in units}
        self._aliases = frozenset(map(alias, self.units))
        # For each function, the first that has the same code. Only that one is emitted.
        self._emitted: dict[Function, Function] = {}
        self._by_code: dict[tuple[bytes, tuple[Function, ...]], Function] = {}
        # The variables of each function's callers in its unit, which its name must not clash with.
        self._shadows: dict[Function, set[str]] = defaultdict(set)

    def add(self, function: Function, patterns: list[Pattern]) -> Function:
        if function in self._emitted:
            return self._emitted[function]
        code, called, variables = outline(function, patterns, self._aliases)
        callees = tuple([self.add(callee, patterns) for callee in called])
        first = function if function.unit in self._runtime else self._by_code.setdefault((code, callees), function)
        self._emitted[function] = first
        if first is function:
            self.units[function.unit].append(function)
            for callee in callees:
                if callee.unit == function.unit:
                    self._shadows[callee] |= variables
        elif not set(function.comment) <= set(first.comment):
            first.comment += function.comment
        return first

    def name(self) -> None:
        for functions in self.units.values():
            taken = set(RESERVED)
            for function in functions:
                function.name = stem = identifier(function.name)
                count = 1
                while function.name in taken or function.name in self._shadows[function]:
                    count += 1
                    function.name = f"{stem}_{count}"
                taken.add(function.name)
        for function, first in self._emitted.items():
            function.name, function.unit = first.name, first.unit


def link(library: Library, units: Iterable[str], patterns: list[Pattern]) -> None:
    linker = _Linker(units, {one.unit for one in (*library.prelude, *(one.function for one in library.tabled))})
    for function in library.prelude:
        linker.add(function, [])
    for builder in library.builders:
        for rule in filter(None, (builder.shape_rule, builder.shortcut)):
            linker.add(rule, [])
    for lowering in library.lowerings:
        linker.add(lowering.function, patterns)
    for rewrite in library.rewrites:
        linker.add(rewrite.function, [])
    for tabled in library.tabled:
        linker.add(tabled.function, [])
    linker.name()
    library.units = linker.units
