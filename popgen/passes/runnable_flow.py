"""Gives branches and loops the inputs and outputs that runtimes need to run them."""

from __future__ import annotations

from popgen.generated import op
from popgen.ir import sizes
from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from popgen.ir.graph import Node, Program, Value
from popgen.ir.loops import threaded
from popgen.passes.checks import FAILURES
from popgen.passes.rewrite import rewrite


def make_flow_runnable(program: Program) -> None:
    """A node with checks in it gets a result that counts their failures, and the graph around it checks that."""
    rewrite(program, _runnable)


def _runnable(ir: Builder, node: Node) -> list[Value] | None:
    if node.op not in ("if", "loop"):
        return None
    may_not_end = node.op == "loop" and node.inputs[0] is not None
    # Without a condition, ONNX's reference evaluator runs no round.
    node.inputs = [node.inputs[0] or ir.tensor(True, DType.bool), *node.inputs[1:]]
    if not any(inner.op == "check" for graph in node.subgraphs() for inner in graph.nodes):
        return None
    zero = ir.tensor(0, DType.int64)

    def counted(before: Value) -> Value:
        (after,) = ir.emit(FAILURES, [before], {}, [DType.int64], lambda: [[]], share=False)
        if may_not_end:
            going, *others = ir.graph.outputs
            ir.graph.outputs = [op.logical_and(ir, going, op.equal(ir, after, zero)), *others]
        return after

    failures = threaded(ir, node, zero, counted)
    ir.graph.nodes.append(node)
    ir.check(sizes.equal(ir.item(failures, low=0), 0), "the checks in a branch or a loop hold")
    return []
