"""Selections by a mask whose results have a known size, though the built-in specs pass through one that has none."""

from math import prod

from popgen.api import DType, rewrite, spec
from popgen.helpers import as_size, assume, broadcast_shapes, made_by, node_output, tensor_long
from popgen.operatorfactory import op

from ...op_specs.aten.tensors import broadcast_to, flat, numel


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
