"""`quantize=`: finds the weights of products, convolutions and embeddings, and puts quantised ones in their place."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator
from typing import NamedTuple

from popgen.errors import PopgenError
from popgen.generated import op
from popgen.generated.passes.weights import behind, kernel_of, scale_layout, second_factor
from popgen.ir.builder import Builder
from popgen.ir.dtypes import FLOAT, DType
from popgen.ir.graph import Node, Program, Value, Weight
from popgen.passes.dead import remove_dead
from popgen.passes.derived import Nibbles, added, fixed_shape, has_data
from popgen.passes.quantised.balancing import Balance
from popgen.passes.quantised.rounding import Rounded
from popgen.passes.rewrite import read_instead
from popgen.passes.rewriting import Conversion

# A smaller weight would save less than the nodes that dequantise it take.
_FEWEST_ELEMENTS = 1024
_BLOCKS = (16, 32, 64, 128, 256)
# The longest block of a table, and of the last product. A language model loses the most in these.
_FINE_BLOCK = 32


class _Use(NamedTuple):
    """A product sums `weight` along `axis`. A convolution has its output channels there."""

    weight: Value | None
    axis: int
    is_kernel: bool = False


def _uses(program: Program) -> Iterator[_Use]:
    """The uses by products come first, since a tied weight is laid out for its product."""
    for y in (y for node in program.graph.walk() for y in node.outputs):
        if factor := second_factor(y):
            yield _Use(*behind(*factor))
        elif kernel := kernel_of(y):
            yield _Use(kernel[0], kernel[1], is_kernel=True)
    for node in program.graph.walk():
        if node.op == "matmul" and (a := node.inputs[0]):
            yield _Use(*behind(a, len(a.shape) - 1))
        elif _is_lookup(program, node):
            yield _Use(node.inputs[0], 1)


def _is_worth_it(weight: Weight) -> bool:
    value = weight.value
    is_float = value.dtype.category == FLOAT and value.dtype is not DType.float64
    is_matrix = is_float and has_data(weight) and len(value.shape) > 1
    return is_matrix and math.prod(fixed_shape(value)) >= _FEWEST_ELEMENTS


def _is_lookup(program: Program, node: Node) -> bool:
    """A parameter that the model indexes itself, such as a table of biases, is not one."""
    return node.op == "gather" and node.origin >= 0 and "embedding" in program.origins[node.origin].operator


def _block_size(conversion: Conversion) -> int:
    block: int = conversion.options["block_size"]
    if block not in _BLOCKS:
        raise PopgenError(f"The option `block_size` is {block}, but must be one of {', '.join(map(str, _BLOCKS))}.")
    return block


def _fine_weights(program: Program, lookups: list[Node], weights: dict[Value | None, Weight]) -> set[Value | None]:
    products = (node for node in program.graph.walk() if node.op in ("matmul", "gemm"))
    matrices = [one for node in products if (one := behind(node.inputs[1], 0)[0]) in weights]
    return {*matrices[-1:], *(node.inputs[0] for node in lookups)}


def _reader(program: Program, value: Value, use: _Use, rounded: Rounded) -> Callable[[Builder], Value]:
    """Add the parts of a quantised weight. The function dequantises them."""
    grid, axis, block = scale_layout(fixed_shape(value), use.axis, use.is_kernel, rounded.block)
    scale = added(program, f"{value.name}.scale", DType.float32, grid, lambda: rounded.scale().reshape(grid))
    if not rounded.block:
        levels, zero = added(program, f"{value.name}.levels", DType.int8, value.shape, rounded.levels), None
    else:
        levels = added(program, f"{value.name}.levels", DType.uint8, value.shape, rounded.levels, Nibbles)
        zero = added(program, f"{value.name}.zero_point", DType.uint8, grid, rounded.zero_point, Nibbles)
    return lambda ir: op.cast(ir, op.dequantize_linear(ir, levels, scale, zero, axis, block), value.dtype)


def quantise_weights(program: Program, conversion: Conversion) -> None:
    """Nothing is computed until a weight is written."""
    assert conversion.quantisation
    bits, kept = conversion.quantisation.bits, conversion.quantisation.kept
    balance, block = Balance(program, remove_dead(program)), _block_size(conversion)
    weights: dict[Value | None, Weight] = {
        weight.value: weight for name, weight in program.weights.items() if name not in kept and _is_worth_it(weight)
    }
    lookups = [node for node in program.graph.walk() if _is_lookup(program, node)]
    fine = _fine_weights(program, lookups, weights)
    if bits == 4:
        balance.plan(weights, lookups)
    readers: dict[Value, Callable[[Builder], Value]] = {}
    for use in _uses(program):
        if weight := weights.pop(use.weight, None):
            value, weight = weight.value, balance.scaled.get(weight.value, weight)
            if use.is_kernel:
                rounded = Rounded(weight, [axis for axis in range(len(value.shape)) if axis != use.axis])
            else:
                length = None if bits == 8 else min(block, _FINE_BLOCK) if value in fine else block
                rounded = Rounded(weight, [use.axis], length, balance.divisors.get(value))
            readers[value] = _reader(program, value, use, rounded)
    if not readers:
        warnings.warn(
            "`quantize` has changed nothing: no product, convolution or embedding reads a float parameter of at least "
            f"{_FEWEST_ELEMENTS} elements.",
            stacklevel=1,
        )
    balance.apply(readers)
    read_instead(program, readers)
    remove_dead(program)
    if weights:
        names = ", ".join([f"`{weight.value.name}`" for weight in weights.values()][:3] + ["..."] * (len(weights) > 3))
        conversion.notes.append((-1, f"`quantize` finds no product or lookup that reads {names}"))
    if bits == 4 and readers and not conversion.is_legal("dequantize_linear", DType.int4):
        conversion.notes.append((-1, "the target has no dtype of 4 bits, so each level takes a byte"))
