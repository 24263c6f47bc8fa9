"""Keeps ONNX Runtime's integer kernels exact, and its float ones from dequantising a weight in every run."""

from popgen.api import DType, Tensor, rewrite
from popgen.helpers import constant, made_by, maker, node_inputs, rebuilt
from popgen.operatorfactory import op

from ..core.quantisation import dequantised_by_arithmetic
from ..core.quantised_weights import STAGE, is_dequantised_weight
from ..onnx.quantisation import integer_gemm, integer_product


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


# The fusion of a static product would round its bias, or be left out where no `QuantizeLinear` follows.


@rewrite(op.matmul, stage=STAGE, dtypes="float32")
def static_matmul(a, b):
    return integer_product(a, b)


@rewrite(op.gemm, stage=STAGE, dtypes="float32")
def static_gemm(a, b, c, alpha, beta, trans_a, trans_b):
    return integer_gemm(a, b, c, alpha == 1 and beta == 1 and not trans_a and not trans_b)


def with_operand_spelled_out(position: int) -> list[Tensor] | None:
    """The node, with arithmetic in place of the `DequantizeLinear` that gives one of its operands."""
    operands = node_inputs()
    found = made_by(operands[position], op.dequantize_linear)
    if found is None:
        return None
    levels, scale, zero, axis, block = found
    operands[position] = dequantised_by_arithmetic(levels, scale, zero, axis, block)
    return rebuilt(operands, [DType.float32])


@rewrite(op.matmul, op.gemm, on="legal", dtypes="float32", priority=1)
def product_of_a_weight_alone(a, b, *_):
    """`MatMulNBits` takes the place of a product only if its weight is all that is dequantised."""
    return with_operand_spelled_out(0) if is_dequantised_weight(b) else None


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
    return with_operand_spelled_out(1) if maker(x) != "dequantize_linear" and is_dequantised_weight(w) else None
