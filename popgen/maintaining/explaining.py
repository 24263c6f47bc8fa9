"""Shows an operator at each stage, from its schema to a graph."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from popgen.codegen import driver
from popgen.codegen.analysis import analyse
from popgen.codegen.parse import Source
from popgen.codegen.tree import Library, Lowering
from popgen.errors import PopgenError
from popgen.ir.printer import program_text
from popgen.maintaining import trying
from popgen.maintaining.names import overloads_named


def _spec(lowering: Lowering) -> tuple[str, str]:
    """The place and the text of the statement that registers a rule."""
    file, line = lowering.place
    source = Source(Path(file))
    for statement in source.module.body:
        start = min(node.lineno for node in ast.walk(statement) if isinstance(node, ast.stmt | ast.expr))
        if start <= line <= (statement.end_lineno or 0):
            return f"{os.path.relpath(file)}:{start}", "\n".join(source.lines[start - 1 : statement.end_lineno])
    raise AssertionError(f"no statement of {file} is on line {line}")


def _code(lowering: Lowering) -> Iterator[tuple[str, str, str]]:
    """The generated functions, printed as a unit that holds nothing else."""
    unit = lowering.function.unit
    rendered = driver.render(Library({unit: [lowering.function]}), driver.templates_of(None), driver.LANGUAGES)
    yield "Python", "python", rendered["python"][f"{unit}.py"].rpartition("\n\n\n")[2]
    yield "C++", "cpp", rendered["cpp"][f"{unit}.cpp"].split("\n\n")[-2]


def _example(overload: str, specs: Sequence[Path]) -> str:
    problem = "There is no sample of this overload."
    found = (sample for dtype in (torch.float32, torch.int64) for sample in trying.samples_of(overload, dtype))
    for sample in (sample for sample in found if not sample.tensors or sample.tensors[0].numel() > 1):
        try:
            return program_text(trying.exported(sample, specs).program)
        except PopgenError as error:
            problem = str(error)
    return problem


def sections(name: str, specs: Sequence[Path] = ()) -> Iterator[tuple[str, str, str]]:
    """Each has a title, a language and a text."""
    libraries = [analyse().library, *([analyse(specs).library] if specs else [])]
    lowerings = {lowering.name: lowering for library in libraries for lowering in library.lowerings}
    for schema in overloads_named(name):
        yield schema.name, "text", schema.text
        if lowering := lowerings.get(schema.name):
            place, text = _spec(lowering)
            yield f"Spec, at {place}", "python", text
            yield from _code(lowering)
        else:
            yield "Spec", "text", "It has none, so it goes through PyTorch's decomposition, if there is one."
        yield "Example graph", "text", _example(schema.name, specs)
