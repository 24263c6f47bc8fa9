"""Matrices made from a diagonal or a triangle."""

from popgen.api import DType, Size, Tensor, expand, require, spec
from popgen.helpers import constant, with_shape
from popgen.operatorfactory import op

from .factories import or_float
from .joins import padded
from .strides import diagonal, matrix_order
from .tensors import along, arange, flat, unpermuted


def above_diagonal(rows: Size, columns: Size) -> Tensor:
    """For each element of a matrix, the offset of the diagonal that it lies on."""
    return arange(columns) - along(arange(rows), 0, 2)


def embedded(x: Tensor, offset: int, dim1: int, dim2: int) -> Tensor:
    by_column = padded(x, x.rank - 1, max(offset, 0), max(-offset, 0))
    size = by_column.shape[-1]
    rows = op.unsqueeze(by_column, [x.rank - 1])
    matrices = op.where(above_diagonal(size, size) == offset, rows, constant(0, x.dtype))
    return unpermuted(matrices, matrix_order(x.rank + 1, dim1, dim2))


expand("eye.default", lambda n, dtype: op.cast(above_diagonal(n, n) == 0, or_float(dtype)))
expand("eye.m", lambda n, m, dtype: op.cast(above_diagonal(n, m) == 0, or_float(dtype)))
expand("diag_embed", lambda x, offset, dim1, dim2: embedded(x, offset, dim1, dim2))
expand("diagflat", lambda x, offset: embedded(flat(x), offset, 0, 1))
expand("tril", lambda x, k: op.trilu(x, k, upper=False))
expand("triu", lambda x, k: op.trilu(x, k, upper=True))


@spec("diag")
def diag(x, offset):
    require(x.rank in [1, 2], "diag needs a vector or a matrix")
    return embedded(x, offset, 0, 1) if x.rank == 1 else diagonal(x, offset, 0, 1)


def lower_count(rows: Size, columns: Size, offset: Size) -> Size:
    """How many elements lie on or below the diagonal `offset`: a large triangle less its two overhangs."""
    side = max(rows + offset, 0)
    over = [max(offset, 0), max(side - columns, 0), max(offset - columns, 0)]
    return (side * (side + 1) - over[0] * (over[0] + 1) - over[1] * (over[1] + 1) + over[2] * (over[2] + 1)) // 2


def places(mask: Tensor, count: Size, dtype: DType | None) -> Tensor:
    return op.cast(with_shape(op.non_zero(mask), [2, count]), DType.int64 if dtype is None else dtype)


@spec("tril_indices")
def tril_indices(rows: Size, columns: Size, offset: Size, dtype):
    return places(above_diagonal(rows, columns) <= offset, lower_count(rows, columns, offset), dtype)


@spec("triu_indices")
def triu_indices(rows: Size, columns: Size, offset: Size, dtype):
    return places(above_diagonal(rows, columns) >= offset, lower_count(columns, rows, -offset), dtype)
