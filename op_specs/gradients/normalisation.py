"""Gradients of the IR's normalisations."""

from math import prod

from popgen.api import Tensor, gradient
from popgen.helpers import dimension
from popgen.operatorfactory import op

from ..aten.tensors import along


def standardised(grad: Tensor, x: Tensor, axes: list[int], epsilon: float) -> tuple[Tensor, Tensor]:
    """The gradient of `x`, given that of `x` standardised over `axes`; and `x` so standardised."""
    centred = x - op.reduce_mean(x, axes)
    inverse = op.reciprocal(op.sqrt(op.reduce_mean(centred * centred, axes) + epsilon))
    unit = centred * inverse
    return (grad - op.reduce_mean(grad, axes) - unit * op.reduce_mean(grad * unit, axes)) * inverse, unit


def by_channel(x: Tensor) -> Tensor:
    return op.reduce_sum(x, [0, *range(2, x.rank)], keepdims=False)


@gradient(op.layer_normalization)
def layer_normalization_gradient(grad, y, x, scale, bias, axis, epsilon):
    to_x, unit = standardised(grad * scale, x, list(range(dimension(axis, x), x.rank)), epsilon)
    return to_x, grad * unit, grad


@gradient(op.rms_normalization)
def rms_normalization_gradient(grad, y, x, scale, axis, epsilon):
    axes = list(range(dimension(axis, x), x.rank))
    inverse = op.reciprocal(op.sqrt(op.reduce_mean(x * x, axes) + epsilon))
    unit = x * inverse
    scaled = grad * scale
    return (scaled - unit * op.reduce_mean(scaled * unit, axes)) * inverse, grad * unit


@gradient(op.instance_normalization)
def instance_normalization_gradient(grad, y, x, scale, bias, epsilon):
    to_x, unit = standardised(grad * along(scale, 1, x.rank), x, list(range(2, x.rank)), epsilon)
    return to_x, by_channel(grad * unit), by_channel(grad)


@gradient(op.group_normalization)
def group_normalization_gradient(grad, y, x, scale, bias, groups, epsilon):
    shape = [x.shape[0], groups, prod(x.shape[1:]) // groups]
    to_x, unit = standardised(op.reshape(grad * along(scale, 1, x.rank), shape), op.reshape(x, shape), [2], epsilon)
    return op.reshape(to_x, x.shape), by_channel(grad * op.reshape(unit, x.shape)), by_channel(grad)


@gradient(op.batch_normalization)
def batch_normalization_gradient(grad, y, x, scale, bias, mean, variance, epsilon):
    inverse = op.reciprocal(op.sqrt(variance + epsilon))
    factor = scale * inverse
    to_bias = by_channel(grad)
    to_scale = by_channel(grad * (x - along(mean, 1, x.rank))) * inverse
    to_variance = to_scale * factor * inverse * -0.5
    return grad * along(factor, 1, x.rank), to_scale, to_bias, -to_bias * factor, to_variance
