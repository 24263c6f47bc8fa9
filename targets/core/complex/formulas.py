"""Operators on complex numbers, in terms of their real and imaginary parts."""

import functools
from math import inf, pi

from popgen.api import Tensor, rewrite
from popgen.helpers import constant, loop, made_by, node_operator, node_output, real_type, rebuilt, stacked, with_shape
from popgen.operatorfactory import op

from ..building import filled, oriented, per_channel
from ..reductions import as_rows, factors, prefixes
from .parts import parts, whole

formula = functools.partial(rewrite, stage="complex", dtypes="complex")


def bilinear(combine, a, b):
    return combine(a[0], b[0]) - combine(a[1], b[1]), combine(a[0], b[1]) + combine(a[1], b[0])


def quotient(a, b):
    """Smith's method, which does not overflow on the way. A zero divisor divides each part."""
    wide = abs(b[0]) >= abs(b[1])
    large, small = op.where(wide, b[0], b[1]), op.where(wide, b[1], b[0])
    zero = large == 0
    ratio = small / large
    scale = large + small * ratio
    real = op.where(wide, a[0] + a[1] * ratio, a[0] * ratio + a[1]) / scale
    imag = op.where(wide, a[1] - a[0] * ratio, a[1] * ratio - a[0]) / scale
    return op.where(zero, a[0] / abs(large), real), op.where(zero, a[1] / abs(large), imag)


def modulus(z):
    x, y = abs(z[0]), abs(z[1])
    large = op.max(x, y)
    ratio = op.where(large == 0, 0, op.min(x, y) / large)
    return op.where(op.is_inf(x) | op.is_inf(y), inf, large * op.sqrt(ratio * ratio + 1))


def is_negative(x: Tensor) -> Tensor:
    """True for -0.0 too."""
    return x + op.reciprocal(x) < 0


def sign_of(x: Tensor) -> Tensor:
    return op.where(is_negative(x), constant(-1, x.dtype), 1)


def angle(z):
    x, y = abs(z[0]), abs(z[1])
    acute = op.where(y == x, op.sign(x) * (pi / 4), op.atan(y / x))
    return op.where(is_negative(z[0]), pi - acute, acute) * sign_of(z[1])


def exponential(z):
    size = op.exp(z[0])
    return size * op.cos(z[1]), op.where(abs(z[1]) > 0, size * op.sin(z[1]), z[1])


def logarithm(z):
    return op.log(modulus(z)), angle(z)


def is_zero(z):
    return (z[0] == 0) & (z[1] == 0)


formula(op.mul)(lambda a, b: whole(bilinear(op.mul, parts(a), parts(b))))
formula(op.matmul)(lambda a, b: whole(bilinear(op.matmul, parts(a), parts(b))))
formula(op.div)(lambda a, b: whole(quotient(parts(a), parts(b))))
formula(op.reciprocal)(lambda z: whole(quotient((constant(1, real_type(z)), constant(0, real_type(z))), parts(z))))
formula(op.abs)(lambda z: modulus(parts(z)))
formula(op.exp)(lambda z: whole(exponential(parts(z))))
formula(op.log)(lambda z: whole(logarithm(parts(z))))
formula(op.conj)(lambda z: op.complex(op.real(z), -op.imag(z)))
formula(op.non_zero)(lambda z: op.non_zero(~is_zero(parts(z))))


@formula(op.is_nan)
def is_nan(z):
    real, imag = parts(z)
    return op.is_nan(real) | op.is_nan(imag)


@formula(op.equal)
def equal(a, b):
    m, n = parts(a), parts(b)
    return (m[0] == n[0]) & (m[1] == n[1])


@formula(op.sqrt)
def sqrt(z):
    real, imag = parts(z)
    large = op.sqrt(modulus((real, imag)) * 0.5 + abs(real) * 0.5)
    small = op.where((large == 0) | op.is_inf(imag), large, abs(imag) / large * 0.5)
    left = real < 0
    return op.complex(op.where(left, small, large), op.where(left, large, small) * sign_of(imag))


@formula(op.pow)
def power(a, b):
    base, exponent = parts(a), parts(b)
    real, imag = exponential(bilinear(op.mul, logarithm(base), exponent))
    gives_one = is_zero(exponent)
    gives_zero = is_zero(base) & (exponent[0] > 0)
    return op.complex(op.where(gives_one, 1, op.where(gives_zero, 0, real)), op.where(gives_one | gives_zero, 0, imag))


@formula(op.conv, op.conv_transpose, op.gemm)
def affine(a, b, c, *_, beta=1.0):
    m, n = parts(a), parts(b)
    bias = None if c is None else parts(c)
    real, imag = bilinear(without_bias, m, n)
    if bias is None or beta == 0:
        return op.complex(real, imag)
    if node_operator() == "gemm":
        return op.complex(real + bias[0] * beta, imag + bias[1] * beta)
    return op.complex(real + per_channel(bias[0], real), imag + per_channel(bias[1], imag))


def without_bias(a: Tensor, b: Tensor) -> Tensor:
    gemm = made_by(node_output(), op.gemm)
    if gemm is None:
        return rebuilt([a, b, None], [a.dtype])[0]
    _, _, _, alpha, _, trans_a, trans_b = gemm
    return op.gemm(a, b, None, alpha, 1.0, trans_a, trans_b)


def times_row(real: Tensor, imag: Tensor, rows, i):
    product = bilinear(op.mul, (real, imag), (op.gather(rows[0], i), op.gather(rows[1], i)))
    return with_shape(product[0], real.shape), with_shape(product[1], imag.shape)


def complex_factors(real: Tensor, imag: Tensor, axis: int):
    """The rows to multiply, and the parts of their empty product."""
    rows = factors(real, axis, 1), factors(imag, axis, 0)
    return rows, filled(1, real.dtype, rows[0].shape[1:]), filled(0, real.dtype, rows[1].shape[1:])


@formula(op.reduce_prod)
def reduce_prod(z, axes, keepdims):
    real, imag = parts(z)
    rows, real, imag = complex_factors(as_rows(real, axes, keepdims), as_rows(imag, axes, keepdims), -1)
    for i in loop(rows[0].shape[0]):
        real, imag = times_row(real, imag, rows, i)
    return op.complex(real, imag)


@formula(op.cum_prod)
def cum_prod(z, axis, exclusive, reverse):
    real, imag = parts(z)
    rows, real, imag = complex_factors(oriented(real, axis, reverse), oriented(imag, axis, reverse), axis)
    for i in loop(rows[0].shape[0]):
        real, imag = times_row(real, imag, rows, i)
        reals = stacked(real)
        imags = stacked(imag)
    return op.complex(prefixes(reals, z, axis, exclusive, reverse), prefixes(imags, z, axis, exclusive, reverse))
