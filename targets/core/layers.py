"""Normalisation, linear and attention layers."""

from math import inf, prod

from popgen.api import DType, Tensor, rewrite
from popgen.helpers import constant, identical
from popgen.operatorfactory import op

from .building import filled, per_channel


def standardised(x: Tensor, axes: list[int], epsilon: float) -> Tensor:
    centred = x - op.reduce_mean(x, axes)
    return centred * op.reciprocal(op.sqrt(op.reduce_mean(centred * centred, axes) + epsilon))


@rewrite(op.batch_normalization, widen=True)
def batch_normalization(x, scale, bias, mean, variance, epsilon):
    return (x - per_channel(mean, x)) * per_channel(scale / op.sqrt(variance + epsilon), x) + per_channel(bias, x)


@rewrite(op.instance_normalization, widen=True)
def instance_normalization(x, scale, bias, epsilon):
    return standardised(x, list(range(2, x.rank)), epsilon) * per_channel(scale, x) + per_channel(bias, x)


@rewrite(op.group_normalization, widen=True)
def group_normalization(x, scale, bias, num_groups, epsilon):
    groups = op.reshape(x, [x.shape[0], num_groups, prod(x.shape[1:]) // num_groups])
    ones, zeros = constant([1] * num_groups, x.dtype), constant([0] * num_groups, x.dtype)
    groups = op.instance_normalization(groups, ones, zeros, epsilon)
    return op.reshape(groups, x.shape) * per_channel(scale, x) + per_channel(bias, x)


@rewrite(op.layer_normalization, widen=True)
def layer_normalization(x, scale, bias, axis, epsilon):
    y = standardised(x, list(range(axis % x.rank, x.rank)), epsilon) * scale
    return y if bias is None else y + bias


@rewrite(op.rms_normalization, widen=True)
def rms_normalization(x, scale, axis, epsilon):
    """Runtimes fuse the second spelling, with a float32 `epsilon`."""
    axes = list(range(axis % x.rank - x.rank, 0))
    if x.dtype == DType.float64:
        return x * op.reciprocal(op.sqrt(op.reduce_mean(x * x, axes) + epsilon)) * scale
    return x / op.sqrt(op.reduce_mean(x**2, axes) + epsilon) * scale


@rewrite(op.gemm, widen=True)
def gemm(a, b, c, alpha, beta, trans_a, trans_b):
    y = (op.transpose(a, [1, 0]) if trans_a else a) @ (op.transpose(b, [1, 0]) if trans_b else b)
    y = y if alpha == 1 else y * alpha
    return y if c is None or beta == 0 else y + (c if beta == 1 else c * beta)


def for_each_head(x: Tensor, q: Tensor) -> Tensor:
    """Keys or values, repeated for the heads of `q` that share them."""
    if identical(x.shape[1], 1) or identical(x.shape[1], q.shape[1]):
        return x
    return op.reshape(op.expand(op.unsqueeze(x, [2]), [q.shape[1] // x.shape[1], 1, 1]), q.shape[:2] + x.shape[2:])


def causal_bias(q: Tensor, k: Tensor) -> Tensor:
    return op.trilu(filled(-inf, q.dtype, [q.shape[2], k.shape[2]]), 1)


@rewrite(op.attention, widen=True)
def attention(q, k, v, mask, is_causal, scale):
    scores = q @ op.transpose(for_each_head(k, q), [0, 1, 3, 2])
    # Without features the scores are 0, and must stay so.
    scores = scores / op.sqrt(constant(max(q.shape[3], 1), q.dtype)) if scale is None else scores * scale
    if mask is None:
        return op.softmax(scores + causal_bias(q, k) if is_causal else scores, -1) @ for_each_head(v, q)
    bias = op.where(mask, constant(0, q.dtype), -inf) if mask.dtype == DType.bool else mask
    if is_causal:
        causal = causal_bias(q, k)
        bias = op.cast(bias, q.dtype) + causal
    bias = op.cast(bias, q.dtype)
    y = op.softmax(scores + bias, -1) @ for_each_head(v, q)
    # Closed rows follow from the mask alone, so all layers share that work, and only the small result is mended.
    closed = bias == -inf
    return op.where(op.reduce_min(closed, [-1]) if closed.rank else closed, 0, y)
