"""Builds the gradients that a model asks for itself.

A request is a `custom_gradient` node whose origin is `GRADIENT_REQUEST`, since every back end can make that node. Its
inputs are the sources, the values to differentiate, and a seed for each of those. It has a gradient for each source.
"""

from __future__ import annotations

from collections.abc import Sequence

from popgen.differentiate.batched import batched
from popgen.differentiate.reverse import Reverse
from popgen.ir.builder import Builder
from popgen.ir.graph import BATCHED_LOOP, GRADIENT_REQUEST, Node, Program, Value
from popgen.passes.rewrite import Rewriter


def answer_requests(traced: Builder, packages: Sequence[str] = ()) -> None:
    """Replace each request of a program by its gradients, and each loop of `vmap` by operators on whole batches."""
    walker = _Walker(traced.program, packages)
    walker.default_float, walker.torch_release = traced.default_float, traced.torch_release
    walker.run()


class _Walker(Rewriter):
    def __init__(self, program: Program, packages: Sequence[str]) -> None:
        super().__init__(program, self._answer)
        self._reverse = Reverse(self, packages, is_repeatable=True)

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
        earlier = [one for graph in dict.fromkeys([*self._outer, self.graph]) for one in graph.nodes]
        return self._reverse.gradients(earlier, seeds, sources)
