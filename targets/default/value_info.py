"""Keeps from ONNX Runtime the sizes that would lead it to a slower kernel."""

from popgen.ir.editing import made_by
from popgen.ir.graph import Node, Program
from popgen.ir.sizes import Sym


def _normalises_a_sum(node: Node) -> bool:
    """Told the sizes of its operands, ONNX Runtime fuses such a pair into a kernel that is three times as slow."""
    source = node.inputs[0] if node.op == "layer_normalization" else None
    if source is None or not made_by(source, "add") or len(source.shape) != 3:
        return False
    return any(isinstance(size, Sym) for size in source.shape)


def hide_sizes(program: Program, conversion: object) -> None:
    for graph in (program.graph, *(inner for node in program.graph.walk() for inner in node.subgraphs())):
        if any(map(_normalises_a_sum, graph.nodes)):
            program.untyped.add(graph)
