"""Views that step through memory: diagonals, sliding windows and `as_strided`."""

from popgen.api import DType, Size, Tensor, expand, forward, inverse, require, spec
from popgen.helpers import assume, constant, dimension, provably
from popgen.operatorfactory import op

from .scatters import put_flat, put_slices
from .tensors import along, arange, flat, move_axis, numel, permuted, unpermuted

for name in ["diagonal", "unfold", "as_strided"]:
    forward(f"{name}_copy", name)


def offsets(sizes: list[Size], strides: list[Size], start: Size) -> Tensor:
    """The place in memory of each element of a view."""
    require(len(sizes) == len(strides), "there must be one stride for each size")
    places = constant(start, DType.int64)
    for axis, size in enumerate(sizes):
        places = places + along(arange(size) * strides[axis], axis, len(sizes))
    return places


# Diagonals


def matrix_order(rank: int, dim1: int, dim2: int) -> list[int]:
    """The order of axes that ends with the rows and the columns."""
    pair = [dimension(dim1, rank), dimension(dim2, rank)]
    require(pair[0] != pair[1], "a diagonal needs two different axes")
    return [axis for axis in range(rank) if axis not in pair] + pair


def diagonal_offsets(matrices: Tensor, offset: int) -> Tensor:
    rows, columns = matrices.shape[-2:]
    length = max(min(rows + min(offset, 0), columns - max(offset, 0)), 0)
    return offsets([length], [columns + 1], offset if offset >= 0 else -offset * columns)


def flat_matrices(matrices: Tensor) -> Tensor:
    return op.reshape(matrices, matrices.shape[:-2] + [matrices.shape[-2] * matrices.shape[-1]])


def diagonal(x: Tensor, offset: int, dim1: int, dim2: int) -> Tensor:
    matrices = permuted(x, matrix_order(x.rank, dim1, dim2))
    return op.gather(flat_matrices(matrices), diagonal_offsets(matrices, offset), axis=x.rank - 2)


def put_diagonal(x: Tensor, values: Tensor, offset: int, dim1: int, dim2: int) -> Tensor:
    order = matrix_order(x.rank, dim1, dim2)
    matrices = permuted(x, order)
    written = put_slices(flat_matrices(matrices), x.rank - 2, diagonal_offsets(matrices, offset), values)
    return unpermuted(op.reshape(written, matrices.shape), order)


for name in ["diagonal.default", "linalg_diagonal"]:
    expand(name, lambda x, offset, dim1, dim2: diagonal(x, offset, dim1, dim2))


@spec("diagonal_scatter")
@inverse("diagonal.default", "linalg_diagonal")
def undiagonal(x, values, offset, dim1, dim2):
    assume(values.shape == diagonal(x, offset, dim1, dim2).shape, "the values must have the shape of the diagonal")
    return put_diagonal(x, values, offset, dim1, dim2)


@spec("fill_diagonal_")
def fill_diagonal(x, value, wrap):
    require(x.rank >= 2, "a diagonal needs at least two axes")
    columns = x.shape[-1]
    step = 0
    for _ in range(x.rank):
        step = step * columns + 1
    count = (numel(x) + step - 1) // step if wrap and x.rank == 2 else min(x.shape)
    return put_flat(x, offsets([count], [step], 0), constant(value, x.dtype))


# Sliding windows


def window_offsets(length: Size, size: Size, step: Size) -> Tensor:
    require(not provably(step <= 0), "the step must be positive")
    assume(size <= length, f"the axis must be at least as long as the window, {size}")
    return offsets([(length - size) // step + 1, size], [step, 1], 0)


@spec("unfold")
def unfold(x, dim, size: Size, step: Size):
    if x.rank == 0:
        return op.expand(x, [size])
    axis = dimension(dim, x)
    return move_axis(op.gather(x, window_offsets(x.shape[axis], size, step), axis=axis), axis + 1, -1)


@inverse("unfold")
def refold(base, view, dim, size: Size, step: Size):
    if base.rank == 0:
        return op.reshape(view, []) if provably(size == 1) else base
    axis = dimension(dim, base)
    assume(step >= size or view.shape[axis] == 1, "windows that are written to must not overlap")
    places = flat(window_offsets(base.shape[axis], size, step))
    values = op.reshape(move_axis(view, -1, axis + 1), base.shape[:axis] + places.shape + base.shape[axis + 1 :])
    return put_slices(base, axis, places, values)


# Any strides. The tensor stands for its memory, in which it lies contiguously from the start.


@spec("as_strided")
def as_strided(x, sizes, strides, start):
    first = 0 if start is None else start
    places = offsets(sizes, strides, first)
    last = first + sum([(size - 1) * stride for size, stride in zip(sizes, strides)])
    assume(last < numel(x) or numel(places) == 0, "the view must lie within the tensor")
    return op.gather(flat(x), places, axis=0)


@spec("as_strided_scatter")
@inverse("as_strided")
def put_strided(x, values, sizes, strides, start):
    for i, stride in enumerate(strides):
        # Each stride must clear all that the smaller ones reach. Of two equal ones, the first counts as smaller.
        reach = 0
        for j, other in enumerate(strides):
            reach = reach + ((sizes[j] - 1) * other if other < stride + (1 if j < i else 0) else 0)
        assume(sizes[i] <= 1 or stride > reach, "the elements of a view that is written to must not overlap")
    return put_flat(x, offsets(sizes, strides, 0 if start is None else start), values)
