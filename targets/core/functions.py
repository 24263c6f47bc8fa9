"""Elementary functions, accurate to a few units in the last place."""

import math

from popgen.api import DType, Tensor, rewrite
from popgen.helpers import constant
from popgen.operatorfactory import op

from ...op_specs.aten.series import polynomial

KNOTS_PER_UNIT = 8
ERF_DEGREE = 12
ERF_REACH = 6  # Past it, erf rounds to 1.
LARGE = 1e8  # Past it, 1 + x*x rounds to x*x.
LOG_2 = math.log(2)

rewrite(op.expm1, widen=True)(lambda x: op.tanh(x * 0.5) * (op.exp(x) + 1))
rewrite(op.tan, widen=True)(lambda x: op.sin(x) / op.cos(x))
rewrite(op.sinh, widen=True)(lambda x: op.tanh(x) * op.cosh(x))
rewrite(op.asin, widen=True)(lambda x: op.atan(x / op.sqrt((1 - x) * (1 + x))))
rewrite(op.acos, widen=True)(lambda x: op.atan(op.sqrt((1 - x) / (1 + x))) * 2)
rewrite(op.atanh, widen=True)(lambda x: (op.log1p(x) - op.log1p(-x)) * 0.5)


@rewrite(op.log1p, widen=True)
def log1p(x):
    """The quotient makes up for the rounding of `1 + x`."""
    total = x + 1
    added = total - 1
    return op.where((abs(added) > 0) & (total < math.inf), op.log(total) * (x / added), x)


@rewrite(op.cosh, widen=True)
def cosh(x):
    """`exp(x)` overflows before `cosh(x)` does, so it comes in two halves."""
    root = op.exp(abs(x) * 0.5)
    return root * 0.5 * root + 0.5 / root / root


@rewrite(op.asinh, widen=True)
def asinh(x):
    size = abs(x)
    square = size * size
    near = op.log1p(size + square / (op.sqrt(square + 1) + 1))
    return op.where(size > LARGE, op.log(size) + LOG_2, near) * op.sign(x)


@rewrite(op.acosh, widen=True)
def acosh(x):
    near = op.log1p(x - 1 + op.sqrt(x - 1) * op.sqrt(x + 1))
    return op.where(x > LARGE, op.log(x) + LOG_2, near)


def taylor_coefficients(knot):
    """The derivatives of erf are Hermite polynomials times a bell."""
    row, before, derivative = [math.erf(knot)], 0.0, 2 / math.sqrt(math.pi) * math.exp(-knot * knot)
    for n in range(ERF_DEGREE):
        row.append(derivative / math.factorial(n + 1))
        before, derivative = derivative, -2 * (knot * derivative + n * before)
    return row


KNOTS = [step / KNOTS_PER_UNIT for step in range(ERF_REACH * KNOTS_PER_UNIT + 1)]
# For each power, its coefficient at each knot.
ERF_SERIES = [list(column) for column in zip(*map(taylor_coefficients, KNOTS), strict=True)]


# Of erf(x) / x in powers of x², fitted by least squares on [0, 4] to a relative error of 3e-8.
ERF_NUMERATOR = [1.12837914, 0.193545079, 0.0531017548, 0.00388334703, 0.000284566372, 1.98678728e-06]
ERF_DENOMINATOR = [1.0, 0.504857416, 0.115350013, 0.0152072563, 0.00118557267, 3.74202511e-05]
SINGLE_ERF_REACH = 3.92  # Past it, erf rounds to 1 in float32.


@rewrite(op.erf, dtypes="float32")
def single_erf(x):
    ratio = x * polynomial(x * x, ERF_NUMERATOR) / polynomial(x * x, ERF_DENOMINATOR)
    return op.where(abs(x) < SINGLE_ERF_REACH, op.clip(ratio, -1, 1), op.clip(x, -1, 1))


@rewrite(op.erf, widen=True)
def erf(x: Tensor) -> Tensor:
    """The Taylor series around the nearest knot."""
    size = abs(x)
    size = op.where(size < ERF_REACH, size, ERF_REACH)
    step = op.round(size * KNOTS_PER_UNIT)
    offset = size - step / KNOTS_PER_UNIT
    index = op.cast(step, DType.int64)
    coefficients = [op.gather(constant(column, x.dtype), index) for column in ERF_SERIES]
    total = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * offset + coefficient
    return total * op.sign(x)
