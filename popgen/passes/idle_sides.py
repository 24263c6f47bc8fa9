"""Keeps a subgraph that does not run from failing as the file loads.

A runtime may compute, as it loads a file, each node that depends on no input, and reject a constant divisor of 0. It
may do so in every subgraph, also under `if self.step > 0` where the stored `step` is 0. So such a divisor or index is
mixed with the flags of the branches around it, which makes it harmless unless they are all taken.
"""

from __future__ import annotations

from typing import Any

from popgen.ir.builder import Builder
from popgen.ir.dtypes import FLOAT
from popgen.ir.graph import Graph, Node, Program, Value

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
            if path and _is_fragile(node) and node.inputs[1] not in varying:
                ir.origin = node.origin
                node.inputs = [node.inputs[0], _harmless(ir, node, path)]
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


def _is_fragile(node: Node) -> bool:
    """Whether the node can fail on the elements of its second input."""
    if "message" in node.attributes:
        return True
    if node.op not in ("div", "mod", "gather") or not (operand := node.inputs[1]):
        return False
    if node.op == "gather":
        return operand.data is None
    return operand.dtype.category < FLOAT and not (operand.data is not None and all(operand.data))


def _harmless(ir: Builder, node: Node, path: _Path) -> Value:
    """The second input where the subgraph runs. Elsewhere an index is 0 and a divisor is 1."""

    def build(op: str, *inputs: Value) -> Value:
        return ir.emit(op, list(inputs), {}, [inputs[0].dtype], lambda: [inputs[0].shape])[0]

    operand, runs = node.inputs[1], None
    for flag, wanted in path:
        holds = flag if wanted else build("logical_not", flag)
        runs = build("logical_and", runs, holds) if runs else holds
    assert operand and runs
    kept = build("mul", operand, ir.tensor(runs, operand.dtype))
    is_index = node.op not in ("div", "mod")
    return kept if is_index else build("add", kept, ir.tensor(build("logical_not", runs), operand.dtype))
