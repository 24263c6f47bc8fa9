"""Gradients of the aten operators whose nodes guard a logarithm."""

from popgen.api import gradient
from popgen.helpers import is_complex, reduction
from popgen.operatorfactory import op

from ..aten.ctc import of_normalised
from ..aten.elementary import log_of_sum
from ..aten.tensors import arange, numel


@gradient(log_of_sum)
def log_of_sum_gradient(grad, total, x, y, log_base):
    gap = (y - x) * log_base
    if is_complex(x):
        return grad / op.conj(1 + op.exp(gap)), grad / op.conj(1 + op.exp(-gap))
    return grad / (1 + op.exp(gap)), grad / (1 + op.exp(-gap))


@gradient("binary_cross_entropy")
def binary_cross_entropy_gradient(grad, loss, p, target, weight, mode):
    """A certain prediction keeps a large slope, though the loss is clamped there."""
    if reduction(mode) == "mean":
        grad = grad / numel(p)
    if weight is not None:
        grad = grad * weight
    return grad * (p - target) / op.max(p * (1 - p), 1e-12), grad * op.log((1 - p) / p), None


@gradient(of_normalised)
def ctc_gradient(grad, y, loss, logs, steps):
    """PyTorch takes the inputs to come from `log_softmax`, and adds a term that this cancels."""
    within = op.unsqueeze(arange(logs.shape[0]), [1]) < steps
    return grad, op.unsqueeze(op.where(within, grad, 0), [2]) * op.exp(logs), None
