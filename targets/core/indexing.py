"""Movement by index along one axis, from the operators that take whole coordinates."""

from popgen.api import DType, Tensor, rewrite
from popgen.helpers import dimension, tensor_long
from popgen.operatorfactory import op

from ...op_specs.aten.tensors import broadcast_to, flat, positions


def coordinates(indices: Tensor, axis: int) -> Tensor:
    """Along a new last axis: each index's own position, but on `axis` the index itself."""
    columns = [
        tensor_long(indices) if i == dimension(axis, indices) else broadcast_to(positions(indices, i), indices.shape)
        for i in range(indices.rank)
    ]
    return op.concat([op.unsqueeze(column, [-1]) for column in columns], indices.rank)


@rewrite(op.gather_elements)
def gather_elements(x, indices, axis):
    return op.gather_nd(x, coordinates(indices, axis))


@rewrite(op.gather_nd, on="any")
def batched_gather(x, indices, batch_dims):
    """So no target sees `batch_dims`."""
    if batch_dims == 0:
        return None
    shape = indices.shape[:-1] + [1]
    batch = [broadcast_to(positions(indices, axis), shape) for axis in range(batch_dims)]
    return op.gather_nd(x, op.concat(batch + [indices], -1))


@rewrite(op.scatter_elements)
def scatter_elements(x, indices, updates, axis, reduction):
    return op.scatter_nd(x, coordinates(indices, axis), updates, reduction)


def true_positions(flags: Tensor) -> Tensor:
    return op.squeeze(op.non_zero(op.cast(flags, DType.bool)), [0])


@rewrite(op.compress)
def compress(x, condition, axis):
    return (
        op.gather(flat(x), true_positions(condition)) if axis is None else op.gather(x, true_positions(condition), axis)
    )
