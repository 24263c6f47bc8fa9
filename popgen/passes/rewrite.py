"""Replaces chosen nodes of a program, in one walk over it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from popgen.ir.graph import Graph, Node, Program, Value
from popgen.ir.sizes import Size

# Gives the values that stand for the node's outputs, or None to keep the node. With no values, the node is left out
# and nothing is replaced: the rule has placed it, or other nodes that give its outputs.
Rule = Callable[[Builder, Node], Value | Sequence[Value] | None]


def rewrite(program: Program, rule: Rule, *, again: bool = False) -> None:
    """Offer each node to `rule`, in order, a node's subgraphs before the node.

    The rule sees inputs that are already replaced. What it builds goes before the node, with the node's origin. It may
    also change the node in place and return None. With `again`, each node that it builds is offered to it at once.
    Nodes that lose their last use stay until `remove_dead`.
    """
    Rewriter(program, rule, again).run()


def read_instead(program: Program, readers: Mapping[Value, Callable[[Builder], Value]]) -> None:
    """Give each node that reads one of these values what its function builds."""

    def rule(ir: Builder, node: Node) -> None:
        node.inputs = [readers[value](ir) if value and value in readers else value for value in node.inputs]

    if readers:
        rewrite(program, rule)


class Rewriter(Builder):
    """A builder whose open graph is the one being walked."""

    def __init__(self, program: Program, rule: Rule, again: bool = False) -> None:
        super().__init__(program)
        self._rule, self._again = rule, again
        self.replaced: dict[Value, Value] = {}

    def run(self) -> None:
        self.walk(self.program.graph)
        for atom in self.program.sizes.atoms:
            if atom.source is not None:
                atom.source = self.current(atom.source)

    def current(self, value: Value) -> Value:
        """What stands for `value` now."""
        return self.replaced.get(value, value)

    def walk(self, graph: Graph) -> None:
        self.enter(graph)
        nodes, graph.nodes = graph.nodes, []
        replaced: dict[Any, Any] = self.replaced
        for node in nodes:
            if replaced:
                node.inputs = [replaced.get(value, value) for value in node.inputs]
            for attribute in node.attributes.values():
                if type(attribute) is Graph:
                    self.walk(attribute)
            self.origin = node.origin
            self._offer(node)
        self.close_graph([self.current(value) for value in graph.outputs])
        del self._closed[graph]

    def _offer(self, node: Node) -> None:
        found = self._rule(self, node)
        if found is not None:
            values = [found] if isinstance(found, Value) else list(found)
            if not values:
                return
            if values != node.outputs:
                self.replaced.update(zip(node.outputs, values, strict=True))
                return
        self.graph.nodes.append(node)

    def emit(
        self,
        op: str,
        inputs: list[Value | None],
        attributes: dict[str, Any],
        dtypes: list[DType],
        shapes: Callable[[], Sequence[list[Size]]],
        share: bool = True,
    ) -> list[Value]:
        nodes = self.graph.nodes
        count = len(nodes)
        outputs = super().emit(op, inputs, attributes, dtypes, shapes, share)
        if not self._again:
            return outputs
        if len(nodes) > count:
            self._offer(nodes.pop())
        return [self.current(value) for value in outputs]
