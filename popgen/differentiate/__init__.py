"""Reverse-mode differentiation of a program, by the rules of `op_specs/gradients/`."""

from __future__ import annotations

from collections.abc import Sequence

from popgen.differentiate.reverse import Reverse, influences, reads
from popgen.errors import PopgenError
from popgen.generated.runtime.fitting import filled
from popgen.ir.builder import Builder
from popgen.ir.dtypes import FLOAT
from popgen.ir.graph import Node, Program, Value
from popgen.passes.rewrite import rewrite

__all__ = ["gradients", "influences", "reads", "remove_gradient_marks"]


def gradients(
    ir: Builder, loss: Value, sources: Sequence[Value], seed: Value | None = None, packages: Sequence[str] = ()
) -> list[Value]:
    """Build the gradient of `loss`, a value of the open graph, for each of `sources`; zeros where it has no effect.

    Without `seed`, which is the gradient of `loss` itself, that must be one real number.
    """
    if seed is None:
        if loss.dtype.category != FLOAT or any(size != 1 for size in loss.shape):
            raise PopgenError(f"The loss must be one floating-point number, not {loss.dtype}{loss.shape}.")
        seed = filled(ir, loss, 1)
    for source in sources:
        if source.dtype.category < FLOAT:
            raise PopgenError(f"`{source.name or source}` is {source.dtype}, so it has no gradient.")
    origin = ir.origin
    try:
        return Reverse(ir, packages).gradients(list(ir.graph.nodes), [(loss, seed)], sources)
    finally:
        ir.origin = origin


def remove_gradient_marks(program: Program) -> None:
    """Drop the subgraphs that lowerings recorded for their own gradients."""

    def unmarked(ir: Builder, node: Node) -> list[Value] | None:
        return [x for x in node.inputs[: len(node.outputs)] if x] if node.op == "custom_gradient" else None

    rewrite(program, unmarked)
