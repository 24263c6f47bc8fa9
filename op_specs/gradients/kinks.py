"""Gradients of the aten operators at whose kinks PyTorch chooses otherwise than the nodes that they become."""

from popgen.api import Tensor, gradient
from popgen.helpers import torch_release
from popgen.operatorfactory import op


def shared_at_ties(grad: Tensor, tie: Tensor, first_loses: Tensor, second_loses: Tensor) -> tuple[Tensor, Tensor]:
    share = op.where(tie, grad * 0.5, grad)
    return op.where(first_loses, 0, share), op.where(second_loses, 0, share)


@gradient("maximum", "max.other")
def maximum_gradient(grad: Tensor, y: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    return shared_at_ties(grad, a == b, a < b, a > b)


@gradient("minimum", "min.other")
def minimum_gradient(grad: Tensor, y: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    return shared_at_ties(grad, a == b, a > b, a < b)


@gradient(op.clip)
def clip_gradient(grad, y, x, low, high):
    """At a bound the gradient goes to `x`, as in `torch.clamp` up to torch 2.13."""
    to_x = grad
    to_low = None
    to_high = None
    if low is not None:
        to_x = op.where(x >= low, to_x, 0)
        to_low = op.where(x < low if high is None else (x < low) & (low < high), grad, 0)
    if high is not None:
        to_x = op.where(x <= high, to_x, 0)
        to_high = op.where(x > high if low is None else (x > high) | (high < low), grad, 0)
    return to_x, to_low, to_high


def first_wins_ties() -> bool:
    """Since torch 2.14, tensors share the gradient of a tie, and a tie with a number has none."""
    return torch_release() < 214


def above(grad: Tensor, x: Tensor, bound: Tensor) -> Tensor:
    return op.where(x >= bound if first_wins_ties() else x > bound, grad, 0)


@gradient("clamp.default")
def number_bounds_gradient(grad, y, x, low, high):
    if low is not None:
        grad = above(grad, x, low)
    return grad if high is None else above(grad, high, x), None, None


@gradient("clamp.Tensor")
def tensor_bounds_gradient(grad, y, x, low, high):
    if first_wins_ties():
        return clip_gradient(grad, y, x, low, high)
    to_x = grad
    to_low = None
    to_high = None
    if low is not None and high is not None:
        share = op.where((low < high) & ((x == low) | (x == high)), grad * 0.5, grad)
        to_x = op.where((x < low) | (x > high), 0, share)
        to_low = op.where(((low < high) & (x <= low)) | ((low == high) & (x < low)), share, 0)
        to_high = op.where(((low < high) & (x >= high)) | ((low == high) & (x > high)) | (high < low), share, 0)
    elif low is not None:
        to_x, to_low = maximum_gradient(grad, y, x, low)
    elif high is not None:
        to_x, to_high = minimum_gradient(grad, y, x, high)
    return to_x, to_low, to_high


gradient("clamp_min.default")(lambda grad, y, x, low: (above(grad, x, low), None))
gradient("clamp_max.default")(lambda grad, y, x, high: (above(grad, high, x), None))


@gradient("clamp_min.Tensor")
def lower_bound_gradient(grad, y, x, low):
    if first_wins_ties():
        return op.where(x >= low, grad, 0), op.where(x < low, grad, 0)
    return maximum_gradient(grad, y, x, low)


@gradient("clamp_max.Tensor")
def upper_bound_gradient(grad, y, x, high):
    if first_wins_ties():
        return op.where(x <= high, grad, 0), op.where(x > high, grad, 0)
    return minimum_gradient(grad, y, x, high)


@gradient("fmax")
def fmax_gradient(grad, y, a, b):
    if first_wins_ties():
        wins = op.is_nan(b) | (a >= b)
        return op.where(wins, grad, 0), op.where(wins, 0, grad)
    return maximum_gradient(grad, y, a, b)


@gradient("fmin")
def fmin_gradient(grad, y, a, b):
    if first_wins_ties():
        wins = op.is_nan(b) | (a <= b)
        return op.where(wins, grad, 0), op.where(wins, 0, grad)
    return minimum_gradient(grad, y, a, b)


gradient("hardtanh")(lambda grad, y, x, low, high: op.where((x <= low) | (x >= high), 0, grad))
gradient("relu6")(lambda grad, y, x: op.where((x <= 0) | (x >= 6), 0, grad))
gradient("nextafter")(lambda grad, y, x, towards: (op.where(x == towards, 0, grad), None))


@gradient("atan2.default")
def atan2_gradient(grad, angle, y, x):
    squares = x * x + y * y
    share = op.where(squares == 0, 0, grad / squares)
    return share * x, -share * y


@gradient("polar")
def polar_gradient(grad, z, length, angle):
    turned = op.conj(grad) * op.complex(op.cos(angle), op.sin(angle))
    return op.real(turned) * op.sign(length), -op.imag(turned) * length


@gradient("median.default", "nanmedian.default")
def median_gradient(grad, y, x):
    """The elements that equal it share the gradient."""
    wins = (x == y) | (op.is_nan(x) & op.is_nan(y))
    return op.where(wins, grad / op.reduce_sum(op.cast(wins, x.dtype), list(range(x.rank))), 0)
