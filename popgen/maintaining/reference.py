"""Writes the reference of aten operators, from the specs themselves."""

from __future__ import annotations

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Mapping

from popgen.codegen import tree
from popgen.codegen.analysis import analyse
from popgen.codegen.render import Templates
from popgen.trace.dispatch import routes

# PyTorch's own tests, and operators for tensors or devices that no trace has.
_UNLISTED = re.compile(r"::_test_|sparse|coalesce|smm|sspaddmm|nested|quantized|fbgemm|mkldnn|cudnn|cufft|miopen|_xla_")


def _definitions(function: tree.Function) -> dict[str, tree.Expr]:
    """The variables that are assigned once. The checker keeps the start of a long message in one."""
    assignments = [node for node in tree.walk(function.body) if isinstance(node, tree.Assign)]
    counts = Counter(node.target.name for node in assignments)
    counts.update(parameter.name for parameter in function.parameters)
    return {node.target.name: node.value for node in assignments if counts[node.target.name] == 1}


def _text(message: tree.Expr, definitions: Mapping[str, tree.Expr]) -> str:
    if isinstance(message, tree.Var) and message.name in definitions:
        return _text(definitions[message.name], definitions)
    if isinstance(message, tree.Apply) and message.primitive.id == "string_add":
        return "".join(_text(part, definitions) for part in message.args)
    return str(message.value) if isinstance(message, tree.Literal) else "…"


@functools.cache
def _messages(function: tree.Function) -> tuple[tuple[str, str | int], ...]:
    """How a function, or any that it calls, can refuse: a prefix, and a text or the position of the argument for it."""
    found: list[tuple[str, str | int]] = []
    definitions = _definitions(function)
    positions = {parameter.name: index for index, parameter in enumerate(function.parameters)}

    def add(prefix: str, message: tree.Expr) -> None:
        if isinstance(message, tree.Var) and message.name in positions:
            found.append((prefix, positions[message.name]))
        else:
            found.append((prefix, _text(message, definitions)))

    for node in tree.walk(function.body):
        if isinstance(node, tree.Refuse):
            add("", node.value)
        elif isinstance(node, tree.Apply) and node.primitive.id in ("assume", "guard"):
            add("checked in each run: ", node.args[1])
        elif isinstance(node, tree.Call) and "/gradients/" not in f"/{node.function.unit}":
            for prefix, message in _messages(node.function):
                if isinstance(message, int):
                    add(prefix, node.args[message])
                else:
                    found.append((prefix, message))
    return tuple(dict.fromkeys(found))


def _limits(function: tree.Function) -> list[str]:
    return [prefix + text for prefix, text in _messages(function) if isinstance(text, str) and text.strip("…")]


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
        members = [lowerings[f"{prefix}.{overload}"] for overload in overloads]
        limits = dict.fromkeys(limit.replace("|", "&#124;") for one in members for limit in _limits(one.function))
        rows.append((operator, sorted(overloads), sorted({one.unit for one in members}), list(limits)))
    others = {
        route: _by_operator([name for name in found if found[name] == route and not _UNLISTED.search(name)])
        for route in (routes.TRACER, routes.DECOMPOSITION)
    }
    return Templates().render("docs/operators.md", rows=rows, **others)
