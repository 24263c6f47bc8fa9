"""Operators whose results have known sizes, though their built-in specs pass through a size that depends on data."""

from math import prod

from popgen.api import DType, Tensor, rewrite, spec
from popgen.helpers import as_size, assume, broadcast_shapes, constant, loop, made_by, node_output, tensor_long, when
from popgen.operatorfactory import aten, op


def flat(x: Tensor) -> Tensor:
    return op.reshape(x, [prod(x.shape)])


@spec("masked_scatter")
def masked_scatter(x, mask, source):
    shape = broadcast_shapes([x.shape, mask.shape])
    flags = tensor_long(flat(op.expand(mask, shape)))
    count = as_size(op.reduce_sum(flags, [0]))
    assume(count <= prod(source.shape), "the source has an element for each true one of the mask")
    places = op.cum_sum(flags, 0) * flags
    return op.where(mask, op.reshape(op.gather(op.pad(flat(source), [1, 0]), places), shape), x)


@rewrite(op.identity, stage="fuse")
def non_zero_of_known_count(found):
    """A stable sort brings the true elements to the front."""
    made = made_by(found, op.non_zero)
    if made is None:
        return None
    x = made[0]
    places = op.unsqueeze(op.top_k(op.cast(flat(x), DType.bool), node_output().shape[1])[1], [0])
    strides = [max(prod(x.shape[axis + 1 :]), 1) for axis in range(x.rank)]
    return op.concat([op.mod(places / stride, max(size, 1)) for size, stride in zip(x.shape, strides)], 0)


def grouped_rows(rows: Tensor, matrices: Tensor, ends: Tensor) -> Tensor:
    """Each matrix that has a run multiplies all rows, so this costs as many times more as there are such matrices."""
    numbers, bounds = op.unsqueeze(op.range(0, rows.shape[0]), [1]), op.pad(ends, [1, 0])
    result = op.expand(constant(0, rows.dtype), [rows.shape[0], matrices.shape[2]])
    for group in loop(matrices.shape[0]):
        start, end = op.gather(bounds, group), op.gather(ends, group)
        if when(start < end):
            result = op.where((numbers >= start) & (numbers < end), rows @ op.gather(matrices, group), result)
    return result


@spec("_grouped_mm")
def grouped_mm(a: Tensor, b: Tensor, offsets: Tensor | None) -> Tensor:
    if offsets is None or b.rank != 3 or a.rank != 2:
        return aten._grouped_mm(a, b, offsets)
    return grouped_rows(a, b, tensor_long(offsets))


@spec("transformers::grouped_mm_fallback", schema="(Tensor input, Tensor weight, Tensor offs) -> Tensor")
def expert_mm(rows, matrices, offsets):
    return grouped_mm(rows, matrices, offsets)
