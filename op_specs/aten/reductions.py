"""Sums, products, extremes and truth over axes."""

from math import prod

from popgen.api import DType, Size, Tensor, expand, spec
from popgen.helpers import (
    assume,
    constant,
    dimension,
    dimension_list,
    guard,
    is_complex,
    is_floating,
    provably,
    tensor_long,
    wide_type,
)
from popgen.operatorfactory import op

from .tensors import arange, flat


def extent(x: Tensor, axes: list[int]) -> Size:
    """How many elements a reduction over `axes` combines."""
    return prod([x.shape[axis] for axis in axes])


def one_axis(x: Tensor, dim: int | None) -> list[int]:
    """The axes that an optional `dim` stands for."""
    return dimension_list(x) if dim is None else dimension_list(x, [dim])


def total(x: Tensor, axes: list[int], keepdim: bool) -> Tensor:
    if x.dtype == DType.bool:
        return op.reduce_max(x, axes, keepdims=keepdim)
    return op.reduce_sum(x, axes, keepdims=keepdim)


def product(x: Tensor, axes: list[int], keepdim: bool) -> Tensor:
    if x.dtype == DType.bool:
        return op.reduce_min(x, axes, keepdims=keepdim)
    return op.reduce_prod(x, axes, keepdims=keepdim)


def count(mask: Tensor, axes: list[int], keepdim: bool) -> Tensor:
    return op.reduce_sum(tensor_long(mask), axes, keepdims=keepdim)


def summable(x: Tensor) -> Tensor:
    """Integers and bools are summed as int64."""
    return x if is_floating(x) or is_complex(x) else tensor_long(x)


def without_nan(x: Tensor) -> Tensor:
    return op.where(op.is_nan(x), 0, x) if is_floating(x) or is_complex(x) else x


expand("sum.default", lambda x, dtype: total(x, dimension_list(x), False), promote="sum", widen=True)
expand("prod.default", lambda x, dtype: product(x, dimension_list(x), False), promote="sum", widen=True)
expand("prod.dim_int", lambda x, dim, keepdim, dtype: product(x, one_axis(x, dim), keepdim), promote="sum", widen=True)
expand("count_nonzero.default", lambda x, dim: count(op.cast(x, DType.bool), one_axis(x, dim), False))
expand("count_nonzero.dim_IntList", lambda x, dims: count(op.cast(x, DType.bool), dimension_list(x, dims), False))


@spec("sum.dim_IntList", promote="sum", widen=True)
def sum_over(x, dims, keepdim, dtype):
    return total(x, dimension_list(x, dims), keepdim)


@spec("nansum")
def nansum(x, dims, keepdim, dtype):
    # NaN goes before the cast, which may be to integers.
    x = without_nan(x)
    x = summable(x) if dtype is None else op.cast(x, dtype)
    return op.cast(total(op.cast(x, wide_type(x.dtype)), dimension_list(x, dims), keepdim), x.dtype)


@spec("sum_to_size")
def sum_to_size(x, size):
    lead = x.rank - len(size)
    axes = list(range(lead))
    widens = lead == 0 and not is_floating(x) and not is_complex(x) and x.dtype != DType.int64
    for axis, wanted in enumerate(size):
        same = wanted == x.shape[lead + axis]
        # Only a sum widens small integers, so for them it matters whether an axis of 1 is summed.
        if not (guard(same, f"size {axis} stays") if widens else provably(same)):
            if guard(wanted == 1, f"size {axis} of the result is 1"):
                axes.append(lead + axis)
            else:
                assume(same, f"size {axis} of the result is that of the input")
    return op.reshape(total(summable(x), axes, True), size) if axes or not size else x


@spec("trace", promote="sum", widen=True)
def trace(x):
    steps = op.unsqueeze(arange(min(x.shape[0], x.shape[1])), [1])
    return total(op.gather_nd(x, op.expand(steps, [1, 2])), [0], False)


expand("mean.default", lambda x, dtype: op.reduce_mean(x, dimension_list(x), False), promote="same", widen=True)


@spec("mean.dim", promote="same", widen=True)
def mean_over(x, dims, keepdim, dtype):
    return op.reduce_mean(x, dimension_list(x, dims), keepdims=keepdim)


@spec("nanmean", promote="same", widen=True)
def nanmean(x, dims, keepdim, dtype):
    axes = dimension_list(x, dims)
    return total(without_nan(x), axes, keepdim) / op.cast(count(~op.is_nan(x), axes, keepdim), x.dtype)


def log_sum_exp(x: Tensor, axes: list[int], keepdim: bool) -> Tensor:
    if not is_complex(x):
        return op.reduce_log_sum_exp(x, axes, keepdims=keepdim)
    peak = op.reduce_max(op.real(x), axes)
    shift = op.cast(op.where(op.is_inf(peak), 0, peak), x.dtype)
    result = op.log(op.reduce_sum(op.exp(x - shift), axes)) + shift
    return result if keepdim else op.squeeze(result, axes)


@spec("logsumexp", "special_logsumexp", promote="float", widen=True)
def logsumexp(x, dims, keepdim):
    return log_sum_exp(x, dimension_list(x, dims), keepdim)


# Extremes


def arg_extreme(x, dim, keepdim, find):
    if dim is None:
        index = find(flat(x), axis=0, keepdims=False)
        return op.reshape(index, [1] * x.rank) if keepdim else index
    axis = dimension(dim, x)
    return find(x, axis=axis, keepdims=keepdim) if x.rank else constant(0, DType.int64)


def extreme(x, dim, keepdim, find):
    """The first extreme along an axis, with its index. Gathering it sends the gradient to that element alone."""
    index = arg_extreme(x, dim, True, find)
    if x.rank == 0:
        return x, index
    axis = dimension(dim, x)
    value = op.gather_elements(x, index, axis=axis)
    return (value, index) if keepdim else (op.squeeze(value, [axis]), op.squeeze(index, [axis]))


expand("max.default", lambda x: op.reduce_max(x, dimension_list(x), keepdims=False))
expand("min.default", lambda x: op.reduce_min(x, dimension_list(x), keepdims=False))
expand("amax", lambda x, dims, keepdim: op.reduce_max(x, dimension_list(x, dims), keepdims=keepdim))
expand("amin", lambda x, dims, keepdim: op.reduce_min(x, dimension_list(x, dims), keepdims=keepdim))
expand("max.dim", lambda x, dim, keepdim: extreme(x, dim, keepdim, op.arg_max))
expand("min.dim", lambda x, dim, keepdim: extreme(x, dim, keepdim, op.arg_min))
expand("argmax", lambda x, dim, keepdim: arg_extreme(x, dim, keepdim, op.arg_max))
expand("argmin", lambda x, dim, keepdim: arg_extreme(x, dim, keepdim, op.arg_min))


@spec("aminmax")
def aminmax(x, dim, keepdim):
    axes = one_axis(x, dim)
    return op.reduce_min(x, axes, keepdims=keepdim), op.reduce_max(x, axes, keepdims=keepdim)


# Truth


def quantified(x, axes, keepdim, reduce):
    """`all` or `any`, which give uint8 for uint8."""
    result = reduce(op.cast(x, DType.bool), axes, keepdims=keepdim)
    return op.cast(result, DType.uint8) if x.dtype == DType.uint8 else result


def listed_axes(x: Tensor, dims: list[int] | None) -> list[int]:
    """Unlike other reductions, `all` and `any` take an empty list to mean no axis."""
    return dims if dims is not None and len(dims) == 0 else dimension_list(x, dims)


expand("all.default", lambda x: quantified(x, dimension_list(x), False, op.reduce_min))
expand("all.dim", lambda x, dim, keepdim: quantified(x, one_axis(x, dim), keepdim, op.reduce_min))
expand("all.dims", lambda x, dims, keepdim: quantified(x, listed_axes(x, dims), keepdim, op.reduce_min))
expand("any.default", lambda x: quantified(x, dimension_list(x), False, op.reduce_max))
expand("any.dim", lambda x, dim, keepdim: quantified(x, one_axis(x, dim), keepdim, op.reduce_max))
expand("any.dims", lambda x, dims, keepdim: quantified(x, listed_axes(x, dims), keepdim, op.reduce_max))
