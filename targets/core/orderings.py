"""Minima, the positions of extremes, and distinct elements, from `reduce_max` and `top_k`."""

from math import prod

from popgen.api import DType, Tensor, rewrite
from popgen.helpers import dimension, is_floating, loop, provably, tensor_long, with_shape
from popgen.operatorfactory import op

from ...op_specs.aten.tensors import arange, flat, full_like, move_axis, positions, take_at
from .indexing import true_positions


def mirrored(x: Tensor) -> Tensor:
    """Reverses the order of all numbers. Negation would overflow on the lowest integer."""
    return -x if is_floating(x) else op.bitwise_not(x)


@rewrite(op.reduce_min)
def reduce_min(x, axes, keepdims):
    return mirrored(op.reduce_max(mirrored(x), axes, keepdims))


def first_match(x: Tensor, extreme: Tensor, axis: int, keepdims: bool) -> Tensor:
    matches = (x == extreme) | op.is_nan(x) if is_floating(x) else x == extreme
    return op.reduce_min(op.where(matches, positions(x, axis), x.shape[axis]), [axis], keepdims)


@rewrite(op.arg_max)
def arg_max(x, axis, keepdims):
    return first_match(x, op.reduce_max(x, [axis]), axis, keepdims)


@rewrite(op.arg_min)
def arg_min(x, axis, keepdims):
    return first_match(x, op.reduce_min(x, [axis]), axis, keepdims)


def ascending(keys: Tensor) -> Tensor:
    return op.top_k(keys, keys.shape[0], largest=False)[1]


def row_order(table: Tensor) -> Tensor:
    """Sorts by each column from the last to the first. Each sort keeps the order of equals."""
    count, width = table.shape
    if provably(width == 1):
        return ascending(flat(table))
    order = arange(count)
    for i in loop(width):
        order = with_shape(op.gather(order, ascending(op.gather(take_at(table, 1, width - 1 - i), order))), [count])
    return order


def inverted(order: Tensor) -> Tensor:
    return op.scatter_elements(order, order, arange(order.shape[0]))


@rewrite(op.unique)
def unique(x, axis, in_order):
    """Each NaN differs from all others."""
    source, along = (flat(x), 0) if axis is None else (x, dimension(axis, x))
    slices = move_axis(source, along, 0)
    count = slices.shape[0]
    table = op.reshape(slices, [count, prod(slices.shape[1:])])
    order = row_order(table)
    before = op.gather(order, op.max(arange(count) - 1, 0))
    differences = op.reduce_sum(tensor_long(op.gather(table, order) != op.gather(table, before)), [1], False)
    is_first = (differences > 0) | (arange(count) == 0)
    first = op.gather(order, true_positions(is_first))
    groups = op.gather(op.cum_sum(op.cast(is_first, DType.int64), 0) - 1, inverted(order))
    if not in_order:
        by_position = ascending(first)
        first, groups = op.gather(first, by_position), op.gather(inverted(by_position), groups)
    counts = op.scatter_elements(full_like(first, 0), groups, full_like(groups, 1), 0, "add")
    return op.gather(source, first, along), first, groups, counts
