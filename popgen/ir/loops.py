"""Names the parts of a `loop` node, for the passes that change them."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from popgen.ir.builder import Builder
from popgen.ir.editing import appending, new_output
from popgen.ir.graph import Graph, Node, Value
from popgen.ir.sizes import Size


class Carried(NamedTuple):
    """One value before the loop, at the start and the end of a round, and after the loop."""

    first: Value
    inner: Value
    last: Value
    result: Value


class Collected(NamedTuple):
    """The pieces of all rounds are concatenated along `axis`, or stacked if that is None."""

    piece: Value
    result: Value
    axis: int | None = None


class Loop:
    """Changes to `carried` and `collected` reach the node with `store`."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.body: Graph = node.attributes["body"]
        self.count: Size | None = node.attributes["count"]
        self.going = node.inputs[0]
        first = [value for value in node.inputs[1:] if value]
        self.carried = list(map(Carried, first, self.body.inputs[2:], self.body.outputs[1:], node.outputs))
        joined = node.attributes.get("joined", [])
        axes = [None] * (len(node.outputs) - len(first) - len(joined)) + joined
        self.collected = list(map(Collected, self.body.outputs[1 + len(first) :], node.outputs[len(first) :], axes))

    def store(self) -> None:
        node, body, carried = self.node, self.body, self.carried
        collected = sorted(self.collected, key=lambda one: one.axis is not None)
        node.inputs = [self.going, *(one.first for one in carried)]
        node.outputs = [one.result for one in carried] + [one.result for one in collected]
        body.inputs = [*body.inputs[:2], *(one.inner for one in carried)]
        body.outputs = [body.outputs[0], *(one.last for one in carried), *(one.piece for one in collected)]
        axes = [one.axis for one in collected if one.axis is not None]
        node.attributes = {"count": self.count, "body": body} | ({"joined": axes} if axes else {})

    def groups(self) -> list[list[int]]:
        """The `growing` that `begin_loop` needs for a loop that carries the same values."""
        numbers: dict[Size, int] = {}
        return [
            [
                -1 if a == b else numbers.setdefault(b, len(numbers))
                for a, b in zip(first.shape, inner.shape, strict=True)
            ]
            for first, inner, _, _ in self.carried
        ]


def threaded(ir: Builder, node: Node, first: Value, step: Callable[[Value], Value]) -> Value:
    """A further result of a `loop` or an `if`: `first`, after what `step` builds at the end of each round or side."""
    result = new_output(ir, node, first.dtype, first.shape)
    if node.op == "loop":
        loop, inner = Loop(node), Value(first.dtype, first.shape)
        with appending(ir, loop.body):
            loop.carried.append(Carried(first, inner, step(inner), result))
        loop.store()
    else:
        for branch in node.subgraphs():
            with appending(ir, branch):
                branch.outputs = [*branch.outputs, step(first)]
        node.outputs = [*node.outputs, result]
    return result
