"""Norms and condition numbers of matrices."""

from math import inf

from popgen.api import DType, Tensor, require, spec
from popgen.helpers import cfloat, constant, dimension_list
from popgen.operatorfactory import op

from .elimination import invert
from .norms import norm, vector_norm
from .spectra import singular_values
from .tensors import numel, permuted


def largest_or_least(sizes: Tensor, axes: list[int], p: float, keepdim: bool) -> Tensor:
    """The largest for a positive `p`, which is 0 where there is none."""
    if p < 0:
        return op.reduce_min(sizes, axes, keepdims=keepdim)
    return op.max(op.reduce_max(sizes, axes, keepdims=keepdim), 0)


def spectrum(a: Tensor, axes: list[int]) -> Tensor:
    return singular_values(permuted(a, [axis for axis in range(a.rank) if axis not in axes] + axes))


def matrix_norm(a: Tensor, p: float, axes: list[int], keepdim: bool) -> Tensor:
    require(len(axes) == 2 and abs(p) in [1.0, 2.0, inf], f"there is no matrix norm {p} over the axes {axes}")
    if abs(p) == 2:
        result = largest_or_least(spectrum(a, axes), [a.rank - 2], p, False)
        return op.unsqueeze(result, sorted(axes)) if keepdim else result
    return largest_or_least(op.reduce_sum(op.abs(a), [axes[0] if abs(p) == 1 else axes[1]]), axes, p, keepdim)


def named_norm(a: Tensor, name: str, axes: list[int], keepdim: bool) -> Tensor:
    require(len(axes) == 2 and name in ["fro", "nuc"], f"there is no matrix norm `{name}` over the axes {axes}")
    if name == "fro":
        return vector_norm(a, 2.0, axes, keepdim)
    result = op.reduce_sum(spectrum(a, axes), [a.rank - 2], keepdims=False)
    return op.unsqueeze(result, sorted(axes)) if keepdim else result


@spec("linalg_matrix_norm.default", promote="same", widen=True)
def numbered_matrix_norm(a, p, dims, keepdim, dtype):
    return matrix_norm(a, cfloat(p), dimension_list(a, dims), keepdim)


@spec("linalg_matrix_norm.str_ord", "linalg_norm.ord_str", promote="same", widen=True)
def named_matrix_norm(a, name, dims, keepdim, dtype):
    return named_norm(a, name, dimension_list(a, dims), keepdim)


@spec("linalg_norm.default", promote="same", widen=True)
def vector_or_matrix_norm(x, p, dims, keepdim, dtype):
    axes = dimension_list(x, dims)
    if p is not None and len(axes) == 2:
        return matrix_norm(x, cfloat(p), axes, keepdim)
    return norm(x, p, dims, keepdim)


def infinite_if_singular(condition: Tensor, info: Tensor) -> Tensor:
    return op.where((info != 0) | op.is_nan(condition), inf, condition)


@spec("linalg_cond.default")
def condition_number(a, order):
    p = 2.0 if order is None else cfloat(order)
    axes = [a.rank - 2, a.rank - 1]
    if abs(p) == 2:
        ratio = matrix_norm(a, p, axes, False) / matrix_norm(a, -p, axes, False)
        return op.where(constant(numel(a), DType.int64) == 0, 0, ratio)
    inverse, info = invert(a, False)
    product = infinite_if_singular(matrix_norm(a, p, axes, False) * matrix_norm(inverse, p, axes, False), info)
    return op.where(constant(numel(a), DType.int64) == 0, 0, product)


@spec("linalg_cond.p_str")
def named_condition_number(a, name):
    axes = [a.rank - 2, a.rank - 1]
    inverse, info = invert(a, False)
    return infinite_if_singular(named_norm(a, name, axes, False) * named_norm(inverse, name, axes, False), info)
