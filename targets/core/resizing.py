"""Sampling between pixels, from gathers."""

from math import prod

from popgen.api import DType, Size, Tensor, rewrite
from popgen.helpers import constant, is_floating, provably, tensor_long, with_shape
from popgen.operatorfactory import op

from ...op_specs.aten.resizing import choose, scaled, source_step, weighted
from ...op_specs.aten.tensors import arange, broadcast_to, take_span
from ...op_specs.gradients.interpolation import brought_inside, crossed, filter_taps


def sources(n: Size, m: Size, scale: float, transformation: str, dtype: DType) -> Tensor:
    """Where each of the `m` samples lies among the `n` pixels. A scale of 0 stands for none."""
    index = op.cast(arange(m), dtype)
    if transformation == "asymmetric":
        return index / scale if scale > 0 else index * n / m
    step = source_step(n, m, scale, transformation == "align_corners", dtype)
    if transformation == "align_corners":
        return index * step
    centres = (index + 0.5) * step - 0.5
    if transformation == "tf_half_pixel_for_nn":
        return centres + 0.5
    if transformation == "half_pixel_symmetric":
        return centres + (n - step * m) * 0.5
    return choose(m > 1, centres, constant(0, dtype)) if transformation == "pytorch_half_pixel" else centres


def nearest_pixels(n: Size, m: Size, scale: float, transformation: str, rounding: str) -> Tensor:
    if transformation == "asymmetric" and rounding == "floor" and scale >= 1 and scale == int(scale):
        return with_shape(arange(m) / int(scale), [m])
    at = sources(n, m, scale, transformation, DType.float32)
    if rounding in ["round_prefer_floor", "round_prefer_ceil"]:
        at = at + (0.5 if rounding == "round_prefer_ceil" else -0.5)
    return op.clip(tensor_long(op.floor(at) if rounding in ["floor", "round_prefer_ceil"] else op.ceil(at)), 0, n - 1)


@rewrite(op.resize, widen=True)
def resize(x, roi, scales, sizes, mode, transformation, rounding, a, exclude_outside, antialias):
    """No lowering from PyTorch crops, antialiases or interpolates integers by this operator."""
    if transformation == "tf_crop_and_resize" or antialias or not (mode == "nearest" or is_floating(x)):
        return None
    y = x
    for axis in reversed(range(x.rank)):
        n, scale = x.shape[axis], 0.0 if scales is None else scales[axis]
        m = scaled(n, scale) if sizes is None else sizes[axis]
        if scale != 1 and not (scale == 0 and provably(n == m)):
            if mode == "nearest":
                y = op.gather(y, nearest_pixels(n, m, scale, transformation, rounding), axis)
            else:
                y = interpolated(y, axis, sources(n, m, scale, transformation, y.dtype), mode, a, exclude_outside)
    return y


def interpolated(x: Tensor, axis: int, at: Tensor, mode: str, a: float, exclude_outside: bool) -> Tensor:
    taps, weights, _ = filter_taps(op.unsqueeze(op.max(at, 0) if mode == "linear" else at, [1]), mode, a)
    if exclude_outside:
        weights = op.where((taps >= 0) & (taps < x.shape[axis]), weights, 0)
        weights = weights / op.reduce_sum(weights, [1])
    return weighted(x, axis, tensor_long(taps), weights)


def grid_taps(
    coordinate: Tensor, n: Size, mode: str, padding: str, align_corners: bool, is_image: bool
) -> list[Tensor]:
    """The pixels along one axis, their weights, and whether they exist."""
    half = constant(n - 1 if align_corners else n, coordinate.dtype) / 2
    at = (coordinate + 1) * half - (0.0 if align_corners else 0.5)
    if mode != "cubic" and padding != "zeros":
        at = brought_inside(at, n, padding, align_corners)[0]
        # PyTorch's kernel for images clamps a NaN to the first pixel, and that for volumes to the last.
        at = op.where(op.is_nan(at), constant(0 if is_image else n - 1, at.dtype), at)
    taps, weights, _ = filter_taps(at, mode, -0.75)
    if mode == "cubic":
        taps = brought_inside(taps, n, padding, align_corners)[0]
    exists = (taps >= 0) & (taps < n)
    return [tensor_long(op.where(exists, taps, 0)), weights, exists]


@rewrite(op.grid_sample, widen=True)
def grid_sample(x, grid, mode, padding, align_corners):
    count, lead, points = x.rank - 2, x.shape[:2], prod(grid.shape[1:-1])
    coordinates = op.reshape(grid, [x.shape[0], 1, points, count])
    pixels, weights, exists = constant([0], DType.int64), constant([1], coordinates.dtype), constant([True], DType.bool)
    for i, n in enumerate(x.shape[2:]):
        own = grid_taps(take_span(coordinates, 3, count - 1 - i, 1), n, mode, padding, align_corners, count == 2)
        pixels, weights = crossed(pixels * n, own[0], op.add), crossed(weights, own[1], op.mul)
        exists = crossed(exists, own[2], op.logical_and)
    shape = lead + pixels.shape[2:]
    places = op.reshape(broadcast_to(pixels, shape), lead + [prod(shape[2:])])
    values = op.reshape(op.gather_elements(op.reshape(x, lead + [prod(x.shape[2:])]), places, 2), shape)
    # Only for images does PyTorch let the weight of a pixel outside count, which shows where it is NaN.
    shares = op.where(exists, values, 0) * weights if count == 2 else op.where(exists, values * weights, 0)
    return op.reshape(op.reduce_sum(shares, [3]), lead + grid.shape[1:-1])
