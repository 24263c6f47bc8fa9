"""Operators on floats whose meaning in ONNX is not the IR's."""

from math import inf

from popgen.api import DType, Tensor, rewrite
from popgen.helpers import constant, kept, opset, rounded
from popgen.operatorfactory import op

from ..core import layers


def floored_remainder(a: Tensor, b: Tensor) -> Tensor:
    rest = op.mod(a, b, True)
    return op.where(rest * op.sign(b) < 0, rest + b, rest)


@rewrite(op.mod, on="legal", dtypes="float")
def takes_floats_only_with_fmod(a, b, fmod):
    return None if fmod or opset() >= 28 else floored_remainder(a, b)


@rewrite(op.clip, on="legal", dtypes="float")
def makes_infinity_finite(x, low, high):
    """A bound that is left out is the largest finite number."""
    if low is not None and high is not None:
        return None
    return kept([x, constant(-inf, x.dtype) if low is None else low, constant(inf, x.dtype) if high is None else high])


def fits_an_attribute(number: float) -> bool:
    return rounded(number, DType.float32) == number


@rewrite(op.gemm, on="legal", dtypes="float64")
def rounds_factors_to_float32(a, b, c, alpha, beta, trans_a, trans_b):
    if fits_an_attribute(alpha) and fits_an_attribute(beta):
        return None
    return layers.gemm(a, b, c, alpha, beta, trans_a, trans_b)


@rewrite(op.batch_normalization, on="legal", dtypes="float64")
def rounds_epsilon_to_float32(x, scale, bias, mean, variance, epsilon):
    return None if fits_an_attribute(epsilon) else layers.batch_normalization(x, scale, bias, mean, variance, epsilon)
