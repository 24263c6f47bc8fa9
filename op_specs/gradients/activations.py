"""Gradients of the IR's activation functions, with PyTorch's choice at each kink."""

import math

from popgen.api import gradient
from popgen.operatorfactory import op

gradient(op.relu)(lambda grad, y: op.where(y <= 0, 0, grad))
gradient(op.leaky_relu)(lambda grad, y, x, alpha: op.where(x > 0, grad, grad * alpha))
gradient(op.prelu)(lambda grad, y, x, slope: (op.where(x > 0, grad, grad * slope), op.where(x > 0, 0, grad * x)))
gradient(op.elu)(lambda grad, y, x, alpha: op.where(x > 0, grad, grad * op.exp(x) * alpha))
gradient(op.celu)(lambda grad, y, x, alpha: op.where(x > 0, grad, grad * op.exp(x / alpha)))
gradient(op.selu)(lambda grad, y, x, alpha, gamma: op.where(x > 0, grad, grad * op.exp(x) * alpha) * gamma)
gradient(op.hard_sigmoid)(lambda grad, y, x, alpha: op.where((y > 0) & (y < 1), grad * alpha, 0))
gradient(op.hard_swish)(lambda grad, y, x: op.where(x <= -3, 0, op.where(x < 3, grad * (x / 3 + 0.5), grad)))
gradient(op.softplus)(lambda grad, y, x: grad * op.sigmoid(x))
gradient(op.softsign)(lambda grad, y, x: grad / ((abs(x) + 1) * (abs(x) + 1)))
gradient(op.softmax)(lambda grad, y, x, axis: y * (grad - op.reduce_sum(grad * y, [axis])))
gradient(op.log_softmax)(lambda grad, y, x, axis: grad - op.exp(y) * op.reduce_sum(grad, [axis]))


@gradient(op.mish)
def mish_gradient(grad, y, x):
    gate = op.tanh(op.softplus(x))
    return grad * (gate + x * op.sigmoid(x) * (1 - gate * gate))


@gradient(op.gelu)
def gelu_gradient(grad, y, x, approximate):
    if approximate == "none":
        density = op.exp(x * x * -0.5) * (1 / math.sqrt(2 * math.pi))
        return grad * ((op.erf(x * math.sqrt(0.5)) + 1) * 0.5 + x * density)
    scale = math.sqrt(2 / math.pi)
    gate = op.tanh((x + x * x * x * 0.044715) * scale)
    return grad * (gate + 1 + x * (1 - gate * gate) * (x * x * (3 * 0.044715) + 1) * scale) * 0.5
