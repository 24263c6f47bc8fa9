"""Lets the backward pass of a branch or a loop see the random numbers of the forward pass, as dropout needs.

The forward node gets one more result, the tape: a vector of all that it drew, in order. The copy of its subgraph that
the backward pass runs reads the tape instead of drawing.
"""

from __future__ import annotations

from popgen.generated import op
from popgen.generated.passes.gradients import flat, next_on_tape
from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from popgen.ir.editing import alias, appending, empty, new_output
from popgen.ir.graph import Node, Value
from popgen.ir.loops import Collected, Loop, threaded


def _draws(node: Node) -> list[Value]:
    nodes = [node, *(inner for graph in node.subgraphs() for inner in graph.walk())]
    return [one.outputs[0] for one in nodes if one.op.startswith("random_")]


def record_draws(ir: Builder, node: Node) -> Value | None:
    """The tape of an `if` or `loop` node, unless it draws nothing."""
    dtypes = {value.dtype for value in _draws(node)}
    return _record(ir, node, DType.float64 if DType.float64 in dtypes else DType.float32) if dtypes else None


def _record(ir: Builder, node: Node, dtype: DType) -> Value:
    if not node.subgraphs():
        return flat(ir, ir.tensor(node.outputs[0], dtype))
    tape = new_output(ir, node, dtype, [None])
    loop = Loop(node) if node.op == "loop" else None
    for graph in node.subgraphs():
        with appending(ir, graph):
            parts = [_record(ir, inner, dtype) for inner in list(graph.nodes) if _draws(inner)]
            graph.outputs = [*graph.outputs, op.concat(ir, parts, 0) if parts else empty(ir, dtype, [0], 0)]
    if loop:
        loop.collected.append(Collected(loop.body.outputs[-1], tape, 0))
        loop.store()
    else:
        node.outputs = [*node.outputs, tape]
    return tape


def read_draws(ir: Builder, start: int, tape: Value, position: Value) -> Value:
    """Make the open graph's nodes from `start` on read `tape` from `position`. Returns the position after them."""
    nodes = ir.graph.nodes[start:]
    del ir.graph.nodes[start:]
    for node in nodes:
        if node.op.startswith("random_"):
            drawn, position = next_on_tape(ir, tape, position, *node.outputs)
            node = alias(node.outputs[0], drawn, node.origin)
        elif _draws(node):
            position = threaded(ir, node, position, lambda first: read_draws(ir, 0, tape, first))
        ir.graph.nodes.append(node)
    return position
