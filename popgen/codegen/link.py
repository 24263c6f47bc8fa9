"""Gathers the functions that the rules reach into their units, each once and uniquely named."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from popgen.codegen import tree
from popgen.codegen.check.functions import alias
from popgen.codegen.check.scope import RESERVED, identifier
from popgen.codegen.naming import name_variables
from popgen.codegen.normalise import normalise
from popgen.codegen.simplify import Pattern
from popgen.codegen.tree import BUILT_IN, Code, Function, Library, Outline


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
    def __init__(self, library: Library, units: Iterable[str], bases: Sequence[Library]) -> None:
        # Units whose functions are never merged: they are found by name, or lack C++.
        self._runtime = {*(one.unit for one in library.prelude), *library.python_only}
        self.units: dict[str, list[Function]] = {unit: [] for unit in units}
        self._aliases = frozenset(map(alias, self.units))
        self.by_code: dict[Code, Function] = {}
        self._lent = {code: first for base in reversed(bases) for code, first in base.lendable.items()}
        self._lenders = {first: base.shipped_as or BUILT_IN for base in bases for first in base.lendable.values()}
        self._rules = {function for function, _ in _roots(library, [])}  # A table lists only its package's functions.
        # For each function, the first that has the same code, in any package; and the one that is emitted for it.
        self._first: dict[Function, Function] = {}
        self._emitted: dict[Function, Function] = {}
        # The variables of each function's callers in its unit, which its name must not clash with.
        self._shadows: dict[Function, set[str]] = defaultdict(set)

    def add(self, function: Function, patterns: list[Pattern]) -> Function:
        if function in self._first:
            return self._first[function]
        digest, called, variables = outline(function, patterns, self._aliases)
        code = digest, tuple([self.add(callee, patterns) for callee in called])
        if function.unit in self._runtime:
            emitted = function
        elif code in self._lent and function not in self._rules:
            emitted = self._lent[code]
        else:
            emitted = self.by_code.setdefault(code, function)
            if not set(function.comment) <= set(emitted.comment):
                emitted.comment += function.comment
        self._first[function], self._emitted[function] = self._lent.get(code, emitted), emitted
        if emitted is function:
            self.units[function.unit].append(function)
            for callee in map(self._emitted.__getitem__, called):
                if callee.unit == function.unit:
                    self._shadows[callee] |= variables
        return self._first[function]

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
        for function, emitted in self._emitted.items():
            function.name, function.unit, function.lender = emitted.name, emitted.unit, self._lenders.get(emitted, "")


def _roots(library: Library, patterns: list[Pattern]) -> list[tuple[Function, list[Pattern]]]:
    """The functions that tables and hand-written code refer to, each with the patterns that hold in it."""
    first = [*library.prelude, *library.rules_of_builders()[0]]
    last = [one.function for one in library.rewrites] + [one.function for one in library.tabled]
    lowerings = [(one.function, patterns) for one in library.lowerings]
    return [*((function, []) for function in first), *lowerings, *((function, []) for function in last)]


def link(library: Library, units: Iterable[str], patterns: list[Pattern], bases: Sequence[Library] = ()) -> None:
    """`bases` are linked packages that this one is always used with, lowest first. It calls what they have."""
    linker = _Linker(library, units, bases)
    for function, holding in _roots(library, patterns):
        linker.add(function, holding)
    linker.name()
    library.units, library.lendable = linker.units, linker.by_code
