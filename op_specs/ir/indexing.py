"""Rules of the operators that move data by index."""

from popgen.api import require, shape_rule
from popgen.helpers import clong, unknown_size

from .checks import require_rank, require_shape, wrapped

REDUCTIONS = ["none", "add", "mul", "max", "min"]


@shape_rule("gather")
def gather_shape(x, indices, axis):
    axis = wrapped(axis, x.rank)
    return x.shape[:axis] + indices.shape + x.shape[axis + 1 :]


@shape_rule("gather_elements")
def elements_shape(x, indices, axis):
    wrapped(axis, x.rank)
    require_rank(indices, x.rank, "indices")
    return indices.shape


@shape_rule("gather_nd")
def slices_shape(x, indices, batch_dims):
    require(batch_dims >= 0 and batch_dims < indices.rank, f"`indices` must have more than {batch_dims} axes")
    used = batch_dims + clong(indices.shape[-1])
    require(batch_dims < used and used <= x.rank, f"`indices` address {used} axes, but `x` has rank {x.rank}")
    return indices.shape[:-1] + x.shape[used:]


@shape_rule("scatter_elements")
def scatter_elements_shape(x, indices, updates, axis, reduction):
    require(reduction in REDUCTIONS, f"there is no reduction {reduction}")
    require_shape(updates, elements_shape(x, indices, axis), "updates")
    return x.shape


@shape_rule("scatter_nd")
def scatter_nd_shape(x, indices, updates, reduction):
    require(reduction in REDUCTIONS, f"there is no reduction {reduction}")
    require_shape(updates, slices_shape(x, indices, 0), "updates")
    return x.shape


@shape_rule("non_zero")
def non_zero_shape(x):
    require(x.rank > 0, "`x` must have an axis")
    return [x.rank, unknown_size()]


@shape_rule("compress")
def compress_shape(x, condition, axis):
    require_rank(condition, 1, "condition")
    if axis is None:
        return [unknown_size()]
    shape = x.shape
    shape[wrapped(axis, x.rank)] = unknown_size()
    return shape
