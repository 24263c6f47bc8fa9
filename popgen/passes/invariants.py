"""Moves out of a loop the work that is the same in each round."""

from __future__ import annotations

from popgen.generated.passes.flow import always_computed
from popgen.generated.traits import TOTAL
from popgen.ir.builder import Builder
from popgen.ir.editing import size_operands
from popgen.ir.graph import Graph, Inside, Node, Program
from popgen.ir.sizes import Sym
from popgen.passes.rewrite import rewrite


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
    is_defined = bool(node.outputs) and all(map(_is_always_defined, size_operands(node)))
    return is_defined and always_computed(node.outputs[0], node.op in TOTAL)


def _is_always_defined(size: Sym) -> bool:
    """It divides by no dynamic size, and reads no element, whose stated bounds may hold only where it is read."""
    for atom in map(size.table.atoms.__getitem__, size.table.atoms_in(size)):
        if atom.kind in ("floordiv", "mod") and isinstance(atom.operands[1], Sym):
            return False
        if atom.kind == "symbol" and atom.axis is None and atom.low >= 0 and atom.source.node:
            return False
    return True
