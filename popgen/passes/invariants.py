"""Moves out of a loop the work that is the same in each round."""

from __future__ import annotations

import math
from collections.abc import Sequence

from popgen.ir.builder import Builder
from popgen.ir.dtypes import FLOAT
from popgen.ir.editing import size_operands, with_size
from popgen.ir.graph import Graph, Inside, Node, Program
from popgen.ir.sizes import Size, Sym, is_natural
from popgen.passes.rewrite import rewrite

_TOTAL = frozenset(
    "size_tensor transpose cast unsqueeze slice trilu neg abs sign sqrt reciprocal exp log sin cos tanh erf relu "  # noqa: SIM905
    "sigmoid softplus floor ceil round logical_not is_nan is_inf reduce_sum reduce_l2 softmax log_softmax".split()
)
_BROADCASTING = frozenset(
    "add sub mul max min where equal less less_or_equal greater greater_or_equal logical_and logical_or".split()  # noqa: SIM905
)


def hoist_invariants(program: Program) -> None:
    def rule(ir: Builder, node: Node) -> None:
        if node.op == "loop":
            ir.graph.nodes += take_invariants(node.attributes["body"])

    rewrite(program, rule)


def take_invariants(body: Graph) -> list[Node]:
    """Remove such nodes from `body`, and return them. None can fail, since the loop may have no round."""
    inside = Inside(body)
    taken, kept = [], []
    for node in body.nodes:
        varies = any(map(inside.values.__contains__, node.inputs)) or any(x in inside for x in size_operands(node))
        if varies or not never_fails(node):
            kept.append(node)
        else:
            taken.append(node)
            inside.values.difference_update(node.outputs)
    body.nodes = kept
    return taken


def never_fails(node: Node) -> bool:
    """Whether the node runs for all sizes and elements of its inputs."""
    if not all(map(_is_always_defined, size_operands(node))):
        return False
    shapes, given = [value.shape for value in node.inputs if value], node.attributes
    match node.op:
        case "div" | "pow":
            return node.outputs[0].dtype.category >= FLOAT and _broadcast(shapes)
        case "expand":
            return all(map(is_natural, given["shape"])) and _broadcast([*shapes, given["shape"]])
        case "reshape":
            return all(map(is_natural, given["shape"])) and math.prod(shapes[0]) == math.prod(given["shape"])
        case "range":
            return isinstance(given["delta"], int)
        case "concat":
            return len({tuple(with_size(shape, given["axis"] % len(shape), 0)) for shape in shapes}) == 1
        case "matmul":
            return shapes[0][-1] == shapes[1][-2:][0] and _broadcast([shape[:-2] for shape in shapes])
        case "gemm":
            fits = shapes[0][not given["transA"]] == shapes[1][given["transB"]]
            return fits and _broadcast([*shapes[2:], node.outputs[0].shape])
    return node.op in _TOTAL or (node.op in _BROADCASTING and _broadcast(shapes))


def _broadcast(shapes: Sequence[list[Size]]) -> bool:
    axes = range(1, max(map(len, shapes)) + 1)
    return all(len({shape[-axis] for shape in shapes if len(shape) >= axis} - {1}) <= 1 for axis in axes)


def _is_always_defined(size: Sym) -> bool:
    """It divides by no dynamic size, and reads no element, whose stated bounds may hold only where it is read."""
    for atom in map(size.table.atoms.__getitem__, size.table.atoms_in(size)):
        if atom.kind in ("floordiv", "mod") and isinstance(atom.operands[1], Sym):
            return False
        if atom.kind == "symbol" and atom.axis is None and atom.low >= 0 and atom.source.node:
            return False
    return True
