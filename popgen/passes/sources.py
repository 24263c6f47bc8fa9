"""Lets each symbol be read before any node needs it."""

from __future__ import annotations

from collections.abc import Iterator

from popgen.ir.editing import symbols_of
from popgen.ir.graph import Graph, Program, Value


def _defined(graph: Graph) -> Iterator[Value]:
    yield from graph.inputs
    for node in graph.nodes:
        for subgraph in node.subgraphs():
            yield from _defined(subgraph)
        yield from node.outputs


def read_symbols_early(program: Program) -> None:
    """When a node of unknown size becomes several, the first of them has that size, but the last stands for it."""
    pending = {atom for atom in program.sizes.atoms if atom.axis is not None and atom.source and atom.source.node}
    seen: set[Value] = set()
    for value in _defined(program.graph) if pending else ():
        seen.add(value)
        for atom, _, axis in symbols_of([value]):
            if atom in pending and atom.source not in seen:
                atom.source, atom.axis = value, axis
