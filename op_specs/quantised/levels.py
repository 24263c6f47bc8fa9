"""Building blocks for quantised tensors. A level is an integer that stands for `(level - zero) * scale`."""

from popgen.api import DType, Tensor, require
from popgen.helpers import constant, is_integer, is_signed
from popgen.operatorfactory import op

from ..aten.tensors import along, flat, largest_integer

LEVEL_TYPES = [DType.int8, DType.uint8, DType.int16, DType.uint16, DType.int32]


def least_integer(dtype: DType) -> int:
    return -largest_integer(dtype) - 1 if is_signed(dtype) else 0


def require_levels(low: int, high: int, dtype: DType):
    require(dtype in LEVEL_TYPES, f"the levels must be integers of at most 32 bits, not {dtype}")
    require(least_integer(dtype) <= low and high <= largest_integer(dtype), f"{dtype} cannot hold {low} to {high}")


def single(x: Tensor) -> Tensor:
    return op.cast(x, DType.float32)


def number(x: Tensor) -> Tensor:
    return op.reshape(x, [])


def zero_point_of(zero: int, dtype: DType) -> Tensor:
    require_levels(zero, zero, dtype)
    return constant(zero, dtype)


def nearest_levels(x: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    """As floats, before they are clamped. PyTorch multiplies by the reciprocal of the scale."""
    return op.round(x * op.cast(op.reciprocal(scale), x.dtype)) + op.cast(zero, x.dtype)


def per_position(grid: Tensor, x: Tensor, axis: int) -> Tensor:
    """One scale or zero point, or one for each position along `axis`, shaped to broadcast against `x`."""
    return along(flat(grid), axis, x.rank) if grid.rank else grid


def quantised(x: Tensor, scale: Tensor, zero: Tensor, low: int, high: int, dtype: DType, axis: int = 1) -> Tensor:
    require_levels(low, high, dtype)
    if is_integer(zero):
        return op.quantize_within(single(x), single(scale), op.cast(zero, dtype), low, high, axis)
    levels = nearest_levels(single(x), per_position(scale, x, axis), per_position(zero, x, axis))
    return op.cast(op.clip(levels, low, high), dtype)


def dequantised(levels: Tensor, scale: Tensor, zero: Tensor | None, axis: int = 1) -> Tensor:
    """In float32."""
    require(levels.dtype in LEVEL_TYPES, f"the levels must be integers of at most 32 bits, not {levels.dtype}")
    if zero is None:
        return op.dequantize_linear(levels, single(scale), None, axis)
    if is_integer(zero):
        return op.dequantize_linear(levels, single(scale), op.cast(zero, levels.dtype), axis)
    return (single(levels) - per_position(single(zero), levels, axis)) * per_position(single(scale), levels, axis)


def extremes(x: Tensor, axes: list[int], keepdims: bool) -> tuple[Tensor, Tensor]:
    """The range that the levels must cover, which always holds 0."""
    least, most = op.reduce_min(x, axes, keepdims=keepdims), op.reduce_max(x, axes, keepdims=keepdims)
    return op.min(least, 0), op.max(most, 0)
