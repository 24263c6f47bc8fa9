"""Rules of the operators on quantised tensors."""

from popgen.api import Size, Tensor, require, shape_rule

from .checks import require_rank, require_shape, wrapped
from .linalg import matmul_shape
from .windows import conv_shape


def scaled_shape(x: Tensor, scale: Tensor, zero_point: Tensor | None, axis: int, block_size: int | None) -> list[Size]:
    if block_size is not None:
        require(block_size > 0, f"`block_size` is {block_size}, but must be positive")
        blocks = x.shape
        blocks[wrapped(axis, x.rank)] = (x.shape[axis] + block_size - 1) // block_size
        require_shape(scale, blocks, "scale")
    elif scale.rank > 0:
        require_shape(scale, [x.shape[wrapped(axis, x.rank)]], "scale")
    if zero_point is not None:
        require_shape(zero_point, scale.shape, "zero_point")
    return x.shape


@shape_rule("quantize_linear", "dequantize_linear")
def linear_shape(x, scale, zero_point, axis, block_size):
    return scaled_shape(x, scale, zero_point, axis, block_size)


@shape_rule("quantize_within")
def within_shape(x, scale, zero_point, low, high, axis):
    require(low <= high, f"`low` is {low}, which is above `high`, {high}")
    return scaled_shape(x, scale, zero_point, axis, None)


def require_number(zero_point: Tensor | None, name: str):
    if zero_point is not None:
        require_rank(zero_point, 0, name)


@shape_rule("matmul_integer")
def matmul_integer_shape(a, b, a_zero_point, b_zero_point):
    require_number(a_zero_point, "a_zero_point")
    if b_zero_point is not None and b_zero_point.rank > 0:
        require_rank(b, 2, "b")
        require_shape(b_zero_point, b.shape[1:], "b_zero_point")
    return matmul_shape(a, b)


@shape_rule("conv_integer")
def conv_integer_shape(x, w, x_zero_point, w_zero_point, strides, pads, dilations, group):
    require_number(x_zero_point, "x_zero_point")
    require_number(w_zero_point, "w_zero_point")
    return conv_shape(x, w, None, strides, pads, dilations, group)
