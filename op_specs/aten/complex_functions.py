"""Elementary functions of complex numbers, named as in C. The sign of a zero picks the side of a branch cut."""

from math import pi

from popgen.api import Tensor
from popgen.operatorfactory import op

from .floats import sign_bit, unit_sign


def angle_of(y: Tensor, x: Tensor) -> Tensor:
    """The angle of the point (x, y), in [-π, π]."""
    infinite = op.is_inf(x) & op.is_inf(y)
    rise = op.where(infinite, 1, y * unit_sign(y))
    run = op.where(infinite | ((x == 0) & (y == 0)), 1, x * unit_sign(x))
    steep = rise > run
    angle = op.atan(op.where(steep, run, rise) / op.where(steep, rise, run))
    angle = op.where(steep, pi / 2 - angle, angle)
    return op.where(sign_bit(x), pi - angle, angle) * unit_sign(y)


def times_i(z: Tensor) -> Tensor:
    return op.complex(-op.imag(z), op.real(z))


def over_i(z: Tensor) -> Tensor:
    return op.complex(op.imag(z), -op.real(z))


def cexpm1(z: Tensor) -> Tensor:
    x, y = op.real(z), op.imag(z)
    return op.complex(op.expm1(x) * op.cos(y) - 2 * op.sin(y / 2) ** 2, op.exp(x) * op.sin(y))


def clog1p(z: Tensor) -> Tensor:
    x, y = op.real(z), op.imag(z)
    length = op.where(op.abs(z) < 0.5, op.log1p(x * (2 + x) + y * y) / 2, op.log(op.abs(z + 1)))
    return op.complex(length, angle_of(y, 1 + x))


def csinh(z: Tensor) -> Tensor:
    x, y = op.real(z), op.imag(z)
    return op.complex(op.sinh(x) * op.cos(y), op.cosh(x) * op.sin(y))


def ccosh(z: Tensor) -> Tensor:
    x, y = op.real(z), op.imag(z)
    return op.complex(op.cosh(x) * op.cos(y), op.sinh(x) * op.sin(y))


def ctanh(z: Tensor) -> Tensor:
    t, u = op.tanh(op.real(z)), op.tan(op.imag(z))
    divisor = 1 + (t * u) ** 2
    return op.complex(t * (1 + u * u) / divisor, u / op.cosh(op.real(z)) ** 2 / divisor)


def csin(z: Tensor) -> Tensor:
    return over_i(csinh(times_i(z)))


def ccos(z: Tensor) -> Tensor:
    return ccosh(times_i(z))


def ctan(z: Tensor) -> Tensor:
    return over_i(ctanh(times_i(z)))


def shifted_root(z: Tensor, offset: float) -> Tensor:
    """The root of `z + offset`. A complex sum would lose the sign of a zero imaginary part."""
    return op.sqrt(op.complex(op.real(z) + offset, op.imag(z)))


def casin(z: Tensor) -> Tensor:
    below, above = shifted_root(-z, 1.0), shifted_root(z, 1.0)
    return op.complex(angle_of(op.real(z), op.real(below * above)), op.asinh(op.imag(op.conj(below) * above)))


def cacos(z: Tensor) -> Tensor:
    below, above = shifted_root(-z, 1.0), shifted_root(z, 1.0)
    return op.complex(2 * angle_of(op.real(below), op.real(above)), op.asinh(op.imag(op.conj(above) * below)))


def cacosh(z: Tensor) -> Tensor:
    below, above = shifted_root(z, -1.0), shifted_root(z, 1.0)
    return op.complex(op.asinh(op.real(op.conj(below) * above)), 2 * angle_of(op.imag(below), op.real(above)))


def catanh(z: Tensor) -> Tensor:
    x, y = op.abs(op.real(z)), op.imag(z)
    real = op.log1p(4 * x / ((1 - x) ** 2 + y * y)) / 4 * unit_sign(op.real(z))
    return op.complex(real, angle_of(2 * y, (1 - x) * (1 + x) - y * y) / 2)


def casinh(z: Tensor) -> Tensor:
    return over_i(casin(times_i(z)))


def catan(z: Tensor) -> Tensor:
    return over_i(catanh(times_i(z)))
