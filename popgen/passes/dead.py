"""Removes what no output needs."""

from __future__ import annotations

from popgen.ir.graph import Graph, Node, Program, Value
from popgen.ir.sizes import Sym


def remove_dead(program: Program, checks: bool = True) -> dict[Value | None, int]:
    """Drop unused nodes and weights, and without `checks` the checks too. Returns the uses of each live value."""
    uses: dict[Value | None, int] = {}
    used = uses.keys()
    read: set[Sym] = set()
    atoms: set[int] = set()

    def use_size(size: Sym) -> None:
        if size not in read:
            read.add(size)
            for index in program.sizes.atoms_in(size, atoms):
                atoms.add(index)
                if (source := program.sizes.atoms[index].source) is not None:
                    uses[source] = uses.get(source, 0) + 1

    def sweep(graph: Graph) -> None:
        for output in graph.outputs:
            uses[output] = uses.get(output, 0) + 1
        kept = []
        for node in reversed(graph.nodes):
            if used.isdisjoint(node.outputs) and not (checks and _checks(node)):
                continue
            kept.append(node)
            for value in node.inputs:
                uses[value] = uses.get(value, 0) + 1
            for attribute in node.attributes.values():
                kind = type(attribute)
                if kind is list:
                    for item in attribute:
                        if type(item) is Sym:
                            use_size(item)
                elif kind is Sym:
                    use_size(attribute)
                elif kind is Value:
                    uses[attribute] = uses.get(attribute, 0) + 1
                elif kind is Graph:
                    sweep(attribute)
        graph.nodes = kept[::-1]

    sweep(program.graph)
    program.weights = {name: weight for name, weight in program.weights.items() if weight.value in uses}
    return uses


def _checks(node: Node) -> bool:
    return node.op == "check" or any(one.op == "check" for graph in node.subgraphs() for one in graph.walk())
