"""Stores the operands of quantised operators as those read them, since runtimes fuse only what they find stored."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import partial
from typing import Any, NamedTuple

import numpy

from popgen.generated import op
from popgen.ir.builder import Builder
from popgen.ir.dtypes import COMPLEX, FLOAT, INTEGER, DType
from popgen.ir.graph import Node, Program, Value
from popgen.ir.sizes import Sym
from popgen.passes.dead import remove_dead
from popgen.passes.derived import Array, Derived, array_of
from popgen.passes.quantised.stored import Nibbles, added, foldable, read_instead
from popgen.passes.rewrite import rewrite


class _Known(NamedTuple):
    """A value that is computed from stored tensors alone. `name` is that of the first."""

    compute: Callable[[], Array]
    name: str
    is_nibbles: bool = False


def _reshape(node: Node, x: Array) -> Array:
    shape: Any = node.outputs[0].shape
    return x.reshape(shape)


def _cast(node: Node, x: Array) -> Array:
    if node.inputs[0] and node.inputs[0].dtype is DType.bfloat16:
        x = (x.astype(numpy.uint32) << 16).view(numpy.float32)
    return x.astype(node.outputs[0].dtype.name)


def _slice(node: Node, x: Array) -> Array:
    index = [slice(None)] * x.ndim
    for start, end, axis in zip(*(node.attributes[name] for name in ("starts", "ends", "axes")), strict=True):
        index[axis] = slice(start, end)
    return x[tuple(index)]


def _quantize_within(node: Node, x: Array, scale: Array, zero: Array) -> Array:
    given = node.attributes
    shape = [-1 if scale.ndim and axis == given["axis"] % x.ndim else 1 for axis in range(x.ndim)]
    with numpy.errstate(all="ignore"):
        levels = numpy.rint(x * numpy.reciprocal(scale).reshape(shape)) + zero.astype(numpy.float32).reshape(shape)
    clamped: Array = numpy.fmin(numpy.fmax(levels, given["low"], dtype=numpy.float64), given["high"])
    return clamped.astype(zero.dtype)


_MOVES: dict[str, Callable[..., Array]] = {
    **dict.fromkeys(("identity", "reshape", "squeeze", "unsqueeze"), _reshape),
    "transpose": lambda node, x: x.transpose(node.attributes["perm"]),
    "slice": _slice,
}
_FUNCTIONS: dict[str, Callable[..., Array]] = _MOVES | {"cast": _cast, "quantize_within": _quantize_within}


def _has_function(node: Node) -> bool:
    if node.op not in _FUNCTIONS or not node.inputs[0]:
        return False
    source, result, given = node.inputs[0].dtype, node.outputs[0].dtype, node.attributes
    if node.op == "cast":
        truncates = source.category == FLOAT and result.category == INTEGER
        return not truncates and result is not DType.bfloat16 and COMPLEX not in (source.category, result.category)
    sizes = [*node.outputs[0].shape, *given.get("starts", ()), *given.get("ends", ())]
    return not any(isinstance(size, Sym) for size in sizes) and set(given.get("steps") or ()) <= {1}


def _applied(node: Node, operands: list[_Known]) -> Array:
    return numpy.asarray(_FUNCTIONS[node.op](node, *(operand.compute() for operand in operands)))


def _elements(value: Value) -> Array:
    shape: Any = value.shape
    return numpy.array(value.data, value.dtype.name).reshape(shape)


def _known_values(program: Program) -> dict[Value | None, _Known]:
    known = {
        value: _Known(partial(array_of, weight), weight.value.name, isinstance(weight, Nibbles))
        for value, weight in foldable(program).items()
    }
    for node in filter(_has_function, program.graph.walk()):
        for value in node.inputs:
            if value and value.data is not None and value.dtype not in (DType.bfloat16, DType.uint64):
                known[value] = _Known(partial(_elements, value), "constant")
        if all(value in known for value in node.inputs):
            first, *_ = operands = [known[value] for value in node.inputs]
            is_nibbles = first.is_nibbles and node.op in _MOVES
            known[node.outputs[0]] = _Known(partial(_applied, node, operands), first.name, is_nibbles)
    return known


def fold_operands(program: Program, operators: Collection[str]) -> None:
    """A transposed weight is called `<name>.transposed`, and any other new one `<name>.folded`."""
    known = _known_values(program)
    readers = [node for node in program.graph.walk() if node.op in operators]
    # What is quantised in each run needs no copy, and what is not goes with its node.
    wanted = {value for node in readers for value in node.inputs[node.op.startswith("quantize") :] if value in known}
    originals: dict[Value, Callable[[Builder], Value]] = {}

    def rule(ir: Builder, node: Node) -> Value | None:
        if not node.outputs or (output := node.outputs[0]) not in wanted:
            return None
        compute, name, is_nibbles = known[output]
        if not output.shape:
            return ir.constant([compute().item()], output.dtype, [])
        name += ".transposed" if node.op == "transpose" else ".folded"
        folded = added(program, name, output.dtype, output.shape, compute, Nibbles if is_nibbles else Derived)
        if node.op == "transpose" and (source := node.inputs[0]) and not source.node and source.data is None:
            back = numpy.argsort(node.attributes["perm"]).tolist()
            originals[source] = partial(op.transpose, x=folded, perm=back)
        return folded

    rewrite(program, rule)
    remove_dead(program)
    read_instead(program, originals)  # A tied weight is stored once.


def drop_zeros(program: Program) -> None:
    """Leave out the zero points of a stored tensor where all are 0."""
    weights = foldable(program)
    for node in program.graph.walk():
        if node.op == "dequantize_linear" and node.inputs[0] in weights and (zero := node.inputs[2]):
            if zero.data is not None:
                node.inputs[2] = zero if any(zero.data) else None
            elif zero in weights and not isinstance(weights[zero], Nibbles) and not array_of(weights[zero]).any():
                node.inputs[2] = None


def hoist_matrices(program: Program) -> None:
    """Dequantise the weights of a subgraph's products before it, once.

    ONNX Runtime also fails to load a subgraph in which it fuses a weight of the graph around it.
    """
    weights = {weight.value for weight in program.weights.values()}
    nodes = list(program.graph.walk())
    factors = {node.inputs[1] for node in nodes if node.op in ("matmul", "gemm")}

    def is_matrix(node: Node) -> bool:
        is_stored = all(value is None or value in weights or value.data is not None for value in node.inputs)
        return node.op == "dequantize_linear" and is_stored and node.outputs[0] in factors

    for graph in (graph for node in nodes for graph in node.subgraphs()):
        program.graph.nodes[:0] = filter(is_matrix, graph.nodes)
        graph.nodes = [node for node in graph.nodes if not is_matrix(node)]
