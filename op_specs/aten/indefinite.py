"""The Bunch-Kaufman factors of real symmetric matrices, laid out as LAPACK's `sytrf` lays them out."""

from math import sqrt

from popgen.api import DType, Size, Tensor, require, spec
from popgen.helpers import constant, is_complex, loop, provably, tensor_long
from popgen.operatorfactory import op

from .matrices import (
    check_info,
    column,
    column_numbers,
    exchange,
    first_failure,
    hermitian,
    in_batch_of,
    main_diagonal,
    row,
    row_numbers,
    take_rows,
    transposed,
)
from .tensors import full

# The ratio that bounds the growth of the elements best.
GROWTH = (1 + sqrt(17)) / 8


def pivot_choice(a: Tensor, k: Size) -> tuple[Tensor, Tensor]:
    """The row to swap in at step `k`, and whether the pivot is a block of two rows."""
    rows = row_numbers(a)
    head = op.abs(row(column(a, k), k))
    below = op.where(rows > k, op.abs(column(a, k)), 0)
    best = op.arg_max(below, axis=a.rank - 2)
    peak = take_rows(below, best)
    rival = transposed(op.abs(take_rows(a, best)))
    rival_peak = op.reduce_max(op.where((rows >= k) & (rows != best), rival, 0), [a.rank - 2])
    swaps = (head < GROWTH * peak) & (head < GROWTH * peak * (peak / rival_peak))
    return op.where(swaps, best, constant(k, DType.int64)), swaps & (take_rows(rival, best) < GROWTH * rival_peak)


def block_solution(a: Tensor, k: Size, x: Tensor, y: Tensor, paired: Tensor) -> tuple[Tensor, Tensor]:
    """`x` and `y` times the inverse of the pivot at `k`. Unless it is `paired`, `y` gives 0."""
    after = min(k + 1, a.shape[-1] - 1)
    p = row(column(a, k), k)
    q = op.where(paired, row(column(a, k), after), 0)
    r = op.where(paired, row(column(a, after), after), 1)
    determinant = p * r - q * q
    return (r * x - q * y) / determinant, op.where(paired, (p * y - q * x) / determinant, 0)


@spec("linalg_ldl_factor_ex")
def ldl_factor(x: Tensor, conjugated: bool, check: bool) -> tuple[Tensor, Tensor, Tensor]:
    require(not is_complex(x), "only real matrices are supported")
    a = hermitian(x, False)
    rows = row_numbers(a)
    columns = column_numbers(a)
    pivots = full(a.shape[:-1] + [1], 0, DType.int64)
    if provably(a.shape[-1] == 0):
        return a, full(a.shape[:-1], 0, DType.int32), full(a.shape[:-2], 0, DType.int32)
    for k in loop(a.shape[-1]):
        # The second row of a block has its pivot already.
        due = row(pivots, k) == 0
        chosen, paired = pivot_choice(a, k)
        last = k + tensor_long(paired)
        order = op.where(due, exchange(rows, last, chosen), rows)
        a = op.where(columns >= k, transposed(take_rows(transposed(take_rows(a, order)), order)), a)
        first = column(a, k)
        second = column(a, min(k + 1, a.shape[-1] - 1))
        u, v = block_solution(a, k, first, second, paired)
        rest = op.where(columns == last, v, a - u * transposed(first) - v * transposed(second))
        regular = paired | (row(first, k) != 0)
        a = op.where(due & regular & (rows > last) & (columns >= k), op.where(columns == k, u, rest), a)
        pivots = op.where(due & (rows >= k) & (rows <= last), op.where(paired, -chosen - 1, chosen + 1), pivots)
    pivots = op.squeeze(pivots, [a.rank - 1])
    info = first_failure((pivots > 0) & (main_diagonal(a) == 0))
    if check:
        check_info(info, "the matrix is not singular")
    return op.trilu(a, upper=False), op.cast(pivots, DType.int32), info


@spec("linalg_ldl_factor")
def checked_ldl_factor(a, conjugated):
    factors, pivots, _ = ldl_factor(a, conjugated, True)
    return factors, pivots


@spec("linalg_ldl_solve")
def ldl_solve(factors, pivots, b, conjugated):
    require(not is_complex(b), "only real matrices are supported")
    n = factors.shape[-1]
    rows = row_numbers(factors)
    steps = op.unsqueeze(tensor_long(pivots), [pivots.rank])
    opens = (steps < 0) & (op.mod(op.cum_sum(tensor_long(steps < 0), steps.rank - 2), 2) == 1)
    due = opens | (steps > 0)
    # Column k is the order of the rows after the swap of step k.
    orders = op.where(
        transposed(due), exchange(rows, transposed(rows + tensor_long(opens)), transposed(op.abs(steps) - 1)), rows
    )
    multipliers = op.where(rows > column_numbers(factors) + transposed(tensor_long(opens)), factors, 0)
    x = in_batch_of(b, factors)
    for k in loop(n):
        after = min(k + 1, n - 1)
        paired = row(opens, k)
        x = take_rows(x, column(orders, k))
        u, v = block_solution(factors, k, row(x, k), row(x, after), paired)
        rest = x - column(multipliers, k) * row(x, k) - op.where(paired, column(multipliers, after) * row(x, after), 0)
        x = op.where(row(due, k), op.where(rows == k, u, op.where(paired & (rows == after), v, rest)), x)
    for step in loop(n):
        k = n - 1 - step
        x = op.where(rows == k, x - transposed(column(multipliers, k)) @ x, x)
        x = take_rows(x, column(orders, k))
    return x
