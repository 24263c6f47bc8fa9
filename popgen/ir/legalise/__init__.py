"""Rewrites a program into operators that an opset has and that ONNX Runtime's CPU provider computes exactly."""

from __future__ import annotations

from collections.abc import Sequence

from popgen.errors import LoweringError
from popgen.ir.builder import Builder
from popgen.ir.dtypes import BOOL, FLOAT, INTEGER, DType
from popgen.ir.graph import Node, Program, Value
from popgen.ir.legalise.complex_parts import split_complex
from popgen.ir.legalise.expansions import EXPANSIONS, ON_BOOLS, OUR_OWN
from popgen.ir.legalise.fine_points import mend_fine_points
from popgen.ir.legalise.integers import truncated_remainder
from popgen.ir.legalise.kernels import OPSETS, carrier, has_kernel, why_missing
from popgen.ir.legalise.optimiser import STEPS, rounded_halves
from popgen.ir.legalise.site import Site, locating
from popgen.ir.legalise.streams import separate_streams
from popgen.ir.legalise.terms import Term
from popgen.ir.legalise.traps import TRAPS_OF
from popgen.ir.own_operators import OWN_OPERATORS, standard
from popgen.ir.passes.rewrite import rewrite
from popgen.ir.passes.rewriting import Conversion

__all__ = ["OPSETS", "legalise"]


def step(program: Program, conversion: Conversion) -> None:
    legalise(program, conversion.opset)
    if "legalise" in conversion.target.stages:
        conversion.apply("legalise")


def legalise(program: Program, opset: int) -> None:
    """Rewrite `program` in place. Raises a `LoweringError` where no exact equivalent exists."""
    if opset not in OPSETS:
        raise LoweringError(f"the opset is {opset}, but must be from {OPSETS[0]} to {OPSETS[-1]}")
    used = {node.op for node in program.graph.walk()}
    if used & OWN_OPERATORS:
        rewrite(program, locating(standard))
        used = {node.op for node in program.graph.walk()}
    split_complex(program)
    if used & {"random_normal", "random_uniform"}:
        separate_streams(program)

    def rule(ir: Builder, node: Node) -> list[Value] | None:
        found = _replacement(Site(ir, node, opset))
        return None if found is None else [term.value for term in ([found] if isinstance(found, Term) else found)]

    rewrite(program, locating(rule), again=True)
    mend_fine_points(program, opset)


def _replacement(site: Site) -> Term | Sequence[Term] | None:
    """One step towards legal nodes. Whatever it builds comes back here."""
    op, dtype = site.node.op, site.dtype
    if op in OUR_OWN:
        return OUR_OWN[op](site)
    if dtype is None:
        return None
    if op == "mod" and site["fmod"] and dtype.category == INTEGER and site.opset < 28:
        return site.through(truncated_remainder)  # Until then, ONNX allows `fmod` on floats only.
    if dtype is DType.float16 and op in STEPS and (rounded := rounded_halves(site)) is not None:
        return rounded
    if has_kernel(op, dtype, site.opset):
        for trap in TRAPS_OF.get(op, ()):
            if dtype in trap.dtypes and (found := trap.remedy(site)) is not None:
                return found
        return None
    if dtype.category == BOOL and op in ON_BOOLS:
        return site.through(ON_BOOLS[op])
    if dtype.category == FLOAT and dtype.bits == 16 and op != "bitcast":
        return site.computed_in(DType.float32)
    if (wider := carrier(op, dtype, site.opset)) is not None:
        return site.computed_in(wider)
    if op in EXPANSIONS:
        return site.through(EXPANSIONS[op])
    raise LoweringError(why_missing(op, dtype, site.opset))
