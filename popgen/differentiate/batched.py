"""Turns a loop whose rounds are independent into operators on all rounds at once, with a new first axis."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from typing import Any

from popgen.generated import op
from popgen.generated.batchings import BATCHINGS
from popgen.generated.operators import OPERATORS
from popgen.generated.runtime.fitting import aligned, fitted
from popgen.generated.traits import BATCHES_ALL, BATCHES_FIRST, ELEMENTWISE
from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from popgen.ir.graph import Graph, Node, Value
from popgen.ir.replay import replay
from popgen.ir.sizes import Size, Sym, symbols_in


class _Declined(Exception):
    """A size differs from round to round."""


def batched(ir: Builder, loop: Node) -> list[Value] | None:
    """The results of a loop that has a count and carries nothing; None if it must stay a loop."""
    body, outer = loop.attributes["body"], ir.graph
    scratch = ir.open_graph()
    try:
        batch = _Batch(ir, loop.attributes["count"], body.inputs[0])
        batch.add(body.nodes)
        results = list(map(batch.whole, body.outputs[1:]))
    except _Declined:
        return None
    finally:
        while ir.graph is not outer:
            ir.close_graph([])
    outer.nodes += scratch.nodes
    return results


def _operands(item: Any) -> Iterator[Value | Sym]:
    """The values and the dynamic sizes that a node reads, with those of its subgraphs."""
    if isinstance(item, Value | Sym):
        yield item
    elif isinstance(item, Node):
        yield from _operands([*item.inputs, *item.attributes.values()])
    elif isinstance(item, Graph):
        yield from _operands([*item.nodes, *item.outputs])
    elif isinstance(item, list):
        for part in item:
            yield from _operands(part)


class _Batch:
    """`stacks` has each value of the body that varies with the round, for all rounds."""

    def __init__(self, ir: Builder, count: Size, index: Value) -> None:
        self.ir, self.count, self.index = ir, count, index
        self.stacks: dict[Any, Value] = {index: op.range(ir, 0, count)}

    def whole(self, value: Value) -> Value:
        return self.stacks.get(value) or op.expand(self.ir, value, [self.count, *value.shape])

    def _varying(self, item: Any) -> list[Value]:
        found: list[Any] = []
        for operand in _operands(item):
            sources = [atom.source for atom in symbols_in(operand)] if isinstance(operand, Sym) else [operand]
            found += [source for source in sources if source in self.stacks]
        return list(dict.fromkeys(found))

    def add(self, nodes: list[Node]) -> None:
        for node in nodes:
            draws = any(one.op in OPERATORS and OPERATORS[one.op].random for one in Graph(nodes=[node]).walk())
            if not self._varying(node) and not draws:
                self.ir.graph.nodes.append(node)
                continue
            self.ir.origin = node.origin
            self.stacks.update(zip(node.outputs, self._by_rule(node) or self._by_loop(node), strict=True))
            if not node.outputs or self._varying([value.shape for value in node.outputs]):
                raise _Declined

    def _by_loop(self, node: Node) -> list[Value]:
        ir, reads = self.ir, self._varying(node)
        index, _ = ir.begin_loop([])
        rows = [op.gather(ir, self.stacks[value], ir.tensor(index, DType.int64)) for value in reads]
        results = replay(ir, Graph(reads, [node], node.outputs), rows)
        if not results or [value.shape for value in results] != [value.shape for value in node.outputs]:
            raise _Declined
        return ir.end_loop(self.count, [], [], [], results)

    def _by_rule(self, node: Node) -> list[Value] | None:
        attributes, inputs = node.attributes, node.inputs
        if node.op == "custom_gradient":
            return self._custom_gradient(node)
        if node.op == "size_tensor" and not attributes["rank"]:
            atom = attributes["values"][0].atom
            return [self.stacks[atom.source]] if atom and atom.source is self.index else None
        if self._varying(list(attributes.values())) or any(value.weak for value in node.outputs):
            return None
        if node.op in ELEMENTWISE:
            rank = len(node.outputs[0].shape)
            return self._emit(node, [value and self._of_rank(value, rank) for value in inputs])
        if node.op in BATCHES_ALL:
            return self._emit(node, [value and self.whole(value) for value in inputs], **_shifted(attributes))
        if node.op in BATCHINGS and (found := self._by_spec(node)):
            return [found]
        if node.op in BATCHES_FIRST and self._varying(inputs) == inputs[:1] and attributes.get("axes") != []:
            return self._emit(node, [self.stacks[inputs[0]], *inputs[1:]], **_shifted(attributes))
        return None

    def _emit(self, node: Node, inputs: list[Value | None], **changed: Any) -> list[Value]:
        dtypes, shapes = [x.dtype for x in node.outputs], [[self.count, *x.shape] for x in node.outputs]
        return self.ir.emit(node.op, inputs, node.attributes | changed, dtypes, lambda: shapes)

    def _of_rank(self, value: Value, rank: int) -> Value:
        """An operand that broadcasts against stacks of values of this rank."""
        return aligned(self.ir, self.stacks[value], rank) if value in self.stacks else value

    def _custom_gradient(self, node: Node) -> list[Value]:
        ir, backward, count = self.ir, node.attributes["backward"], len(node.outputs)
        arguments = [value for value in node.inputs[count:] if value]
        outputs = [self.whole(value) for value in node.inputs[:count] if value]
        if node.inputs[:count] == arguments and backward.outputs == backward.inputs:
            return outputs
        ir.open_graph()
        seeds = [ir.input("", value.dtype, value.shape) for value in node.outputs]
        pairs = zip(replay(ir, backward, seeds), arguments, strict=True)
        single = ir.close_graph([fitted(ir, gradient, argument) for gradient, argument in pairs])
        self.stacks.update(zip(seeds, ir.begin_gradient(outputs), strict=True))
        self.add(single.nodes)
        gradients: list[Value | None] = list(map(self.whole, single.outputs))
        results = ir.end_gradient(outputs, [self.stacks.get(value, value) for value in arguments], gradients)
        ir.differentiating = False
        return results

    def _by_spec(self, node: Node) -> Value | None:
        """See `op_specs/passes/batching.py`."""
        module, name, _, wanted = BATCHINGS[node.op]
        known = node.attributes | {
            "stacks": [value in self.stacks for value in node.inputs],
            "shape": [self.count, *node.outputs[0].shape],
            "rounds": self.stacks[self.index],
        }
        inputs = [self.stacks.get(value, value) for value in node.inputs]
        rule = getattr(importlib.import_module(f"popgen.generated.{module}"), name)
        return rule(self.ir, *inputs, *(known[one.name] for one in wanted))


def _shifted(attributes: dict[str, Any]) -> dict[str, Any]:
    """The attributes that name axes, for operands with a new first axis."""
    changed = {"axis": attributes["axis"] + (attributes["axis"] >= 0)} if "axis" in attributes else {}
    return changed | ({"axes": [axis + (axis >= 0) for axis in attributes["axes"]]} if "axes" in attributes else {})
