"""Rules of matrix products and transforms."""

from popgen.api import require, shape_rule
from popgen.helpers import broadcast_shapes, possibly

from .checks import require_expands, require_rank, wrapped


@shape_rule("matmul")
def matmul_shape(a, b):
    require(a.rank > 0 and b.rank > 0, "`a` and `b` must each have an axis")
    inner = b.shape[0] if b.rank == 1 else b.shape[-2]
    require(possibly(a.shape[-1] == inner), f"`a` of shape {a.shape} cannot multiply `b` of shape {b.shape}")
    shape = broadcast_shapes([a.shape[:-2], b.shape[:-2]]) + a.shape[-2:-1]
    return shape if b.rank == 1 else shape + b.shape[-1:]


@shape_rule("gemm")
def gemm_shape(a, b, c, alpha, beta, trans_a, trans_b):
    require_rank(a, 2, "a")
    require_rank(b, 2, "b")
    rows, left = a.shape[::-1] if trans_a else a.shape
    right, columns = b.shape[::-1] if trans_b else b.shape
    require(possibly(left == right), f"`a` of shape {a.shape} cannot multiply `b` of shape {b.shape}")
    if c is not None:
        require_expands(c, [rows, columns], "c")
    return [rows, columns]


@shape_rule("det")
def det_shape(x):
    require(x.rank >= 2 and possibly(x.shape[-1] == x.shape[-2]), f"`x` of shape {x.shape} is no square matrix")
    return x.shape[:-2]


@shape_rule("dft")
def dft_shape(x, dft_length, axis, inverse, onesided):
    axis = wrapped(axis, x.rank)
    require(axis < x.rank - 1, "the last axis holds the parts of a number, so it cannot be transformed")
    require(possibly(x.shape[-1] == 1 or x.shape[-1] == 2), f"the last size of `x` is {x.shape[-1]}, not 1 or 2")
    require(not (inverse and onesided), "an inverse transform cannot be one-sided")
    length = x.shape[axis] if dft_length is None else dft_length
    shape = x.shape[:-1] + [2]
    shape[axis] = length // 2 + 1 if onesided else length
    return shape
