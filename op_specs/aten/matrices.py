"""Building blocks for batches of matrices, which keep their sizes so that a loop can carry them."""

from popgen.api import DType, Size, Tensor
from popgen.helpers import as_ir, as_size, assume, broadcast_shapes, is_complex, tensor_long
from popgen.operatorfactory import op

from .tensors import arange, broadcast_to, flat, positions, swap_axes, take_span


def transposed(a: Tensor) -> Tensor:
    return swap_axes(a, -1, -2)


def adjoint(a: Tensor) -> Tensor:
    return op.conj(transposed(a))


def row_numbers(a: Tensor) -> Tensor:
    return positions(a, -2)


def column_numbers(a: Tensor) -> Tensor:
    return positions(a, -1)


def row(a: Tensor, k: Size) -> Tensor:
    return op.gather(a, as_ir([k]), axis=a.rank - 2)


def column(a: Tensor, k: Size) -> Tensor:
    return op.gather(a, as_ir([k]), axis=a.rank - 1)


def corner(a: Tensor, height: Size, width: Size) -> Tensor:
    return take_span(take_span(a, -2, 0, height), -1, 0, width)


def short_side(a: Tensor) -> Size:
    return min(a.shape[-2], a.shape[-1])


def main_diagonal(a: Tensor) -> Tensor:
    n = short_side(a)
    index = op.expand(op.unsqueeze(arange(n), [1]), a.shape[:-2] + [n, 1])
    return op.squeeze(op.gather_elements(corner(a, n, n), index, axis=a.rank - 1), [a.rank - 1])


def identity(batch: list[Size], height: Size, width: Size, dtype: DType) -> Tensor:
    ones = op.cast(op.unsqueeze(arange(height), [1]) == arange(width), dtype)
    return broadcast_to(ones, batch + [height, width])


def identity_like(a: Tensor) -> Tensor:
    return identity(a.shape[:-2], a.shape[-2], a.shape[-1], a.dtype)


def in_batch_of(a: Tensor, other: Tensor) -> Tensor:
    """`a`, repeated over the batch that it shares with `other`."""
    return broadcast_to(a, broadcast_shapes([a.shape[:-2], other.shape[:-2]]) + a.shape[-2:])


def take_rows(a: Tensor, order: Tensor) -> Tensor:
    """`order` is a column of row numbers for each matrix."""
    return op.gather_elements(a, op.expand(order, a.shape[:-2] + [1, a.shape[-1]]), axis=a.rank - 2)


def exchange(numbers: Tensor, i: Tensor, j: Tensor) -> Tensor:
    """The order of `numbers` that swaps two of them."""
    return op.where(numbers == i, j, op.where(numbers == j, i, numbers))


def hermitian(a: Tensor, upper: bool) -> Tensor:
    """The Hermitian matrix that one triangle of `a` stands for."""
    if upper:
        a = adjoint(a)
    full = op.where(row_numbers(a) > column_numbers(a), a, adjoint(a))
    return op.where(row_numbers(a) == column_numbers(a), op.cast(op.real(a), a.dtype), full) if is_complex(a) else full


def first_failure(failed: Tensor) -> Tensor:
    """LAPACK's `info`: the first true entry of the last axis counted from 1, or 0 if there is none."""
    last = failed.rank - 1
    flags = op.pad(failed, [int(side == last) for side in range(2 * failed.rank)])
    return op.cast(op.arg_max(flags, axis=last, keepdims=False), DType.int32)


def failures(info: Tensor) -> Size:
    return as_size(op.reduce_sum(tensor_long(flat(info) != 0), [0], keepdims=False), natural=True)


def check_info(info: Tensor, message: str) -> None:
    """A run fails where PyTorch would raise."""
    assume(failures(info) == 0, message)


def in_double(a: Tensor) -> Tensor:
    return op.cast(a, DType.complex128 if is_complex(a) else DType.float64)
