"""The step that gives a graph's quantised weights the form in which they are stored."""

from __future__ import annotations

from popgen.ir.dtypes import DType
from popgen.ir.graph import Program
from popgen.passes.dead import remove_dead
from popgen.passes.rewriting import Conversion

QUANTISING = frozenset({"quantize_linear", "quantize_within", "matmul_integer", "conv_integer"})
OPERATORS = QUANTISING | {"dequantize_linear"}


def quantise(program: Program, conversion: Conversion) -> None:
    if conversion.quantisation:
        from popgen.passes.quantised.choosing import quantise_weights

        quantise_weights(program, conversion)
    has_levels = any(weight.value.dtype is DType.int8 for weight in program.weights.values())
    if not has_levels and not any(node.op in OPERATORS for node in program.graph.walk()):
        return
    from popgen.passes.quantised import folding, narrowing  # Most exports need none of their imports.

    folding.fold_operands(program, OPERATORS)
    folding.drop_zeros(program)
    conversion.apply("quantised")
    remove_dead(program)
    folding.fold_operands(program, OPERATORS)
    if conversion.is_legal("dequantize_linear", DType.int4):
        narrowing.narrow_levels(program)
    folding.hoist_matrices(program)
    if conversion.quantisation:  # A model that came quantised must round as PyTorch does.
        conversion.apply("approximate")
    remove_dead(program)
