"""The passes that take a traced program to one that can be written."""

from __future__ import annotations

from popgen.ir.builder import Builder
from popgen.ir.graph import Node, Program, Value
from popgen.ir.passes.compute_sizes import compute_sizes
from popgen.ir.passes.dead import remove_dead
from popgen.ir.passes.rewrite import rewrite
from popgen.ir.passes.size_operands import fix_size_operands

__all__ = ["prepare"]


def prepare(program: Program, opset: int = 20, check_assumptions: bool = True) -> None:
    """Rewrite `program` in place, once, into standard operators of `opset`."""
    remove_dead(program, check_assumptions)
    fix_size_operands(program)
    rewrite(program, _drop_identity)
    remove_dead(program)
    compute_sizes(program)
    remove_dead(program)


def _drop_identity(ir: Builder, node: Node) -> Value | None:
    return node.inputs[0] if node.op == "identity" else None
