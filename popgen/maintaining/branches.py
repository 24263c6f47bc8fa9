"""Finds the branches of a spec that no sample reaches, by lowering each with code that records its conditions."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch

from popgen._paths import SPECS
from popgen.codegen import driver, tree
from popgen.codegen.analysis import analyse
from popgen.codegen.packages import importable
from popgen.codegen.primitives import OBSERVED
from popgen.codegen.render import Templates
from popgen.errors import PopgenError
from popgen.exporting.options import torch_release
from popgen.ir.backend import Backend, load_table
from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from popgen.maintaining.names import overloads_named
from popgen.maintaining.samples import Sample
from popgen.maintaining.trying import Bench
from popgen.pytorch import operators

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


def _observed(specs: tuple[Path, ...], target: str | None) -> tuple[dict[str, tree.Lowering], str]:
    """The lowerings of one run of the generator, and their package."""
    library = analyse(specs, target, target_rules=not specs, is_observed=True).library
    package = importable(driver.render(library, Templates(), ["python"]))
    return {one.name: one for one in library.lowerings}, package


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
    return Path(file).is_relative_to(SPECS.resolve())


class Branches:
    """The branches of an operator's rule, and of the functions that it calls in its own file or in the user's."""

    def __init__(self, name: str, bench: Bench) -> None:
        runs = [_observed(tuple(bench.specs), bench.target)] if bench.specs else []
        runs += [_observed((), bench.target)] if bench.target else []
        self._packages: dict[str, str] = {}
        self._all: set[Branch] = set()
        constants: list[Any] = []
        for overload in (schema.name for schema in overloads_named(name)):
            found = next((run for run in runs if overload in run[0]), None)
            if found := found or (_built_in() if overload in load_table() else None):
                lowerings, self._packages[overload] = found
                constants += self._add(lowerings[overload])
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

    def missed(self, samples: Iterable[Sample]) -> list[str]:
        reached: set[Branch] = set()
        for sample in samples if self._all else ():
            if sample.name in self._packages:
                with contextlib.suppress(PopgenError):
                    _lower(sample, _ObservingBackend(self._packages[sample.name], reached))
        lines = {}
        for file, line, text, value in sorted(self._all - reached):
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
