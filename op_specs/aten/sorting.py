"""Sorting, and the elements that are chosen by their rank."""

from math import nan

from popgen.api import DType, Size, Tensor, expand, require, spec
from popgen.helpers import constant, dimension, is_floating, possibly, tensor_long, torch_release, with_shape
from popgen.operatorfactory import op

from .calculus import earlier, later
from .reductions import count
from .tensors import flat, full_like, lowest, move_axis, take_range, with_rank

WIDE_INTEGERS = [DType.int32, DType.int64]


@spec("topk")
def top(x: Tensor, k: Size, dim: int, largest: bool, in_order: bool) -> tuple[Tensor, Tensor]:
    axis = dimension(dim, x)
    if x.rank == 0:
        return x, constant(0, DType.int64)
    return op.top_k(x, k, axis=axis, largest=largest)


@spec("sort.default")
def sort(x: Tensor, dim: int, descending: bool) -> tuple[Tensor, Tensor]:
    return top(x, with_rank(x, max(x.rank, 1)).shape[dimension(dim, x)], dim, descending, True)


expand("sort.stable", lambda x, stable, dim, descending: sort(x, dim, descending))


def as_reduced(values: Tensor, indices: Tensor, axis: int, keepdim: bool) -> tuple[Tensor, Tensor]:
    return (values, indices) if keepdim else (op.squeeze(values, [axis]), op.squeeze(indices, [axis]))


def ranked(x, dim, keepdim, choose):
    """The element along `dim` whose place in the sorted order `choose` gives, with its index."""
    axis = dimension(dim, x)
    if x.rank == 0:
        return x, constant(0, DType.int64)
    values, indices = sort(x, axis, False)
    place = choose(values, axis)
    return as_reduced(op.gather_elements(values, place, axis), op.gather_elements(indices, place, axis), axis, keepdim)


@spec("kthvalue")
def kthvalue(x, k, dim, keepdim):
    values, indices = top(x, k, dim, False, True)
    if x.rank == 0:
        return values, indices
    axis = dimension(dim, x)
    return as_reduced(take_range(values, axis, k - 1, k), take_range(indices, axis, k - 1, k), axis, keepdim)


def middle_number(values: Tensor, axis: int) -> Tensor:
    return op.max(count(~op.is_nan(values), [axis], True) - 1, 0) / 2


def middle_or_nan(values: Tensor, axis: int) -> Tensor:
    n = values.shape[axis]
    numbers = count(~op.is_nan(values), [axis], True)
    return op.where(numbers < n, numbers, constant((n - 1) // 2, DType.int64))


def overall_median(x, choose):
    x = flat(x)
    if possibly(x.shape[0] == 0):
        # The median of nothing is NaN, which PyTorch casts to the dtype.
        missing = constant(nan, x.dtype) if is_floating(x) else constant(0, x.dtype)
        x = op.pad(x, [0, max(1 - x.shape[0], 0)], lowest(x.dtype) if x.dtype in WIDE_INTEGERS else missing)
    return ranked(x, 0, False, choose)[0]


expand("median.default", lambda x: overall_median(x, middle_or_nan))
expand("nanmedian.default", lambda x: overall_median(x, middle_number))
expand("median.dim", lambda x, dim, keepdim: ranked(x, dim, keepdim, middle_or_nan))
expand("nanmedian.dim", lambda x, dim, keepdim: ranked(x, dim, keepdim, middle_number))


def run_starts(changes: Tensor, axis: int, n: Size) -> Tensor:
    """Which of `n` elements open a run of equals, given which differ from the one before."""
    pads = [min(n, 1) if side == axis else 0 for side in range(2 * changes.rank)]
    return with_shape(op.pad(changes, pads, True), changes.shape[:axis] + [n] + changes.shape[axis + 1 :])


def most_frequent(values: Tensor, axis: int) -> Tensor:
    """The end of the first longest run."""
    starts = run_starts(earlier(values, axis) != later(values, axis), axis, values.shape[axis])
    run = op.cum_sum(tensor_long(starts), axis) - 1
    lengths = op.scatter_elements(full_like(run, 0), run, full_like(run, 1), axis=axis, reduction="add")
    return op.gather_elements(op.cum_sum(lengths, axis), op.arg_max(lengths, axis=axis), axis=axis) - 1


expand("mode", lambda x, dim, keepdim: ranked(x, dim, keepdim, most_frequent))


def quantiles(x: Tensor, q: Tensor, dim: int | None, keepdim: bool, method: str, skip_nan: bool) -> Tensor:
    shape = x.shape
    rows = flat(x)
    if dim is None or x.rank == 0:
        shape = [1] * x.rank if keepdim else shape[:0]
    else:
        axis = dimension(dim, x)
        rows = move_axis(x, axis, x.rank - 1)
        shape = shape[:axis] + ([1] if keepdim else []) + shape[axis + 1 :]
    last = rows.rank - 1
    values = sort(rows, last, False)[0]
    numbers = count(~op.is_nan(values), [last], True)
    rank_type = x.dtype if torch_release() < 214 else DType.float64
    place = op.cast(flat(q), rank_type) * op.cast(op.max(numbers - 1, 0), rank_type)
    if not skip_nan:
        place = op.where(numbers < rows.shape[last], constant(rows.shape[last] - 1, rank_type), place)
    below = op.gather_elements(values, tensor_long(op.round(place) if method == "nearest" else place), axis=last)
    above = op.gather_elements(values, tensor_long(op.ceil(place)), axis=last)
    result = above if method == "higher" else below
    if method in ["linear", "midpoint"]:
        weight = op.cast(place - op.floor(place), x.dtype) if method == "linear" else constant(0.5, x.dtype)
        result = op.where(weight < 0.5, below + weight * (above - below), above - (above - below) * (1 - weight))
    else:
        require(method in ["lower", "higher", "nearest"], f"`{method}` is no interpolation")
    return op.reshape(move_axis(result, last, 0), q.shape + shape)


expand("quantile.default", lambda x, q, dim, keep, how: quantiles(x, q, dim, keep, how, False))
expand("quantile.scalar", lambda x, q, dim, keep, how: quantiles(x, constant(q, x.dtype), dim, keep, how, False))
expand("nanquantile.default", lambda x, q, dim, keep, how: quantiles(x, q, dim, keep, how, True))
expand("nanquantile.scalar", lambda x, q, dim, keep, how: quantiles(x, constant(q, x.dtype), dim, keep, how, True))
