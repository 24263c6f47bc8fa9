"""Gradients of the IR's reductions and scans."""

from math import prod

from popgen.api import Tensor, gradient, require
from popgen.helpers import dimension, is_complex
from popgen.operatorfactory import op

from ..aten.tensors import numel
from .elementwise import conjugate


def kept(reduced: Tensor, x: Tensor, axes: list[int]) -> Tensor:
    """`reduced` with its axes back, at size 1."""
    return reduced if reduced.rank == x.rank else op.unsqueeze(reduced, sorted([dimension(axis, x) for axis in axes]))


gradient(op.reduce_sum)(lambda grad, y, x, axes: kept(grad, x, axes))
gradient(op.reduce_mean)(lambda grad, y, x, axes: kept(grad, x, axes) / prod([x.shape[axis] for axis in axes]))
gradient(op.reduce_log_sum_exp)(lambda grad, y, x, axes: kept(grad, x, axes) * op.exp(x - kept(y, x, axes)))
gradient(op.reduce_l2)(lambda grad, y, x, axes: x * kept(op.where(y == 0, 0, grad / y), x, axes))
gradient(op.global_average_pool)(lambda grad, y, x: grad / prod(x.shape[2:]))
gradient(op.identity_loss)(lambda grad, y, x, reduction: grad / numel(x) if reduction == "mean" else grad)
gradient(op.cum_sum)(lambda grad, y, x, axis, exclusive, reverse: op.cum_sum(grad, axis, exclusive, not reverse))


@gradient(op.reduce_max, op.reduce_min)
def extreme_gradient(grad, y, x, axes):
    """Equal extremes share the gradient."""
    wins = op.cast((x == kept(y, x, axes)) | op.is_nan(x), x.dtype)
    return wins * (kept(grad, x, axes) / op.reduce_sum(wins, axes))


@gradient(op.reduce_prod)
def reduce_prod_gradient(grad, y, x, axes):
    """Each factor gets the product of the others, which division cannot give where one is 0."""
    is_zero = op.cast(x == 0, x.dtype)
    safe = x + is_zero
    others = op.where(op.reduce_sum(is_zero, axes) == is_zero, op.reduce_prod(safe, axes) / safe, 0)
    return kept(grad, x, axes) * conjugate(others)


@gradient(op.cum_prod)
def cum_prod_gradient(grad, y, x, axis, exclusive, reverse):
    """Past the first zero a factor has no effect; the first zero itself acts on the products without it."""
    require(not is_complex(x), "a complex running product has no gradient rule")
    is_zero = op.cast(x == 0, x.dtype)
    first = (op.cum_sum(is_zero, axis, False, reverse) == 1) & (x == 0)
    without = op.cum_prod(op.where(first, 1, x), axis, exclusive, reverse)
    plain = op.cum_sum(grad * y, axis, exclusive, not reverse) / (x + is_zero)
    return op.where(first, op.cum_sum(grad * without, axis, exclusive, not reverse), plain)
