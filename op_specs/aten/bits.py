"""Views that read the bytes of a tensor as another dtype. The bytes are in little-endian order."""

from popgen.api import DType, Tensor, inverse, require, spec
from popgen.helpers import assume, constant, is_complex, is_floating, real_type
from popgen.operatorfactory import op

from .tensors import take_at


def unsigned(bits: int) -> DType:
    return DType.uint8 if bits == 8 else DType.uint16 if bits == 16 else DType.uint32 if bits == 32 else DType.uint64


def with_same_bits(x: Tensor, dtype: DType) -> Tensor:
    """Integers wrap, so between them a cast keeps the bits."""
    return op.bitcast(x, dtype) if is_floating(x) or is_floating(dtype) else op.cast(x, dtype)


def cut(words: Tensor, bits: int) -> Tensor:
    """Each word as several narrower ones."""
    count = words.dtype.bits // bits
    shifts = constant([bits * i for i in range(count)], words.dtype)
    pieces = op.cast(op.bit_shift(op.unsqueeze(words, [-1]), shifts, "RIGHT"), unsigned(bits))
    return op.reshape(pieces, words.shape[:-1] + [words.shape[-1] * count])


def in_groups(x: Tensor, count: int) -> Tensor:
    assume(x.shape[-1] % count == 0, f"the last size is a multiple of {count}")
    return op.reshape(x, x.shape[:-1] + [x.shape[-1] // count, count])


def merged(pieces: Tensor, bits: int) -> Tensor:
    """Undoes `cut`."""
    count = bits // pieces.dtype.bits
    groups = op.cast(in_groups(pieces, count), unsigned(bits))
    words = take_at(groups, -1, 0)
    for i in range(1, count):
        words = words + op.bit_shift(take_at(groups, -1, i), pieces.dtype.bits * i, "LEFT")
    return words


def real_view(x: Tensor, dtype: DType) -> Tensor:
    if x.dtype.bits == dtype.bits:
        return with_same_bits(x, dtype)
    words = with_same_bits(x, unsigned(x.dtype.bits))
    return with_same_bits(cut(words, dtype.bits) if dtype.bits < x.dtype.bits else merged(words, dtype.bits), dtype)


def reinterpreted(x: Tensor, dtype: DType) -> Tensor:
    if x.dtype == dtype:
        return x
    require(x.rank > 0 or x.dtype.bits == dtype.bits, "a 0-d tensor can be viewed only as a dtype of its own width")
    rows = op.unsqueeze(op.stop_gradient(x) if is_floating(x) or is_complex(x) else x, [] if x.rank else [0])
    if is_complex(x):
        rows = op.reshape(op.view_as_real(rows), rows.shape[:-1] + [2 * rows.shape[-1]])
    rows = real_view(rows, real_type(dtype))
    if is_complex(dtype):
        rows = op.view_as_complex(in_groups(rows, 2))
    return rows if x.rank else op.squeeze(rows, [0])


@spec("view.dtype")
def view_as_dtype(x, dtype):
    return reinterpreted(x, dtype)


@inverse("view.dtype")
def viewed_back(base, view, dtype):
    return reinterpreted(view, base.dtype)
