"""Fake quantisation: floats that are rounded as their quantised form would be."""

from popgen.api import DType, Tensor, gradient, require, spec
from popgen.helpers import constant, dimension, is_integer, wide_type
from popgen.operatorfactory import op

from ..quantised.levels import dequantised, nearest_levels, per_position, quantised, single


def levels(x: Tensor, scale: Tensor, zero: Tensor, axis: int) -> Tensor:
    wide = op.cast(x, wide_type(x.dtype))
    return nearest_levels(wide, per_position(scale, x, axis), per_position(zero, x, axis))


def rounded(x: Tensor, scale: Tensor, zero: Tensor, low: int, high: int, axis: int) -> Tensor:
    if x.dtype != DType.float64 and ((low >= 0 and high <= 255) or (low >= -128 and high <= 127)):
        dtype = DType.uint8 if low >= 0 else DType.int8
        return op.cast(dequantised(quantised(x, scale, zero, low, high, dtype, axis), scale, zero, axis), x.dtype)
    level = levels(x, scale, zero, axis)
    clamped = op.where(op.is_nan(level), low, op.clip(level, low, high))
    steps = clamped - op.cast(per_position(zero, x, axis), level.dtype)
    return op.cast(steps * op.cast(per_position(scale, x, axis), level.dtype), x.dtype)


@gradient(rounded)
def straight_through(grad, y, x, scale, zero, low, high, axis):
    level = levels(x, scale, zero, axis)
    return grad * op.cast((level >= low) & (level <= high), grad.dtype), None, None


@spec("fake_quantize_per_tensor_affine")
def per_tensor(x, scale, zero, low, high):
    step = op.reshape(constant(scale, DType.float32), [])
    return rounded(x, step, op.reshape(constant(zero, DType.int64), []), low, high, 1)


@spec("fake_quantize_per_channel_affine")
def per_channel(x, scale, zero, axis, low, high):
    require(is_integer(zero), "the zero points must be integers")
    return rounded(x, single(scale), zero, low, high, dimension(axis, x))
