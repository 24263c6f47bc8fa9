"""Has a runtime size the results of a branch before it plans the nodes after it.

OpenVINO can resize the buffer that holds a dynamic result of an `If` while it is still needed, and then computes with
garbage. It does not where a `Reshape` to sizes that it cannot foresee takes the result first. That copies nothing.
"""

from popgen.generated import op
from popgen.ir.builder import Builder
from popgen.ir.editing import new_output, operands
from popgen.ir.graph import Node, Program, Value
from popgen.ir.sizes import Size, Sym
from popgen.passes.rewrite import rewrite


def _settled(ir: Builder, node: Node) -> list[Value] | None:
    if node.op != "if" or not any(isinstance(size, Sym) for value in node.outputs for size in value.shape):
        return None
    (flag,), results = operands(node), node.outputs
    zero = ir.item(op.logical_and(ir, flag, op.logical_not(ir, flag)), low=0)
    ir.graph.nodes.append(node)
    node.outputs = list(results)
    for place, result in enumerate(results):
        if dynamic := [axis for axis, size in enumerate(result.shape) if isinstance(size, Sym)]:
            unknown = [None if axis in dynamic else size for axis, size in enumerate(result.shape)]
            raw = node.outputs[place] = new_output(ir, node, result.dtype, unknown)
            shape: list[Size] = [size or 0 for size in unknown]  # A 0 copies the size.
            shape[dynamic[0]] = raw.shape[dynamic[0]] + zero
            result.node = Node("reshape", [raw], {"shape": shape, "allowzero": False}, node.origin)
            result.node.outputs = [result]
            ir.graph.nodes.append(result.node)
    return []


def settle_results(program: Program, conversion: object) -> None:
    if any(node.op == "if" for node in program.graph.walk()):
        rewrite(program, _settled)
