"""Turns each complex value into a real one with a last axis of 2. The formulas are in `targets/core/complex/`."""

from __future__ import annotations

from popgen.generated.passes.constants import from_parts
from popgen.generated.prelude import real_type
from popgen.ir.builder import Builder
from popgen.ir.dtypes import COMPLEX
from popgen.ir.graph import Node, Program, Value
from popgen.passes.rewrite import rewrite
from popgen.passes.rewriting import Conversion


def split_complex(program: Program, conversion: Conversion) -> None:
    """Inputs, outputs and weights become pairs too."""
    if not _complex_values(program):
        return
    rewrite(program, _split_constants)
    conversion.apply("complex")
    for weight in program.weights.values():
        if weight.value.dtype.category == COMPLEX and weight.array is not None:
            weight.array = weight.array[..., None].view(weight.array.real.dtype)
    for value in _complex_values(program):
        value.dtype, value.shape = real_type(value.dtype), [*value.shape, 2]
        if value.data is not None:
            value.data = tuple(part for number in value.data for part in (number.real, number.imag))
    conversion.apply("pairs")


def _complex_values(program: Program) -> set[Value]:
    values = [*program.graph.inputs, *program.graph.outputs, *(weight.value for weight in program.weights.values())]
    for node in program.graph.walk():
        values += filter(None, node.inputs + node.outputs)
        for graph in node.subgraphs():
            values += graph.inputs + graph.outputs
    return {value for value in values if value.dtype.category == COMPLEX}


def _split_constants(ir: Builder, node: Node) -> None:
    for position, z in enumerate(node.inputs):
        if z and z.data is not None and z.dtype.category == COMPLEX:
            node.inputs[position] = from_parts(ir, z)
