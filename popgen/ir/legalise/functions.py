"""Elementwise functions in terms of those that have float64 kernels, accurate to a few units in the last place."""

from __future__ import annotations

import functools
import math

from popgen.ir.dtypes import DType
from popgen.ir.legalise.terms import Term

_KNOTS_PER_UNIT = 8
_ERF_DEGREE = 12
_ERF_REACH = 6  # Past it, erf rounds to 1.
_LARGE = 1e8  # Past it, 1 + x*x rounds to x*x.


def expm1(x: Term) -> Term:
    return (x * 0.5).tanh() * (x.exp() + 1)


def log1p(x: Term) -> Term:
    """The quotient makes up for the rounding of `1 + x`."""
    total = x + 1
    added = total - 1
    return ((added.abs() > 0) & (total < math.inf)).where(total.log() * (x / added), x)


def tan(x: Term) -> Term:
    return x.sin() / x.cos()


def cosh(x: Term) -> Term:
    """`exp(x)` overflows before `cosh(x)` does, so it comes in two halves."""
    root = (x.abs() * 0.5).exp()
    return root * 0.5 * root + 0.5 / root / root


def sinh(x: Term) -> Term:
    return x.tanh() * x.cosh()


def atan(x: Term) -> Term:
    """The float32 angle, plus the tangent of its error, which is too small to differ from the error."""
    x = x.clip(-1e30, 1e30)
    angle = x.cast(DType.float32).atan().cast(x.dtype)
    sin, cos = angle.sin(), angle.cos()
    return angle - (sin - x * cos) / (cos + x * sin)


def asin(x: Term) -> Term:
    return (x / ((1 - x) * (1 + x)).sqrt()).atan()


def acos(x: Term) -> Term:
    return ((1 - x) / (1 + x)).sqrt().atan() * 2


def asinh(x: Term) -> Term:
    size = x.abs()
    square = size * size
    near = (size + square / ((square + 1).sqrt() + 1)).log1p()
    return (size > _LARGE).where(size.log() + math.log(2), near) * x.sign()


def acosh(x: Term) -> Term:
    near = (x - 1 + (x - 1).sqrt() * (x + 1).sqrt()).log1p()
    return (x > _LARGE).where(x.log() + math.log(2), near)


def atanh(x: Term) -> Term:
    return (x.log1p() - (-x).log1p()) * 0.5


@functools.cache
def _erf_coefficients() -> list[list[float]]:
    """For each power, its Taylor coefficient at each knot. erf's derivatives are Hermite polynomials times a bell."""
    rows = []
    for step in range(_ERF_REACH * _KNOTS_PER_UNIT + 1):
        knot = step / _KNOTS_PER_UNIT
        row, before, derivative = [math.erf(knot)], 0.0, 2 / math.sqrt(math.pi) * math.exp(-knot * knot)
        for n in range(_ERF_DEGREE):
            row.append(derivative / math.factorial(n + 1))
            before, derivative = derivative, -2 * (knot * derivative + n * before)
        rows.append(row)
    return [list(column) for column in zip(*rows, strict=True)]


def erf(x: Term) -> Term:
    """The Taylor series around the nearest knot."""
    size = x.abs()
    size = (size < _ERF_REACH).where(size, _ERF_REACH)
    step = (size * _KNOTS_PER_UNIT).round()
    offset, index = size - step / _KNOTS_PER_UNIT, step.cast(DType.int64)
    coefficients = [x.vector(column).gather(index) for column in _erf_coefficients()]
    return functools.reduce(lambda total, term: total * offset + term, reversed(coefficients)) * x.sign()


def sigmoid(x: Term) -> Term:
    return ((-x).exp() + 1).reciprocal()


def relu(x: Term) -> Term:
    return x.max(0)


def prelu(x: Term, slope: Term | float) -> Term:
    return (x > 0).where(x, x * slope)


def leaky_relu(x: Term, alpha: float) -> Term:
    return prelu(x, alpha)


def elu(x: Term, alpha: float) -> Term:
    return (x > 0).where(x, x.expm1() * alpha)


def celu(x: Term, alpha: float) -> Term:
    return (x > 0).where(x, (x / alpha).expm1() * alpha)


def selu(x: Term, alpha: float, gamma: float) -> Term:
    return elu(x, alpha) * gamma


def hard_sigmoid(x: Term, alpha: float, beta: float) -> Term:
    return (x * alpha + beta).clip(0, 1)


def hard_swish(x: Term) -> Term:
    return x * (x + 3).clip(0, 6) / 6


def softplus(x: Term) -> Term:
    return x.relu() + (-x.abs()).exp().log1p()


def softsign(x: Term) -> Term:
    return x / (x.abs() + 1)


def mish(x: Term) -> Term:
    return x * x.softplus().tanh()


def gelu(x: Term, approximate: str) -> Term:
    """Written in the order that ONNX Runtime fuses."""
    if approximate == "tanh":
        return x * 0.5 * (((x + x.pow(3) * 0.044715) * math.sqrt(2 / math.pi)).tanh() + 1)
    return x * ((x / math.sqrt(2)).erf() + 1) * 0.5
