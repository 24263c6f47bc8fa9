"""Gaussian elimination: LU factors, with the solutions, inverses and determinants that they give."""

from math import nan, prod

from popgen.api import DType, Tensor, expand, require, spec
from popgen.helpers import constant, dimension, guard, is_complex, loop, provably, tensor_long
from popgen.operatorfactory import op

from .matrices import (
    adjoint,
    check_info,
    column,
    column_numbers,
    corner,
    exchange,
    first_failure,
    identity_like,
    in_batch_of,
    in_double,
    main_diagonal,
    row,
    row_numbers,
    short_side,
    take_rows,
    transposed,
)
from .tensors import arange, broadcast_to, flat, full, numel, permuted
from .triangular import substitute

REGULAR = "the matrix is not singular"


def pivot_size(x: Tensor) -> Tensor:
    """The magnitude by which LAPACK picks a pivot."""
    return op.abs(op.real(x)) + op.abs(op.imag(x)) if is_complex(x) else op.abs(x)


def lu_factors(a: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """L and U in one matrix; the row that each step swapped in; and the order of the rows after all, as a column."""
    rows = row_numbers(a)
    columns = column_numbers(a)
    steps = arange(short_side(a))
    swaps = full(a.shape[:-2] + [short_side(a)], 0, DType.int64)
    order = broadcast_to(rows, a.shape[:-1] + [1])
    if provably(short_side(a) == 0):
        return a, swaps, order
    for k in loop(short_side(a)):
        best = op.arg_max(op.where(rows >= k, pivot_size(column(a, k)), -1), axis=a.rank - 2)
        swap = exchange(rows, constant(k, DType.int64), best)
        swaps = op.where(steps == k, op.squeeze(best, [a.rank - 1]), swaps)
        order = take_rows(order, swap)
        a = take_rows(a, swap)
        pivot = row(column(a, k), k)
        factors = column(a, k) / op.where(pivot == 0, 1, pivot)
        a = op.where((rows > k) & (columns >= k), op.where(columns == k, factors, a - factors * row(a, k)), a)
    return a, swaps, order


def singularity(lu: Tensor) -> Tensor:
    return first_failure(main_diagonal(lu) == 0)


def row_order(lu: Tensor, pivots: Tensor) -> Tensor:
    """The order that LAPACK's pivots, which count from 1, leave the rows in, as a column."""
    rows = row_numbers(lu)
    swaps = op.unsqueeze(tensor_long(pivots) - 1, [pivots.rank])
    order = op.expand(rows, pivots.shape[:-1] + [1, 1])
    for k in loop(short_side(lu)):
        order = take_rows(order, exchange(rows, constant(k, DType.int64), row(swaps, k)))
    return order


def triangles(lu: Tensor) -> tuple[Tensor, Tensor]:
    lower = corner(lu, lu.shape[-2], short_side(lu))
    return op.trilu(lower, -1, upper=False) + identity_like(lower), op.trilu(corner(lu, short_side(lu), lu.shape[-1]))


def permutation(order: Tensor, dtype: DType) -> Tensor:
    return op.cast(row_numbers(order) == transposed(order), dtype)


@spec("linalg_lu_factor_ex")
def lu_factor(a: Tensor, pivot: bool, check: bool) -> tuple[Tensor, Tensor, Tensor]:
    require(pivot, "PyTorch factors without pivoting on CUDA only")
    lu, swaps, _ = lu_factors(a)
    if check:
        check_info(singularity(lu), REGULAR)
    return lu, op.cast(swaps + 1, DType.int32), singularity(lu)


@spec("linalg_lu_factor")
def checked_lu_factor(a, pivot):
    lu, pivots, _ = lu_factor(a, pivot, True)
    return lu, pivots


@spec("linalg_lu")
def lu_decomposition(a, pivot):
    require(pivot, "PyTorch factors without pivoting on CUDA only")
    lu, _, order = lu_factors(a)
    lower, upper = triangles(lu)
    return permutation(order, a.dtype), lower, upper


@spec("lu_unpack")
def lu_unpack(lu, pivots, with_data, with_pivots):
    nothing = full([0], 0, lu.dtype)
    lower, upper = triangles(lu) if with_data else (nothing, nothing)
    return permutation(row_order(lu, pivots), lu.dtype) if with_pivots else nothing, lower, upper


def lu_solution(lu: Tensor, order: Tensor, b: Tensor, adjoined: bool) -> Tensor:
    """Of `A x = b`, or with `adjoined` of `Aᴴ x = b`."""
    b = in_batch_of(b, lu)
    if not adjoined:
        return substitute(lu, substitute(lu, take_rows(b, order), False, True), True, False)
    x = substitute(adjoint(lu), substitute(adjoint(lu), b, False, False), True, True)
    return op.scatter_elements(x, broadcast_to(order, x.shape), x, axis=x.rank - 2)


def sided_solution(lu: Tensor, order: Tensor, b: Tensor, left: bool, adjoined: bool) -> Tensor:
    if left:
        return lu_solution(lu, order, b, adjoined)
    return adjoint(lu_solution(lu, order, adjoint(b), not adjoined))


@spec("linalg_lu_solve")
def lu_solve(lu, pivots, b, left, adjoined):
    return sided_solution(lu, row_order(lu, pivots), b, left, adjoined)


def holds_vectors(b: Tensor, a: Tensor) -> bool:
    """Whether PyTorch reads the right-hand side `b` as one vector for each matrix."""
    return b.rank == 1 or (b.rank == a.rank - 1 and guard(b.shape == a.shape[:-1], "the right-hand sides are vectors"))


@spec("linalg_solve_ex")
def solve(a: Tensor, b: Tensor, left: bool, check: bool) -> tuple[Tensor, Tensor]:
    """In float64, so that an ill-conditioned system does not add our rounding to PyTorch's."""
    lu, _, order = lu_factors(in_double(a))
    if check:
        check_info(singularity(lu), REGULAR)
    vectors = holds_vectors(b, a)
    x = sided_solution(lu, order, in_double(op.unsqueeze(b, [b.rank]) if vectors else b), left, False)
    return op.cast(op.squeeze(x, [x.rank - 1]) if vectors else x, a.dtype), singularity(lu)


@spec("linalg_inv_ex")
def invert(a: Tensor, check: bool) -> tuple[Tensor, Tensor]:
    return solve(a, identity_like(a), True, check)


expand("linalg_solve", lambda a, b, left: solve(a, b, left, True)[0])
expand("linalg_inv", lambda a: invert(a, True)[0])


@spec("linalg_tensorinv")
def tensorinv(a, split):
    n = prod(a.shape[:split])
    return op.reshape(invert(op.reshape(a, [n, n]), True)[0], a.shape[split:] + a.shape[:split])


@spec("linalg_tensorsolve")
def tensorsolve(a, b, dims):
    if dims is not None:
        moved = [dimension(dim, a) for dim in dims]
        a = permuted(a, [axis for axis in range(a.rank) if axis not in moved] + moved)
    return op.reshape(solve(op.reshape(a, [numel(b), numel(b)]), flat(b), True, True)[0], a.shape[b.rank :])


def determinant_factors(a: Tensor) -> Tensor:
    """Numbers along the last axis whose product is the determinant."""
    lu, swaps, _ = lu_factors(a)
    return op.where(swaps == arange(short_side(a)), main_diagonal(lu), -main_diagonal(lu))


expand("linalg_det", lambda a: op.reduce_prod(determinant_factors(a), [a.rank - 2], keepdims=False))


@spec("linalg_slogdet")
def slogdet(a: Tensor) -> tuple[Tensor, Tensor]:
    factors = determinant_factors(a)
    sizes = op.abs(factors)
    signs = factors / op.cast(op.where(sizes == 0, 1, sizes), a.dtype) if is_complex(a) else op.sign(factors)
    return op.reduce_prod(signs, [a.rank - 2], False), op.reduce_sum(op.log(sizes), [a.rank - 2], False)


@spec("logdet")
def logdet(a):
    sign, size = slogdet(a)
    return op.log(sign) + op.cast(size, a.dtype) if is_complex(a) else op.where(sign == -1, nan, size)
