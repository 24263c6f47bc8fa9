"""Brings each dequantised weight next to the product or the lookup that reads it, where runtimes fuse the two."""

from popgen.api import DType, Size, Tensor, rewrite
from popgen.helpers import (
    computed_in,
    has_elements,
    identical,
    inputs_of,
    is_constant,
    is_weight,
    made_by,
    maker,
    node_inputs,
    rebuilt,
)
from popgen.operatorfactory import op

from ...op_specs.aten.tensors import flat, take_range, take_span
from ...op_specs.quantised.levels import single

STAGE = "quantised"
REARRANGING = ["cast", "identity", "transpose", "reshape", "squeeze", "unsqueeze", "slice", "quantize_within"]


def source_of(x: Tensor, operators: list[str]) -> Tensor:
    """What lies behind a short chain of these operators, along their first operands."""
    for _ in range(8):
        if maker(x) in operators:
            operand = inputs_of(x)[0]
            if operand is not None:
                x = operand
    return x


def is_stored(x: Tensor) -> bool:
    source = source_of(x, REARRANGING)
    return is_weight(source) or has_elements(source)


def is_dequantised_weight(x: Tensor) -> bool:
    found = made_by(x, op.dequantize_linear)
    return found is not None and is_stored(found[0])


def before_narrowing(x: Tensor) -> Tensor | None:
    """The dequantised weight that `x` is a cast of."""
    cast = made_by(x, op.cast)
    if cast is None or x.dtype not in [DType.float16, DType.bfloat16]:
        return None
    return cast[0] if is_dequantised_weight(cast[0]) else None


# A 16-bit model's weights are dequantised to float32, and are not rounded to 16 bits on their way into a product.


@rewrite(op.transpose, op.gather, op.slice, op.split, stage=STAGE, dtypes=["float16", "bfloat16"])
def moved_before_narrowing(x, *_):
    weight = before_narrowing(x)
    if weight is None:
        return None
    operands = node_inputs()
    operands[0] = weight
    return [op.cast(result, x.dtype) for result in rebuilt(operands, [DType.float32])]


@rewrite(op.cast, stage=STAGE, dtypes=["float16", "bfloat16"])
def widened_again(x, to):
    return before_narrowing(x) if to == DType.float32 else None


@rewrite(op.matmul, op.gemm, stage=STAGE, dtypes=["float16", "bfloat16"])
def multiplied_in_float32(a, b, *_):
    return None if before_narrowing(b) is None else computed_in(DType.float32)


@rewrite(op.transpose, stage=STAGE, dtypes="float32")
def transposed_levels(x, perm):
    found = made_by(x, op.dequantize_linear)
    if found is None or not is_stored(found[0]):
        return None
    levels, scale, zero, axis, block = found
    if block is not None:
        scale, zero = op.transpose(scale, perm), None if zero is None else op.transpose(zero, perm)
    return op.dequantize_linear(op.transpose(levels, perm), scale, zero, perm.index(axis % x.rank), block)


@rewrite(op.gemm, stage=STAGE, dtypes="float32")
def gemm_by_columns(a, b, c, alpha, beta, trans_a, trans_b):
    if not trans_b or not is_dequantised_weight(b):
        return None
    return op.gemm(a, op.transpose(b, [1, 0]), c, alpha, beta, trans_a)


def rows_of(grid: Tensor, rows: Tensor) -> Tensor:
    """A vector is read as a column, since ONNX Runtime fuses no product whose scales another node reads as they are."""
    return flat(op.gather(op.unsqueeze(grid, [1]), rows)) if grid.rank == 1 else op.gather(grid, rows)


@rewrite(op.gather, stage=STAGE, dtypes="float32")
def gathered_levels(x, indices, axis):
    """Only the rows that are looked up are dequantised."""
    found = made_by(x, op.dequantize_linear)
    if found is None or not is_stored(found[0]) or axis % x.rank != 0:
        return None
    levels, scale, zero, scaled, block = found
    is_by_row = scale.rank > 0 and scaled % x.rank == 0
    if is_by_row and block is not None:
        return None
    rows = flat(indices) if is_by_row else indices
    if is_by_row or block is not None:
        scale, zero = rows_of(scale, rows), None if zero is None else rows_of(zero, rows)
    shifted = 0 if is_by_row else scaled % x.rank - 1 + rows.rank
    picked = op.dequantize_linear(op.gather(levels, rows), scale, zero, shifted, block)
    return op.reshape(picked, indices.shape + x.shape[1:])


def part_of(x: Tensor, axis: int, start: Size, end: Size) -> Tensor | None:
    """A dequantised weight from `start` to `end`, unless that would cut its blocks."""
    found = made_by(x, op.dequantize_linear)
    if found is None or not is_stored(found[0]) or not is_constant(start) or not is_constant(end):
        return None
    levels, scale, zero, scaled, block = found
    is_along = scale.rank > 0 and scaled % x.rank == axis
    if is_along and block is not None:
        return None
    if is_along or block is not None:
        at = 0 if is_along else axis
        scale, zero = take_range(scale, at, start, end), None if zero is None else take_range(zero, at, start, end)
    return op.dequantize_linear(take_range(levels, axis, start, end), scale, zero, scaled, block)


@rewrite(op.slice, stage=STAGE, dtypes="float32")
def sliced_levels(x, starts, ends, axes, steps):
    if len(axes) != 1 or (steps is not None and steps != [1]):
        return None
    return part_of(x, axes[0] % x.rank, starts[0], ends[0])


@rewrite(op.split, stage=STAGE, dtypes="float32")
def split_levels(x, sizes, axis):
    if not is_dequantised_weight(x):
        return None
    return [take_span(x, axis, sum(sizes[:i]), size) for i, size in enumerate(sizes)]


@rewrite(op.mul, stage=STAGE, dtypes=["float16", "bfloat16", "float32"])
def scaled_columns(product, factors):
    """torchao multiplies by the levels themselves, and scales the result."""
    found = made_by(product, op.matmul)
    if found is None or not is_stored(factors):
        return None
    a, b = found
    cast = made_by(b, op.cast)
    if cast is None or b.rank != 2 or cast[0].dtype != DType.int8 or not is_stored(b):
        return None
    if not identical(factors.shape, b.shape[1:]) and not identical(factors.shape, [1]):
        return None
    scale = single(factors) if identical(factors.shape, b.shape[1:]) else op.reshape(single(factors), [])
    return op.cast(single(a) @ op.dequantize_linear(cast[0], scale), a.dtype)
