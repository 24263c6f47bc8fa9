"""Signs, roundings and bounds."""

from popgen.api import DType, Tensor, rewrite
from popgen.helpers import is_floating
from popgen.operatorfactory import op


@rewrite(op.neg)
def neg(x):
    """`0 - x` would not turn 0.0 into -0.0."""
    return x * -1 if is_floating(x) else 0 - x


@rewrite(op.reciprocal)
def reciprocal(x):
    return 1 / x


@rewrite(op.sign)
def sign(x):
    if x.dtype == DType.bool:
        return x
    return op.where(x < 0, -1, op.min(op.ceil(op.abs(x)), 1))


@rewrite(op.ceil)
def ceil(x):
    return -op.floor(-x)


def is_odd(whole: Tensor) -> Tensor:
    return op.floor(whole * 0.5) * 2 < whole


@rewrite(op.round)
def round_to_even(x):
    low = op.floor(x)
    rest = x - low
    return op.where((rest > 0.5) | ((rest == 0.5) & is_odd(low)), op.ceil(x), low)


@rewrite(op.clip)
def clip(x, low, high):
    if low is not None:
        x = op.max(x, low)
    return x if high is None else op.min(x, high)
