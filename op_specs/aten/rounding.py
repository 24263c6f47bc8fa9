"""The sign, whole part and binary exponent of numbers."""

from math import inf, log, nan

from popgen.api import DType, Tensor, convert, expand, forward, require, spec
from popgen.helpers import constant, float_type, is_complex, is_floating, result_type
from popgen.operatorfactory import op

from .floats import copy_sign, is_finite, largest_float, sign_bit, truncated, unit_sign
from .tensors import epsilon, tiny

convert("floor", 1)
convert("ceil", 1)
convert("round.default", 1, "round")
expand("trunc", lambda x: truncated(x))
expand("frac", lambda x: x - truncated(x))
expand("signbit", lambda x: sign_bit(x))
expand("copysign", lambda x, y: copy_sign(x, y), promote="float")
forward("fix", "trunc")


@spec("round.decimals", "special_round", promote="same", widen=True)
def round_to(x, decimals):
    if decimals == 0:
        return op.round(x)
    require(is_floating(x), "only floats can be rounded to a number of decimals")
    unit = 10.0 ** abs(decimals)
    return op.round(x * unit) / unit if decimals > 0 else op.round(x / unit) * unit


@spec("sign", "sgn")
def sign(x):
    if is_complex(x):
        length = op.where(x == 0, 1, op.abs(x))
        return op.complex(op.real(x) / length, op.imag(x) / length)
    return op.where(op.is_nan(x), 0, op.sign(x)) if is_floating(x) else op.sign(x)


def times_power_of_two(x: Tensor, n: Tensor) -> Tensor:
    """`x` 2ⁿ for float64, in three steps, since 2ⁿ may overflow where the product does not."""
    n = op.clip(n, -2200, 2200)
    third = truncated(n / 3)
    return x * 2**third * 2**third * 2 ** (n - 2 * third)


def binary_exponent(x: Tensor) -> Tensor:
    """The n for which |x| / 2ⁿ lies in [1, 2), for float64 that is finite and not zero."""
    nearest = op.round(op.log(op.abs(x)) / log(2))
    return nearest - op.cast(op.abs(times_power_of_two(x, -nearest)) < 1, x.dtype)


def frexp_handler(x):
    wide = op.cast(x, DType.float64)
    exponent = op.where(is_finite(x) & (x != 0), binary_exponent(wide) + 1, 0)
    return op.cast(times_power_of_two(wide, -exponent), x.dtype), op.cast(exponent, DType.int32)


@spec("ldexp", promote="none")
def ldexp(x, n):
    if is_floating(x) and not is_floating(n) and not is_complex(n):
        return op.cast(times_power_of_two(constant(x, DType.float64), constant(n, DType.float64)), x.dtype)
    dtype = float_type(result_type([x, n]))
    return constant(x, dtype) * 2 ** constant(n, dtype)


@spec("nextafter", promote="same")
def next_after(x, y):
    start = op.cast(x, DType.float64)
    inward = (x != 0) & ((y > x) != (x > 0))
    # The gap below a power of two is half the gap above it, except among the subnormal numbers.
    size = op.max(op.abs(start) * op.where(inward, constant(1 - epsilon(x.dtype) / 2, start.dtype), 1), tiny(x.dtype))
    gap = 2 ** binary_exponent(size) * epsilon(x.dtype)
    largest = largest_float(x.dtype)
    moved = op.where(op.abs(start) == inf, largest, op.abs(start) + op.where(inward, -gap, gap))
    length = op.where(x == y, op.abs(y), op.cast(moved, x.dtype))
    return op.where(op.is_nan(x) | op.is_nan(y), nan, length * op.where(x == 0, unit_sign(y), unit_sign(x)))
