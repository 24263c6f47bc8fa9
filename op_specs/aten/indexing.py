"""Reads and writes by tensors of indices and by masks."""

from popgen.api import DType, Size, Tensor, expand, forward, require, spec
from popgen.helpers import as_size, assume, broadcast_shapes, constant, dimension, provably, tensor_long, with_shape
from popgen.operatorfactory import aten, op

from .scatters import put_flat, put_slices
from .tensors import (
    arange,
    broadcast_to,
    flat,
    full,
    numel,
    permuted,
    require_broadcast,
    stretched,
    take_at,
    take_span,
    unpermuted,
    with_rank,
    with_size,
)

# Along one axis

expand("embedding", lambda weight, indices, padding_idx, scale_grad_by_freq, sparse: op.gather(weight, indices, axis=0))
expand("take", lambda x, index: op.gather(flat(x), index, axis=0))


@spec("index_select.default")
def index_select(x, dim, index):
    return op.gather(x, flat(index), axis=dimension(dim, x)) if x.rank > 0 else x


@spec("gather.default")
def gather(x, dim, index, sparse_grad):
    if provably(numel(index) == 0):
        return full(index.shape, 0, x.dtype)
    return op.reshape(op.gather_elements(with_rank(x, 1), with_rank(index, 1), axis=dimension(dim, x)), index.shape)


@spec("take_along_dim")
def take_along_dim(x, index, dim):
    if dim is None:
        return op.gather(flat(x), flat(index), axis=0)
    if x.rank == 0:
        return x
    axis = dimension(dim, x)
    shape = broadcast_shapes([with_size(x.shape, axis, 1), index.shape])
    return op.gather_elements(broadcast_to(x, with_size(shape, axis, x.shape[axis])), broadcast_to(index, shape), axis)


@spec("embedding_renorm")
def embedding_renorm(weight, indices, max_norm, p):
    rows = op.gather(weight, flat(indices), axis=0)
    norms = aten.linalg_vector_norm(rows, p, [1], True)
    return put_slices(weight, 0, indices, op.where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows))


@spec("one_hot")
def one_hot(x, classes: Size):
    count = as_size(op.reduce_max(flat(x), [0]) + 1, natural=True) if provably(classes == -1) else classes
    return tensor_long(op.unsqueeze(x, [x.rank]) == arange(count))


# Masks


def coordinates(x: Tensor) -> Tensor:
    """One row for each element that is not zero."""
    found = op.transpose(op.non_zero(with_rank(op.cast(x, DType.bool), 1)), perm=[1, 0])
    return take_span(found, 1, 0, x.rank)


def coordinate_columns(x: Tensor) -> list[Tensor]:
    found = op.non_zero(with_rank(op.cast(x, DType.bool), 1))
    return [take_at(found, 0, axis) for axis in range(max(x.rank, 1))]


expand("nonzero", lambda x: coordinates(x))
expand("argwhere", lambda x: coordinates(x))
expand("nonzero_numpy", lambda x: coordinate_columns(x))
expand("where.default", lambda x: coordinate_columns(x))


@spec("nonzero_static")
def nonzero_static(x, size, filler):
    return take_span(op.concat([coordinates(x), full([size, x.rank], filler, DType.int64)], axis=0), 0, 0, size)


@spec("masked_select")
def masked_select(x, mask):
    shape = broadcast_shapes([x.shape, mask.shape, [1]])
    return op.gather_nd(broadcast_to(x, shape), coordinates(broadcast_to(mask, shape)))


@spec("masked_scatter")
def masked_scatter(x, mask, source):
    shape = broadcast_shapes([x.shape, mask.shape])
    places = coordinate_columns(flat(broadcast_to(mask, shape)))[0]
    assume(places.shape[0] <= numel(source), "the source must have an element for each place of the mask")
    return put_flat(broadcast_to(x, shape), places, take_span(flat(source), 0, 0, places.shape[0]))


# Advanced indexing, as in NumPy. The indexed axes give way to the axes that the indices broadcast to. These come
# first, unless the indexed axes are neighbours.


def is_mask(index: Tensor) -> bool:
    return index.dtype in [DType.bool, DType.uint8]


def indexed_axes(x: Tensor, indices: list[Tensor | None]) -> list[int]:
    """A mask indexes as many axes as it has."""
    used = []
    for index in indices:
        if index is None:
            used.append(False)
        elif is_mask(index):
            require(index.rank > 0, "a mask must have at least one axis")
            require(len(used) + index.rank <= x.rank, f"too many indices for a tensor of rank {x.rank}")
            assume(index.shape == x.shape[len(used) : len(used) + index.rank], "a mask must fit the axes it indexes")
            used.extend([True] * index.rank)
        else:
            used.append(True)
    require(any(used) and len(used) <= x.rank, f"these are no indices for a tensor of rank {x.rank}")
    return [axis for axis, taken in enumerate(used) if taken]


def given(indices: list[Tensor | None]) -> list[Tensor]:
    tensors = []
    for index in indices:
        if index is not None:
            tensors.append(index)
    return tensors


def index_columns(indices: list[Tensor]) -> list[Tensor]:
    """One tensor of integers for each indexed axis."""
    columns = []
    for index in indices:
        columns.extend(coordinate_columns(index) if is_mask(index) else [index])
    return columns


def index_points(indices: list[Tensor]) -> Tensor:
    """The indices broadcast, and stacked along a last axis."""
    if len(indices) == 1 and is_mask(indices[0]):
        return coordinates(indices[0])
    columns = index_columns(indices)
    shape = broadcast_shapes([column.shape for column in columns])
    return op.concat([op.unsqueeze(broadcast_to(tensor_long(c), shape), [len(shape)]) for c in columns], len(shape))


def leading(axes: list[int], rank: int) -> list[int]:
    return axes + [axis for axis in range(rank) if axis not in axes]


def result_order(axes: list[int], index_rank: int, rank: int) -> list[int]:
    """The order of the axes of a result of `rank` that puts those of the indices first."""
    first = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0
    return leading(list(range(first, first + index_rank)), rank)


def read_at(x: Tensor, indices: list[Tensor | None]) -> Tensor:
    axes = indexed_axes(x, indices)
    if len(axes) == 1:
        return op.gather(x, index_columns(given(indices))[0], axis=axes[0])
    points = index_points(given(indices))
    result = op.gather_nd(permuted(x, leading(axes, x.rank)), points)
    return unpermuted(result, result_order(axes, points.rank - 1, result.rank))


def write_at(x: Tensor, indices: list[Tensor | None], values: Tensor, accumulate: bool) -> Tensor:
    axes = indexed_axes(x, indices)
    tensors = given(indices)
    values = op.cast(values, x.dtype)
    after = x.rank - 1 - axes[-1]
    if len(tensors) == 1 and is_mask(tensors[0]) and not accumulate and is_uniform(values, after):
        mask = op.reshape(op.cast(tensors[0], DType.bool), tensors[0].shape + [1] * after)
        values = without_ones(values, after)
        require_broadcast(values, x.shape)
        return with_shape(op.where(mask, values, x), x.shape)
    points = index_points(tensors)
    order = leading(axes, x.rank)
    target = permuted(x, order)
    shape = points.shape[:-1] + target.shape[len(axes) :]
    values = with_rank(without_ones(values, len(shape)), len(shape))
    values = stretched(permuted(values, result_order(axes, points.rank - 1, len(shape))), shape)
    return unpermuted(op.scatter_nd(target, points, values, reduction="add" if accumulate else "none"), order)


def is_uniform(values: Tensor, rank: int) -> bool:
    """Whether `values` varies along its last `rank` axes only."""
    return all([provably(size == 1) for size in values.shape[: max(values.rank - rank, 0)]])


def without_ones(values: Tensor, rank: int) -> Tensor:
    return op.reshape(values, values.shape[max(values.rank - rank, 0) :])


expand("index.Tensor", lambda x, indices: read_at(x, indices))
expand("index_put", lambda x, indices, values, accumulate: write_at(x, indices, values, accumulate))
expand("_index_put_impl", lambda x, indices, values, accumulate, unsafe: write_at(x, indices, values, accumulate))
forward("_unsafe_index.Tensor", "index.Tensor")
forward("_unsafe_index_put", "index_put")


def within(x: Tensor, indices: list[Tensor | None]) -> list[Tensor | None]:
    for axis, index in enumerate(indices):
        if index is not None:
            indices[axis] = op.min(op.max(index, -x.shape[axis]), x.shape[axis] - 1)
    return indices


@spec("_unsafe_masked_index")
def masked_index(x, mask, indices, filler):
    if provably(numel(x) == 0):
        x = full([max(size, 1) for size in x.shape], filler, x.dtype)
    return op.where(mask, read_at(x, within(x, indices)), constant(filler, x.dtype))


@spec("_unsafe_masked_index_put_accumulate")
def masked_index_put(x, mask, indices, values):
    if provably(numel(x) == 0):
        return x
    return write_at(x, within(x, indices), op.where(mask, values, constant(0, values.dtype)), True)
