"""Norms of vectors, and the distances that they measure."""

from math import inf

from popgen.api import DType, Scalar, Tensor, expand, require, spec
from popgen.helpers import (
    broadcast_shapes,
    cfloat,
    dimension,
    dimension_list,
    is_complex,
    possibly,
    provably,
    when,
    wide_type,
    with_shape,
)
from popgen.operatorfactory import op

from .floats import as_float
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


@spec("pairwise_distance", promote="same", widen=True)
def pairwise_distance(x, y, p, eps, keepdim):
    return norm(as_float(x - y) + eps, p, [-1], keepdim)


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
    if p == 0:
        # Unlike the norm, this count keeps a NaN.
        return op.reduce_sum(op.min(op.ceil(op.abs(gaps)), 1), [gaps.rank - 1], keepdims=False)
    norms = vector_norm(gaps, p, [gaps.rank - 1], False)
    return op.max(norms, 0) if p == inf else norms


def distances_by_gaps(x: Tensor, y: Tensor, p: float) -> Tensor:
    return distances(op.unsqueeze(x, [x.rank - 1]) - op.unsqueeze(y, [y.rank - 2]), p)


def distances_by_product(x: Tensor, y: Tensor) -> Tensor:
    """Euclidean, in far less memory. The sum cancels, so it is taken in float64."""
    a = op.cast(x, DType.float64)
    b = swap_axes(op.cast(y, DType.float64), -1, -2)
    squares = op.reduce_sum(a * a, [a.rank - 1]) + op.reduce_sum(b * b, [b.rank - 2]) - 2 * (a @ b)
    return op.cast(op.sqrt(op.max(squares, 0)), x.dtype)


@spec("cdist", "_cdist_forward", promote="same", operands=["x1"], widen=True)
def cdist(x, y, p, mode):
    require(wide_type(y.dtype) == x.dtype, "the two sets of points must have one dtype")
    y = op.cast(y, x.dtype)
    # Mode 1 always takes the product, and mode 2 never. By default PyTorch takes it for more than 25 points.
    few = max(x.shape[-2], y.shape[-2]) <= 25
    choice = 0 if mode is None else mode
    if p != 2 or choice == 2 or (choice == 0 and provably(few)):
        return distances_by_gaps(x, y, p)
    if choice == 1 or not possibly(few):
        return distances_by_product(x, y)
    if when(few):
        result = distances_by_gaps(x, y, p)
    else:
        result = distances_by_product(x, y)
    return result


@spec("pdist", "_pdist_forward", promote="same")
def pdist(x, p):
    n = x.shape[0]
    pairs = with_shape(op.non_zero(op.unsqueeze(arange(n), [1]) < arange(n)), [2, n * (n - 1) // 2])
    return distances(op.gather(x, take_at(pairs, 0, 0)) - op.gather(x, take_at(pairs, 0, 1)), p)
