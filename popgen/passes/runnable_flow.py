"""Gives branches and loops the inputs and outputs that runtimes need to run them."""

from __future__ import annotations

from popgen.generated import op
from popgen.ir import sizes
from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from popgen.ir.editing import appending, new_output
from popgen.ir.graph import Node, Program, Value
from popgen.ir.loops import Carried, Loop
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
    zero, result = ir.tensor(0, DType.int64), new_output(ir, node, DType.int64, [])
    if node.op == "loop":
        loop, before = Loop(node), Value(DType.int64, [])
        with appending(ir, body := loop.body):
            after = _failures(ir, before)
            if may_not_end:
                body.outputs = [op.logical_and(ir, body.outputs[0], op.equal(ir, after, zero)), *body.outputs[1:]]
        loop.carried.append(Carried(zero, before, after, result))
        loop.store()
    else:
        node.outputs = [*node.outputs, result]
        for branch in node.subgraphs():
            with appending(ir, branch):
                branch.outputs = [*branch.outputs, _failures(ir, zero)]
    ir.graph.nodes.append(node)
    ir.check(sizes.equal(ir.item(result, low=0), 0), "the checks in a branch or a loop hold")
    return []


def _failures(ir: Builder, earlier: Value) -> Value:
    return ir.emit(FAILURES, [earlier], {}, [DType.int64], lambda: [[]], share=False)[0]
