"""`quantize=`: finds the weights of products, convolutions and embeddings, and puts quantised ones in their place."""

from __future__ import annotations

import math
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from popgen.generated import op
from popgen.ir.builder import Builder
from popgen.ir.dtypes import FLOAT, DType
from popgen.ir.graph import Node, Program, Value, Weight
from popgen.passes.dead import remove_dead
from popgen.passes.derived import has_data
from popgen.passes.quantised.rounding import BLOCK, Rounded
from popgen.passes.quantised.stored import Nibbles, added, read_instead
from popgen.passes.rewrite import rewrite
from popgen.passes.rewriting import Conversion

# A smaller weight would save less than the nodes that dequantise it take.
_FEWEST_ELEMENTS = 1024
# With fewer rows, the spread of a column is mostly chance.
_FEWEST_ROWS = 64


class _Use(NamedTuple):
    """A product sums `weight` along `axis`. A convolution has its output channels there."""

    weight: Value | None
    axis: int
    is_kernel: bool = False


def _behind(value: Value | None, axis: int) -> _Use:
    """The weight that a matrix is taken from, and where `axis` lies in that."""
    while value and (node := value.node):
        if node.op == "transpose":
            axis = node.attributes["perm"][axis]
        elif node.op == "gather" and node.attributes["axis"] == 0 and axis >= len((indices := _indices(node)).shape):
            axis += 1 - len(indices.shape)
        elif node.op not in ("cast", "identity", "slice", "split"):
            break
        value = node.inputs[0]
    return _Use(value, axis)


def _indices(gather: Node) -> Value:
    assert gather.inputs[1]
    return gather.inputs[1]


def _uses(program: Program) -> Iterator[_Use]:
    """Those of products come first, since a tied weight is laid out for its product."""
    nodes = list(program.graph.walk())
    for node in nodes:
        if node.op == "gemm":
            yield _behind(node.inputs[1], int(node.attributes["transB"]))
        elif node.op == "matmul" and (b := node.inputs[1]) and len(b.shape) > 1:
            yield _behind(b, len(b.shape) - 2)
        elif node.op in ("conv", "conv_transpose"):
            yield _Use(node.inputs[1], int(node.op == "conv_transpose"), is_kernel=True)
    for node in nodes:
        if node.op == "matmul" and (a := node.inputs[0]):
            yield _behind(a, len(a.shape) - 1)
        elif _is_lookup(program, node):
            yield _Use(node.inputs[0], 1)


def _is_worth_it(weight: Weight) -> bool:
    value: Any = weight.value
    is_float = value.dtype.category == FLOAT and value.dtype is not DType.float64
    return is_float and has_data(weight) and len(value.shape) > 1 and math.prod(value.shape) >= _FEWEST_ELEMENTS


def _is_lookup(program: Program, node: Node) -> bool:
    return node.op == "gather" and node.origin >= 0 and "embedding" in program.origins[node.origin].operator


def _sole_products(program: Program, uses: Mapping[Any, int]) -> dict[Value | None, list[Node]]:
    """For each matrix that nothing else reads: the product that it is the second operand of, and its lookups."""
    nodes = list(program.graph.walk())
    lookups: dict[Value | None, list[Node]] = defaultdict(list)
    found: dict[Value | None, list[Node]] = {}
    for node in (node for node in nodes if _is_lookup(program, node)):
        lookups[node.inputs[0]].append(node)
    for node in nodes:
        if node.op == "matmul" or (node.op == "gemm" and not node.attributes["transA"]):
            value, axis = node.inputs[1], int(node.attributes.get("transB", 0))
            while value and uses[value] == 1 and value.node and value.node.op in ("transpose", "identity", "cast"):
                value = value.node.inputs[0]
            # The gains of a table must lie along its rows.
            rows = lookups[value] if value and len(value.shape) == 2 and _behind(node.inputs[1], axis).axis == 1 else []
            if value and len(value.shape) == 2 and uses[value] == 1 + len(rows):
                found[value] = [node, *rows]
    return found


def _apply_gains(program: Program, gains: Mapping[Node, Value]) -> None:
    def rule(ir: Builder, node: Node) -> Value | None:
        if node not in gains or not (first := node.inputs[0]):
            return None
        gain = op.cast(ir, gains[node], first.dtype)
        if node.op == "gather":
            rows: Value = op.mul(ir, op.gather(ir, first, _indices(node), 0), gain)
            return rows
        node.inputs = [op.mul(ir, first, gain), *node.inputs[1:]]
        return None

    rewrite(program, rule)


def _rounded(weight: Weight, use: _Use, bits: int, has_one_product: bool) -> Rounded:
    rank = len(weight.value.shape)
    if use.is_kernel:
        return Rounded(weight, 8, [axis for axis in range(rank) if axis != use.axis])
    shape: Any = weight.value.shape
    return Rounded(weight, bits, [use.axis], bits == 4 and has_one_product and shape[1 - use.axis] >= _FEWEST_ROWS)


def _reader(program: Program, value: Value, use: _Use, rounded: Rounded) -> Callable[[Builder], Value]:
    """Add the parts of a quantised weight. The function dequantises them."""
    shape: Any = value.shape
    if use.is_kernel or (rounded.bits == 8 and len(shape) == 2):
        axis = use.axis if use.is_kernel else 1 - use.axis
        block, grid = None, [shape[axis]]
    else:
        axis, block = use.axis, BLOCK if rounded.bits == 4 else shape[use.axis]
        grid = [-(-size // block) if one == axis else size for one, size in enumerate(shape)]
    scale = added(program, f"{value.name}.scale", DType.float32, grid, lambda: rounded.scale().reshape(grid))
    if rounded.bits == 8:
        levels, zero = added(program, f"{value.name}.levels", DType.int8, shape, rounded.levels), None
    else:
        levels = added(program, f"{value.name}.levels", DType.uint8, shape, rounded.levels, Nibbles)
        zero = added(program, f"{value.name}.zero_point", DType.uint8, grid, rounded.zero_point, Nibbles)
    return lambda ir: op.cast(ir, op.dequantize_linear(ir, levels, scale, zero, axis, block), value.dtype)


def quantise_weights(program: Program, conversion: Conversion) -> None:
    """Nothing is computed until a weight is written."""
    assert conversion.quantisation
    bits, kept = conversion.quantisation
    products = _sole_products(program, remove_dead(program))
    gains: dict[Node, Value] = {}
    weights: dict[Value | None, Weight] = {
        weight.value: weight for name, weight in program.weights.items() if name not in kept and _is_worth_it(weight)
    }
    readers: dict[Value, Callable[[Builder], Value]] = {}
    for use in _uses(program):
        if weight := weights.pop(use.weight, None):
            value, rounded = weight.value, _rounded(weight, use, bits, weight.value in products)
            readers[value] = _reader(program, value, use, rounded)
            if rounded.balanced:
                shape = [value.shape[use.axis]]
                gain = added(program, f"{value.name}.gains", DType.float32, shape, rounded.gains)
                gains |= dict.fromkeys(products[value], gain)
    if not readers:
        warnings.warn(
            "`quantize` has changed nothing: no product, convolution or embedding reads a float parameter of at least "
            f"{_FEWEST_ELEMENTS} elements.",
            stacklevel=1,
        )
    _apply_gains(program, gains)
    read_instead(program, readers)
    remove_dead(program)
    if weights:
        names = ", ".join([f"`{weight.value.name}`" for weight in weights.values()][:3] + ["..."] * (len(weights) > 3))
        conversion.notes.append((-1, f"`quantize` finds no product or lookup that reads {names}"))
    if bits == 4 and readers and not conversion.is_legal("dequantize_linear", DType.int4):
        conversion.notes.append((-1, "the target has no dtype of 4 bits, so each level takes a byte"))
