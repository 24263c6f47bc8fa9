# mypy: warn-return-any=False
"""Turns a loop whose rounds are independent into operators on all rounds at once, with a new first axis."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from popgen.differentiate.shapes import fitted
from popgen.generated import op
from popgen.generated.operators import OPERATORS
from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from popgen.ir.graph import Graph, Node, Value
from popgen.ir.replay import replay
from popgen.ir.sizes import Size, Sym, symbols_in


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_ELEMENTWISE = _names(
    "add sub mul div pow mod max min neg abs sign floor ceil round relu leaky_relu elu celu selu sigmoid hard_sigmoid "
    "hard_swish softplus softsign mish gelu reciprocal sqrt exp log sin cos tan sinh cosh tanh expm1 log1p asin acos "
    "atan asinh acosh atanh erf equal less less_or_equal greater greater_or_equal is_nan is_inf logical_and logical_or "
    "logical_xor logical_not where bitwise_and bitwise_or bitwise_xor bitwise_not bit_shift cast bitcast stop_gradient"
)
# These treat the axes that their attributes do not name as a batch. Only the first operand may vary.
_BATCHING = _names(
    "softmax log_softmax cum_sum cum_prod arg_max arg_min top_k split squeeze unsqueeze slice reduce_sum reduce_mean "
    "reduce_prod reduce_max reduce_min reduce_l2 reduce_log_sum_exp trilu det clip gather layer_normalization"
)
# So do these, whose operands all have one rank.
_ALIGNED = _names("concat gather_elements scatter_elements")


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
        if node.op in _ELEMENTWISE:
            rank = len(node.outputs[0].shape)
            return self._emit(node, [value and self._of_rank(value, rank) for value in inputs])
        if node.op in _ALIGNED:
            return self._emit(node, [value and self.whole(value) for value in inputs], **_shifted(attributes))
        rule: Callable[..., Value | None] | None = getattr(self, f"_{node.op}_rule", None)
        if rule and (found := rule(node, *inputs)):
            return [found]
        if node.op in _BATCHING and self._varying(inputs) == inputs[:1] and attributes.get("axes") != []:
            return self._emit(node, [self.stacks[inputs[0]], *inputs[1:]], **_shifted(attributes))
        return None

    def _emit(self, node: Node, inputs: list[Value | None], **changed: Any) -> list[Value]:
        dtypes, shapes = [x.dtype for x in node.outputs], [[self.count, *x.shape] for x in node.outputs]
        return self.ir.emit(node.op, inputs, node.attributes | changed, dtypes, lambda: shapes)

    def _of_rank(self, value: Value, rank: int) -> Value:
        """An operand that broadcasts against stacks of values of this rank."""
        if value not in self.stacks or len(value.shape) == rank:
            return self.stacks.get(value, value)
        return op.unsqueeze(self.ir, self.stacks[value], list(range(1, 1 + rank - len(value.shape))))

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

    # The rules of single operators. Each gives None where it does not apply.

    def _identity_rule(self, node: Node, x: Value) -> Value:
        return self.stacks[x]

    def _reshape_rule(self, node: Node, x: Value) -> Value:
        return op.reshape(self.ir, self.stacks[x], [self.count, *node.outputs[0].shape])

    def _expand_rule(self, node: Node, x: Value) -> Value:
        shape = node.outputs[0].shape
        return op.expand(self.ir, self._of_rank(x, len(shape)), [self.count, *shape])

    def _transpose_rule(self, node: Node, x: Value) -> Value:
        return op.transpose(
            self.ir, self.stacks[x], [0, *(axis % len(x.shape) + 1 for axis in node.attributes["perm"])]
        )

    def _tile_rule(self, node: Node, x: Value) -> Value:
        return op.tile(self.ir, self.stacks[x], [1, *node.attributes["repeats"]])

    def _pad_rule(self, node: Node, x: Value, constant: Value | None) -> Value | None:
        pads, rank = node.attributes["pads"], len(x.shape)
        if constant in self.stacks or node.attributes["mode"] != "constant":
            return None
        return self._emit(node, [self.stacks[x], constant], pads=[0, *pads[:rank], 0, *pads[rank:]])[0]

    def _gather_rule(self, node: Node, x: Value, indices: Value) -> Value | None:
        if x in self.stacks:
            return None
        axis, stack = node.attributes["axis"] % len(x.shape), self.stacks[indices]
        takes_all = stack is self.stacks[self.index] and x.shape[axis] == self.count
        return self._moved(x if takes_all else op.gather(self.ir, x, stack, axis), axis, 0)

    def _gather_nd_rule(self, node: Node, x: Value, indices: Value) -> Value | None:
        if indices in self.stacks or node.attributes["batch_dims"]:
            return None
        return self._moved(op.gather_nd(self.ir, self._moved(self.stacks[x], 0, -1), indices), -1, 0)

    def _scatter_nd_rule(self, node: Node, x: Value, indices: Value, updates: Value) -> Value | None:
        if indices in self.stacks:
            return None
        x, updates = (self._moved(self.whole(value), 0, -1) for value in (x, updates))
        return self._moved(op.scatter_nd(self.ir, x, indices, updates, node.attributes["reduction"]), -1, 0)

    def _matmul_rule(self, node: Node, a: Value, b: Value) -> Value:
        ir, rank = self.ir, max(len(a.shape), len(b.shape), 2)
        left, right = self._of_rank(a, rank), self.stacks.get(b, b)
        if len(b.shape) == 1:
            right = op.unsqueeze(ir, right, [-1])
        if b in self.stacks and len(right.shape) <= rank:
            right = op.unsqueeze(ir, right, list(range(1, 2 + rank - len(right.shape))))
        return op.reshape(ir, op.matmul(ir, left, right), [self.count, *node.outputs[0].shape])

    def _gemm_rule(self, node: Node, a: Value, b: Value, c: Value | None) -> Value | None:
        ir, attributes = self.ir, node.attributes
        if attributes["alpha"] != 1 or attributes["beta"] != 1:
            return None
        left, right = self.stacks.get(a, a), self.stacks.get(b, b)
        left = self._moved(left, -1, -2) if attributes["transA"] else left
        product = op.matmul(ir, left, self._moved(right, -1, -2) if attributes["transB"] else right)
        return op.add(ir, product, self._of_rank(c, 2)) if c else product

    def _moved(self, x: Value, source: int, destination: int) -> Value:
        axes = list(range(len(x.shape)))
        axes.insert(destination % len(x.shape), axes.pop(source))
        return x if axes == sorted(axes) else op.transpose(self.ir, x, axes)


def _shifted(attributes: dict[str, Any]) -> dict[str, Any]:
    """The attributes that name axes, for operands with a new first axis."""
    changed = {"axis": attributes["axis"] + (attributes["axis"] >= 0)} if "axis" in attributes else {}
    return changed | ({"axes": [axis + (axis >= 0) for axis in attributes["axes"]]} if "axes" in attributes else {})
