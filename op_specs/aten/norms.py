"""Norms of vectors, and the distances that they measure."""

from math import inf

from popgen.api import DType, Scalar, Tensor, expand, spec
from popgen.helpers import (
    broadcast_shapes,
    cfloat,
    dimension,
    dimension_list,
    is_complex,
    provably,
    with_shape,
)
from popgen.operatorfactory import op

from .tensors import arange, swap_axes, take_at


def vector_norm(x: Tensor, p: float, axes: list[int], keepdim: bool) -> Tensor:
    if p == 2 and axes and not is_complex(x):
        return op.reduce_l2(x, axes, keepdims=keepdim)
    size = op.abs(x)
    if p == 0:
        return op.reduce_sum(op.cast(size != 0, size.dtype), axes, keepdims=keepdim)
    if p == 1 or not axes:
        return op.reduce_sum(size, axes, keepdims=keepdim)
    if p == inf:
        return op.reduce_max(size, axes, keepdims=keepdim)
    if p == -inf:
        return op.reduce_min(size, axes, keepdims=keepdim)
    return op.reduce_sum(size**p, axes, keepdims=keepdim) ** (1 / p)


def norm(x: Tensor, p: Scalar | None, dims: list[int] | None, keepdim: bool) -> Tensor:
    return vector_norm(x, 2.0 if p is None else cfloat(p), dimension_list(x, dims), keepdim)


expand("norm.Scalar", lambda x, p: norm(x, p, None, False), promote="same", widen=True)
expand("norm.ScalarOpt_dtype", lambda x, p, dtype: norm(x, p, None, False), promote="same", widen=True)
expand("norm.ScalarOpt_dim", lambda x, p, dims, keepdim: norm(x, p, dims, keepdim), promote="same", widen=True)
expand("dist", lambda x, y, p: norm(x - y, p, None, False), promote="same", widen=True)


@spec("linalg_vector_norm", "norm.ScalarOpt_dim_dtype", promote="same", widen=True)
def norm_as(x, p, dims, keepdim, dtype):
    return norm(x, p, dims, keepdim)


@spec("renorm", promote="same", widen=True)
def renorm(x, p, dim, limit):
    norms = vector_norm(x, cfloat(p), [axis for axis in range(x.rank) if axis != dimension(dim, x)], True)
    return x * op.cast(op.where(norms > limit, limit / (norms + 1e-7), 1), x.dtype)


@spec("pairwise_distance", promote="float", widen=True)
def pairwise_distance(x, y, p, eps, keepdim):
    return norm(x - y + eps, p, [-1], keepdim)


@spec("cosine_similarity", promote="same", widen=True)
def cosine_similarity(x, y, dim, eps):
    shape = broadcast_shapes([x.shape, y.shape])
    x = op.expand(x, shape)
    y = op.expand(y, shape)
    axes = dimension_list(x, [dim])
    x = x / op.max(vector_norm(x, 2.0, axes, True), eps)
    y = y / op.max(vector_norm(y, 2.0, axes, True), eps)
    return op.reduce_sum(x * y, axes, keepdims=False)


def distances(gaps: Tensor, p: float) -> Tensor:
    """Along the last axis. Points with no coordinates are at distance 0 in every norm."""
    norms = vector_norm(gaps, p, [gaps.rank - 1], False)
    return op.max(norms, 0) if p == inf else norms


@spec("cdist", promote="same", widen=True)
def cdist(x, y, p, mode):
    # As in PyTorch, many points take the Euclidean distance from a matrix product, which needs far less memory.
    few = provably(x.shape[-2] <= 25) and provably(y.shape[-2] <= 25)
    by_product = not few if mode is None or mode == 0 else mode == 1
    if p != 2 or not by_product:
        return distances(op.unsqueeze(x, [x.rank - 1]) - op.unsqueeze(y, [y.rank - 2]), p)
    # The sum cancels, so it is taken in float64.
    a = op.cast(x, DType.float64)
    b = swap_axes(op.cast(y, DType.float64), y.rank - 2, y.rank - 1)
    squares = op.reduce_sum(a * a, [a.rank - 1]) + op.reduce_sum(b * b, [b.rank - 2]) - 2 * (a @ b)
    return op.cast(op.sqrt(op.max(squares, 0)), x.dtype)


@spec("pdist", promote="same")
def pdist(x, p):
    n = x.shape[0]
    pairs = with_shape(op.non_zero(op.unsqueeze(arange(n), [1]) < arange(n)), [2, n * (n - 1) // 2])
    return distances(op.gather(x, take_at(pairs, 0, 0)) - op.gather(x, take_at(pairs, 0, 1)), p)
