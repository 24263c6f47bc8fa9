"""Triangular systems, and the Cholesky factors that lead to them."""

from popgen.api import Tensor, expand, spec
from popgen.helpers import loop
from popgen.operatorfactory import op

from .matrices import (
    adjoint,
    check_info,
    column,
    column_numbers,
    first_failure,
    hermitian,
    identity_like,
    in_batch_of,
    main_diagonal,
    row,
    row_numbers,
    transposed,
)


def substitute(a: Tensor, b: Tensor, upper: bool, unit: bool) -> Tensor:
    """Solves `a x = b`, reading one triangle of `a`. With `unit`, its diagonal counts as ones."""
    n = a.shape[-1]
    rows = row_numbers(a)
    x = in_batch_of(b, a)
    for step in loop(n):
        k = n - 1 - step if upper else step
        weights = column(a, k)
        known = row(x, k) if unit else row(x, k) / row(weights, k)
        x = op.where(rows < k if upper else rows > k, x - weights * known, op.where(rows == k, known, x))
    return x


@spec("linalg_solve_triangular")
def solve_triangular(a, b, upper, left, unit):
    if left:
        return substitute(a, b, upper, unit)
    return transposed(substitute(transposed(a), transposed(b), not upper, unit))


@spec("triangular_solve")
def triangular_solve(b, a, upper, transpose, unit):
    return substitute(transposed(a) if transpose else a, b, upper != transpose, unit), in_batch_of(a, b)


@spec("linalg_cholesky_ex")
def cholesky(a: Tensor, upper: bool, check: bool) -> tuple[Tensor, Tensor]:
    """Where a matrix is not positive definite, PyTorch leaves its factor unspecified."""
    a = hermitian(a, upper)
    rows = row_numbers(a)
    columns = column_numbers(a)
    for k in loop(a.shape[-1]):
        factors = column(a, k) / op.cast(op.sqrt(op.real(row(column(a, k), k))), a.dtype)
        a = op.where((rows >= k) & (columns >= k), op.where(columns == k, factors, a - factors * adjoint(factors)), a)
    lower = op.trilu(a, upper=False)
    info = first_failure(~(op.real(main_diagonal(a)) > 0))
    if check:
        check_info(info, "the matrix is positive definite")
    return adjoint(lower) if upper else lower, info


expand("linalg_cholesky", lambda a, upper: cholesky(a, upper, True)[0])
expand("cholesky", lambda a, upper: cholesky(a, upper, True)[0])


@spec("cholesky_solve")
def cholesky_solve(b: Tensor, factor: Tensor, upper: bool) -> Tensor:
    lower = adjoint(factor) if upper else factor
    return substitute(adjoint(lower), substitute(lower, b, False, False), True, False)


expand("cholesky_inverse", lambda factor, upper: cholesky_solve(identity_like(factor), factor, upper))
