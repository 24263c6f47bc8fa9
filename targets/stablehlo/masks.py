"""Operators whose results have known sizes, though their built-in specs pass through a size that depends on data."""

from math import prod

from popgen.api import DType, Tensor, rewrite, spec
from popgen.helpers import as_size, assume, broadcast_shapes, loop, made_by, node_output, tensor_long, when
from popgen.operatorfactory import op

from ...op_specs.aten.products import grouped_mm as sliced_grouped_mm
from ...op_specs.aten.tensors import broadcast_to, flat, full, numel, positions, take_at


@spec("masked_scatter")
def masked_scatter(x, mask, source):
    shape = broadcast_shapes([x.shape, mask.shape])
    flags = tensor_long(flat(broadcast_to(mask, shape)))
    assume(
        as_size(op.reduce_sum(flags, [0])) <= numel(source), "the source has an element for each true one of the mask"
    )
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
    numbers, bounds = positions(rows, 0), op.pad(ends, [1, 0])
    result = full([rows.shape[0], matrices.shape[2]], 0, rows.dtype)
    for group in loop(matrices.shape[0]):
        start, end = take_at(bounds, 0, group), take_at(bounds, 0, group + 1)
        if when(start < end):
            result = op.where((numbers >= start) & (numbers < end), rows @ take_at(matrices, 0, group), result)
    return result


@spec("_grouped_mm")
def grouped_mm(a: Tensor, b: Tensor, offsets: Tensor | None) -> Tensor:
    if offsets is None or b.rank != 3 or a.rank != 2:
        return sliced_grouped_mm(a, b, offsets)
    return grouped_rows(a, b, tensor_long(offsets))


@spec("transformers::grouped_mm_fallback", schema="(Tensor input, Tensor weight, Tensor offs) -> Tensor")
def expert_mm(rows, matrices, offsets):
    return grouped_mm(rows, matrices, offsets)
