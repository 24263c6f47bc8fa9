"""Quantised tensors in the patterns that runtimes have integer kernels for."""

from math import inf

from popgen.api import DType, Tensor, rewrite
from popgen.helpers import is_legal, made_by, maker, node_inputs, numbers, opset, option, rebuilt
from popgen.operatorfactory import op

from ...op_specs.aten.tensors import along, largest_integer
from ...op_specs.quantised.levels import least_integer, per_position, single
from ..core.quantisation import dequantised_by_arithmetic, quantised_by_arithmetic
from ..core.quantised_weights import REARRANGING, STAGE, is_stored, source_of

# These give the same bits in every runtime.
REPRODUCIBLE = [*REARRANGING, "gather", "concat", "pad", "add", "sub", "mul", "div", "relu", "clip"]


@rewrite(op.quantize_within)
def as_quantize_linear(x, scale, zero_point, low, high, axis):
    dtype = zero_point.dtype
    if not is_legal(op.quantize_linear, dtype):
        return None
    if maker(source_of(x, REPRODUCIBLE)) == "":
        # ONNX divides by the scale, which can take a tie the other way, and inputs such as pixels are full of ties.
        # After any other operator the last bit is the runtime's own, and these nodes would only keep it from fusing.
        step = per_position(scale, x, axis)
        x = op.round(x * op.reciprocal(step)) * step
        x = x if option("assume_finite") else op.where(op.is_nan(x), -inf, x)
    levels = op.quantize_linear(x, scale, zero_point, axis)
    return levels if low == least_integer(dtype) and high == largest_integer(dtype) else op.clip(levels, low, high)


@rewrite(op.quantize_linear, on="legal")
def quantised_blocks_before_21(x, scale, zero_point, axis, block_size):
    if block_size is None or opset() >= 21:
        return None
    return quantised_by_arithmetic(x, scale, zero_point, axis, block_size)


@rewrite(op.dequantize_linear, on="legal")
def dequantised_beyond_onnx(x, scale, zero_point, axis, block_size):
    """Blocks came with opset 21, and int32 has no zero point."""
    if (block_size is None or opset() >= 21) and (x.dtype != DType.int32 or zero_point is None):
        return None
    return dequantised_by_arithmetic(x, scale, zero_point, axis, block_size)


@rewrite(op.relu, stage=STAGE, dtypes="float32")
def relu_of_levels(x):
    """So that the next layer reads a `DequantizeLinear`."""
    found = made_by(x, op.dequantize_linear)
    if found is None:
        return None
    levels, scale, zero, axis, block = found
    if zero is None or scale.rank > 0 or levels.dtype.bits != 8 or not any([step > 0 for step in numbers(scale)]):
        return None
    return op.dequantize_linear(op.clip(levels, zero), scale, zero, axis, block)


def has_one_scale(x: Tensor) -> bool:
    """Whether `x` is dequantised from bytes, all by the same scale."""
    found = made_by(x, op.dequantize_linear)
    return found is not None and found[0].dtype.bits == 8 and found[1].rank == 0


def has_scales_along(x: Tensor, axis: int) -> bool:
    found = made_by(x, op.dequantize_linear)
    if found is None or found[0].dtype.bits != 8 or found[4] is not None:
        return False
    return found[1].rank == 0 or found[3] % x.rank == axis


def is_dynamic(x: Tensor) -> bool:
    """Whether `x` is dequantised by a scale that is computed in each run. Tools fuse only those that are stored."""
    found = made_by(x, op.dequantize_linear)
    return found is not None and not is_stored(found[1])


def integer_product(a: Tensor, b: Tensor) -> Tensor | None:
    left, right = made_by(a, op.dequantize_linear), made_by(b, op.dequantize_linear)
    if left is None or right is None or b.rank != 2 or not has_one_scale(a) or not has_scales_along(b, 1):
        return None
    return single(op.matmul_integer(left[0], right[0], left[2], right[2])) * (left[1] * right[1])


def integer_gemm(a: Tensor, b: Tensor, c: Tensor | None, is_plain: bool) -> Tensor | None:
    product = integer_product(a, b) if is_plain else None
    if product is None:
        return None
    return product if c is None else product + c


@rewrite(op.matmul, stage=STAGE, dtypes="float32")
def dynamic_matmul(a, b):
    return integer_product(a, b) if is_dynamic(a) else None


@rewrite(op.gemm, stage=STAGE, dtypes="float32")
def dynamic_gemm(a, b, c, alpha, beta, trans_a, trans_b):
    return integer_gemm(a, b, c, is_dynamic(a) and alpha == 1 and beta == 1 and not trans_a and not trans_b)


@rewrite(op.conv, stage=STAGE, dtypes="float32")
def dynamic_conv(x, w, b, strides, pads, dilations, group):
    image, kernel = made_by(x, op.dequantize_linear), made_by(w, op.dequantize_linear)
    if image is None or kernel is None or not is_dynamic(x) or not has_one_scale(x) or not has_scales_along(w, 0):
        return None
    if kernel[2] is not None and kernel[1].rank > 0:
        return None
    sums = op.conv_integer(image[0], kernel[0], image[2], kernel[2], strides, pads, dilations, group)
    y = single(sums) * per_position(image[1] * kernel[1], sums, 1)
    return y if b is None else y + along(b, 1, y.rank)


def with_operand(position: int, operand: Tensor) -> list[Tensor] | None:
    """The node, which is in float32, with one of its operands replaced."""
    operands = node_inputs()
    operands[position] = operand
    return rebuilt(operands, [DType.float32])


def with_operand_spelled_out(position: int) -> list[Tensor] | None:
    """The node, with arithmetic in place of the `DequantizeLinear` that gives one of its operands."""
    found = made_by(node_inputs()[position], op.dequantize_linear)
    if found is None:
        return None
    levels, scale, zero, axis, block = found
    return with_operand(position, dequantised_by_arithmetic(levels, scale, zero, axis, block))


@rewrite(op.matmul, op.gemm, on="legal", dtypes="float32", priority=2)
def product_of_finely_scaled_rows(a, b, *_):
    """No integer kernel takes a first operand with several scales, such as rows of a quantised embedding."""
    found = made_by(a, op.dequantize_linear)
    is_fine = found is not None and found[1].rank > 0
    return with_operand_spelled_out(0) if is_fine and maker(source_of(b, REARRANGING)) == "dequantize_linear" else None
