"""Turns products with 4-bit weights into MatMulNBits.

A tied embedding unpacks its rows from the same bytes. GatherBlockQuantized would give zeros for an index out of range.
"""

from math import prod

from popgen.api import DType, Tensor, rewrite
from popgen.helpers import clong, is_weight, made_by, note, stored
from popgen.operatorfactory import op

from .heads import permuted

STAGE = "approximate"
BLOCKS = [16, 32, 64, 128, 256]


def packed(matrix: Tensor, multiple: int) -> Tensor:
    """Each column of levels, filled up to a `multiple`, as a row of bytes. The first of two is in the low half."""
    levels = op.pad(op.transpose(op.cast(matrix, DType.uint8), [1, 0]), [0, 0, 0, -matrix.shape[0] % multiple])
    end = levels.shape[1]
    return op.slice(levels, [0], [end], [1], [2]) + op.slice(levels, [1], [end], [1], [2]) * 16


def stored_parts(levels: Tensor, scale: Tensor, zero: Tensor, block: int) -> list[Tensor]:
    """A matrix as the kernel reads it, if it can."""
    if levels.dtype != DType.uint4 or levels.rank != 2 or block not in BLOCKS:
        return []
    if not all([is_weight(part) for part in [levels, scale, zero]]):
        return []
    blocks = op.reshape(packed(levels, block), [levels.shape[1], scale.shape[0], block // 2])
    return [stored(blocks), stored(permuted(scale, [1, 0])), stored(packed(zero, 2))]


@rewrite(op.matmul, stage=STAGE, dtypes="float32")
def packed_product(x, matrix):
    found = made_by(matrix, op.dequantize_linear)
    if found is None:
        return None
    levels, scale, zero, axis, block = found
    if zero is None or block is None or axis % levels.rank != 0:
        return None
    parts = stored_parts(levels, scale, zero, block)
    if len(parts) == 0:
        return None
    note("MatMulNBits rounds its inputs to 8 bits, which turns NaN into a number")
    return op.ort_matmul_nbits(x, parts[0], parts[1], parts[2], matrix.shape[0], matrix.shape[1], block)


@rewrite(op.gemm, stage=STAGE, dtypes="float32")
def packed_layer(x, matrix, bias, alpha, beta, trans_a, trans_b):
    found = made_by(matrix, op.dequantize_linear)
    if found is None or found[0].dtype != DType.uint4 or alpha != 1 or beta != 1 or trans_a or trans_b:
        return None
    return x @ matrix if bias is None else x @ matrix + bias


def table_of(rows: Tensor | None, indices: Tensor) -> Tensor | None:
    """The matrix of which `rows` are the columns at `indices`."""
    lookup = made_by(rows, op.gather)
    if lookup is None or lookup[1] is not indices or lookup[2] != 0:
        return None
    turned = made_by(lookup[0], op.transpose)
    if turned is None or turned[1] != [1, 0]:
        return None
    widened = made_by(turned[0], op.cast)
    return widened[0] if widened is not None and widened[0].dtype == DType.uint4 else turned[0]


def unpacked(table: Tensor, indices: Tensor, count: int) -> Tensor:
    pairs = op.unsqueeze(op.cast(op.gather(table, indices), DType.int32), [-1])
    levels = op.concat([op.mod(pairs, 16), pairs / 16], -1)
    levels = op.reshape(levels, indices.shape + [2 * prod(table.shape[1:])])
    return op.cast(op.slice(levels, [0], [count], [-1]), DType.uint8)


@rewrite(op.dequantize_linear, stage=STAGE, dtypes="uint8")
def packed_lookup(rows, scales, zeros, axis, block):
    lookup = made_by(rows, op.gather)
    if lookup is None or block is None or axis % rows.rank != rows.rank - 1:
        return None
    indices = lookup[1]
    levels, scale, zero = table_of(rows, indices), table_of(scales, indices), table_of(zeros, indices)
    if levels is None or scale is None or zero is None:
        return None
    parts = stored_parts(levels, scale, zero, block)
    if len(parts) == 0:
        return None
    rows, zeros = unpacked(parts[0], indices, clong(levels.shape[0])), unpacked(parts[2], indices, clong(zero.shape[0]))
    return op.dequantize_linear(rows, op.gather(parts[1], indices), zeros, axis, block)
