"""Dropout and its kin. In training they stay in the graph, and each run draws a new mask."""

from math import sqrt

from popgen.api import DType, Size, Tensor, expand, require, spec, write
from popgen.helpers import cfloat, constant, wide_type
from popgen.operatorfactory import op

from .tensors import full

# Minus the value at which SELU saturates.
SATURATION = 1.7580993408473766


def kept(shape: list[Size], p: float) -> Tensor:
    require(0 <= p <= 1, f"the probability of dropout must be between 0 and 1, not {p}")
    return op.random_uniform(shape, DType.float32) >= p


def rescaled(x: Tensor, mask: Tensor, p: float) -> Tensor:
    return x * op.where(mask, constant(1 / (1 - p) if p < 1 else 0.0, x.dtype), 0)


def dropped(x: Tensor, shape: list[Size], p: float) -> Tensor:
    """`shape` is that of the mask."""
    return x if p == 0 else rescaled(x, kept(shape, p), p)


def saturated(x: Tensor, shape: list[Size], p: float) -> Tensor:
    """What is dropped saturates, and an affine map restores the mean 0 and the variance 1."""
    if p == 0 or p == 1:
        return dropped(x, shape, p)
    gain = 1 / sqrt((SATURATION * SATURATION * p + 1) * (1 - p))
    mask = op.cast(kept(shape, p), x.dtype)
    return x * (mask * gain) + (mask + (p - 1)) * (SATURATION * gain)


def channels(x: Tensor) -> list[Size]:
    require(x.rank >= 2, "dropout of channels needs at least two axes")
    return x.shape[:2] + [1] * (x.rank - 2)


expand("dropout", lambda x, p, train: dropped(x, x.shape, p) if train else x)
expand("feature_dropout", lambda x, p, train: dropped(x, channels(x), p) if train and p != 0 else x)
expand("alpha_dropout", lambda x, p, train: saturated(x, x.shape, p) if train else x)
expand("feature_alpha_dropout", lambda x, p, train: saturated(x, channels(x), p) if train and p != 0 else x)


def native_dropout_handler(x, p, train):
    if train is not None and not train:
        return x, full(x.shape, True, DType.bool)
    mask = kept(x.shape, p)
    return rescaled(x, mask, p), mask


def random_slopes(x: Tensor, lower: float, upper: float) -> Tensor:
    slopes = op.random_uniform(x.shape, wide_type(x.dtype)) * (upper - lower) + lower
    return op.where(x <= 0, op.cast(slopes, x.dtype), 1)


def rrelu_handler(x, lower, upper, training):
    if training:
        return x * random_slopes(x, cfloat(lower), cfloat(upper))
    return op.leaky_relu(x, (cfloat(lower) + cfloat(upper)) / 2)


@spec("rrelu_with_noise")
def rrelu_with_noise(x, noise, lower, upper, training):
    if not training:
        return op.leaky_relu(x, (cfloat(lower) + cfloat(upper)) / 2)
    slopes = random_slopes(x, cfloat(lower), cfloat(upper))
    write(noise, slopes)
    return x * slopes
