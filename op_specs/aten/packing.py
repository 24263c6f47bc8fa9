"""Packed sequences: the steps of sequences that are sorted by length, in order of time and without their padding."""

from popgen.api import DType, Scalar, Size, Tensor, spec
from popgen.helpers import as_size, assume, constant
from popgen.operatorfactory import op

from .tensors import LAST, arange, flat, swap_axes, take_at, take_range, take_span


def step_mask(batch_sizes: Tensor, batch: Size) -> Tensor:
    """For each step and each sequence, whether the sequence is that long."""
    return arange(batch) < op.unsqueeze(batch_sizes, [1])


def packed(x: Tensor, mask: Tensor) -> Tensor:
    return op.compress(op.reshape(x, [x.shape[0] * x.shape[1]] + x.shape[2:]), flat(mask), axis=0)


def unpacked(data: Tensor, mask: Tensor, padding: Scalar) -> Tensor:
    rows = op.pad(data, [1] + [0] * (2 * data.rank - 1), constant(padding, data.dtype))
    places = op.reshape(op.cum_sum(flat(op.cast(mask, DType.int64)), 0), mask.shape)
    return op.gather(rows, op.where(mask, places, 0))


@spec("_pack_padded_sequence")
def pack_padded_sequence(x, lengths, batch_first):
    x = swap_axes(x, 0, 1) if batch_first else x
    rises = op.cast(take_range(lengths, 0, 1, LAST) > take_range(lengths, 0, 0, -1), DType.int64)
    assume(as_size(op.reduce_sum(rises, [0], keepdims=False)) == 0, "the lengths must not increase")
    longest = as_size(take_at(lengths, 0, 0), natural=True)
    assume(longest <= x.shape[0], "the lengths must not exceed that of the tensor")
    assume(lengths.shape[0] == x.shape[1], "there must be one length for each sequence")
    mask = op.unsqueeze(arange(longest), [1]) < lengths
    return packed(take_span(x, 0, 0, longest), mask), op.reduce_sum(op.cast(mask, DType.int64), [1], keepdims=False)


@spec("_pad_packed_sequence")
def pad_packed_sequence(data, batch_sizes, batch_first, padding, total_length: Size):
    batch = as_size(take_at(batch_sizes, 0, 0), natural=True)
    missing = total_length - batch_sizes.shape[0]
    assume(total_length <= 0 or missing >= 0, "the total length must be at least that of the longest sequence")
    mask = step_mask(op.pad(batch_sizes, [0, max(missing, 0)]), batch)
    x = unpacked(data, mask, padding)
    return swap_axes(x, 0, 1) if batch_first else x, op.reduce_sum(op.cast(mask, DType.int64), [0], keepdims=False)
