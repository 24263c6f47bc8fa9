"""Stores weights as the fused kernels read them."""

from __future__ import annotations

from popgen.ir.graph import Program
from popgen.passes.dead import remove_dead
from popgen.passes.rewriting import Conversion
from popgen.passes.weights import fold_concats


def join_weights(program: Program, conversion: Conversion) -> None:
    if "fold_transposes" not in conversion.skip:
        fold_concats(program, remove_dead(program))
