"""Running sums, products and extremes along an axis."""

from math import inf

from popgen.api import DType, Tensor, expand, require, spec
from popgen.helpers import constant, dimension, is_complex, loop
from popgen.operatorfactory import op

from .tensors import arange, positions


def accumulated(x, dim, scan):
    axis = dimension(dim, x)
    if x.rank == 0:
        return x
    if x.dtype == DType.bool:
        return op.cast(scan(op.cast(x, DType.int64), axis), DType.bool)
    return scan(x, axis)


expand("cumsum", lambda x, dim, dtype: accumulated(x, dim, op.cum_sum), promote="sum", widen=True)
expand("cumprod", lambda x, dim, dtype: accumulated(x, dim, op.cum_prod), promote="sum", widen=True)


def running_extreme(x, dim, wins):
    """Each pass doubles the reach of every element. The last of equals wins, and NaN wins over numbers."""
    axis = dimension(dim, x)
    if x.rank == 0:
        return x, constant(0, DType.int64)
    n = x.shape[axis]
    best = x
    index = op.expand(positions(x, axis), x.shape)
    reach = constant(1, DType.int64)
    going = reach < n
    for _ in loop(n, going):
        behind = op.max(arange(n) - reach, 0)
        earlier = op.gather(best, behind, axis=axis)
        stays = wins(best, earlier) | op.is_nan(best)
        best = op.where(stays, best, earlier)
        index = op.where(stays, index, op.gather(index, behind, axis=axis))
        reach = reach * 2
        going = reach < n
    return op.gather_elements(x, index, axis=axis), index


expand("cummax", lambda x, dim: running_extreme(x, dim, op.greater_or_equal))
expand("cummin", lambda x, dim: running_extreme(x, dim, op.less_or_equal))


@spec("logcumsumexp", promote="float", widen=True)
def logcumsumexp(x: Tensor, dim: int) -> Tensor:
    """By doubling too: one shift for the whole axis would lose the small values that come before a large one."""
    require(not is_complex(x), "the branch of the complex logarithm depends on the order of the sum")
    axis = dimension(dim, x)
    if x.rank == 0:
        return x
    n = x.shape[axis]
    reach = constant(1, DType.int64)
    going = reach < n
    for _ in loop(n, going):
        earlier = op.gather(x, op.max(arange(n) - reach, 0), axis=axis)
        earlier = op.where(positions(x, axis) < reach, -inf, earlier)
        x = op.reduce_log_sum_exp(op.concat([op.unsqueeze(earlier, [0]), op.unsqueeze(x, [0])], axis=0), [0], False)
        reach = reach * 2
        going = reach < n
    return x
