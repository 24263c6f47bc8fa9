"""Fake quantisation: floats that are rounded as their quantised form would be."""

from popgen.api import DType, Tensor, gradient, require, spec
from popgen.helpers import constant, dimension, is_integer, wide_type
from popgen.operatorfactory import op

from .tensors import along


def levels(x: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    """The nearest integer level, before it is clamped. PyTorch multiplies by the reciprocal, in float32."""
    wide = wide_type(x.dtype)
    return op.round(op.cast(x, wide) * op.cast(op.reciprocal(scale), wide)) + op.cast(zero, wide)


def quantised(x: Tensor, scale: Tensor, zero: Tensor, low: int, high: int) -> Tensor:
    level = levels(x, scale, zero)
    steps = op.where(op.is_nan(level), low, op.clip(level, low, high)) - op.cast(zero, level.dtype)
    return op.cast(steps * op.cast(scale, level.dtype), x.dtype)


@gradient(quantised)
def straight_through(grad, y, x, scale, zero, low, high):
    level = levels(x, scale, zero)
    return grad * op.cast((level >= low) & (level <= high), grad.dtype), None, None


@spec("fake_quantize_per_tensor_affine")
def per_tensor(x, scale, zero, low, high):
    step = op.reshape(constant(scale, DType.float32), [])
    return quantised(x, step, op.reshape(constant(zero, DType.int64), []), low, high)


@spec("fake_quantize_per_channel_affine")
def per_channel(x, scale, zero, axis, low, high):
    require(is_integer(zero), "the zero points must be integers")
    axis = dimension(axis, x)
    return quantised(x, along(op.cast(scale, DType.float32), axis, x.rank), along(zero, axis, x.rank), low, high)
