"""The operators on quantised tensors, as arithmetic on floats and on int32."""

from popgen.api import DType, Tensor, rewrite
from popgen.operatorfactory import op

from ...op_specs.aten.tensors import along, arange, largest_integer
from ...op_specs.quantised.levels import least_integer, nearest_levels


def spread(grid: Tensor, x: Tensor, axis: int, block_size: int | None) -> Tensor:
    """A scale or a zero point as float32, shaped to broadcast against `x`."""
    numbers = op.cast(grid, DType.float32)
    if block_size is not None:
        return op.gather(numbers, arange(x.shape[axis]) / block_size, axis=axis)
    return along(numbers, axis, x.rank) if grid.rank else numbers


@rewrite(op.dequantize_linear)
def dequantised_by_arithmetic(
    x: Tensor, scale: Tensor, zero_point: Tensor | None, axis: int, block_size: int | None
) -> Tensor:
    steps = op.cast(x, DType.float32)
    if zero_point is not None:
        steps = steps - spread(zero_point, x, axis, block_size)
    return steps * spread(scale, x, axis, block_size)


@rewrite(op.quantize_linear)
def quantised_by_arithmetic(x: Tensor, scale: Tensor, zero_point: Tensor, axis: int, block_size: int | None) -> Tensor:
    dtype = zero_point.dtype
    levels = op.round(x / spread(scale, x, axis, block_size)) + spread(zero_point, x, axis, block_size)
    return op.cast(op.clip(levels, least_integer(dtype), largest_integer(dtype)), dtype)


@rewrite(op.quantize_within)
def quantised_within(x, scale, zero_point, low, high, axis):
    levels = nearest_levels(x, spread(scale, x, axis, None), spread(zero_point, x, axis, None))
    # float32 rounds the largest int32 up, and out of range.
    levels = op.cast(levels, DType.float64) if zero_point.dtype == DType.int32 else levels
    return op.cast(op.where(op.is_nan(levels), low, op.clip(levels, low, high)), zero_point.dtype)


def centred(x: Tensor, zero_point: Tensor | None) -> Tensor:
    wide = op.cast(x, DType.int32)
    return wide if zero_point is None else wide - op.cast(zero_point, DType.int32)


@rewrite(op.matmul_integer)
def matmul_in_int32(a, b, a_zero_point, b_zero_point):
    return centred(a, a_zero_point) @ centred(b, b_zero_point)


@rewrite(op.conv_integer)
def conv_in_int32(x, w, x_zero_point, w_zero_point, strides, pads, dilations, group):
    return op.conv(centred(x, x_zero_point), centred(w, w_zero_point), None, strides, pads, dilations, group)
