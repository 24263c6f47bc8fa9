"""Builds the gradients that a model asks for itself.

A request is a `custom_gradient` node whose origin is `GRADIENT_REQUEST`, since every back end can make that node. Its
inputs are the sources, the values to differentiate, and a seed for each of those. It has a gradient for each source.
"""

from __future__ import annotations

from collections.abc import Sequence

from popgen.differentiate.batched import batched
from popgen.differentiate.reverse import Pairs, Reverse
from popgen.generated import op
from popgen.ir.builder import Builder
from popgen.ir.graph import BATCHED_LOOP, GRADIENT_REQUEST, Graph, Node, Program, Value
from popgen.passes.rewrite import Rewriter


def answer_requests(traced: Builder, packages: Sequence[str] = ()) -> None:
    """Replace each request of a program by its gradients, and each loop of `vmap` by operators on whole batches."""
    walker = _Walker(traced.program, packages)
    walker.default_float, walker.torch_release = traced.default_float, traced.torch_release
    walker.run()


class _Walker(Rewriter):
    def __init__(self, program: Program, packages: Sequence[str]) -> None:
        super().__init__(program, self._answer)
        self._reverse = _Repeatable(self, packages)
        self._around: list[Graph] = []

    def walk(self, graph: Graph) -> None:
        self._around.append(graph)
        super().walk(graph)
        self._around.pop()

    def _answer(self, _: Builder, node: Node) -> list[Value] | None:
        maker = self.program.origins[node.origin].operator if node.origin >= 0 else ""
        if node.op == "loop" and maker == BATCHED_LOOP:
            if found := batched(self, node):
                # Nodes that are copied before the walk ends must find where their sizes come from.
                moved = dict(zip(node.outputs, found, strict=True))
                for atom in self.program.sizes.atoms:
                    atom.source = atom.source and moved.get(atom.source, atom.source)
            return found
        if node.op != "custom_gradient" or maker != GRADIENT_REQUEST:
            return None
        inputs = [value for value in node.inputs if value]
        sources, rest = inputs[: len(node.outputs)], inputs[len(node.outputs) :]
        seeds = zip(rest[: len(rest) // 2], rest[len(rest) // 2 :], strict=True)
        return self._reverse.gradients([one for graph in self._around for one in graph.nodes], seeds, sources)


class _Repeatable(Reverse):
    """Builds gradients that can be differentiated again."""

    def _masked(self, unused: Value, gradient: Value) -> Value:
        """A gradient of 0 may still vary with its seed, so only the NaN of `0 * inf` is replaced."""
        is_nan = op.logical_not(self.ir, op.equal(self.ir, gradient, gradient))
        return super()._masked(op.logical_and(self.ir, unused, is_nan), gradient)

    def _backward(self, node: Node, given: list[Value]) -> Pairs:
        """A custom gradient that reads its own results must read the copies that have this gradient."""
        if node.op != "custom_gradient":
            return super()._backward(node, given)
        graph, arguments = node.attributes["backward"], node.inputs[len(node.outputs) :]
        pairs = zip(node.inputs, node.outputs, strict=False)
        copies = {raw: copy for raw, copy in pairs if raw and raw.node and raw not in arguments}
        wider = Node(node.op, node.inputs, {"backward": Graph([*graph.inputs, *copies], graph.nodes, graph.outputs)})
        wider.outputs = node.outputs
        return super()._backward(wider, [*given, *copies.values()])
