"""Hides from ONNX Runtime's optimiser what would mislead it in a finished graph."""

from popgen.ir.editing import made_by, operands
from popgen.ir.graph import Graph, Node, Program, Value
from popgen.ir.sizes import Sym


def _normalises_a_sum(node: Node) -> bool:
    """Told the sizes of its operands, ONNX Runtime fuses such a pair into a kernel that is three times as slow."""
    source = node.inputs[0] if node.op == "layer_normalization" else None
    if source is None or not made_by(source, "add") or len(source.shape) != 3:
        return False
    return any(isinstance(size, Sym) for size in source.shape)


def _is_foldable(value: Value, program: Program) -> bool:
    """Whether a value comes from constants and weights alone."""
    pending, seen = [value], {value}
    while pending:
        if (one := pending.pop()).node:
            sources = set(operands(one.node)) - seen
            pending += sources
            seen |= sources
        elif one.data is None and (one.name not in program.weights or program.weights[one.name].value is not one):
            return False
    return True


def _shield_results(subgraph: Graph, program: Program) -> None:
    """The optimiser inlines an `If` whose condition it can fold, and loses a constant that a subgraph then returns.

    It keeps a `Cast` that gives the result, even one to the same dtype.
    """
    for index, result in enumerate(subgraph.outputs):
        source = result
        while copy := made_by(source, "identity"):
            source = operands(copy)[0]
        if (branch := made_by(source, "if")) and _is_foldable(operands(branch)[0], program):
            cast = Node("cast", [result], {"to": result.dtype}, branch.origin)
            cast.outputs = [Value(result.dtype, result.shape, cast)]
            subgraph.nodes.append(cast)
            subgraph.outputs = [*subgraph.outputs[:index], *cast.outputs, *subgraph.outputs[index + 1 :]]


def hide(program: Program, conversion: object) -> None:
    subgraphs = [inner for node in program.graph.walk() for inner in node.subgraphs()]
    program.untyped.update(graph for graph in (program.graph, *subgraphs) if any(map(_normalises_a_sum, graph.nodes)))
    for subgraph in subgraphs:
        _shield_results(subgraph, program)
