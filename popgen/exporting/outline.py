"""The facts about an exported program that its summaries print."""

from __future__ import annotations

from typing import NamedTuple

from popgen.ir.graph import Program, Value
from popgen.passes.derived import has_data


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
