"""What the summary of an export says."""

from __future__ import annotations

import re
from typing import NamedTuple

from popgen.exporting.exported import Exported
from popgen.exporting.verifying import factorisations
from popgen.ir.graph import Origin, Program, Value
from popgen.onnx_writer.tensors import byte_count
from popgen.passes.derived import has_data
from popgen.trace.locations import place

_KINDS = {"branch": "branch", "cond": "branch", "loop": "loop", "while_loop": "loop", "scan": "loop"}


class ControlFlow(NamedTuple):
    kind: str
    origin: Origin

    def __str__(self) -> str:
        return f"{self.kind} at {place(self.origin)}"


class Outline(NamedTuple):
    """An input or output is a name and a type. A weight without data is an input, and not among those `stored`."""

    inputs: list[tuple[str, str]]
    outputs: list[tuple[str, str]]
    stored: list[Value]
    nodes: int


def outline(program: Program) -> Outline:
    graph = program.graph
    inputs = [(value.name, value) for value in graph.inputs]
    inputs += [(name, weight.value) for name, weight in program.weights.items() if not has_data(weight)]
    outputs = zip(program.output_names, graph.outputs, strict=True)
    return Outline(
        [(name, f"{value.dtype}{value.shape}") for name, value in inputs],
        [(name, f"{value.dtype}{value.shape}") for name, value in outputs],
        [weight.value for weight in program.weights.values() if has_data(weight)],
        sum(1 for _ in graph.walk()),
    )


def control_flow(program: Program) -> list[ControlFlow]:
    origins = (program.origins[node.origin] for node in program.graph.walk() if node.subgraphs())
    found = (ControlFlow(_KINDS[one.operator], one._replace(module="")) for one in origins if one.operator in _KINDS)
    return list(dict.fromkeys(found))


def _layers(modules: list[str]) -> str:
    """Names that differ only in their first number are written as one, such as `layers.{0,2}.attention`."""
    numbers: dict[tuple[str, str], list[str]] = {}
    for name in filter(None, dict.fromkeys(modules)):
        before, number, after = [*re.split(r"\b(\d+)\b", name, maxsplit=1), "", ""][:3]
        numbers.setdefault((before, after), []).append(number)
    return ", ".join(
        before + (found[0] if len(found) == 1 else f"{{{','.join(found)}}}") + after
        for (before, after), found in numbers.items()
    )


def notes(exported: Exported) -> list[str]:
    """The layers that share a line of code share a note."""
    modules: dict[tuple[str, Origin], list[str]] = {}
    for at, text in exported.conversion.notes:
        origin = exported.origin(at)
        modules.setdefault((text, origin._replace(module="")), []).append(origin.module)
    noted = [
        f"{text}, at {place(origin._replace(module=_layers(names)))}" if origin != Origin("") else text
        for (text, origin), names in modules.items()
    ]
    return [*factorisations.notes(exported.program), *noted]


def printed(exported: Exported, assumptions: list[str], notes: list[str]) -> str:
    """What `print(result)` shows."""
    inputs, outputs, stored, nodes = outline(exported.program)
    megabytes = sum(map(byte_count, stored)) / 1e6
    sections = {
        "inputs": list(map(": ".join, inputs)),
        "outputs": list(map(": ".join, outputs)),
        "control flow": list(map(str, control_flow(exported.program))),
        "assumptions": assumptions,
        "notes": notes,
    }
    lines = [f"{exported.format}, {nodes} nodes, {len(stored)} weights ({megabytes:.1f} MB)"]
    for title, entries in sections.items():
        lines += [title, *(f"  {entry}" for entry in entries)] if entries else []
    return "\n".join(lines)
