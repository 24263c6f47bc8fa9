"""Activation functions."""

from popgen.api import DType, Tensor, convert, expand, forward, require, spec
from popgen.helpers import alpha, assume, cfloat, constant, dimension, is_complex, is_number
from popgen.operatorfactory import op

from .floats import unrounded
from .selection import clamped
from .tensors import along, flat, take_span


def sigmoid(x: Tensor) -> Tensor:
    return 1 / (1 + op.exp(-x)) if is_complex(x) else op.sigmoid(x)


def gated(x: Tensor, gate: Tensor) -> Tensor:
    return op.cast(unrounded(x) * sigmoid(unrounded(gate)), x.dtype)


convert("relu", 1)
expand("sigmoid", lambda x: sigmoid(x), promote="float")
convert("mish", 1)
convert("selu", 1)
convert("hardswish", 1, "hard_swish")
expand("silu", lambda x: gated(x, x))
expand("relu6", lambda x: op.clip(x, 0, 6))
expand("hardsigmoid", lambda x: op.hard_sigmoid(x, alpha=1 / 6, beta=0.5))
expand("leaky_relu", lambda x, slope: op.leaky_relu(x, cfloat(slope)))
expand("celu", lambda x, a: op.celu(x, cfloat(a)))
expand("hardtanh", lambda x, low, high: clamped(x, constant(low, x.dtype), constant(high, x.dtype)))
expand("hardshrink", lambda x, limit: op.where(op.abs(x) <= limit, 0, x))
expand("log_sigmoid", lambda x: -op.softplus(-x))
forward("special_expit", "sigmoid")


def gelu_handler(x, approximate):
    require(approximate in ["none", "tanh"], f"approximate must be 'none' or 'tanh', not '{approximate}'")
    return op.gelu(x, approximate)


def elu_handler(x, a, scale, input_scale):
    if is_number(input_scale, 1):
        return alpha(op.elu(x, cfloat(a)), scale)
    return alpha(op.where(x > 0, x, op.expm1(op.min(x, 0) * input_scale) * a), scale)


def softplus_handler(x, beta, threshold):
    scaled = alpha(x, beta)
    smooth = op.softplus(scaled) if is_number(beta, 1) else op.softplus(scaled) / beta
    # From 20 on, the curve and the line differ by less than float32 can show.
    if x.dtype != DType.float64 and cfloat(threshold) >= 20 and is_number(beta, 1):
        return smooth
    return op.where(scaled > threshold, x, smooth)


def softshrink_handler(x, limit):
    require(cfloat(limit) >= 0, "lambda must not be negative")
    return op.where(op.abs(x) <= limit, 0, x - op.sign(x) * limit)


@spec("threshold", promote="none")
def threshold(x, limit, value):
    return op.where(x <= constant(limit, x.dtype), constant(value, x.dtype), x)


def prelu_handler(x, weight):
    require(weight.rank <= 1, "the weight must be a scalar or a vector")
    return op.prelu(x, along(flat(weight), 1, x.rank) if x.rank > 1 else op.reshape(weight, []))


expand("_prelu_kernel", lambda x, weight: op.where(x > 0, x, weight * x))


def glu_handler(x, dim):
    require(x.rank > 0, "a 0-d tensor cannot be halved")
    axis = dimension(dim, x)
    assume(x.shape[axis] % 2 == 0, "the axis that glu halves has an even size")
    half = x.shape[axis] // 2
    return gated(take_span(x, axis, 0, half), take_span(x, axis, half, half))
