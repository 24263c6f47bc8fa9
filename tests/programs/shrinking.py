"""Cuts a program down to what its verdict needs."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from dataclasses import replace

from tests.programs.eager import Program
from tests.programs.verdicts import Verdict, verdict


def shrunk(program: Program, judge: Callable[[Program], Verdict] = verdict) -> Program:
    """A program with a verdict of the same kind and cause, which no single cut keeps."""
    goal = judge(program)[:2]
    tried = {program}

    def keeps(smaller: Program) -> bool:
        if smaller in tried:
            return False
        tried.add(smaller)
        return judge(smaller)[:2] == goal

    simpler = [{"has_gradients": False}, {"has_source": True}]
    simpler += [{"runs": program.runs[:1]}, *({"runs": (program.runs[0], run)} for run in program.runs[1:])]
    for change in simpler:
        if ("runs" not in change or len(program.runs) > 2) and keeps(replace(program, **change)):
            program = replace(program, **change)
    while True:
        start = program
        for kind in (ast.stmt, ast.expr):
            index = 0
            # After a cut, the same index names the next node.
            while index < len(_places(ast.parse(program.source), kind)):
                cuts = (replace(program, source=source) for source in _cuts(program.source, kind, index))
                smaller = next(filter(keeps, cuts), None)
                program, index = smaller or program, index + (smaller is None)
        if program == start:
            return program


def _places(node: ast.AST, kind: type) -> list[tuple[ast.AST, str, int | None]]:
    """The parent, field and index of each node of a kind. Later ones come first, since they use earlier ones."""
    found = []
    for field, value in ast.iter_fields(node):
        children = list(enumerate(value))[::-1] if isinstance(value, list) else [(None, value)]
        for index, child in children:
            if isinstance(child, ast.AST) and getattr(child, "name", "") != "arguments":
                found += [(node, field, index)] * isinstance(child, kind) + _places(child, kind)
    return found


def _cuts(source: str, kind: type, place: int) -> Iterator[str]:
    """The source with one node left out, or replaced by a part of itself."""
    tree = ast.parse(source)
    parent, field, index = _places(tree, kind)[place]
    value = getattr(parent, field)
    node = value if index is None else value[index]
    if isinstance(node, ast.stmt):
        blocks = [getattr(one, name, []) for one in [node, *getattr(node, "cases", [])] for name in ("body", "orelse")]
        options = [[] if len(value) > 1 or field != "body" else [ast.Pass()], *filter(None, blocks)]
    else:
        parts = [*ast.iter_child_nodes(node), *ast.iter_child_nodes(getattr(node, "func", ast.Pass()))]
        is_callee = field == "func" or not isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        options = [[]] * (field == "elts") + [[part] for part in parts if isinstance(part, ast.expr) and not is_callee]
    for option in options:
        setattr(parent, field, option[0] if index is None else value[:index] + option + value[index + 1 :])
        try:
            smaller = ast.unparse(ast.parse(ast.unparse(tree)))
        except (SyntaxError, ValueError):
            continue
        if smaller != source:
            yield smaller
