"""Follows values through a graph, to find where a kernel's small fault can arise and where it would show."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from enum import IntEnum

from popgen.ir.dtypes import FLOAT
from popgen.ir.editing import made_by
from popgen.ir.graph import Graph, Node, Program, Value
from popgen.passes.dead import remove_dead
from popgen.passes.rewriting import Conversion


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SUMS, _CURVES = names("reduce_sum reduce_mean"), names("sigmoid tanh")
_FAULTY = _SUMS | _CURVES | {"where"}
_MOVES = names(
    "identity reshape squeeze unsqueeze transpose expand tile concat split slice pad trilu depth_to_space"
    " space_to_depth gather gather_elements gather_nd compress scatter_elements scatter_nd where cast"
)
# Each result comes from a long sum, whose order decides the sign of a zero, and whose rounding hides a small error.
_MIXES = names(
    "matmul gemm conv conv_transpose attention rnn gru lstm dft det softmax log_softmax reduce_log_sum_exp"
    " batch_normalization instance_normalization layer_normalization"
)
# Equal at both zeros, and never -0.0.
_EVEN = names("abs exp cos cosh acos sigmoid softplus log reduce_l2")
_UNSIGNED = _MIXES | _EVEN
# These give -0.0 only from -0.0.
_SIGN_KEEPERS = _MOVES | names("reduce_sum reduce_mean reduce_max reduce_min top_k max min sqrt relu")
_ORDERS = names("equal less less_or_equal greater greater_or_equal arg_max arg_min top_k")
# Steep near 0 or 1, or undefined past them.
_STEEP = names("log sqrt reciprocal asin acos atanh floor ceil")


def mend_fine_points(program: Program, conversion: Conversion) -> None:
    """The step that applies `fine_points.py`, with the facts that its rules ask about the output of their node."""
    if not any(map(_is_faulty, program.graph.walk())):
        return
    uses = remove_dead(program)
    every = list(program.graph.walk())
    nodes = list(filter(_is_faulty, every))
    gates = {x for node in every if _is_swish(node) for x in node.inputs if uses[x] == 1}
    curves = {node.outputs[0] for node in nodes if node.op in _CURVES} - gates
    facts = _sign_facts(program.graph, [node for node in nodes if node.op not in _CURVES])
    facts["exposed"] = curves and curves & exposures(program.graph).keys()
    if any(facts.values()) or any(node.op in _SUMS and _has_one_term(node) for node in nodes):
        conversion.apply("fine_points", {name: found.__contains__ for name, found in facts.items()})


def _is_faulty(node: Node) -> bool:
    return node.op in _FAULTY or (node.op == "add" and any(map(_is_plus_zero, node.inputs)))


def _is_plus_zero(value: Value | None) -> bool:
    """The optimiser removes an `Add` of such a constant."""
    if value is None or value.data != (0,) or value.dtype.category != FLOAT:
        return False
    return math.copysign(1, value.data[0].real) > 0


def _has_one_term(node: Node) -> bool:
    return all(x.shape[axis] == 1 for x in floats(node.inputs) for axis in node.attributes["axes"])


def _sign_facts(graph: Graph, nodes: list[Node]) -> dict[str, set[Value]]:
    if_true, if_false, dividing = set(), set(), set()
    zeros = SignedZeros(graph) if nodes else None
    for node in nodes:
        (y,) = node.outputs
        if not (zeros and zeros.possible(y)):
            continue
        if node.op != "where" and y in zeros.dividing:
            dividing.add(y)
        elif node.op == "where" and y in zeros.visible:
            for found, branch in zip((if_true, if_false), floats(node.inputs), strict=True):
                found.update([y] if zeros.possible(branch) else [])
    return {"shows_sign_if_true": if_true, "shows_sign_if_false": if_false, "divides_with_sign": dividing}


def floats(values: list[Value | None] | list[Value]) -> list[Value]:
    return [value for value in values if value and value.dtype.category == FLOAT]


def _backwards(graph: Graph) -> Iterator[Node]:
    return reversed(list(graph.walk()))


def _is_algorithm(node: Node) -> bool:
    """Whether this is a loop within one operator, such as a factorisation, whose zeros have no agreed sign."""
    return node.op == "loop" and node.origin >= 0 and all(n.origin == node.origin for n in node.subgraphs()[0].nodes)


def _results(graph: Graph) -> list[Value]:
    """The outputs of a graph, and of the branches and loops that the model itself has."""
    inner = [subgraph for node in graph.walk() if not _is_algorithm(node) for subgraph in node.subgraphs()]
    return [value for one in (graph, *inner) for value in one.outputs]


def _pole(node: Node) -> Value | None:
    """The input that the node divides by, or may take a root of."""
    if node.op == "pow":
        base, exponent = node.inputs
        return None if exponent and exponent.data and min(number.real for number in exponent.data) >= 1 else base
    return node.inputs[-1] if node.op in ("reciprocal", "div") else None


class SignedZeros:
    """Which values of a graph may hold -0.0, and of which that could be told from 0.0."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._unsigned: set[Value] = set()
        for node in graph.walk():
            if not self._may_give(node):
                self._unsigned.update(node.outputs)

    @functools.cached_property
    def visible(self) -> set[Value]:
        """The values whose sign can reach a result or a divisor."""
        return self._reaching(set(_results(self._graph)))

    @functools.cached_property
    def dividing(self) -> set[Value]:
        """The values whose sign can reach a divisor."""
        return self._reaching(set())

    def _reaching(self, found: set[Value]) -> set[Value]:
        for node in _backwards(self._graph):
            if node.op == "loop":
                passes = not _is_algorithm(node)
            else:
                passes = any(map(self.possible, found.intersection(node.outputs)))
            found.update(filter(None, node.inputs if passes else [_pole(node)]))
        return found

    def possible(self, value: Value) -> bool:
        if value.data is not None:
            return any(number == 0 and math.copysign(1, number.real) < 0 for number in value.data)
        return value.dtype.category == FLOAT and value not in self._unsigned

    def _may_give(self, node: Node) -> bool:
        if node.op in _UNSIGNED:
            return False
        inputs = floats(node.inputs)
        if node.op == "add":
            return all(self.possible(x) or _is_plus_zero(x) for x in inputs)
        if node.op == "sub":
            return self.possible(inputs[0]) if inputs else False
        if node.op == "cast" and inputs and inputs[0].dtype.bits > node.outputs[0].dtype.bits:
            return True
        if node.op == "mul" and node.inputs[0] is node.inputs[1]:
            return False
        return node.op not in _SIGN_KEEPERS or any(map(self.possible, inputs))


class Exposure(IntEnum):
    """What becomes of an error that is small beside 1, but not beside the value."""

    HIDDEN = 0
    SHOWN = 1
    MAGNIFIED = 2


def exposures(graph: Graph) -> dict[Value, Exposure]:
    """Values that are not listed are hidden."""
    found = dict.fromkeys(graph.outputs, Exposure.SHOWN)

    def expose(value: Value | None, level: Exposure) -> None:
        if value and level > found.get(value, Exposure.HIDDEN):
            found[value] = level

    nodes = list(_backwards(graph))
    # A second round follows what one iteration of a loop hands to the next.
    for node in nodes * (2 if any(node.op == "loop" for node in nodes) else 1):
        level = max((found.get(value, Exposure.HIDDEN) for value in floats(node.outputs)), default=Exposure.HIDDEN)
        for inner in node.subgraphs():
            for result in inner.outputs:
                expose(result, level)
            for before, carried, after in zip(node.inputs[1:], inner.inputs[2:], inner.outputs[1:], strict=False):
                expose(before, found.get(carried, Exposure.HIDDEN))
                expose(after, found.get(carried, Exposure.HIDDEN))
        if node.op in _MIXES or _is_swish(node):
            continue
        combines = node.op not in _MOVES and sum(value.data is None for value in floats(node.inputs)) > 1
        if level is Exposure.SHOWN and combines:
            level = Exposure.HIDDEN
        for value in node.inputs:
            magnifies = node.op in _STEEP or node.op in _ORDERS or value is _pole(node)
            expose(value, Exposure.MAGNIFIED if magnifies else level)
    return found


def _is_swish(node: Node) -> bool:
    """`x * sigmoid(x)`, which a runtime computes in one kernel."""
    if node.op != "mul":
        return False
    a, b = node.inputs
    return any((gate := made_by(one, "sigmoid")) and gate.inputs[0] is x for x, one in ((a, b), (b, a)))
