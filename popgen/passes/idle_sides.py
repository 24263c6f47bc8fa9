"""Keeps a subgraph that does not run from failing as the file loads.

A runtime may compute, as it loads a file, each node that depends on no input, and reject a constant divisor of 0. It
may do so in every subgraph, also under `if self.step > 0` where the stored `step` is 0. So such a divisor or index is
mixed with the flags of the branches around it, which makes it harmless unless they are all taken.
"""

from __future__ import annotations

from typing import Any

from popgen.generated.passes.flow import harmless, is_fragile
from popgen.ir.builder import Builder
from popgen.ir.graph import Graph, Program, Value

# Each flag, with the value that it has where a subgraph runs.
_Path = list[tuple[Value, bool]]


def protect_idle_sides(program: Program) -> None:
    """It follows `compute_sizes`, whose divisions and checks need it too."""
    ir = Builder(program)
    varying: set[Any] = set()

    def walk(graph: Graph, path: _Path) -> None:
        varying.update(graph.inputs)
        nodes, graph.nodes = graph.nodes, []
        ir.enter(graph)
        for node in nodes:
            is_check = "message" in node.attributes
            if path and (is_check or any(map(is_fragile, node.outputs))) and node.inputs[1] not in varying:
                ir.origin = node.origin
                node.inputs = [node.inputs[0], harmless(ir, node.inputs[1], node.op in ("div", "mod"), path)]
                varying.update(node.inputs[1:] if any(flag in varying for flag, _ in path) else ())
            for name, inner in node.attributes.items():
                if isinstance(inner, Graph):
                    flag = inner.inputs[1] if node.op == "loop" else node.inputs[0]
                    assert flag
                    walk(inner, [*path, (flag, name != "else_branch")])
            read = [*node.inputs, *(one for one in node.attributes.values() if isinstance(one, Value))]
            if node.op == "loop" or not varying.isdisjoint(read):
                varying.update(node.outputs)
            graph.nodes.append(node)
        ir.close_graph(graph.outputs)

    walk(program.graph, [])
