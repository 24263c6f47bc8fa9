"""Rules of reductions, scans and orderings."""

from math import prod

from popgen.api import require, shape_rule, shortcut
from popgen.helpers import is_floating, possibly, provably, unknown_size
from popgen.operatorfactory import op

from .checks import wrapped, wrapped_all


@shape_rule("reduce_sum", "reduce_mean", "reduce_prod", "reduce_max", "reduce_min", "reduce_l2", "reduce_log_sum_exp")
def reduced_shape(x, axes, keepdims):
    gone = wrapped_all(axes, x.rank)
    return [1 if axis in gone else size for axis, size in enumerate(x.shape) if keepdims or axis not in gone]


@shortcut("reduce_prod", "reduce_max", "reduce_min", "reduce_log_sum_exp")
def nothing_to_reduce(x, axes, keepdims):
    if all([provably(x.shape[axis] == 1) for axis in wrapped_all(axes, x.rank)]):
        return x if keepdims else op.squeeze(x, axes)
    return None


@shortcut("reduce_sum", "reduce_mean")
def nothing_to_add(x, axes, keepdims):
    """A sum starts at 0.0, so that of one -0.0 is not the number itself."""
    return None if axes and is_floating(x) else nothing_to_reduce(x, axes, keepdims)


@shortcut("reduce_l2")
def norm_of_one(x, axes):
    return None if axes else op.abs(x)


@shape_rule("arg_max", "arg_min")
def position_shape(x, axis, keepdims):
    axis = wrapped(axis, x.rank)
    require(possibly(x.shape[axis] > 0), f"axis {axis} of `x` is empty")
    return [1 if i == axis else size for i, size in enumerate(x.shape) if keepdims or i != axis]


@shape_rule("top_k")
def top_shape(x, k, axis):
    shape = x.shape
    axis = wrapped(axis, x.rank)
    require(possibly(k >= 0 and k <= shape[axis]), f"`k` is {k}, but the axis has {shape[axis]} elements")
    shape[axis] = k
    return shape, shape


@shape_rule("unique")
def unique_shape(x, axis):
    count = unknown_size()
    if axis is None:
        return [count], [count], [prod(x.shape)], [count]
    shape = x.shape
    shape[wrapped(axis, x.rank)] = count
    return shape, [count], [x.shape[axis]], [count]
