"""Copies the nodes of a subgraph into the open graph, on other inputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from popgen.ir import sizes
from popgen.ir.builder import Builder
from popgen.ir.graph import Graph, Node, Value
from popgen.ir.sizes import Atom, Size, Sym


def replay(ir: Builder, graph: Graph, inputs: Sequence[Value]) -> list[Value]:
    """The outputs of `graph` on `inputs`. What it reads from the graphs around it must still be in reach."""
    copier = _Copier(ir, dict(zip(graph.inputs, inputs, strict=True)))
    copier.copy_nodes(graph, ir.graph)
    return [copier.values.get(value, value) for value in graph.outputs]


class _Copier:
    """A symbol that is read from a copied value is copied with it."""

    def __init__(self, ir: Builder, given: dict[Value, Value]) -> None:
        self.ir, self.given = ir, given
        self.values: dict[Any, Any] = dict(given)
        self._atoms: dict[int, Size] = {}

    def copy_nodes(self, source: Graph, target: Graph) -> None:
        for node in source.nodes:
            inputs = [self.values.get(value, value) for value in node.inputs]
            attributes = {name: self._attribute(value) for name, value in node.attributes.items()}
            copy = Node(node.op, inputs, attributes, node.origin)
            copy.outputs = self._new_values(node.outputs, copy)
            target.nodes.append(copy)

    def _new_values(self, old: list[Value], node: Node | None) -> list[Value]:
        new = [Value(value.dtype, [], node) for value in old]
        self.values.update(zip(old, new, strict=True))
        for before, after in zip(old, new, strict=True):
            after.shape, after.weak = self._attribute(before.shape), before.weak
        return new

    def _attribute(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._attribute(item) for item in value]
        if isinstance(value, Graph):
            graph = Graph(self._new_values(value.inputs, None))
            self.copy_nodes(value, graph)
            graph.outputs = [self.values.get(output, output) for output in value.outputs]
            return graph
        return self._size(value) if isinstance(value, Sym) else value

    def _size(self, size: Size) -> Size:
        table = self.ir.program.sizes
        for index in table.atoms_in(size, self._atoms):
            self._atoms[index] = self._atom(index, table.atoms[index])
        return sizes.substituted(size, self._atoms)

    def _atom(self, index: int, atom: Atom) -> Size:
        table = self.ir.program.sizes
        operands = tuple(map(self._size, atom.operands))
        if operands == atom.operands and (operands or atom.source not in self.values):
            return table.of_atom(index)
        if atom.kind != "symbol":
            size: Size = sizes.RULES.applied(atom.kind, list(operands))
            return size
        source = self.values[atom.source]
        if atom.source in self.given:
            return self.ir.item(source, low=atom.low) if atom.axis is None else source.shape[atom.axis]
        symbol = table.symbol("", None, atom.low, atom.high)
        table.atoms[-1].source, table.atoms[-1].axis = source, atom.axis
        return symbol
