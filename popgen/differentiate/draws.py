"""Lets the backward pass of a branch or a loop see the random numbers of the forward pass, as dropout needs.

The forward node gets one more result, the tape: a vector of all that it drew, in order. The copy of its subgraph that
the backward pass runs reads the tape instead of drawing.
"""

from __future__ import annotations

import math

from popgen.generated import op
from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from popgen.ir.editing import alias, appending, empty, new_output
from popgen.ir.graph import Graph, Node, Value
from popgen.ir.loops import Carried, Collected, Loop


def _draws(node: Node) -> list[Value]:
    nodes = [node, *(inner for graph in node.subgraphs() for inner in graph.walk())]
    return [one.outputs[0] for one in nodes if one.op.startswith("random_")]


def record_draws(ir: Builder, node: Node) -> Value | None:
    """The tape of an `if` or `loop` node, unless it draws nothing."""
    dtypes = {value.dtype for value in _draws(node)}
    return _record(ir, node, DType.float64 if DType.float64 in dtypes else DType.float32) if dtypes else None


def _record(ir: Builder, node: Node, dtype: DType) -> Value:
    if not node.subgraphs():
        (drawn,) = node.outputs
        flat: Value = op.reshape(ir, ir.tensor(drawn, dtype), [math.prod(drawn.shape)])
        return flat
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
            (drawn,), first = node.outputs, ir.item(position, low=0)
            end = first + math.prod(drawn.shape)
            value = op.reshape(ir, op.slice(ir, tape, [first], [end], [0]), drawn.shape)
            node, position = alias(drawn, ir.tensor(value, drawn.dtype), node.origin), ir.tensor(end, DType.int64)
        elif _draws(node):
            position = _read_inside(ir, node, tape, position)
        ir.graph.nodes.append(node)
    return position


def _read_inside(ir: Builder, node: Node, tape: Value, position: Value) -> Value:
    def read(graph: Graph, start: Value) -> Value:
        with appending(ir, graph):
            return read_draws(ir, 0, tape, start)

    after = new_output(ir, node, DType.int64, [])
    if node.op == "loop":
        loop, inner = Loop(node), Value(DType.int64, [])
        loop.carried.append(Carried(position, inner, read(loop.body, inner), after))
        loop.store()
    else:
        for branch in node.subgraphs():
            branch.outputs = [*branch.outputs, read(branch, position)]
        node.outputs = [*node.outputs, after]
    return after
