"""Turns each complex value into a real one with a last axis of 2."""

from __future__ import annotations

import itertools
from typing import Any

from popgen.errors import LoweringError
from popgen.ir.builder import Builder
from popgen.ir.dtypes import COMPLEX, DType, real_type
from popgen.ir.graph import Node, Program, Value
from popgen.ir.legalise.complex_formulas import FORMULAS, Parts
from popgen.ir.legalise.site import locating
from popgen.ir.legalise.terms import Term, build
from popgen.ir.passes.rewrite import rewrite

# Each part of the output comes from that part of the inputs.
_LINEAR = {
    *("add", "sub", "neg", "where", "reduce_sum", "reduce_mean", "cum_sum", "identity", "stop_gradient"),
    *("reshape", "squeeze", "unsqueeze", "transpose", "expand", "tile", "concat", "split", "slice", "pad", "trilu"),
    *("gather", "gather_elements", "gather_nd", "scatter_elements", "scatter_nd", "compress", "col2im"),
}


def split_complex(program: Program) -> None:
    """Inputs, outputs and weights become pairs too."""
    nodes = list(program.graph.walk())
    graphs = [program.graph, *(graph for node in nodes for graph in node.subgraphs())]
    values = itertools.chain(
        (value for node in nodes for value in node.inputs + node.outputs),
        (value for graph in graphs for value in graph.inputs + graph.outputs),
        (weight.value for weight in program.weights.values()),
    )
    complexes = {value for value in values if value and value.dtype.category == COMPLEX}
    if not complexes:
        return
    for weight in program.weights.values():
        if weight.value in complexes and weight.array is not None:
            weight.array = weight.array[..., None].view(weight.array.real.dtype)
    flags = {node: [value in complexes for value in node.inputs + node.outputs] for node in nodes}
    for value in complexes:
        value.dtype, value.shape = real_type(value.dtype), [*value.shape, 2]
        if value.data is not None:
            value.data = tuple(part for number in value.data for part in (number.real, number.imag))
    rewrite(program, locating(_Splitter({node: row for node, row in flags.items() if any(row)}).rule))


class _Splitter:
    """Computes on parts. A pair is built after each node, but is dead where the next takes the parts again."""

    def __init__(self, flags: dict[Node, list[bool]]) -> None:
        self._flags = flags  # Which of a node's inputs, then outputs, were complex.
        self._parts: dict[Value, Parts] = {}

    def rule(self, ir: Builder, node: Node) -> list[Value] | None:
        flags = self._flags.get(node)
        if flags is None or node.op in ("loop", "if"):
            return None
        if node.op in ("view_as_real", "view_as_complex"):
            return [value for value in node.inputs if value]
        pairs = zip(node.inputs, flags, strict=False)
        inputs = [value and (self._split(ir, value) if flag else Term(ir, value)) for value, flag in pairs]
        results = _computed(ir, node, inputs, flags[-1])
        return [result.value if isinstance(result, Term) else self._joined(result) for result in results]

    def _split(self, ir: Builder, pair: Value) -> Parts:
        if pair in self._parts:
            return self._parts[pair]
        if pair.data is not None:
            return [Term(ir, ir.constant(pair.data[i::2], pair.dtype, pair.shape[:-1])) for i in range(2)]
        return [Term(ir, pair).gather(i, -1) for i in range(2)]

    def _joined(self, parts: Parts) -> Value:
        pair = parts[0].unsqueeze([-1]).joined(parts[1].unsqueeze([-1]), axis=-1).value
        if pair.node is not None:
            self._parts[pair] = parts
        return pair


def _computed(ir: Builder, node: Node, inputs: list[Any], gives_complex: bool) -> list[Parts | Term]:
    if node.op in FORMULAS:
        return [FORMULAS[node.op](*inputs, **node.attributes)]
    if node.op == "cast":
        return [_cast(inputs[0], node.outputs[0].dtype, gives_complex)]
    if node.op == "shape":
        return [build(ir, "shape", inputs[0][0], **node.attributes)]
    reduction = node.attributes.get("reduction", "none")
    if node.op not in _LINEAR or reduction not in ("none", "add"):
        kind = "" if reduction == "none" else f" with the reduction {reduction}"
        raise LoweringError(f"`{node.op}`{kind} cannot be computed on complex numbers.")
    shapes = [output.shape[:-1] for output in node.outputs]
    halves = []
    for i in range(2):
        terms = [item if item is None or isinstance(item, Term) else item[i] for item in inputs]
        values = [None if term is None else term.value for term in terms]
        halves.append(ir.emit(node.op, values, dict(node.attributes), [node.outputs[0].dtype], lambda: shapes))
    return [(Term(ir, real), Term(ir, imag)) for real, imag in zip(*halves, strict=True)]


def _cast(x: Parts | Term, dtype: DType, gives_complex: bool) -> Parts | Term:
    if isinstance(x, Term):
        return x.cast(dtype), x.filled(0, x.shape, dtype)
    if gives_complex:
        return [part.cast(dtype) for part in x]
    return x[0].cast(dtype) | x[1].cast(dtype) if dtype is DType.bool else x[0].cast(dtype)
