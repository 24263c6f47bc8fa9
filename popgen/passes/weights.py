"""Folds batch norms and transposes into weights that nothing else uses."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy

from popgen.ir.builder import Builder
from popgen.ir.dtypes import COMPLEX, DType
from popgen.ir.editing import made_by, operands
from popgen.ir.graph import Node, Program, Value, Weight
from popgen.passes.derived import Array, Scaled, added, array_of, foldable
from popgen.passes.rewrite import rewrite


def _transposed(weight: Weight, order: list[int]) -> Array:
    return array_of(weight).transpose(order)


def fold_transposes(program: Program, uses: Mapping[Any, int]) -> None:
    """The new weight is called `<name>.transposed`."""
    weights = foldable(program)

    def rule(ir: Builder, node: Node) -> Value | None:
        weight = weights.get(node.inputs[0]) if node.op == "transpose" else None
        if not weight or uses[weight.value] > 1 or weight.value.dtype.category == COMPLEX:
            return None
        output, compute = node.outputs[0], partial(_transposed, weight, node.attributes["perm"])
        return added(program, f"{weight.value.name}.transposed", output.dtype, output.shape, compute)

    if weights:
        rewrite(program, rule)


def _gain(scale: Array, variance: Array, epsilon: float) -> Array:
    with numpy.errstate(all="ignore"):
        gain: Array = scale / numpy.sqrt(variance.astype(numpy.float64) + epsilon)
    return gain


def _factors(kernel: Value, gain: Callable[[], Array], axis: int) -> Array:
    return gain().astype(kernel.dtype.name).reshape([-1] + [1] * (len(kernel.shape) - axis - 1))


def _shifted(bias: Weight | None, gain: Callable[[], Array], mean: Array, shift: Array) -> Array:
    before = array_of(bias).astype(numpy.float64) if bias else 0.0
    shifted: Array = ((before - mean) * gain() + shift).astype(mean.dtype)
    return shifted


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
        gain = partial(_gain, scale, variance, node.attributes["epsilon"])
        if not numpy.isfinite(gain()).all():
            return None

        def times(value: Value, factors: Callable[[], Array]) -> Scaled:
            return Scaled(value, weights[kernel], factors)

        factors = partial(_factors, kernel, gain, axis)
        scaled = added(program, f"{kernel.name}.folded", kernel.dtype, kernel.shape, factors, times)
        like, compute = operands(node)[1], partial(_shifted, weights[bias[0]] if bias else None, gain, mean, shift)
        shifted = added(program, f"{kernel.name}.folded_bias", like.dtype, like.shape, compute)
        ir.origin = conv.origin
        return ir.emit(conv.op, [x, scaled, shifted], conv.attributes, [output.dtype], lambda: [output.shape])[0]

    if weights and any(node.op == "batch_normalization" for node in program.graph.walk()):
        rewrite(program, rule)
