"""Finds the branches of a spec that no sample reaches, by running each through code that records its conditions."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch

from popgen._paths import SPECS, TARGETS
from popgen.codegen import driver, tree
from popgen.codegen.analysis import analyse
from popgen.codegen.inputs import target_folder
from popgen.codegen.packages import importable
from popgen.codegen.primitives import OBSERVED
from popgen.codegen.render import Templates
from popgen.codegen.targetdefs import read_target
from popgen.errors import PopgenError
from popgen.exporting.options import torch_release
from popgen.exporting.tracing import trace
from popgen.ir.backend import Backend, load_table
from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from popgen.ir.graph import Node
from popgen.maintaining.names import overloads_named
from popgen.maintaining.samples import Sample
from popgen.maintaining.trying import Bench
from popgen.passes.rewriting import Target, built_in
from popgen.passes.rewriting.target import Rule
from popgen.pytorch import operators
from popgen.targets.writing import convert

# The file, the line and the text of a condition, and its value.
Branch = tuple[str, int, str, bool]


class _Observer(Builder):
    def __init__(self, reached: set[Branch]) -> None:
        super().__init__()
        self._reached = reached

    def observed(self, value: bool, file: str, line: int, text: str) -> bool:
        self._reached.add((file, line, text, value))
        return value


class _ObservingBackend(Backend):
    def __init__(self, package: str, reached: set[Branch]) -> None:
        super().__init__(packages=[package])
        self._adopt(_Observer(reached))
        major, minor = torch_release()
        self.set_torch_release(100 * major + minor)


def _observing(rule: Rule, observer: _Observer) -> Rule:
    """A copy of a rule whose code records its conditions, which it tells to `observer`."""

    def call(ir: Any, node: Node) -> Any:
        ir.observed = observer.observed
        return rule.call(ir, node)

    copy = rule.replace()
    copy.call = call
    return copy


class _Run(NamedTuple):
    """One run of the generator, whose code records its conditions."""

    lowerings: dict[str, tree.Lowering]
    rewrites: list[tree.Rewrite]
    package: str


def _observed(specs: tuple[Path, ...], target: str | Path | None) -> _Run:
    library = analyse(specs, target, target_rules=not specs, is_observed=True).library
    package = importable(driver.render(library, Templates(), ["python"]))
    return _Run({one.name: one for one in library.lowerings}, library.rewrites, package)


_built_in = functools.cache(lambda: _observed((), None))


def _nodes(body: tree.Block, seen: set[tree.Function]) -> Iterator[tree.Expr | tree.Stmt]:
    """All that a lowering can run, but for its gradient."""
    for statement in body:
        if isinstance(statement, tree.If):
            if not (isinstance(statement.value, tree.Apply) and statement.value.primitive.id == "differentiates"):
                yield statement
                yield from _nodes((tree.Evaluate(statement.value), *statement.then, *statement.otherwise), seen)
            continue
        for node in tree.walk((statement.value,)):
            yield node
            if isinstance(node, tree.Call) and node.function not in seen:
                seen.add(node.function)
                yield from _nodes(node.function.body, seen)
        yield from _nodes(statement.body, seen) if isinstance(statement, tree.For) else ()


def _outcomes(node: object) -> list[Branch]:
    if not (isinstance(node, tree.Apply) and node.primitive is OBSERVED):
        return []
    file, line, text = (one.value for one in node.args[1:] if isinstance(one, tree.Literal))
    values = [node.args[0].value] if isinstance(node.args[0], tree.Literal) else [True, False]
    return [(file, line, text, value) for value in values]


def _refusals(node: object) -> list[Branch]:
    """A branch that only refuses needs no sample."""
    if not isinstance(node, tree.If):
        return []
    sides = {True: node.then, False: node.otherwise}
    return [one for one in _outcomes(node.value) if sides[one[3]] and isinstance(sides[one[3]][-1], tree.Refuse)]


def _is_built_in(file: str) -> bool:
    return any(Path(file).is_relative_to(folder.resolve()) for folder in (SPECS, TARGETS))


class _Rewrites:
    """The branches of the user's rewrites, and of the functions that they call in the user's files."""

    def __init__(self, bench: Bench, of_specs: _Run | None, of_target: _Run | None) -> None:
        self._bench, self._target = bench, Target()
        self._all: dict[tuple[str, str, str], set[Branch]] = {}
        chain = read_target(target_folder(bench.target or TARGETS / "default")).chain()
        for one in chain:
            if one.is_built_in:
                self._target = built_in(one.folder.name)
            else:
                self._add(of_target if of_target and one is chain[-1] else _observed((), one.folder), one.folder)
        if of_specs:
            self._add(of_specs, None)

    def _add(self, run: _Run, folder: Path | None) -> None:
        self._target = self._target.extended(run.package, folder)
        for function in (one.function for one in run.rewrites):
            nodes = list(_nodes(function.body, set()))
            found = {one for node in nodes for one in _outcomes(node) if not _is_built_in(one[0])}
            refusals = {branch for node in nodes for branch in _refusals(node)}
            self._all[run.package, function.unit.replace("/", "."), function.name] = found - refusals

    def needed(self, samples: Iterable[Sample], reached: set[Branch]) -> set[Branch]:
        """Those of the rules that replace a node of some sample. What the samples take is added to `reached`."""
        rules = [one if one.is_ours else _observing(one, _Observer(reached)) for one in self._target.rules]
        target, applied = self._target.replace(rules=tuple(rules)), set[Rule]()
        for sample in samples if any(self._all.values()) else ():
            with contextlib.suppress(PopgenError):
                exported = self._bench.exported(sample)._exported
                program = trace(exported.request, exported.rules).program
                convert(conversion := exported.conversion.replace(program=program, target=target))
                applied.update(conversion.applied)
        return {branch for one in applied for branch in self._all.get((one.package, one.module, one.function), ())}


class Branches:
    """The branches of an operator's rule, and of the functions that it calls in its own file or in the user's.

    Those of the user's rewrites count too, where they replace its nodes.
    """

    def __init__(self, name: str, bench: Bench) -> None:
        of_specs = _observed(tuple(bench.specs), bench.target) if bench.specs else None
        of_target = _observed((), bench.target) if bench.target else None
        runs = [run for run in (of_specs, of_target) if run]
        self._rewrites = _Rewrites(bench, of_specs, of_target)
        self._packages: dict[str, str] = {}
        self._all: set[Branch] = set()
        constants: list[Any] = []
        for overload in (schema.name for schema in overloads_named(name)):
            found = next((run for run in runs if overload in run.lowerings), None)
            if found := found or (_built_in() if overload in load_table() else None):
                self._packages[overload] = found.package
                constants += self._add(found.lowerings[overload])
        is_usable = [type(one) is str or (type(one) in (int, float) and not 16 < abs(one) < 1e300) for one in constants]
        # The constants that the spec compares with.
        self.hints = list({repr(one): one for one, keep in zip(constants, is_usable, strict=True) if keep}.values())

    def _add(self, lowering: tree.Lowering) -> Iterator[Any]:
        nodes = list(_nodes(lowering.function.body, set()))
        refusals = {branch for node in nodes for branch in _refusals(node)}
        for node in nodes:
            found = [one for one in _outcomes(node) if one[0] == lowering.place[0] or not _is_built_in(one[0])]
            self._all |= set(found) - refusals
            tests = node.args[:1] if found and isinstance(node, tree.Apply) else ()
            if isinstance(node, tree.If) and not _outcomes(node.value):  # A `require` may list the valid strings.
                parts = tree.walk((node.value,))
                yield from (one.value for one in parts if isinstance(one, tree.Literal) and type(one.value) is str)
            yield from (one.value for one in tree.walk(tests) if isinstance(one, tree.Literal))

    def missed(self, samples: Sequence[Sample]) -> list[str]:
        reached: set[Branch] = set()
        for sample in samples if self._all else ():
            if sample.name in self._packages:
                with contextlib.suppress(PopgenError):
                    _lower(sample, _ObservingBackend(self._packages[sample.name], reached))
        needed, lines = self._all | self._rewrites.needed(samples, reached), {}
        for file, line, text, value in sorted(needed - reached):
            how = str(value).lower() if (file, line, text, not value) in reached else "reached"
            lines[file, line, text] = f"{os.path.relpath(file)}:{line}: `{text}` was never {how}"
        return list(lines.values())


def _lower(sample: Sample, backend: Backend) -> None:
    def converted(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return backend.input("x", converted(value.dtype), value.shape)
        if isinstance(value, torch.dtype):
            return DType[str(value).removeprefix("torch.")]
        return list(map(converted, value)) if isinstance(value, list | tuple) else value

    operator = operators.operator(sample.overload)
    bound, given = operator.bind((), sample.arguments), []
    for name, _ in backend.lowerings[sample.name].parameters:
        value, length = bound[operator.positions[name]], operator.lengths[operator.positions[name]]
        value = [value] if length and isinstance(value, int) else value
        given.append(converted(list(value) * length if length and value and len(value) == 1 else value))
    backend.lower(sample.name, given)
