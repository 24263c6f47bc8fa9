"""Gradients of global max pools and of embedding bags. The first of equal maxima gets it all."""

from popgen.api import Tensor, gradient, require
from popgen.operatorfactory import op

from ..aten.bags import scaled_in_training, taken_from
from ..aten.patches import planes
from ..aten.pooling import global_max
from ..aten.tensors import arange, full, take_span


@gradient(global_max)
def global_max_gradient(grad: Tensor, y: Tensor, x: Tensor, count: int) -> Tensor:
    pixels = planes(x, count)
    first = op.arg_max(pixels, axis=-1) == arange(pixels.shape[-1])
    return op.reshape(op.where(first, planes(grad, count), 0), x.shape)


@gradient(taken_from)
def taken_from_gradient(grad, y, maxima, rows, places):
    n, width = rows.shape
    return (
        None,
        take_span(op.scatter_elements(full([n + 1, width], 0, grad.dtype), places, grad, 0, "add"), 0, 0, n),
        None,
    )


@gradient(scaled_in_training)
def scaled_in_training_gradient(grad, y, weight, by_frequency):
    require(not by_frequency, "`scale_grad_by_freq` has a gradient rule for embeddings, but not for bags of them")
    return grad
