"""Triangular systems, and the Cholesky factors that lead to them."""

from popgen.api import DType, Tensor, expand, spec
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
from .tensors import full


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
    """As in LAPACK, work on a matrix stops at the first pivot that is not positive, which stays on the diagonal."""
    a = hermitian(a, upper)
    rows = row_numbers(a)
    columns = column_numbers(a)
    sound = full(a.shape[:-2] + [1, 1], True, DType.bool)
    for k in loop(a.shape[-1]):
        done = op.where(columns < k, a, 0)
        rest = column(a, k) - done @ adjoint(row(done, k))
        pivot = op.real(row(rest, k))
        factors = rest / op.cast(op.sqrt(op.where(pivot > 0, pivot, 1)), a.dtype)
        a = op.where(sound & ((rows == k) | ((rows > k) & (pivot > 0))) & (columns == k), factors, a)
        sound = sound & (pivot > 0)
    lower = op.trilu(a, upper=False)
    info = first_failure(~(op.real(main_diagonal(a)) > 0))
    if check:
        check_info(info, "the matrix is positive definite")
    return adjoint(lower) if upper else lower, info


expand("linalg_cholesky", lambda a, upper: cholesky(a, upper, True)[0])
# torch 2.14 no longer has this operator.
expand("cholesky", lambda a, upper: cholesky(a, upper, True)[0], schema="(Tensor self, bool upper=False) -> Tensor")


@spec("cholesky_solve")
def cholesky_solve(b: Tensor, factor: Tensor, upper: bool) -> Tensor:
    lower = adjoint(factor) if upper else factor
    return substitute(adjoint(lower), substitute(lower, b, False, False), True, False)


expand("cholesky_inverse", lambda factor, upper: cholesky_solve(identity_like(factor), factor, upper))
