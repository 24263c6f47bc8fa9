"""Workarounds for the kernels that lose digits."""

from math import prod

from popgen.api import DType, Tensor, rewrite
from popgen.helpers import clong, computed_in, is_constant, is_floating, made_by, provably
from popgen.operatorfactory import op

from ..core.activations import sigmoid
from ..core.building import filled
from ..core.powers import power
from ..core.reductions import as_rows, log_sum_exp, product_by_loop

# Adding up this many equal float32 numbers in turn is off by about 5e-4, and by 1e-5.
LONG_SUM = 2**16
LONG_RUNNING_SUM = 2**10
POWERS_OF_TWO = [2**exponent for exponent in range(63)]


def is_long(x: Tensor, axes: list[int]) -> bool:
    """A dynamic size counts as long only in the total of a whole tensor, which a model takes once if at all."""
    count = prod([x.shape[axis] for axis in axes])
    return not provably(count <= LONG_SUM) if len(axes) == x.rank else provably(count > LONG_SUM)


for reduce in (op.reduce_sum, op.reduce_mean):

    @rewrite(reduce, on="legal", dtypes="float32")
    def drifts_over_many_elements(x, axes, keepdims, reduce=reduce):
        """Each axis is reduced apart, and one that is long by itself in float64."""
        axes = sorted([axis % x.rank for axis in axes])
        if not is_long(x, axes):
            return None
        if len(axes) == 1 or not is_constant(prod([x.shape[axis] for axis in axes])):
            return computed_in(DType.float64)[0]
        for axis in reversed(axes):
            x = reduce(x, [axis], keepdims)
        return x


@rewrite(op.global_average_pool, on="legal", dtypes="float32")
def drifts_over_many_pixels(x):
    axes = list(range(2, x.rank))
    return op.reduce_mean(x, axes) if is_long(x, axes) else None


@rewrite(op.cum_sum, on="legal", dtypes="float32")
def drifts_along_a_long_axis(x, axis, *_):
    """PyTorch accumulates float32 in float64."""
    return None if provably(x.shape[axis] <= LONG_RUNNING_SUM) else computed_in(DType.float64)


@rewrite(op.dft, on="legal", dtypes="single")
def drifts_where_the_length_is_no_power_of_two(x, dft_length, axis, *_):
    length = x.shape[axis] if dft_length is None else dft_length
    return None if is_constant(length) and clong(length) in POWERS_OF_TWO else computed_in(DType.float64)


@rewrite(op.reduce_sum, on="legal", dtypes="integer")
def sums_in_float64(x, axes, keepdims):
    """That is exact for a count of bools or short integers."""
    cast = made_by(x, op.cast)
    if x.dtype == DType.int64 and cast is not None and cast[0].dtype.bits <= 16 and not is_floating(cast[0]):
        return None
    rows = as_rows(x, axes, keepdims)
    return rows @ filled(1, x.dtype, rows.shape[-1:])


@rewrite(op.reduce_prod, on="legal", dtypes="integer")
def multiplies_in_float64(x, axes, keepdims):
    return product_by_loop(x, axes, keepdims)


@rewrite(op.pow, on="legal", dtypes="integer")
def raises_in_float64(a, b):
    return power(a, b)


@rewrite(op.reduce_log_sum_exp, on="legal")
def shifts_by_0_after_minus_infinity(x, axes, keepdims):
    """It holds under `assume_finite` too, since lowerings such as that of `ctc_loss` make -inf of finite inputs."""
    return computed_in(DType.float32)[0] if x.dtype.bits == 16 else log_sum_exp(x, axes, keepdims)


@rewrite(op.sigmoid, on="legal", dtypes="float64")
def loses_small_results(x):
    return sigmoid(x)
