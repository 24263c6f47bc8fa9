"""Means, logarithms of sums, and products."""

from math import inf, prod

from popgen.api import DType, Tensor, rewrite
from popgen.helpers import loop, stacked, with_shape
from popgen.operatorfactory import op

from .building import filled, moved, oriented, padded


def as_rows(x: Tensor, axes: list[int], keepdims: bool) -> Tensor:
    """`x` in the shape of its reduction, with one more axis, which holds the elements that reduce to each."""
    gone = [axis % x.rank for axis in axes]
    stay = [axis for axis in range(x.rank) if axis not in gone]
    shape = [size if axis in stay else 1 for axis, size in enumerate(x.shape) if keepdims or axis in stay]
    return op.reshape(op.transpose(x, stay + sorted(gone)), shape + [prod([x.shape[axis] for axis in gone])])


@rewrite(op.reduce_mean, widen=True)
def mean_by_sum(x, axes, keepdims):
    return op.reduce_sum(x, axes, keepdims) / prod([x.shape[axis] for axis in axes])


@rewrite(op.reduce_log_sum_exp, widen=True)
def log_sum_exp(x, axes, keepdims):
    top = op.reduce_max(x, axes)
    top = op.where(abs(top) < inf, top, 0)
    result = op.log(op.reduce_sum(op.exp(x - top), axes)) + top
    return result if keepdims else op.squeeze(result, axes)


def factors(x: Tensor, axis: int, unit: int) -> Tensor:
    """The slices along `axis`, after one of `unit`, so that a loop over them has a round."""
    return padded(moved(x, axis, 0), 0, 1, 0, unit)


@rewrite(op.reduce_prod, widen=True)
def product_by_loop(x, axes, keepdims):
    rows = factors(as_rows(x, axes, keepdims), -1, 1)
    total = filled(1, x.dtype, rows.shape[1:])
    for i in loop(rows.shape[0]):
        total = with_shape(total * op.gather(rows, i), total.shape)
    return total


def prefixes(totals: Tensor, like: Tensor, axis: int, exclusive: bool, reverse: bool) -> Tensor:
    """A scan of `like`, from the totals of its prefixes, the empty one included, along a first axis."""
    start = 0 if exclusive else 1
    return oriented(moved(op.slice(totals, [start], [like.shape[axis] + start], [0]), 0, axis), axis, reverse)


@rewrite(op.cum_prod, widen=True)
def cum_prod(x, axis, exclusive, reverse):
    """PyTorch accumulates float32 in float64."""
    wide = op.cast(x, DType.float64) if x.dtype == DType.float32 else x
    rows = factors(oriented(wide, axis, reverse), axis, 1)
    total = filled(1, wide.dtype, rows.shape[1:])
    for i in loop(rows.shape[0]):
        total = with_shape(total * op.gather(rows, i), total.shape)
        totals = stacked(total)
    return op.cast(prefixes(totals, x, axis, exclusive, reverse), x.dtype)
