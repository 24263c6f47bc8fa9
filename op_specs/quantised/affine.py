"""torchao's operators, which give each block of a tensor its own scale and zero point."""

from math import prod

from popgen.api import DType, Scalar, Size, Tensor, require, spec
from popgen.helpers import clong, is_integer, promote_types, provably
from popgen.operatorfactory import op

from ..aten.tensors import flat, full_like, largest_integer, tiny
from .levels import dequantised, extremes, least_integer, nearest_levels, number, quantised, require_levels, single

GRID = "Tensor input, SymInt[] block_size, Tensor scale, Tensor? zero_point"
RANGE = "Scalar? quant_min=None, Scalar? quant_max=None"


def level_range(low: Scalar | None, high: Scalar | None, dtype: DType) -> tuple[int, int]:
    first = least_integer(dtype) if low is None else clong(low)
    last = largest_integer(dtype) if high is None else clong(high)
    require_levels(first, last, dtype)
    return first, last


def counts_of(x: Tensor, block: list[Size]) -> list[Size]:
    """How many blocks lie along each axis."""
    require(len(block) == x.rank, f"the block {block} does not have the {x.rank} axes of the tensor")
    return [1 if provably(b == n) else n // b for n, b in zip(x.shape, block)]


def unfolded(x: Tensor, counts: list[Size], block: list[Size]) -> Tensor:
    """`x` with two axes for each of its own: that of the blocks, and that within one."""
    return op.reshape(x, [counts[i // 2] if i % 2 == 0 else block[i // 2] for i in range(2 * len(counts))])


def beside_blocks(grid: Tensor, counts: list[Size]) -> Tensor:
    return unfolded(grid, counts, [1 for count in counts])


def divided_axes(counts: list[Size]) -> list[int]:
    return [axis for axis, count in enumerate(counts) if not provably(count == 1)]


def blocks_are_rows(counts: list[Size], block: list[Size]) -> bool:
    """Whether each block is one run in memory."""
    last = max([0] + divided_axes(counts))
    return all([provably(size == 1) for size in block[:last]])


@spec("torchao::quantize_affine", schema=f"({GRID}, ScalarType output_dtype, {RANGE}) -> Tensor")
def quantise_blocks(x, block, scale, zero, dtype, quant_min, quant_max):
    require(zero is not None, "the zero point is missing")
    low, high = level_range(quant_min, quant_max, dtype)
    counts = counts_of(x, block)
    wide = promote_types(x.dtype, scale.dtype)
    if scale.dtype == DType.float32 and is_integer(zero) and blocks_are_rows(counts, block):
        if not divided_axes(counts):
            return quantised(x, number(scale), number(zero), low, high, dtype)
        rows = op.reshape(x, [prod(counts), prod(block)])
        return op.reshape(quantised(rows, flat(scale), flat(zero), low, high, dtype, 0), x.shape)
    blocks = unfolded(op.cast(x, wide), counts, block)
    levels = nearest_levels(blocks, beside_blocks(scale, counts), beside_blocks(zero, counts))
    return op.reshape(op.cast(op.clip(levels, low, high), dtype), x.shape)


@spec(
    "torchao::dequantize_affine",
    schema=f"({GRID}, ScalarType input_dtype, {RANGE}, ScalarType output_dtype=6) -> Tensor",
)
def dequantise_blocks(x, block, scale, zero, dtype, low, high, out):
    counts = counts_of(x, block)
    divided = divided_axes(counts)
    grouped = [axis for axis, size in enumerate(block) if not provably(size == 1)]
    if x.dtype.bits == 8 and (zero is None or is_integer(zero)):
        if not divided:
            return op.cast(dequantised(x, number(scale), None if zero is None else number(zero)), out)
        if len(divided) == 1 and divided[0] not in grouped:
            return op.cast(dequantised(x, flat(scale), None if zero is None else flat(zero), divided[0]), out)
        if len(grouped) == 1 and grouped[0] in divided:
            zeros = None if zero is None else op.reshape(op.cast(zero, x.dtype), counts)
            scales = op.reshape(single(scale), counts)
            return op.cast(op.dequantize_linear(x, scales, zeros, grouped[0], clong(block[grouped[0]])), out)
    steps = unfolded(op.cast(x, out), counts, block)
    if zero is not None:
        steps = steps - beside_blocks(op.cast(zero, out), counts)
    wide = promote_types(out, scale.dtype)
    return op.reshape(op.cast(op.cast(steps, wide) * beside_blocks(op.cast(scale, wide), counts), out), x.shape)


@spec(
    "torchao::choose_qparams_affine",
    schema=f"(Tensor? input, str mapping_type, SymInt[] block_size, ScalarType target_dtype, {RANGE}, float? eps=None, "
    "ScalarType? scale_dtype=None, ScalarType? zero_point_dtype=None, bool keepdim=False) -> (Tensor, Tensor)",
)
def choose_block_grids(x, mapping, block, dtype, quant_min, quant_max, eps, scale_dtype, zero_dtype, keepdim):
    require(x is not None, "the tensor is missing")
    require(mapping in ["SYMMETRIC", "SYMMETRIC_NO_CLIPPING_ERR", "ASYMMETRIC"], f"`{mapping}` is no mapping")
    low, high = level_range(quant_min, quant_max, dtype)
    counts = counts_of(x, block)
    if blocks_are_rows(counts, block):
        least, most = extremes(op.reshape(x, [prod(counts), prod(block)]), [1], False)
    else:
        least, most = extremes(unfolded(x, counts, block), list(range(1, 2 * x.rank, 2)), False)
    smallest = tiny(x.dtype) if eps is None else eps
    if mapping == "ASYMMETRIC":
        scale = op.max((most - least) / (high - low), smallest)
        zero = op.cast(op.clip(low - op.round(least / scale), low, high), DType.int32)
    else:
        reach = (
            op.max(-least, most) / ((high - low) / 2) if mapping == "SYMMETRIC" else op.max(least / low, most / high)
        )
        scale = op.max(reach, smallest)
        zero = full_like(scale, int((high + low + 1) / 2))
    # Without `keepdim`, an axis that one block spans is dropped.
    kept = [count for count, b, n in zip(counts, block, x.shape) if provably(b == 1) or not provably(b == n)]
    require(not all([provably(b == 1) for b in block]), "a block must have more than one element")
    shape = counts if keepdim else kept
    scale = op.reshape(scale if scale_dtype is None else op.cast(scale, scale_dtype), shape)
    return scale, op.reshape(zero if zero_dtype is None else op.cast(zero, zero_dtype), shape)
