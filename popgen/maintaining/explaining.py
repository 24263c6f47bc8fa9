"""Shows an operator at each stage, from its schema to a graph."""

from __future__ import annotations

import ast
import functools
import os
from collections.abc import Iterator
from pathlib import Path

import torch

from popgen.codegen import emit_cpp, emit_python
from popgen.codegen.analysis import analyse
from popgen.codegen.parse import Source
from popgen.codegen.render import Templates
from popgen.codegen.tree import Library, Lowering
from popgen.errors import InternalError, PopgenError
from popgen.ir.printer import program_text
from popgen.maintaining.names import overloads_named
from popgen.maintaining.trying import Bench, samples_of
from popgen.trace.dispatch import routes

_WITHOUT_SPEC = {
    routes.TRACER: "It needs none: the tracer handles it.",
    routes.DECOMPOSITION: "It has none, so it goes through PyTorch's decomposition.",
    routes.NONE: "It has none, and PyTorch has no decomposition. `popgen new` starts a spec.",
    None: "It needs none: it is lowered as the operator that returns what this one writes.",
}


def _spec(lowering: Lowering) -> tuple[str, str]:
    """The place and the text of the statement that registers a rule."""
    file, line = lowering.place
    source = Source(Path(file))
    for statement in source.module.body:
        start = min(node.lineno for node in ast.walk(statement) if isinstance(node, ast.stmt | ast.expr))
        if start <= line <= (statement.end_lineno or 0):
            return f"{os.path.relpath(file)}:{start}", "\n".join(source.lines[start - 1 : statement.end_lineno])
    raise AssertionError(f"no statement of {file} is on line {line}")


def _example(overload: str, bench: Bench) -> str:
    problem = "There is no sample of this overload."
    for dtype in (torch.float32, torch.int64):
        try:
            found = samples_of(overload, dtype)
        except PopgenError as error:  # The other sections need no extra.
            return str(error)
        for sample in (sample for sample in found if not sample.tensors or sample.tensors[0].numel() > 1):
            try:
                return program_text(bench.exported(sample).program)
            except InternalError:
                raise
            except PopgenError as error:
                problem = str(error)
    return problem


def _lowerings(bench: Bench) -> dict[str, tuple[Lowering, Library]]:
    """Ours, then the target's, then the specs', which win."""
    analyses = [analyse()]
    analyses += [analyse((), bench.target)] if bench.target else []
    analyses += [analyse(bench.specs, bench.target, target_rules=False)] if bench.specs else []
    return {one.name: (one, analysis.library) for analysis in analyses for one in analysis.library.lowerings}


def sections(name: str, bench: Bench) -> Iterator[tuple[str, str, str]]:
    """Each has a title, a language and a text."""
    lowerings = _lowerings(bench)
    found = functools.cache(lambda: routes.routes(lowerings))
    for schema in overloads_named(name):
        yield schema.name, "text", schema.text
        if schema.name in lowerings:
            lowering, library = lowerings[schema.name]
            place, text = _spec(lowering)
            yield f"Spec, at {place}", "python", text
            yield "Python", "python", emit_python.function_text(lowering.function, library, Templates())
            yield "C++", "cpp", emit_cpp.function_text(lowering.function, library)
        elif schema.name.startswith("aten::"):
            yield "Spec", "text", _WITHOUT_SPEC[found().get(schema.name)]
        else:
            yield "Spec", "text", "It has none, so it goes through its decomposition, if there is one."
        yield "Example graph", "text", _example(schema.name, bench)
