"""Gives branches and loops the inputs and outputs that runtimes need to run them."""

from __future__ import annotations

from collections.abc import Container

from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from popgen.ir.editing import new_output
from popgen.ir.graph import Node, Program, Value
from popgen.ir.loops import Carried, Loop
from popgen.ir.passes.rewrite import rewrite


def make_flow_runnable(program: Program, used: Container[Value | None]) -> None:
    """A node that is alive only for the checks in it gets a result, and a check on that result makes it run."""

    def rule(ir: Builder, node: Node) -> list[Value] | None:
        if node.op not in ("if", "loop"):
            return None
        # Without a condition, ONNX's reference evaluator runs no round.
        node.inputs = [node.inputs[0] or ir.tensor(True, DType.bool), *node.inputs[1:]]
        if any(value in used for value in node.outputs):
            return None
        one, result = ir.tensor(1, DType.int64), new_output(ir, node, DType.int64, [])
        if node.op == "loop":
            loop = Loop(node)
            loop.carried.append(Carried(one, Value(DType.int64, []), one, result))
            loop.store()
        else:
            node.outputs = [*node.outputs, result]
            for branch in node.subgraphs():
                branch.outputs = [*branch.outputs, one]
        ir.graph.nodes.append(node)
        ir.check(ir.item(result), "the checks in a branch or a loop hold")
        return []

    rewrite(program, rule)
