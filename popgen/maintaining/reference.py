"""Writes the reference of aten operators, from the specs themselves."""

from __future__ import annotations

import functools
from collections import defaultdict

from popgen.codegen import tree
from popgen.codegen.analysis import analyse
from popgen.codegen.render import Templates
from popgen.trace import routes


def _text(message: tree.Expr) -> str:
    if isinstance(message, tree.Apply) and message.primitive.id == "string_add":
        return "".join(map(_text, message.args))
    return str(message.value) if isinstance(message, tree.Literal) else "…"


@functools.cache
def _limits(function: tree.Function) -> tuple[str, ...]:
    """The messages with which a function, or any that it calls, can refuse."""
    found: list[str] = []
    for node in tree.walk(function.body):
        if isinstance(node, tree.Refuse):
            found.append(_text(node.value))
        elif isinstance(node, tree.Apply) and node.primitive.id in ("assume", "guard"):
            found.append(f"checked in each run: {_text(node.args[1])}")
        elif isinstance(node, tree.Call) and "/gradients/" not in f"/{node.function.unit}":
            found += _limits(node.function)
    return tuple(dict.fromkeys(text for text in found if text.strip("…")))


def _by_operator(names: list[str]) -> dict[str, list[str]]:
    grouped = defaultdict(list)
    for name in names:
        operator, _, overload = name.removeprefix("aten::").partition(".")
        grouped[operator].append(overload)
    return dict(sorted(grouped.items(), key=lambda item: (item[0].lstrip("_"), item[0])))


def reference() -> str:
    lowerings = {one.name: one for one in analyse().library.lowerings if ":" not in one.name.replace("::", "")}
    found = routes.routes(lowerings)
    rows = []
    for operator, overloads in _by_operator(list(lowerings)).items():
        prefix = operator if "::" in operator else f"aten::{operator}"
        functions = [lowerings[f"{prefix}.{overload}"].function for overload in overloads]
        limits = dict.fromkeys(limit.replace("|", "\\|") for function in functions for limit in _limits(function))
        rows.append((operator, sorted(overloads), sorted({function.unit for function in functions}), list(limits)))
    others = {
        route: _by_operator([name for name in found if found[name] == route])
        for route in (routes.TRACER, routes.DECOMPOSITION)
    }
    return Templates().render("docs/operators.md", rows=rows, **others)
