"""Gradients of the IR's operators that sample between pixels."""

from math import prod

from popgen.api import DType, Size, Tensor, gradient, require
from popgen.helpers import constant, provably, wide_type, with_shape
from popgen.operatorfactory import op

from ..aten.patches import planes
from ..aten.resizing import cubic, source_step
from ..aten.tensors import arange, broadcast_to, flat, full, take_span, with_size
from .movement import summed_along


def filter_taps(source: Tensor, mode: str, a: float) -> tuple[Tensor, Tensor, Tensor]:
    """For a last axis of size 1: the pixels around each position, their weights, and the slopes of those."""
    if mode == "nearest":
        return op.round(source), constant([1.0], source.dtype), constant([0.0], source.dtype)
    offsets = constant([0.0, 1.0] if mode == "linear" else [-1.0, 0.0, 1.0, 2.0], source.dtype)
    taps = op.floor(source) + offsets
    distance = op.abs(taps - source)
    towards = op.where(offsets > 0, constant(1, source.dtype), -1)
    if mode == "linear":
        return taps, 1 - distance, towards
    near = (3 * (a + 2) * distance - 2 * (a + 3)) * distance
    far = ((3 * distance - 10) * distance + 8) * a
    return taps, cubic(distance, a), -towards * op.where(distance < 1, near, far)


def source_positions(n: Size, m: Size, scale: float, transformation: str, dtype: DType) -> Tensor:
    require(
        transformation in ["half_pixel", "align_corners", "asymmetric"],
        f"resizing by `{transformation}` has no gradient rule",
    )
    index = op.unsqueeze(op.cast(arange(m), dtype), [1])
    step = source_step(n, m, scale, transformation == "align_corners", dtype)
    return (index + 0.5) * step - 0.5 if transformation == "half_pixel" else index * step


@gradient(op.resize)
def resize_gradient(grad, y, x, roi, scales, sizes, mode, transformation, rounding, a, exclude_outside, antialias):
    require(not (exclude_outside or antialias), "resizing with `exclude_outside` or `antialias` has no gradient rule")
    grad = op.cast(grad, wide_type(x.dtype))
    for axis, n in enumerate(x.shape):
        m, scale = y.shape[axis], 0.0 if scales is None else scales[axis]
        if scale != 1 and not (scale == 0 and provably(n == m)):
            if mode == "nearest":
                pixels = op.cast(arange(n), DType.int32)
                factors, lengths = None if scales is None else [scale], [m] if scales is None else None
                sources = op.resize(pixels, roi, factors, lengths, mode, transformation, rounding)
                grad = summed_along(grad, with_shape(sources, [m]), axis, n)
            else:
                taps, weights, _ = filter_taps(source_positions(n, m, scale, transformation, grad.dtype), mode, a)
                shares = op.unsqueeze(grad, [axis + 1]) * op.unsqueeze(weights, list(range(2, x.rank - axis + 1)))
                sources = flat(op.clip(op.cast(taps, DType.int64), 0, n - 1))
                grad = summed_along(op.reshape(shares, with_size(grad.shape, axis, sources.shape[0])), sources, axis, n)
    return grad


def brought_inside(source: Tensor, n: Size, padding: str, align_corners: bool) -> tuple[Tensor, Tensor]:
    """The position that the padding reads in its place, and the slope of that."""
    slope = constant(1, source.dtype)
    if padding == "zeros":
        return source, slope
    if padding == "reflection":
        low, span = 0.0 if align_corners else -0.5, constant(max(n - 1, 1) if align_corners else n, source.dtype)
        phase = op.mod(op.abs(source - low), span * 2, fmod=True)
        slope = op.where((source < low) == (phase < span), -slope, slope)
        source = op.where(phase < span, phase, span * 2 - phase) + low
    return op.clip(source, 0, n - 1), op.where((source > 0) & (source < n - 1), slope, 0)


def axis_taps(coordinate: Tensor, n: Size, mode: str, padding: str, align_corners: bool) -> list[Tensor]:
    """The pixels along one axis, their weights, and the slopes of those in the coordinate."""
    half = constant(n - 1 if align_corners else n, coordinate.dtype) / 2
    source = (coordinate + 1) * half - (0.0 if align_corners else 0.5)
    slope = constant(1, source.dtype)
    if mode != "cubic":
        source, slope = brought_inside(source, n, padding, align_corners)
    taps, weights, slopes = filter_taps(source, mode, -0.75)
    if mode == "cubic":
        taps = brought_inside(taps, n, padding, align_corners)[0]
    exists = (taps >= 0) & (taps < n)
    pixels = op.cast(op.where(exists, taps, 0), DType.int64)
    return [pixels, op.where(exists, weights, 0), op.where(exists, slopes * slope * half, 0)]


def crossed(a: Tensor, b: Tensor, combine) -> Tensor:
    """Each of the taps `a` with each of the taps `b`."""
    return planes(combine(op.unsqueeze(a, [-1]), op.unsqueeze(b, [-2])), 2)


@gradient(op.grid_sample)
def grid_sample_gradient(grad, y, x, grid, mode, padding, align_corners):
    count, lead, points = x.rank - 2, x.shape[:2], prod(y.shape[2:])
    coordinates = op.reshape(grid, [x.shape[0], 1, points, count])
    pixels, weights = constant([0], DType.int64), constant([1.0], x.dtype)
    slopes = [weights] * count
    for i, n in enumerate(x.shape[2:]):
        own = axis_taps(take_span(coordinates, 3, count - 1 - i, 1), n, mode, padding, align_corners)
        pixels, weights = crossed(pixels * n, own[0], op.add), crossed(weights, own[1], op.mul)
        slopes = [crossed(slope, own[2] if j == i else own[1], op.mul) for j, slope in enumerate(slopes)]
    grad = op.reshape(grad, lead + [points, 1])
    shape = lead + pixels.shape[2:]
    places = planes(broadcast_to(pixels, shape), 2)
    zeros = full(lead + [prod(x.shape[2:])], 0, x.dtype)
    to_x = op.scatter_elements(zeros, places, planes(grad * weights, 2), 2, "add")
    effects = op.reduce_sum(grad * op.reshape(op.gather_elements(planes(x, count), places, 2), shape), [1])
    to_grid = op.concat([op.reduce_sum(effects * slope, [3]) for slope in reversed(slopes)], 3)
    return op.reshape(to_x, x.shape), op.reshape(to_grid, grid.shape)
