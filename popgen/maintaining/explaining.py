"""Shows an operator at each stage, from its schema to a graph."""

from __future__ import annotations

import ast
import functools
import os
from collections.abc import Iterator
from pathlib import Path

import torch

from popgen._paths import TARGETS
from popgen._spelling import did_you_mean
from popgen.codegen import emit_cpp, emit_python
from popgen.codegen.analysis import analyse, built_in_operators
from popgen.codegen.check.operations import describe
from popgen.codegen.inputs import target_folder
from popgen.codegen.parse import Source
from popgen.codegen.render import Templates
from popgen.codegen.targetdefs import read_target
from popgen.codegen.tree import Library, Lowering, Rewrite
from popgen.errors import InternalError, PopgenError
from popgen.exporting import rules
from popgen.ir.printer import program_text
from popgen.maintaining import legality
from popgen.maintaining.names import overloads_named
from popgen.maintaining.trying import Bench, samples_of
from popgen.passes.rewriting.steps import LEGALISE
from popgen.passes.rewriting.target import Rule, Target
from popgen.trace.dispatch import routes

_WITHOUT_SPEC = {
    routes.TRACER: "It needs none: the tracer handles it.",
    routes.DECOMPOSITION: "It has none, so it goes through PyTorch's decomposition.",
    routes.NONE: "It has none, and PyTorch has no decomposition. `popgen new` starts a spec.",
    None: "It needs none: it is lowered as the operator that returns what this one writes.",
}


def _spec(rule: Lowering | Rewrite) -> tuple[str, str]:
    """The place and the text of the statement that registers a rule."""
    file, line = rule.place
    source = Source(Path(file))
    for statement in source.parse().body:
        start = min(node.lineno for node in ast.walk(statement) if isinstance(node, ast.stmt | ast.expr))
        if start <= line <= (statement.end_lineno or 0):
            return f"{os.path.relpath(file)}:{start}", "\n".join(source.lines[start - 1 : statement.end_lineno])
    raise AssertionError(f"no statement of {file} is on line {line}")


def _example(overload: str, bench: Bench) -> tuple[str, list[Rule]]:
    """A graph, and the rewrites that led to it."""
    problem = "There is no sample of this overload."
    for dtype in (torch.float32, torch.int64):
        try:
            found = samples_of(overload, dtype)
        except PopgenError as error:  # The other sections need no extra.
            return str(error), []
        for sample in (sample for sample in found if not sample.tensors or sample.tensors[0].numel() > 1):
            try:
                result = bench.exported(sample)
                return program_text(result.program), list(result._conversion.applied)
            except InternalError:
                raise
            except PopgenError as error:
                problem = str(error)
    return problem, []


def _libraries(bench: Bench) -> list[Library]:
    """The target's libraries, base first, and then that of the specs. Each is the source of one of its packages."""
    chain = read_target(target_folder(bench.target) if bench.target else TARGETS / "default").chain()
    libraries = [analyse((), one.folder).library for one in chain]
    return libraries + ([analyse(bench.specs, bench.target, target_rules=False).library] if bench.specs else [])


def _rewrite(rule: Rule, libraries: dict[str, Library]) -> tuple[Rewrite, Library]:
    library, key = libraries[rule.package], (rule.name, rule.operator, rule.stage, rule.function)
    found = (one for one in library.rewrites if (one.name, one.operator, one.stage, one.function.name) == key)
    return next(found), library


def _code(title: str, rule: Lowering | Rewrite, library: Library) -> Iterator[tuple[str, str, str]]:
    place, text = _spec(rule)
    yield f"{title}, at {place}", "python", text
    yield "Python", "python", emit_python.function_text(rule.function, library, Templates())
    yield "C++", "cpp", emit_cpp.function_text(rule.function, library)


def _of_ir_operator(name: str, target: Target, libraries: dict[str, Library]) -> Iterator[tuple[str, str, str]]:
    operators = built_in_operators() | {
        one.operator.name: one.operator for library in libraries.values() for one in library.builders
    }
    if name not in operators:
        raise PopgenError(f"the IR has no operator `{name}`{did_you_mean(name, operators)}")
    operator = operators[name]
    yield f"op.{name}", "text", f"{describe(operator).strip('`')}\n{operator.doc}"
    fates = legality.described(legality.fates(target, operator))
    yield (
        f"In the target `{target.name}`",
        "text",
        f"It is {fates}." if fates else "Real numbers do not need it.",
    )
    for stage in sorted(target.stages, key=lambda stage: stage != LEGALISE):
        for rule in target.rules_for(stage, name):
            if stage == LEGALISE or rule.operator == name:
                yield from _code(f"Rewrite in the stage {stage}, on {rule.on} nodes", *_rewrite(rule, libraries))


def sections(name: str, bench: Bench) -> Iterator[tuple[str, str, str]]:
    """Each has a title, a language and a text."""
    target = rules.load(bench.specs, bench.target).back_half
    libraries = dict(zip(target.packages, _libraries(bench), strict=True))
    if name.startswith("op."):
        yield from _of_ir_operator(name.removeprefix("op."), target, libraries)
        return
    every = (analyse().library, *libraries.values())
    lowerings = {one.name: (one, library) for library in every for one in library.lowerings}
    found = functools.cache(lambda: routes.routes(lowerings))
    for schema in overloads_named(name):
        yield schema.name, "text", schema.text
        if schema.name in lowerings:
            yield from _code("Spec", *lowerings[schema.name])
        elif schema.name.startswith("aten::"):
            yield "Spec", "text", _WITHOUT_SPEC[found().get(schema.name)]
        else:
            yield "Spec", "text", "It has none, so it goes through its decomposition, if there is one."
        graph, applied = _example(schema.name, bench)
        for place, text in dict.fromkeys(_spec(_rewrite(rule, libraries)[0]) for rule in applied):
            yield f"Rewrite, at {place}", "python", text
        yield "Example graph", "text", graph
