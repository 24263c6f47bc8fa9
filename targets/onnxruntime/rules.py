"""Lowers float32 activations and scaled products to ONNX Runtime's fused operators."""

from popgen.api import DType, require, shape_rule, spec
from popgen.helpers import alpha, cfloat, is_constant, is_number, possibly
from popgen.operatorfactory import op


@shape_rule("fused_matmul")
def fused_matmul_shape(a, b):
    require(a.rank == b.rank >= 2, "`a` and `b` must be matrices, or stacks of them of one rank")
    require(possibly(a.shape[:-2] + a.shape[-1:] == b.shape[:-1]), f"the sizes {a.shape} and {b.shape} do not match")
    return a.shape[:-1] + b.shape[-1:]


@spec("silu")
def silu(x):
    return op.quick_gelu(x, 1.0) if x.dtype == DType.float32 else x * op.sigmoid(x)


@spec("gelu")
def gelu(x, approximate):
    require(approximate in ["none", "tanh"], "`approximate` must be none or tanh")
    if x.dtype != DType.float32:
        return op.gelu(x, approximate)
    return op.fast_gelu(x) if approximate == "tanh" else op.exact_gelu(x)


@spec("baddbmm.default")
def baddbmm(bias, a, b, beta, scale):
    fuses = a.dtype == DType.float32 and is_constant(scale)
    product = op.fused_matmul(a, b, cfloat(scale)) if fuses else alpha(a @ b, scale)
    # With a `beta` of 0 PyTorch ignores `bias`, even where it is NaN.
    return product if is_number(beta, 0) else product + alpha(bias, beta)
