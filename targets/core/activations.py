"""Activation functions."""

import math

from popgen.api import require, rewrite
from popgen.operatorfactory import op

rewrite(op.prelu)(lambda x, slope: op.where(x > 0, x, x * slope))
rewrite(op.leaky_relu, widen=True)(lambda x, alpha: op.where(x > 0, x, x * alpha))
rewrite(op.elu, widen=True)(lambda x, alpha: op.where(x > 0, x, op.expm1(x) * alpha))
rewrite(op.celu, widen=True)(lambda x, alpha: op.where(x > 0, x, op.expm1(x / alpha) * alpha))
rewrite(op.selu, widen=True)(lambda x, alpha, gamma: op.where(x > 0, x, op.expm1(x) * alpha) * gamma)
rewrite(op.hard_sigmoid, widen=True)(lambda x, alpha, beta: op.clip(x * alpha + beta, 0, 1))
rewrite(op.hard_swish, widen=True)(lambda x: x * op.clip(x + 3, 0, 6) / 6)
rewrite(op.softplus, widen=True)(lambda x: op.relu(x) + op.log1p(op.exp(-abs(x))))
rewrite(op.softsign, widen=True)(lambda x: x / (abs(x) + 1))
rewrite(op.mish, widen=True)(lambda x: x * op.tanh(op.softplus(x)))


@rewrite(op.relu)
def relu(x):
    return op.max(x, 0)


@rewrite(op.sigmoid, widen=True)
def sigmoid(x):
    return op.reciprocal(op.exp(-x) + 1)


@rewrite(op.gelu, widen=True)
def gelu(x, approximate):
    """Written in the order that runtimes fuse."""
    require(approximate in ["none", "tanh"], f"`approximate` is {approximate}, but must be none or tanh")
    if approximate == "tanh":
        return x * 0.5 * (op.tanh((x + x**3 * 0.044715) * math.sqrt(2 / math.pi)) + 1)
    return x * (op.erf(x / math.sqrt(2)) + 1) * 0.5


@rewrite(op.log_softmax, widen=True)
def log_softmax(x, axis):
    shifted = x - op.reduce_max(x, [axis])
    return shifted - op.log(op.reduce_sum(op.exp(shifted), [axis]))
