"""Computes which parameters the loss has used in one step. PyTorch's optimizers skip the others."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial, reduce
from typing import NamedTuple

from popgen import differentiate
from popgen.generated import op
from popgen.ir.builder import Builder
from popgen.ir.dtypes import FLOAT, DType
from popgen.ir.editing import appending, new_output
from popgen.ir.graph import Graph, Node, Value
from popgen.ir.loops import Carried, Loop

# The origins of the model's own control flow. To autograd, any other node with subgraphs is one operator.
_OF_THE_MODEL = (("if", "branch"), ("loop", "loop"))


class _Uses(NamedTuple):
    """What a value's gradient reaches. `bits` has the parameters of every run, and `masks` a bool for each of them."""

    bits: int = 0
    masks: tuple[Value, ...] = ()


def use_flags(ir: Builder, loss: Value, parameters: Sequence[Value]) -> list[Value | None]:
    """For each parameter, a bool that says whether `loss` has used it, or None if it always does."""
    tracker = _Tracker(ir, parameters)
    tracker.walk(ir.graph)
    uses = tracker.of([loss])
    return [
        None if uses.bits >> index & 1 else op.gather(ir, tracker.mask(uses), ir.tensor(index, DType.int64))
        for index in range(len(parameters))
    ]


class _Tracker:
    """Gives each branch and loop a mask beside each of its float results."""

    def __init__(self, ir: Builder, parameters: Sequence[Value]) -> None:
        self._ir, self._count = ir, len(parameters)
        self._uses = {value: _Uses(1 << index) for index, value in enumerate(parameters)}

    def of(self, values: Iterable[Value]) -> _Uses:
        found = [self._uses[x] for x in values if x in self._uses and x.dtype.category >= FLOAT]
        masks = dict.fromkeys(mask for one in found for mask in one.masks)
        return _Uses(reduce(int.__or__, (one.bits for one in found), 0), tuple(masks))

    def mask(self, uses: _Uses) -> Value:
        """All of `uses` as one mask, in the open graph."""
        fixed = self._ir.constant([bool(uses.bits >> i & 1) for i in range(self._count)], DType.bool, [self._count])
        masks = uses.masks if uses.masks and not uses.bits else (fixed, *uses.masks)
        return reduce(partial(op.logical_or, self._ir), masks)

    def walk(self, graph: Graph) -> None:
        """`graph` is the open one."""
        nodes, graph.nodes = graph.nodes, []
        for node in nodes:
            if node.origin >= 0 and (node.op, self._ir.program.origins[node.origin].operator) in _OF_THE_MODEL:
                (self._branch if node.op == "if" else self._loop)(node)
            else:
                self._uses.update(dict.fromkeys(node.outputs, self.of(differentiate.reads(node))))
            graph.nodes.append(node)

    def _branch(self, node: Node) -> None:
        sides = node.subgraphs()
        for side in sides:
            with appending(self._ir, side):
                self.walk(side)
        for result, *given in list(zip(node.outputs, *(side.outputs for side in sides), strict=True)):
            a, b = (self.of([value]) for value in given)
            if a == b:
                self._uses[result] = a
                continue
            for side, uses in zip(sides, (a, b), strict=True):
                with appending(self._ir, side):
                    side.outputs = [*side.outputs, self.mask(uses)]
            node.outputs = [*node.outputs, self._new_mask(node)]
            self._uses[result] = _Uses(a.bits & b.bits, (node.outputs[-1],))

    def _loop(self, node: Node) -> None:
        loop = Loop(node)
        carried = [one for one in loop.carried if one.first.dtype.category >= FLOAT]
        collected = [one for one in loop.collected if one.piece.dtype.category >= FLOAT]
        firsts = [self.mask(self.of([one.first])) for one in carried] + [self.mask(_Uses())] * len(collected)
        inners = [Value(DType.bool, [self._count]) for _ in firsts]
        # A collected result has the uses of all its rounds, as if it were a carried value that each piece is added to.
        starts = [one.inner for one in carried] + [one.result for one in collected]
        ends = [[one.last] for one in carried] + [[one.result, one.piece] for one in collected]
        self._uses.update((start, _Uses(0, (inner,))) for start, inner in zip(starts, inners, strict=True))
        with appending(self._ir, loop.body):
            self.walk(loop.body)
            lasts = [self.mask(self.of(values)) for values in ends]
        results = [one.result for one in carried] + [one.result for one in collected]
        for result, first, inner, last in zip(results, firsts, inners, lasts, strict=True):
            loop.carried.append(Carried(first, inner, last, self._new_mask(node)))
            self._uses[result] = _Uses(0, (loop.carried[-1].result,))
        loop.store()

    def _new_mask(self, node: Node) -> Value:
        return new_output(self._ir, node, DType.bool, [self._count])
