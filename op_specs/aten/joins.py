"""Tensors made by joining, repeating or reordering the elements of others."""

from math import prod

from popgen.api import DType, Size, Tensor, expand, require, spec
from popgen.helpers import as_size, assume, constant, dimension, dimension_list, provably, tensor_long, with_shape
from popgen.operatorfactory import op

from .indexing import coordinates
from .scatters import put_slices
from .tensors import (
    along,
    arange,
    broadcast_to,
    flat,
    full,
    permuted,
    reverse,
    swap_axes,
    take_span,
    with_rank,
    with_size,
)

# Joining


def concatenated(tensors: list[Tensor], dim: int) -> Tensor:
    """An empty 1-d tensor joins tensors of any rank."""
    require(len(tensors) > 0, "there is no tensor to join")
    rank = max([x.rank for x in tensors])
    require(min([x.rank for x in tensors]) > 0, "a 0-d tensor cannot be joined")
    for x in tensors:
        if x.rank < rank:
            assume(x.shape == [0], "tensors that are joined must have one rank")
    if all([provably(x.shape == [0]) for x in tensors]):
        return tensors[0]
    axis = dimension(dim, rank)
    alike = [x for x in tensors if x.rank == rank]
    kept = [x for x in alike if not provably(x.shape[axis] == 0)]
    return op.concat(kept, axis=axis) if kept else alike[0]


def stack(tensors: list[Tensor], dim: int) -> Tensor:
    require(len(tensors) > 0, "there is no tensor to stack")
    axis = dimension(dim, tensors[0].rank + 1)
    return op.concat([op.unsqueeze(x, [axis]) for x in tensors], axis=axis)


for name in ["cat.default", "concat.default", "concatenate.default"]:
    expand(name, lambda tensors, dim: concatenated(tensors, dim), promote="same")

expand("stack", lambda tensors, dim: stack(tensors, dim), promote="same")


def padded(x: Tensor, axis: int, before: Size, after: Size, value: float = 0.0) -> Tensor:
    zeros = [0 * before] * x.rank
    return op.pad(x, with_size(zeros, axis, before) + with_size(zeros, axis, after), constant(value, x.dtype))


@spec("block_diag", promote="same")
def block_diag(tensors):
    blocks = [with_rank(x, 2) for x in tensors]
    widths = [block.shape[1] for block in blocks]
    return op.concat([padded(x, 1, sum(widths[:i]), sum(widths[i + 1 :])) for i, x in enumerate(blocks)], axis=0)


@spec("pad_sequence")
def pad_sequence(sequences, batch_first, value, side):
    longest = max([x.shape[0] for x in sequences])
    rows = []
    for x in sequences:
        gap = longest - x.shape[0]
        rows.append(padded(x, 0, gap, 0, value) if side == "left" else padded(x, 0, 0, gap, value))
    return stack(rows, 0 if batch_first else 1)


@spec("_chunk_cat")
def chunk_cat(tensors, dim, chunks):
    axis = dimension(dim, tensors[0])
    pieces = []
    for x in tensors:
        size = (x.shape[axis] + chunks - 1) // chunks
        whole = padded(x, axis, 0, size * chunks - x.shape[axis])
        pieces.append(op.reshape(whole, x.shape[:axis] + [chunks, size * prod(x.shape[axis + 1 :])]))
    return op.concat(pieces, axis=axis + 1)


# Repeating


@spec("repeat")
def repeat(x, repeats):
    require(len(repeats) >= x.rank, "there must be a count for each axis")
    return op.tile(with_rank(x, len(repeats)), repeats) if repeats else x


@spec("tile")
def tile(x, repeats):
    repeats = [1] * (x.rank - len(repeats)) + repeats
    return op.tile(with_rank(x, len(repeats)), repeats) if repeats else x


def repeated_positions(counts: Tensor, total: Size | None) -> Tensor:
    """Each position as often as its count says: a running sum over marks where a run ends."""
    counts = tensor_long(counts)
    size = as_size(op.reduce_sum(counts, [0]), natural=True) if total is None else total
    marks = put_slices(full([size + 1], 0, DType.int64), 0, op.cum_sum(counts, 0), constant(1, DType.int64), "add")
    return op.cum_sum(take_span(marks, 0, 0, size), 0)


expand("repeat_interleave.Tensor", lambda counts, total: op.cast(repeated_positions(counts, total), counts.dtype))


@spec("repeat_interleave.self_Tensor")
def repeat_by_counts(x, counts, dim, total):
    x = flat(x) if dim is None else x
    axis = 0 if dim is None else dimension(dim, x)
    return op.gather(x, repeated_positions(broadcast_to(counts, [x.shape[axis]]), total), axis=axis)


@spec("repeat_interleave.self_int")
def repeat_each(x, count, dim, total):
    x = flat(x) if dim is None else x
    axis = 0 if dim is None else dimension(dim, x)
    copies = broadcast_to(op.unsqueeze(x, [axis + 1]), x.shape[: axis + 1] + [count] + x.shape[axis + 1 :])
    return op.reshape(copies, with_size(x.shape, axis, x.shape[axis] * count))


@spec("combinations")
def combinations(x, r, with_replacement):
    require(x.rank == 1 and r >= 0, "combinations needs a 1-d tensor and a length that is not negative")
    if r == 0:
        return full([0], 0, x.dtype)
    choices = arange(x.shape[0])
    ordered = full(x.shape * r, True, DType.bool)
    for axis in range(r - 1):
        before = along(choices, axis, r)
        after = along(choices, axis + 1, r)
        ordered = ordered & (before <= after if with_replacement else before < after)
    return op.gather(x, coordinates(ordered), axis=0)


# Reordering

expand("flip", lambda x, dims: reverse(x, dims))
expand("flipud", lambda x: reverse(x, [0]))
expand("fliplr", lambda x: reverse(x, [1]))


def rolled(x: Tensor, axis: int, shift: Size) -> Tensor:
    size = x.shape[axis]
    tail = shift % max(size, 1)
    if provably(tail == 0):
        return x
    pieces = [take_span(x, axis, size - tail, tail), take_span(x, axis, 0, size - tail)]
    return with_shape(op.concat(pieces, axis=axis), x.shape)


@spec("roll")
def roll(x, shifts, dims):
    if not dims or x.rank == 0:
        return op.reshape(rolled(flat(x), 0, shifts[0]), x.shape)
    for shift, dim in zip(shifts, dims):
        x = rolled(x, dimension(dim, x), shift)
    return x


@spec("rot90")
def rot90(x, turns, dims):
    a, b = dimension_list(x, dims)
    if turns % 2 == 0:
        return reverse(x, [a, b]) if turns % 4 == 2 else x
    return swap_axes(reverse(x, [b if turns % 4 == 1 else a]), a, b)


def regrouped(x: Tensor, parts: list[Size], order: list[int], sizes: list[Size]) -> Tensor:
    """Splits the last three axes into `parts`, reorders these, and merges them into `sizes`."""
    batch = x.shape[:-3]
    return op.reshape(permuted(op.reshape(x, [prod(batch)] + parts), [0] + [i + 1 for i in order]), batch + sizes)


@spec("pixel_shuffle")
def pixel_shuffle(x, r):
    channels, height, width = x.shape[-3:]
    fewer = channels // (r * r)
    return regrouped(x, [fewer, r, r, height, width], [0, 3, 1, 4, 2], [fewer, height * r, width * r])


@spec("pixel_unshuffle")
def pixel_unshuffle(x, r):
    if provably(prod(x.shape) == 0):
        return x  # PyTorch leaves the shape of an empty tensor as it is.
    channels, height, width = x.shape[-3:]
    parts = [channels, height // r, r, width // r, r]
    return regrouped(x, parts, [0, 2, 4, 1, 3], [channels * r * r, height // r, width // r])


@spec("channel_shuffle", "native_channel_shuffle")
def channel_shuffle(x, groups):
    grouped = op.reshape(x, [x.shape[0], groups, x.shape[1] // groups, prod(x.shape[2:])])
    return op.reshape(swap_axes(grouped, 1, 2), x.shape)
