"""Variances and covariances."""

from popgen.api import DType, Scalar, Tensor, expand, spec
from popgen.helpers import (
    constant,
    dimension_list,
    float_type,
    guard,
    is_complex,
    is_number,
    promote_types,
    real_type,
    wide_type,
)
from popgen.operatorfactory import aten, op

from .reductions import extent
from .tensors import arange, full, swap_axes, with_rank


def squared_magnitude(x: Tensor) -> Tensor:
    return op.real(x) * op.real(x) + op.imag(x) * op.imag(x) if is_complex(x) else x * x


def moments(x: Tensor, dims: list[int] | None, correction: Scalar | None, keepdim: bool) -> tuple[Tensor, Tensor]:
    """The variance and the mean."""
    axes = dimension_list(x, dims)
    mean = op.reduce_mean(x, axes)
    squares = squared_magnitude(x - mean)
    lost = constant(1, squares.dtype) if correction is None else constant(correction, squares.dtype)
    if is_number(lost, 0):
        variance = op.reduce_mean(squares, axes, keepdims=keepdim)
    else:
        freedom = op.max(constant(extent(x, axes), squares.dtype) - lost, 0)
        variance = op.reduce_sum(squares, axes, keepdims=keepdim) / freedom
    return variance, mean if keepdim else op.squeeze(mean, axes)


def root(variance: Tensor) -> Tensor:
    """Unlike `sqrt`, it has the gradient 0 at 0."""
    return op.sqrt(variance)


def deviation(x: Tensor, dims: list[int] | None, correction: Scalar | None, keepdim: bool) -> tuple[Tensor, Tensor]:
    """The standard deviation and the mean."""
    variance, mean = moments(x, dims, correction, keepdim)
    return root(variance), mean


# The other overloads that take `unbiased` are composites of these.
expand("var.dim", lambda x, dims, unbiased, keepdim: aten.var.correction(x, dims, int(unbiased), keepdim))
expand("var.correction", lambda x, dims, c, keepdim: moments(x, dims, c, keepdim)[0], promote="same", widen=True)
expand("std.correction", lambda x, dims, c, keepdim: deviation(x, dims, c, keepdim)[0], promote="same", widen=True)
expand("var_mean.correction", lambda x, dims, c, keepdim: moments(x, dims, c, keepdim), promote="same", widen=True)
expand("std_mean.correction", lambda x, dims, c, keepdim: deviation(x, dims, c, keepdim), promote="same", widen=True)


def covariance(x: Tensor, correction: int, frequencies: Tensor | None, importances: Tensor | None) -> Tensor:
    """Between the rows of `x`, as a matrix."""
    x = with_rank(x, 2)
    # PyTorch sums the weights in their own dtype, also beside float64 observations.
    real = real_type(x.dtype) if importances is None else promote_types(importances.dtype, DType.float32)
    weights = full([x.shape[1]], 1, real) if frequencies is None else op.cast(frequencies, real)
    if importances is not None:
        weights = weights * op.cast(importances, real)
    mass = op.reduce_sum(weights, [0], keepdims=False)
    freedom = mass - correction
    if importances is not None and correction != 0:
        freedom = mass - correction * op.reduce_sum(weights * op.cast(importances, real), [0], keepdims=False) / mass
    weights = op.cast(weights, x.dtype)
    centred = x - op.reduce_sum(x * weights, [1]) / op.cast(mass, x.dtype)
    return centred @ op.conj(swap_axes(centred * weights, 0, 1)) / op.cast(op.max(freedom, 0), x.dtype)


def squeezed(matrix: Tensor) -> Tensor:
    """One variable gives a number."""
    return op.squeeze(matrix, [0, 1]) if guard(matrix.shape[0] == 1, "there is one variable") else matrix


@spec("cov")
def cov(x, correction, frequencies, importances):
    dtype = float_type(x.dtype if importances is None else promote_types(x.dtype, importances.dtype))
    c = covariance(op.cast(x, wide_type(dtype)), correction, frequencies, importances)
    return op.cast(squeezed(c), dtype)


@spec("corrcoef", promote="float", widen=True)
def corrcoef(x):
    c = covariance(x, 1, None, None)
    spread = op.sqrt(op.real(op.gather_elements(c, op.unsqueeze(arange(c.shape[0]), [1]), axis=1)))
    spread = op.cast(spread, c.dtype)
    c = c / spread / swap_axes(spread, 0, 1)
    if is_complex(c):
        return squeezed(op.view_as_complex(op.clip(op.view_as_real(c), -1, 1)))
    return squeezed(op.clip(c, -1, 1))
