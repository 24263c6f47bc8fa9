"""The operators that only mark a graph for differentiation, or check their operands. No target needs to know them."""

from popgen.api import rewrite
from popgen.helpers import alpha, elements
from popgen.operatorfactory import op

from .building import filled

# Before any rule that widens a dtype.
FIRST = 2

rewrite(op.stop_gradient, priority=FIRST)(lambda x: x)
rewrite(op.checked_tile, priority=FIRST)(lambda x, repeats: op.tile(x, elements(repeats)))


@rewrite(op.identity_loss, priority=FIRST)
def identity_loss(x, reduction):
    if reduction == "none":
        return x
    axes = list(range(x.rank))
    return op.reduce_mean(x, axes, False) if reduction == "mean" else op.reduce_sum(x, axes, False)


@rewrite(op.init, stage=["complex", "legalise"], priority=FIRST)
def init(shape, dtype, *_):
    return filled(0, dtype, shape)


@rewrite(op.scaled_normal, priority=FIRST)
def scaled_normal(shape, dtype, mean, scale):
    scaled = alpha(op.random_normal(shape, dtype), scale)
    return scaled if mean == 0 else scaled + mean


def combined(combine, xs):
    result = xs[0]
    for x in xs[1:]:
        result = combine(result, x)
    return result


rewrite(op.variadic_sum, priority=FIRST)(lambda xs, *_: combined(op.add, xs))
rewrite(op.variadic_mean, priority=FIRST)(lambda xs, *_: combined(op.add, xs) / len(xs))
rewrite(op.variadic_max, priority=FIRST)(lambda xs, *_: combined(op.max, xs))
rewrite(op.variadic_min, priority=FIRST)(lambda xs, *_: combined(op.min, xs))
