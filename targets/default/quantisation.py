"""Keeps ONNX Runtime's integer kernels exact, and its float ones from dequantising a weight in every run."""

from popgen.api import DType, Tensor, rewrite
from popgen.helpers import constant, made_by, maker, uses
from popgen.operatorfactory import op

from ...op_specs.aten.tensors import full
from ..core.quantised_weights import STAGE, is_dequantised_weight, source_of
from ..onnx.quantisation import has_one_scale, integer_gemm, integer_product, with_operand, with_operand_spelled_out

MOVES = ["reshape", "transpose", "squeeze", "unsqueeze", "slice", "max_pool"]


def unsigned(x: Tensor) -> Tensor:
    """Levels of int8, moved up into uint8. For a weight, ONNX Runtime does this once, as it loads the model."""
    return op.cast(op.cast(x, DType.int32) + 128, DType.uint8) if x.dtype == DType.int8 else x


def unsigned_zero(zero: Tensor | None, x: Tensor) -> Tensor | None:
    if zero is not None:
        return unsigned(zero)
    return constant(128, DType.uint8) if x.dtype == DType.int8 else None


@rewrite(op.matmul_integer, on="legal")
def unsigned_matmul(a, b, a_zero, b_zero):
    """On x86 without VNNI, the kernels for int8 add pairs of products in 16 bits, which saturate."""
    if a.dtype == DType.uint8 and b.dtype == DType.uint8:
        return None
    return op.matmul_integer(unsigned(a), unsigned(b), unsigned_zero(a_zero, a), unsigned_zero(b_zero, b))


@rewrite(op.conv_integer, on="legal")
def unsigned_conv(x, w, x_zero, w_zero, strides, pads, dilations, group):
    if x.dtype == DType.uint8 and w.dtype == DType.uint8:
        return None
    x_zero, w_zero = unsigned_zero(x_zero, x), unsigned_zero(w_zero, w)
    return op.conv_integer(unsigned(x), unsigned(w), x_zero, w_zero, strides, pads, dilations, group)


@rewrite(op.conv, on="legal", dtypes="float32")
def unsigned_static_conv(x, w, *_):
    """ONNX Runtime fuses it into a `QLinearConv`, which has the same kernels."""
    found = made_by(w, op.dequantize_linear)
    if found is None or maker(x) != "dequantize_linear" or not is_dequantised_weight(w):
        return None
    levels, scale, zero, axis, block = found
    if levels.dtype != DType.int8:
        return None
    moved = full(scale.shape, 128, DType.uint8) if zero is None else unsigned(zero)
    return with_operand(1, op.dequantize_linear(unsigned(levels), scale, moved, axis, block))


# The fusion of a static product would round its bias, or be left out where no `QuantizeLinear` follows.


@rewrite(op.matmul, stage=STAGE, dtypes="float32")
def static_matmul(a, b):
    return integer_product(a, b)


@rewrite(op.gemm, stage=STAGE, dtypes="float32")
def static_gemm(a, b, c, alpha, beta, trans_a, trans_b):
    return integer_gemm(a, b, c, alpha == 1 and beta == 1 and not trans_a and not trans_b)


@rewrite(op.matmul, op.gemm, on="legal", dtypes="float32", priority=1)
def product_of_one_dequantised_operand(a, b, *_):
    """`MatMulNBits` needs the other operand to be a float. The fusion for two of them would overlook the blocks."""
    found = made_by(b, op.dequantize_linear)
    if found is None:
        return None
    if maker(a) == "dequantize_linear" and (found[1].rank > 0 or is_dequantised_weight(b)):
        return with_operand_spelled_out(0)
    is_shared = is_dequantised_weight(b) and uses(b) > 1  # Then it is not fused, but arithmetic is folded at load.
    will_meet = found[4] is not None and has_one_scale(source_of(a, MOVES))  # That node is moved down past these.
    return with_operand_spelled_out(1) if is_shared or will_meet else None


def as_a_batch(a: Tensor, b: Tensor) -> Tensor | None:
    """A product of matrices would be fused with its bias and activation first, and then never with its weight."""
    if a.rank != 2 or b.rank != 2 or not is_dequantised_weight(b):
        return None
    return op.squeeze(op.unsqueeze(a, [0]) @ b, [0])


rewrite(op.matmul, on="legal", dtypes="float32")(lambda a, b: as_a_batch(a, b))


@rewrite(op.gemm, on="legal", dtypes="float32")
def gemm_as_a_batch(a, b, c, alpha, beta, trans_a, trans_b):
    product = as_a_batch(a, b) if alpha == 1 and beta == 1 and not trans_a and not trans_b else None
    if product is None:
        return None
    return product if c is None else product + c


@rewrite(op.conv, op.conv_transpose, on="legal", dtypes="float32", priority=1)
def conv_by_a_weight_alone(x, w, *_):
    """There is no kernel for it. ONNX Runtime folds arithmetic on weights as it loads, but no `DequantizeLinear`."""
    is_alone = maker(w) == "dequantize_linear" and maker(x) != "dequantize_linear"
    return with_operand_spelled_out(1) if is_alone and is_dequantised_weight(w) else None
