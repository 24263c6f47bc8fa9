"""Turns a number into an element of a constant, with the bits that PyTorch would give it."""

import math

from popgen._registry import Helper, primitive
from popgen.api import DType, Scalar, require

from .dtypes import BOOL, FLOAT, INTEGER, is_signed, real_type
from .numbers import FLOAT_LIMIT

category, is_value, is_symbolic = Helper("category"), Helper("is_value"), Helper("is_symbolic")
is_integral, real_part, imaginary_part = Helper("is_integral"), Helper("real_part"), Helper("imaginary_part")
whole_part, whole_of, complex_of = Helper("whole_part"), Helper("whole_of"), Helper("complex_of")
power_below = Helper("power_below")

LOWEST, HIGHEST = -(2**63), 2**63 - 1
# Of each float format: its least normal number, the power of 2 at which it overflows, and a factor for `nearest`.
FLOAT32 = (2.0**-126, 2.0**128, 1.5 * 2.0 ** (52 - 23))
FLOAT16 = (2.0**-14, 2.0**16, 1.5 * 2.0 ** (52 - 10))
BFLOAT16 = (2.0**-126, 2.0**128, 1.5 * 2.0 ** (52 - 7))


def nearest(value: float, format_: tuple[float, float, float]) -> float:
    """A sum with a far larger number keeps only the digits that the format has, and rounds ties to even."""
    least, limit, factor = format_
    larger = power_below(min(max(abs(value), least), limit)) * factor
    result = (value + larger) - larger
    return value * 0.0 if result == 0 else result if abs(result) < limit else value * math.inf


def as_float(value: float, dtype: DType) -> float:
    """PyTorch narrows to the 16-bit types by way of float32."""
    if math.isnan(value):
        return math.nan
    if dtype.bits == 64:
        return value
    single = nearest(value, FLOAT32)
    return single if dtype.bits == 32 else nearest(single, FLOAT16 if dtype == DType.float16 else BFLOAT16)


def as_integer(number: Scalar, dtype: DType) -> int:
    """An integer from Python may be of any width."""
    if is_integral(number):
        fits = LOWEST <= whole_part(number) <= HIGHEST
    else:
        fits = -FLOAT_LIMIT <= real_part(number) < FLOAT_LIMIT
    require(fits, f"the constant is out of the range of {dtype}")
    whole = whole_part(number) if is_integral(number) else whole_of(real_part(number))
    if dtype.bits == 64:
        return whole
    # Not `2**dtype.bits`, which is a loop: each integer constant of an export comes by here.
    count = 2**32 if dtype.bits == 32 else 2**16 if dtype.bits == 16 else 2**8 if dtype.bits == 8 else 2**4
    rest = whole % count
    return rest - count if 2 * rest >= count and is_signed(dtype) else rest


@primitive
def converted(number: Scalar, dtype: DType) -> Scalar:
    """`number` as an element of `dtype`: floats round, integers wrap. uint64 is held as the int64 of the same bits."""
    require(not is_value(number) and not is_symbolic(number), "the elements of a constant must be numbers")
    if category(dtype) == INTEGER:
        return as_integer(number, dtype)
    if category(dtype) == FLOAT:
        return as_float(real_part(number), dtype)
    if category(dtype) == BOOL:
        return real_part(number) != 0 or imaginary_part(number) != 0
    return complex_of(as_float(real_part(number), real_type(dtype)), as_float(imaginary_part(number), real_type(dtype)))


@primitive
def rounded(number: float, dtype: DType) -> float:
    return real_part(converted(number, dtype))
