"""Reductions, scans and orderings in terms of simpler operators."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from popgen.ir.dtypes import DType
from popgen.ir.legalise.terms import Term, build, known_as, product, repeat

# The product of two numbers, each given as its parts.
Multiply = Callable[[Sequence[Term], Sequence[Term]], Sequence[Term]]


def as_rows(x: Term, axes: list[int], keepdims: bool) -> Term:
    """`x` in the shape of its reduction, with one more axis, which holds the elements that reduce to each."""
    axes = [axis % x.rank for axis in axes]
    kept = [axis for axis in range(x.rank) if axis not in axes]
    shape = [size if axis in kept else 1 for axis, size in enumerate(x.shape) if keepdims or axis in kept]
    return x.transpose(kept + sorted(axes)).reshape([*shape, product([x.shape[axis] for axis in axes])])


def sum_by_matmul(x: Term, axes: list[int], keepdims: bool) -> Term:
    rows = as_rows(x, axes, keepdims)
    return rows @ x.filled(1, rows.shape[-1:])


def mean_by_sum(x: Term, axes: list[int], keepdims: bool) -> Term:
    return x.reduce_sum(axes, keepdims) / product([x.shape[axis] for axis in axes])


def log_sum_exp(x: Term, axes: list[int], keepdims: bool) -> Term:
    top = x.reduce_max(axes)
    top = (top.abs() < math.inf).where(top, 0)
    result = (x - top).exp().reduce_sum(axes).log() + top
    return result if keepdims else result.squeeze(axes)


def log_softmax(x: Term, axis: int) -> Term:
    shifted = x - x.reduce_max([axis])
    return shifted - shifted.exp().reduce_sum([axis]).log()


def running_products(parts: Sequence[Term], multiply: Multiply, axis: int, stack: bool) -> list[Term]:
    """The product along `axis`; or with `stack` that of each prefix, from the empty one on, along a first axis."""
    units = [1, 0][: len(parts)]
    rows = [part.moved(axis, 0).padded(0, 1, 0, unit) for part, unit in zip(parts, units, strict=True)]
    first = [row.filled(unit, row.shape[1:]) for row, unit in zip(rows, units, strict=True)]
    return repeat(rows[0].shape[0], first, lambda i, state: multiply(state, [row.gather(i) for row in rows]), stack)


def cumulative_products(
    parts: Sequence[Term], multiply: Multiply, axis: int, exclusive: bool, reverse: bool
) -> list[Term]:
    def oriented(x: Term) -> Term:
        return x.slice([-1], [-(2**63)], [axis], [-1]) if reverse else x

    start, length = int(not exclusive), parts[0].shape[axis]
    stacks = running_products([oriented(part) for part in parts], multiply, axis, stack=True)
    return [oriented(stack.slice([start], [length + start], [0]).moved(0, axis)) for stack in stacks]


def _real_product(a: Sequence[Term], b: Sequence[Term]) -> list[Term]:
    return [a[0] * b[0]]


def cum_prod(x: Term, axis: int, exclusive: bool, reverse: bool) -> Term:
    """PyTorch accumulates float32 in float64."""
    wide = x.cast(DType.float64) if x.dtype is DType.float32 else x
    return cumulative_products([wide], _real_product, axis, exclusive, reverse)[0].cast(x.dtype)


def product_by_loop(x: Term, axes: list[int], keepdims: bool) -> Term:
    return running_products([as_rows(x, axes, keepdims)], _real_product, -1, stack=False)[0]


def unique_by_sorting(x: Term) -> list[Term]:
    """The outputs of `unique` over all elements, where each NaN differs from all others."""
    flat = x.flat()
    (count,) = flat.shape
    ordered, order = build(x.ir, "top_k", flat, count, largest=False)
    before = known_as(ordered.padded(0, 1, 0, math.nan).slice([0], [count], [0]), [count])
    is_first = ~ordered.equal(before)
    starts = x.counting(0, count).compress(is_first, 0)
    groups = order.scatter_elements(order, is_first.cast(DType.int64).cum_sum(0) - 1)
    ends = known_as(starts.pad([0, 1], count).slice([1], [2**63 - 1], [0]), starts.shape)
    return [ordered.gather(starts), order.gather(starts), groups, ends - starts]


def unique_slices(x: Term, axis: int, in_order: bool) -> list[Term]:
    """The outputs of `unique` along an axis, found from each element's rank among the distinct ones."""
    ranks = unique_by_sorting(x)[2].reshape(x.shape)
    _, first, groups, counts = build(x.ir, "unique", ranks, axis, in_order)
    return [x.gather(first, axis), first, groups, counts]
