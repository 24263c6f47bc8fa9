"""Gradients of the operators of `popgen.ir.ops` that are ours."""

from popgen.api import gradient
from popgen.helpers import elements
from popgen.operatorfactory import op

from .movement import tile_gradient

gradient(op.checked_tile)(lambda grad, y, x, repeats: (tile_gradient(grad, y, x, elements(repeats)), None))
gradient(op.variadic_sum)(lambda grad, y, xs: [grad] * len(xs))
gradient(op.variadic_mean)(lambda grad, y, xs: [grad / len(xs)] * len(xs))


@gradient(op.variadic_max, op.variadic_min)
def variadic_extreme_gradient(grad, y, xs):
    """The inputs that equal the output share its gradient, as in `torch.maximum`."""
    wins = [op.cast((x == y) | op.is_nan(x), y.dtype) for x in xs]
    share = grad / op.variadic_sum(wins)
    return [win * share for win in wins]
