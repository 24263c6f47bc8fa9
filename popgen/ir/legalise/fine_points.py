"""Mends the faults of `Where`, sums, `Sigmoid` and `Tanh` where they show. They are too common to mend everywhere."""

from __future__ import annotations

import functools
from collections.abc import Callable

from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from popgen.ir.graph import Node, Program, Value
from popgen.ir.legalise import flow, functions
from popgen.ir.legalise.kernels import SINGLE
from popgen.ir.legalise.site import Site
from popgen.ir.legalise.terms import Term
from popgen.ir.passes.dead import remove_dead
from popgen.ir.passes.rewrite import rewrite

_SUMS = ("reduce_sum", "reduce_mean")


def mend_fine_points(program: Program, opset: int) -> None:
    """`program` is otherwise legal, and so is all that this builds."""
    if not any(node.op in ("where", "sigmoid", "tanh", *_SUMS) for node in program.graph.walk()):
        return
    remove_dead(program)
    zeros, exposed = flow.SignedZeros(program.graph), flow.exposures(program.graph)
    remedies: dict[Node, Callable[[Site], Term]] = {}
    for node in program.graph.walk():
        if node.op == "where" and node.outputs[0] in zeros.visible and zeros.possible(node.outputs[0]):
            signed = [value is not None and zeros.possible(value) for value in node.inputs[1:]]
            remedies[node] = functools.partial(_signed_choice, signed=signed)
        elif node.op in ("sigmoid", "tanh") and node.outputs[0] in exposed and node.outputs[0].dtype in SINGLE:
            remedies[node] = _bounded_curve
        elif node.op in _SUMS and zeros.possible(total := node.outputs[0]) and total in zeros.dividing:
            remedies[node] = _sum_from_zero
        elif node.op in _SUMS and (x := node.inputs[0]) and all(x.shape[axis] == 1 for axis in node.attributes["axes"]):
            remedies[node] = _single_term

    def rule(ir: Builder, node: Node) -> Value | None:
        return remedies[node](Site(ir, node, opset)).value if node in remedies else None

    if remedies:
        rewrite(program, rule)


def _single_term(site: Site) -> Term:
    return site.x if site["keepdims"] else site.x.squeeze(site["axes"])


def _sum_from_zero(site: Site) -> Term:
    """The kernel starts at the first term, so -0.0 stays. The optimiser would remove an added zero."""
    zero = site.x.filled(0)
    total: Term = zero - (zero - site.native())
    return total


def _bounded_curve(site: Site) -> Term:
    """Both kernels are rational functions that overshoot 1, and `Sigmoid` is off by 1e-7 even where it is smaller."""
    if site.node.op == "tanh":
        return site.native().clip(-1, 1)
    return functions.sigmoid(site.x.cast(DType.float32)).cast(site.x.dtype)


def _signed_choice(site: Site, signed: list[bool]) -> Term:
    """`Where` loses a -0.0 of its true branch, and one of its false branch if only the true branch is full size.

    `signed` says which branches may hold one. The optimiser swaps the branches to save a `Not`, so `Xor` negates.
    """
    condition, a, b = site.inputs
    while (source := condition.value.node) and source.op in ("logical_not", "identity"):
        condition = Term(site.ir, source.inputs[0])
        if source.op == "logical_not":
            a, b, signed = b, a, signed[::-1]
    shape = site.node.outputs[0].shape
    if not signed[0] and (not a.rank or shape in (condition.shape, b.shape)):
        chosen: Term = condition.where(a, b)
    elif not signed[1] and (not b.rank or shape in (condition.shape, a.shape)):
        chosen = (condition ^ True).where(b, a)
    else:
        chosen = (condition ^ True).where(1, a) * condition.where(1, b)
    return chosen
