"""Python's arithmetic on numbers that are known while the graph is built."""

import math

from popgen._registry import Helper, primitive
from popgen.api import require

whole_of, quotient = Helper("whole_of"), Helper("quotient")

FLOAT_LIMIT = 2.0**63  # No float from here on is a 64-bit integer.


@primitive
def float_div(a: float, b: float) -> float:
    """IEEE division, where Python's raises."""
    if b != 0:
        return quotient(a, b)
    return math.nan if a == 0 or math.isnan(a) else math.copysign(math.inf, a) * math.copysign(1.0, b)


@primitive
def truncate(value: float) -> int:
    require(-FLOAT_LIMIT <= value < FLOAT_LIMIT, "a float is out of the range of a 64-bit integer")
    return whole_of(value)


@primitive
def floor(value: float) -> int:
    whole = int(value)
    return whole - 1 if whole > value else whole


@primitive
def ceil(value: float) -> int:
    whole = int(value)
    return whole + 1 if whole < value else whole


@primitive
def round_even(value: float) -> int:
    whole = int(value)
    rest = abs(value - whole)
    return whole + (1 if value > 0 else -1) if rest > 0.5 or (rest == 0.5 and whole % 2 == 1) else whole


@primitive
def int_pow(base: int, exponent: int) -> int:
    """After 64 rounds the result has overflowed, or depends only on whether the exponent is odd."""
    require(exponent >= 0, "an integer cannot be raised to a negative power")
    result = 1
    for _ in range(min(exponent, 64 + exponent % 2)):
        result = result * base
    return result
