"""Softmax, and the attention built on it."""

from math import inf

from popgen.api import DType, Tensor, expand, forward, require, spec
from popgen.helpers import constant, dimension, provably, wide_type
from popgen.operatorfactory import op

from .dropout import dropped
from .normalisation import widened
from .tensors import arange, swap_axes, with_rank


def along(function, x, dim):
    """A 0-d tensor is a row of one."""
    return op.reshape(function(with_rank(x, 1) if x.rank == 0 else x, dimension(dim, x)), x.shape)


def safe_softmax(x: Tensor, axis: int) -> Tensor:
    """A row of nothing but minus infinity gives zeros."""
    hidden = op.reduce_max(x, [axis]) == -inf
    return op.where(hidden, 0, op.softmax(op.where(hidden, 0, x), axis))


expand("softmax.int", lambda x, dim, dtype: along(op.softmax, x, dim), promote="same")
expand("log_softmax.int", lambda x, dim, dtype: along(op.log_softmax, x, dim), promote="same")
expand("_safe_softmax", lambda x, dim, dtype: along(safe_softmax, x, dim), promote="same")
expand("_softmax", lambda x, dim, half_to_float: along(op.softmax, widened(x) if half_to_float else x, dim))
expand("_log_softmax", lambda x, dim, half_to_float: along(op.log_softmax, widened(x) if half_to_float else x, dim))
forward("special_softmax", "softmax.int")
forward("special_log_softmax", "log_softmax.int")


def shared_heads(x: Tensor, q: Tensor) -> Tensor:
    """Each head of `x`, repeated for its group of neighbouring query heads."""
    lead, heads, rest = x.shape[:-3], x.shape[-3], x.shape[-2:]
    repeated = op.expand(op.unsqueeze(x, [-3]), lead + [heads, q.shape[-3] // heads] + rest)
    return op.reshape(repeated, lead + [q.shape[-3]] + rest)


def attention_scores(q: Tensor, k: Tensor, mask: Tensor | None, is_causal: bool, scale: float | None) -> Tensor:
    dtype = wide_type(q.dtype)
    factor = op.reciprocal(op.sqrt(constant(q.shape[-1], dtype))) if scale is None else constant(scale, dtype)
    scores = (op.cast(q, dtype) * factor) @ swap_axes(op.cast(k, dtype), k.rank - 2, k.rank - 1)
    if is_causal:
        scores = op.where(op.unsqueeze(arange(q.shape[-2]), [1]) >= arange(k.shape[-2]), scores, -inf)
    if mask is None:
        return scores
    return scores + (op.where(mask, constant(0, dtype), -inf) if mask.dtype == DType.bool else op.cast(mask, dtype))


def fits_attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, grouped: bool) -> bool:
    """Whether the IR's operator takes these: it broadcasts nothing but the mask."""
    if q.rank != 4 or k.rank != 4 or v.rank != 4:
        return False
    if mask is not None and (mask.rank > 4 or mask.dtype not in [DType.bool, q.dtype]):
        return False
    heads_fit = grouped or provably(q.shape[1] == k.shape[1])
    return heads_fit and provably(q.shape[0] == k.shape[0] and k.shape[:2] == v.shape[:2])


@spec("scaled_dot_product_attention")
def attention(q, k, v, mask, p, is_causal, scale, grouped):
    require(min(q.rank, k.rank, v.rank) >= 2, "the query, key and value need at least two axes")
    if p == 0 and fits_attention(q, k, v, mask, grouped):
        return op.attention(q, k, v, mask, is_causal, scale)
    if grouped:
        k, v = shared_heads(k, q), shared_heads(v, q)
    scores = attention_scores(q, k, mask, is_causal, scale)
    weights = op.softmax(scores) if mask is None else safe_softmax(scores, -1)
    return op.cast(dropped(weights, weights.shape, p) @ op.cast(v, weights.dtype), q.dtype)


@spec("_scaled_dot_product_flash_attention_for_cpu")
def flash_attention(q, k, v, p, is_causal, mask, scale):
    require(p == 0, "this kernel has no dropout")
    scores = attention_scores(q, shared_heads(k, q), mask, is_causal, scale)
    total = op.reduce_log_sum_exp(scores, [-1], keepdims=False)
    y = safe_softmax(scores, -1) @ op.cast(shared_heads(v, q), scores.dtype)
    return op.cast(y, q.dtype), op.where(total == -inf, 0, total)
