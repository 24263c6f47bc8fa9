"""Folds batch norms and transposes into weights that nothing else uses."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy

from popgen.ir.builder import Builder
from popgen.ir.dtypes import COMPLEX, DType
from popgen.ir.editing import made_by, operands
from popgen.ir.graph import Node, Program, Value
from popgen.passes.derived import Array, Scaled, added, array_of, foldable
from popgen.passes.rewrite import rewrite


def fold_transposes(program: Program, uses: Mapping[Any, int]) -> None:
    """The new weight is called `<name>.transposed`."""
    weights = foldable(program)

    def rule(ir: Builder, node: Node) -> Value | None:
        weight = weights.get(node.inputs[0]) if node.op == "transpose" else None
        if not weight or uses[weight.value] > 1 or weight.value.dtype.category == COMPLEX:
            return None
        (output,), name, order = node.outputs, f"{weight.value.name}.transposed", node.attributes["perm"]
        return added(program, name, output.dtype, output.shape, lambda: array_of(weight).transpose(order))

    if weights:
        rewrite(program, rule)


def fold_batch_norms(program: Program, uses: Mapping[Any, int]) -> None:
    """Fold each into the convolution before it. The new weights are `<name>.folded` and `<name>.folded_bias`."""
    weights = foldable(program)

    def known(value: Value) -> Array | None:
        if value.data is not None:
            return numpy.array(value.data, value.dtype.name)
        return array_of(weights[value]) if value in weights else None

    def rule(ir: Builder, node: Node) -> Value | None:
        if node.op != "batch_normalization" or not (conv := made_by(node.inputs[0], "conv", "conv_transpose")):
            return None
        (x, kernel, *bias), (output,) = operands(conv), node.outputs
        axis = int(conv.op == "conv_transpose")
        if output.dtype not in (DType.float32, DType.float64) or (axis and conv.attributes["group"] > 1):
            return None
        if uses.get(conv.outputs[0]) != 1 or not all(one in weights and uses[one] == 1 for one in (kernel, *bias)):
            return None
        statistics = [array for value in operands(node)[1:] if (array := known(value)) is not None]
        if len(statistics) < 4:
            return None
        scale, shift, mean, variance = statistics

        def gain() -> Array:
            with numpy.errstate(all="ignore"):
                return scale / numpy.sqrt(variance.astype(numpy.float64) + node.attributes["epsilon"])

        def factors() -> Array:
            return gain().astype(kernel.dtype.name).reshape([-1] + [1] * (len(kernel.shape) - axis - 1))

        def new_bias() -> Array:
            before = array_of(weights[bias[0]]).astype(numpy.float64) if bias else 0.0
            return ((before - mean) * gain() + shift).astype(mean.dtype)

        if not numpy.isfinite(gain()).all():
            return None
        name, like, source = f"{kernel.name}.folded", operands(node)[1], weights[kernel]
        scaled = added(program, name, kernel.dtype, kernel.shape, factors, lambda x, by: Scaled(x, source, by))
        shifted = added(program, f"{name}_bias", like.dtype, like.shape, new_bias)
        ir.origin = conv.origin
        return ir.emit(conv.op, [x, scaled, shifted], conv.attributes, [output.dtype], lambda: [output.shape])[0]

    if weights and any(node.op == "batch_normalization" for node in program.graph.walk()):
        rewrite(program, rule)
