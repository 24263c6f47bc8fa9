"""Sums, means and maxima over bags of embeddings."""

from math import inf

from popgen.api import DType, Tensor, expand, require, spec
from popgen.helpers import promote_types, wide_type
from popgen.operatorfactory import op

from .tensors import full, positions, take_at, take_span


def into_bags(start: Tensor, bags: Tensor, values: Tensor, how: str) -> Tensor:
    """Combine `values` into the rows of `start`, whose last row collects what belongs to no bag, and is dropped."""
    return take_span(op.scatter_nd(start, op.unsqueeze(bags, [1]), values, how), 0, 0, start.shape[0] - 1)


def taken_from(maxima: Tensor, rows: Tensor, places: Tensor) -> Tensor:
    """Only the gradient changes: it goes to `places`, where one past the last row stands for none."""
    return maxima


def scaled_in_training(weight: Tensor, by_frequency: bool) -> Tensor:
    """Only the gradient changes."""
    return weight


def embedding_bag(
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    mode: int,
    factors: Tensor | None,
    has_end: bool,
    padding: int | None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The modes are sum, mean and maximum. The last three outputs are what PyTorch's own backward pass needs."""
    require(indices.rank == 1 and offsets.rank == 1, "the indices and the offsets must have one axis each")
    require(0 <= mode <= 2, f"{mode} is no mode: 0 is sum, 1 mean and 2 maximum")
    index_type = promote_types(indices.dtype, offsets.dtype)
    indices, offsets = op.cast(indices, DType.int64), op.cast(offsets, DType.int64)
    n, count, width = indices.shape[0], offsets.shape[0] - int(has_end), weight.shape[1]
    edges = take_span(offsets, 0, 0, count)
    starts = op.scatter_elements(full([n + 1], 0, DType.int64), edges, full(edges.shape, 1, DType.int64), 0, "add")
    owners = take_span(op.cum_sum(starts, 0), 0, 0, n) - 1
    bags = owners
    if padding is not None:
        bags = op.where(indices == padding % weight.shape[0], count, owners)
    sizes = into_bags(full([count + 1], 0, DType.int64), bags, full([n], 1, DType.int64), "add")
    rows = op.cast(op.gather(weight, indices), wide_type(weight.dtype))
    if factors is not None:
        rows = rows * op.unsqueeze(op.cast(factors, rows.dtype), [1])
    # The last bag has all the remaining indices, but PyTorch's fast kernel for sums stops at the last offset.
    is_fast = padding is None and weight.dtype != DType.float64
    if has_end and is_fast and mode != 2:
        bags = op.where(positions(bags, 0) < take_at(offsets, 0, count), bags, count)
    chosen = sizes
    if mode == 2:
        greatest = into_bags(full([count + 1, width], -inf, rows.dtype), bags, rows, "max")
        places = op.where(rows == op.gather(op.pad(greatest, [0, 0, 1, 0]), bags), positions(rows, 0), n)
        firsts = into_bags(full([count + 1, width], n, DType.int64), bags, places, "min")
        y = taken_from(op.where(op.unsqueeze(sizes, [1]) > 0, greatest, 0), rows, firsts)
        chosen = op.gather(op.pad(indices, [0, 1]), firsts)
    else:
        y = into_bags(full([count + 1, width], 0, rows.dtype), bags, rows, "add")
    if mode == 1:
        y = y / op.unsqueeze(op.cast(op.max(sizes, 1), y.dtype), [1])
    if mode == 0:
        sizes = full(offsets.shape, 0, DType.int64)
        chosen = sizes
        if is_fast:
            owners = full([0], 0, DType.int64)
    return (
        op.cast(y, weight.dtype),
        op.cast(owners, index_type),
        op.cast(sizes, index_type),
        op.cast(chosen, index_type),
    )


expand(
    "embedding_bag.default",
    lambda w, indices, offsets, by_frequency, mode, sparse, factors, has_end: embedding_bag(
        scaled_in_training(w, by_frequency), indices, offsets, mode, factors, has_end, None
    ),
)


@spec("embedding_bag.padding_idx")
def embedding_bag_with_padding(weight, indices, offsets, by_frequency, mode, sparse, factors, has_end, padding):
    return embedding_bag(scaled_in_training(weight, by_frequency), indices, offsets, mode, factors, has_end, padding)


@spec("_embedding_bag", "_embedding_bag_forward_only")
def embedding_bag_kernel(weight, indices, offsets, by_frequency, mode, sparse, factors, has_end, padding):
    return embedding_bag(
        scaled_in_training(weight, by_frequency),
        indices,
        offsets,
        mode,
        factors,
        has_end,
        padding if padding >= 0 else None,
    )
