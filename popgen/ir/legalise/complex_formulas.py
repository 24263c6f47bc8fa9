"""Operators on complex numbers, in terms of their real and imaginary parts."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from popgen.ir.legalise import reductions
from popgen.ir.legalise.terms import Term, build

Parts = Sequence[Term]


def _bilinear(combine: Callable[[Term, Term], Term], a: Parts, b: Parts) -> Parts:
    return combine(a[0], b[0]) - combine(a[1], b[1]), combine(a[0], b[1]) + combine(a[1], b[0])


def _mul(a: Parts, b: Parts) -> Parts:
    return _bilinear(lambda m, n: m * n, a, b)


def _div(a: Parts, b: Parts) -> Parts:
    """Smith's method, which does not overflow on the way. A zero divisor divides each part."""
    wide = b[0].abs() >= b[1].abs()
    large, small = wide.where(b[0], b[1]), wide.where(b[1], b[0])
    zero = large.equal(0)
    ratio = small / large
    scale = large + small * ratio
    real = wide.where(a[0] + a[1] * ratio, a[0] * ratio + a[1]) / scale
    imag = wide.where(a[1] - a[0] * ratio, a[1] * ratio - a[0]) / scale
    return zero.where(a[0] / large.abs(), real), zero.where(a[1] / large.abs(), imag)


def _abs(z: Parts) -> Term:
    x, y = z[0].abs(), z[1].abs()
    large = x.max(y)
    ratio = large.equal(0).where(0, x.min(y) / large)
    return (x.is_inf() | y.is_inf()).where(math.inf, large * (ratio * ratio + 1).sqrt())


def _is_negative(x: Term) -> Term:
    """True for -0.0 too."""
    return x + x.reciprocal() < 0


def _sign_of(x: Term) -> Term:
    return _is_negative(x).where(x.filled(-1), 1)


def _angle(z: Parts) -> Term:
    x, y = z[0].abs(), z[1].abs()
    angle = y.equal(x).where(x.sign() * (math.pi / 4), (y / x).atan())
    return _is_negative(z[0]).where(math.pi - angle, angle) * _sign_of(z[1])


def _exp(z: Parts) -> Parts:
    size = z[0].exp()
    return size * z[1].cos(), (z[1].abs() > 0).where(size * z[1].sin(), z[1])


def _log(z: Parts) -> Parts:
    return _abs(z).log(), _angle(z)


def _sqrt(z: Parts) -> Parts:
    large = (_abs(z) * 0.5 + z[0].abs() * 0.5).sqrt()
    small = (large.equal(0) | z[1].is_inf()).where(large, z[1].abs() / large * 0.5)
    left = z[0] < 0
    return left.where(small, large), left.where(large, small) * _sign_of(z[1])


def _pow(a: Parts, b: Parts) -> Parts:
    real, imag = _exp(_mul(_log(a), b))
    is_one = b[0].equal(0) & b[1].equal(0)
    is_zero = a[0].equal(0) & a[1].equal(0) & (b[0] > 0)
    return is_one.where(1, is_zero.where(0, real)), (is_one | is_zero).where(0, imag)


def _convolution(op: str) -> Callable[..., Parts]:
    def formula(x: Parts, w: Parts, b: Parts | None, **attributes: Any) -> Parts:
        y = _bilinear(lambda m, n: build(m.ir, op, m, n, None, **attributes), x, w)
        axes = list(range(1, y[0].rank - 1))
        return y if b is None else [part + bias.unsqueeze(axes) for part, bias in zip(y, b, strict=True)]

    return formula


def _gemm(a: Parts, b: Parts, c: Parts | None, beta: float, **attributes: Any) -> Parts:
    y = _bilinear(lambda m, n: m.gemm(n, **attributes), a, b)
    return y if c is None or beta == 0 else [part + bias * beta for part, bias in zip(y, c, strict=True)]


def _reduce_prod(z: Parts, axes: list[int], keepdims: bool) -> Parts:
    return reductions.running_products([reductions.as_rows(part, axes, keepdims) for part in z], _mul, -1, stack=False)


# A formula takes each complex input as its parts. It gives parts, or one term where the output is real.
FORMULAS: dict[str, Callable[..., Parts | Term]] = {
    "real": lambda z: z[0],
    "imag": lambda z: z[1],
    "conj": lambda z: (z[0], -z[1]),
    "complex": lambda real, imag: (real.expand(imag.shape), imag.expand(real.shape)),
    "mul": _mul,
    "div": _div,
    "reciprocal": lambda z: _div((z[0].filled(1), z[0].filled(0)), z),
    "abs": _abs,
    "exp": _exp,
    "log": _log,
    "sqrt": _sqrt,
    "pow": _pow,
    "equal": lambda a, b: a[0].equal(b[0]) & a[1].equal(b[1]),
    "is_nan": lambda z: z[0].is_nan() | z[1].is_nan(),
    "non_zero": lambda z: (~(z[0].equal(0) & z[1].equal(0))).non_zero(),
    "matmul": lambda a, b: _bilinear(lambda m, n: m @ n, a, b),
    "gemm": _gemm,
    "conv": _convolution("conv"),
    "conv_transpose": _convolution("conv_transpose"),
    "reduce_prod": _reduce_prod,
    "cum_prod": lambda z, **attributes: reductions.cumulative_products(z, _mul, **attributes),
}
