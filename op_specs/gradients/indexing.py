"""Gradients of the IR's operators that read or write at indices."""

from popgen.api import Tensor, gradient
from popgen.helpers import dimension, with_shape
from popgen.operatorfactory import op

from ..aten.tensors import flat, full_like, numel, with_size
from .movement import numbered, summed_along, summed_at


@gradient(op.gather)
def gather_gradient(grad, y, x, indices, axis):
    axis = dimension(axis, x)
    rows = op.reshape(grad, with_size(x.shape, axis, numel(indices)))
    return summed_along(rows, flat(indices), axis, x.shape[axis]), None


@gradient(op.gather_elements)
def gather_elements_gradient(grad, y, x, indices, axis):
    return op.scatter_elements(full_like(x, 0), indices, grad, axis, reduction="add"), None


@gradient(op.gather_nd)
def gather_nd_gradient(grad, y, x, indices, batch_dims):
    return summed_at(grad, op.gather_nd(numbered(x), indices, batch_dims), x), None


@gradient(op.compress)
def compress_gradient(grad, y, x, condition, axis):
    return summed_at(grad, with_shape(op.compress(numbered(x), condition, axis), y.shape), x), None


@gradient(op.top_k)
def top_k_gradient(grads, outputs, x, k, axis):
    return op.scatter_elements(full_like(x, 0), outputs[1], grads[0], axis)


def scatter_elements(x: Tensor, indices: Tensor, updates: Tensor, axis: int, reduction: str) -> Tensor:
    return op.scatter_elements(x, indices, updates, axis, reduction)


def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, axis: int, reduction: str) -> Tensor:
    return op.scatter_nd(x, indices, updates, reduction)


def scattered(grad, y, x, indices, updates, axis, reduction, scatter, gather):
    """`gather` reads the places that `scatter` writes."""
    picked = with_shape(gather(grad, indices, axis), updates.shape)
    if reduction == "add":
        return grad, None, picked
    if reduction == "none":
        return scatter(grad, indices, full_like(updates, 0), axis, "none"), None, picked
    if reduction == "mul":
        # Each factor gets the product of the others, which division cannot give where one is 0.
        is_zero = updates == 0
        zeros = scatter(full_like(x, 0), indices, op.cast(is_zero, x.dtype), axis, "add")
        rest = gather(grad * scatter(x, indices, op.where(is_zero, 1, updates), axis, "mul"), indices, axis)
        others = gather(zeros, indices, axis) - op.cast(is_zero, x.dtype)
        to_x = grad * scatter(full_like(x, 1), indices, updates, axis, "mul")
        return to_x, None, op.where(others > 0, 0, rest / op.where(is_zero, 1, updates))
    # The elements that equal the extreme share its gradient.
    stays = op.cast(x == y, x.dtype)
    wins = op.cast(updates == gather(y, indices, axis), x.dtype)
    share = grad / scatter(stays, indices, wins, axis, "add")
    return stays * share, None, wins * gather(share, indices, axis)


@gradient(op.scatter_elements)
def scatter_elements_gradient(grad, y, x, indices, updates, axis, reduction):
    return scattered(grad, y, x, indices, updates, axis, reduction, scatter_elements, op.gather_elements)


@gradient(op.scatter_nd)
def scatter_nd_gradient(grad, y, x, indices, updates, reduction):
    return scattered(grad, y, x, indices, updates, 0, reduction, scatter_nd, op.gather_nd)
