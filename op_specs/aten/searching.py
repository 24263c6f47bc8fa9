"""Finding values in tensors: their places, their presence, their first occurrences."""

from math import prod

from popgen.api import DType, Tensor, expand, spec
from popgen.helpers import as_ir, assume, constant, dimension, loop, provably, tensor_long
from popgen.operatorfactory import op

from .calculus import differences, earlier, later
from .sorting import run_starts, sort
from .tensors import flat, full

# Up to this many candidates, comparing with each is faster than sorting them.
FEW = 32


def pick(table: Tensor, index: Tensor) -> Tensor:
    """From the last axis of `table`: one vector for all of `index`, or one for each of its rows."""
    return op.gather(table, index) if table.rank == 1 else op.gather_elements(table, index, axis=table.rank - 1)


def bisect(table, values, reached):
    """The first place on the last axis of `table` whose entry has `reached` the value. It probes where PyTorch does."""
    n = table.shape[-1]
    low = full(values.shape, 0, DType.int64)
    if provably(n == 0):
        return low
    high = full(values.shape, n, DType.int64)
    span = constant(n, DType.int64)
    going = span > 0
    for _ in loop(n, going):
        middle = (low + high) / 2
        left = reached(pick(table, op.min(middle, n - 1)), values) | (low == high)
        low = op.where(left, low, middle + 1)
        high = op.where(left, middle, high)
        span = span / 2
        going = span > 0
    return low


def insertion_points(table: Tensor, values: Tensor, narrow: bool, right: bool) -> Tensor:
    places = bisect(table, values, op.greater) if right else bisect(table, values, op.greater_or_equal)
    return op.cast(places, DType.int32) if narrow else places


@spec("searchsorted", promote="same", operands=["sorted_sequence", "self"])
def searchsorted(table, values, narrow, right, side, sorter):
    if sorter is not None:
        table = pick(table, sorter)
    return insertion_points(table, values, narrow, right or (side is not None and side == "right"))


expand("bucketize", lambda values, table, narrow, right: insertion_points(table, values, narrow, right), promote="same")


def contains(candidates: Tensor, x: Tensor) -> Tensor:
    candidates = flat(candidates)
    n = candidates.shape[0]
    if provably(n <= FEW):
        return op.reduce_max(op.unsqueeze(x, [x.rank]) == candidates, [x.rank], keepdims=False)
    # In falling order NaN comes first, where a search passes it by.
    table = sort(candidates, 0, True)[0]
    place = bisect(table, x, op.less_or_equal)
    return (op.gather(op.pad(table, [0, 1]), place) == x) & (place < n)


@spec("isin.Tensor_Tensor", promote="same")
def isin(x: Tensor, candidates: Tensor, assume_unique: bool, invert: bool) -> Tensor:
    return ~contains(candidates, x) if invert else contains(candidates, x)


@spec("isin.Scalar_Tensor", promote="same", operands=["element", "test_elements"])
def scalar_isin(x, candidates, assume_unique, invert):
    return isin(x, candidates, assume_unique, invert)


@spec("isin.Tensor_Scalar", promote="same", operands=["elements", "test_element"])
def isin_scalar(x, candidate, assume_unique, invert):
    return x != candidate if invert else x == candidate


def runs(x: Tensor, axis: int) -> tuple[Tensor, Tensor, Tensor]:
    """The first slice of each run of equal slices, the run that each slice is in, and the length of each run."""
    n = x.shape[axis]
    others = [other for other in range(x.rank) if other != axis]
    starts = run_starts(op.reduce_max(earlier(x, axis) != later(x, axis), others, keepdims=False), 0, n)
    first = op.squeeze(op.non_zero(starts), [0])
    lengths = op.concat([first, as_ir([n])], axis=0)
    return op.gather(x, first, axis=axis), op.cum_sum(tensor_long(starts), 0) - 1, differences(lengths, 0)


def if_wanted(x: Tensor, wanted: bool) -> Tensor:
    return x if wanted else full([0], 0, DType.int64)


@spec("_unique2")
def unique(x: Tensor, in_order: bool, with_inverse: bool, with_counts: bool) -> tuple[Tensor, Tensor, Tensor]:
    # Sorting keeps each NaN as a value of its own, as PyTorch does.
    ordered, order = sort(flat(x), 0, False)
    values, run, counts = runs(ordered, 0)
    inverse = op.reshape(op.scatter_elements(run, order, run), x.shape)
    return values, if_wanted(inverse, with_inverse), if_wanted(counts, with_counts)


@spec("unique_dim")
def unique_slices(x, dim, in_order, with_inverse, with_counts):
    axis = dimension(dim, x)
    assume(prod(x.shape[:axis] + x.shape[axis + 1 :]) > 0, "the slices must not be empty")
    values, _, inverse, counts = op.unique(x, axis=axis)
    return values, inverse, counts


@spec("unique_consecutive")
def unique_consecutive(x, with_inverse, with_counts, dim):
    if dim is not None and x.rank > 1:
        return runs(x, dimension(dim, x))
    values, run, counts = runs(flat(x), 0)
    return values, if_wanted(op.reshape(run, x.shape), with_inverse), if_wanted(counts, with_counts)
