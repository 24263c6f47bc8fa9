"""Counting and reducing values by the bin or segment that they fall in."""

from math import prod

from popgen.api import DType, Size, Tensor, spec
from popgen.helpers import as_size, clong, constant, dimension, refuse, tensor_long, wide_type
from popgen.operatorfactory import op

from .calculus import differences
from .searching import insertion_points
from .tensors import along, arange, flat, full, full_like, highest, lowest, take_at, take_range


def tally(bins: Tensor, weights: Tensor, n: Size) -> Tensor:
    return op.scatter_elements(full([n], 0, weights.dtype), bins, weights, reduction="add")


@spec("bincount")
def bincount(x, weights, least):
    bins = tensor_long(x)
    n = as_size(op.reduce_max(op.pad(bins + 1, [0, 1], least), [0], keepdims=False), natural=True)
    # The IR would count a negative bin from the end. Out of range, it fails the run, as it does in PyTorch.
    bins = op.where(bins < 0, n, bins)
    if weights is None:
        return tally(bins, full_like(bins, 1), n)
    return tally(bins, weights if weights.dtype == DType.float32 else op.cast(weights, DType.float64), n)


def spread(low: Tensor, high: Tensor, margin: float) -> tuple[Tensor, Tensor]:
    """An interval, widened by `margin` if it is a point."""
    return op.where(low == high, low - margin, low), op.where(low == high, high + margin, high)


def extremes(x: Tensor) -> tuple[Tensor, Tensor]:
    """Of a vector; 0 and 1 if it is empty."""
    empty = constant(x.shape[0], DType.int64) == 0
    low = op.reduce_min(x, [0], keepdims=False)
    return op.where(empty, 0, low), op.where(empty, 1, op.reduce_max(x, [0], keepdims=False))


def rounded_to(x: Tensor, dtype: DType) -> Tensor:
    return op.cast(op.cast(x, dtype), x.dtype)


@spec("histc")
def histc(x, n, least, greatest):
    x = flat(x)
    low = constant(least, x.dtype)
    high = constant(greatest, x.dtype)
    if least == greatest:
        low, high = extremes(x)
    # PyTorch rounds each step to the dtype, which decides the bin of a 16-bit float.
    wide = wide_type(x.dtype)
    low, high = spread(op.cast(low, wide), op.cast(high, wide), 1.0)
    start = rounded_to(low, x.dtype)
    end = rounded_to(high, x.dtype)
    inside = (op.cast(x, wide) >= start) & (op.cast(x, wide) <= end)
    offset = rounded_to(rounded_to(op.cast(x, wide) - start, x.dtype) * op.cast(constant(n, x.dtype), wide), x.dtype)
    place = rounded_to(offset / rounded_to(end - start, x.dtype), x.dtype)
    bins = tensor_long(op.where(inside, op.min(place, n), 0))
    return op.cast(tally(op.min(bins, n - 1), tensor_long(inside), n), x.dtype)


def even_edges(x: Tensor, n: int, bounds: list[float] | None, axis: int) -> Tensor:
    """The edges of `n` equal bins, rounded as `linspace` rounds them: each from the nearer end."""
    low, high = extremes(x)
    if bounds is not None:
        low = constant(bounds[2 * axis], x.dtype)
        high = constant(bounds[2 * axis + 1], x.dtype)
    low, high = spread(low, high, 0.5)
    step = (high - low) / n
    i = op.cast(arange(n + 1), x.dtype)
    return op.where(i < (n + 1) // 2, low + step * i, high - step * (n - i))


def binned(columns: list[Tensor], edges: list[Tensor], weights: Tensor | None, density: bool) -> Tensor:
    """The histogram of points with one coordinate in each of `columns`. The last bin includes its upper edge."""
    shape = [bounds.shape[0] - 1 for bounds in edges]
    mass = full_like(columns[0], 1) if weights is None else flat(weights)
    cell = constant(0, DType.int64)
    for x, bounds, n in zip(columns, edges, shape):
        mass = op.where((x >= take_at(bounds, 0, 0)) & (x <= take_at(bounds, 0, n)), mass, 0)
        cell = cell * n + insertion_points(take_range(bounds, 0, 1, n), x, False, True)
    counts = tally(cell, mass, prod(shape))
    if not density:
        return op.reshape(counts, shape)
    result = op.reshape(counts / op.reduce_sum(counts, [0]), shape)
    for axis, bounds in enumerate(edges):
        result = result / along(differences(bounds, 0), axis, len(edges))
    return result


def coordinates(points: Tensor, n: int) -> list[Tensor]:
    return [flat(take_at(points, points.rank - 1, axis)) for axis in range(n)]


@spec("histogram.bins_tensor")
def histogram(x, edges, weights, density):
    return binned([flat(x)], [edges], weights, density), edges


@spec("histogram.bin_ct")
def even_histogram(x, n, bounds, weights, density):
    edges = even_edges(flat(x), n, bounds, 0)
    return binned([flat(x)], [edges], weights, density), edges


@spec("histogramdd.TensorList_bins")
def histogramdd(points, edges, bounds, weights, density):
    return binned(coordinates(points, len(edges)), edges, weights, density), edges


@spec("histogramdd.default")
def even_histogramdd(
    points: Tensor, counts: list[int], bounds: list[float] | None, weights: Tensor | None, density: bool
) -> tuple[Tensor, list[Tensor]]:
    columns = coordinates(points, len(counts))
    edges = [even_edges(columns[axis], n, bounds, axis) for axis, n in enumerate(counts)]
    return binned(columns, edges, weights, density), edges


@spec("histogramdd.int_bins")
def uniform_histogramdd(points, n, bounds, weights, density):
    return even_histogramdd(points, [n] * clong(points.shape[-1]), bounds, weights, density)


@spec("segment_reduce", promote="same", operands=["data"], widen=True)
def segment_reduce(x, mode, lengths, indices, offsets, dim, unsafe, initial):
    axis = dimension(dim, x)
    if offsets is not None:
        bounds = tensor_long(offsets)
    elif lengths is not None:
        bounds = op.pad(op.cum_sum(tensor_long(lengths), axis), [int(side == axis) for side in range(2 * axis + 2)])
    else:
        refuse("segments need `lengths` or `offsets`")
    # Slot 0 and the last slot collect what lies outside all segments.
    n = bounds.shape[axis] - 1
    slots = insertion_points(bounds, op.expand(arange(x.shape[axis]), x.shape[: axis + 1]), False, True)
    trailing = list(range(axis + 1, x.rank))
    start = constant(1 if mode == "prod" else 0, x.dtype)
    if mode in ["max", "min"]:
        start = lowest(x.dtype) if mode == "max" else highest(x.dtype)
    elif initial is not None:
        start = constant(initial, x.dtype)
    result = op.expand(start, x.shape[:axis] + [n + 2] + x.shape[axis + 1 :])
    reduction = "add" if mode in ["sum", "mean"] else "mul" if mode == "prod" else mode
    result = op.scatter_elements(result, op.expand(op.unsqueeze(slots, trailing), x.shape), x, axis, reduction)
    result = take_range(result, axis, 1, n + 1)
    if initial is not None and mode in ["max", "min"]:
        # As a bound, it takes no share of the gradient from the elements that equal it.
        return (
            op.max(result, constant(initial, x.dtype)) if mode == "max" else op.min(result, constant(initial, x.dtype))
        )
    if mode != "mean":
        return result
    sizes = op.cast(op.unsqueeze(differences(bounds, axis), trailing), x.dtype)
    return result / (sizes if initial is None else op.max(sizes, 1))
