"""Sums of the series that special functions are built from."""

from popgen.api import Tensor
from popgen.helpers import constant

from .tensors import epsilon

EULER = 0.5772156649015329


def polynomial(x: Tensor, coefficients: list[float]) -> Tensor:
    """The sum of `coefficients[k]` xᵏ."""
    total = constant(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def chebyshev(x: Tensor, coefficients: list[float], low: float = 0.0, high: float = 1.0) -> Tensor:
    """A Chebyshev series over [low, high], by Clenshaw's recurrence, without the terms that the dtype cannot see."""
    least = abs(coefficients[0]) * epsilon(x.dtype) / 8
    last = max([k for k, coefficient in enumerate(coefficients) if abs(coefficient) > least])
    twice = x * (4 / (high - low)) - 2 * (high + low) / (high - low)
    previous = constant(coefficients[last], x.dtype)
    current = twice * previous + coefficients[last - 1]
    for coefficient in reversed(coefficients[1 : last - 1]):
        following = twice * current - previous + coefficient
        previous = current
        current = following
    return twice * current * 0.5 - previous + coefficients[0]
