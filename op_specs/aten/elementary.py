"""Exponentials, logarithms, and the circular and hyperbolic functions."""

from math import inf, log, pi

from popgen.api import Tensor, convert, expand, forward, spec
from popgen.helpers import constant, is_complex
from popgen.operatorfactory import op

from .floats import sign_bit, unit_sign

for name in ("exp", "expm1", "log", "log1p", "sin", "cos", "tan", "sinh", "cosh", "tanh"):
    convert(name, 1, promote="float")

for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
    convert(f"a{name}", 1, promote="float")
    forward(f"arc{name}", f"a{name}")

expand("exp2", lambda x: 2**x, promote="float")
expand("log2", lambda x: op.log(x) / log(2), promote="float", widen=True)
expand("log10", lambda x: op.log(x) / log(10), promote="float", widen=True)
expand("deg2rad", lambda x: x * (pi / 180), promote="float", widen=True)
expand("rad2deg", lambda x: x * (180 / pi), promote="float", widen=True)


def sine_ratio(x: Tensor) -> Tensor:
    """sin(x) / x, and 1 at zero."""
    divisor = op.where(x == 0, 1, x)
    return op.where(x == 0, 1, op.sin(divisor) / divisor)


expand("sinc", lambda x: sine_ratio(x * pi), promote="float", widen=True)


def angle_of(y: Tensor, x: Tensor) -> Tensor:
    """The angle of the point (x, y), in [-π, π]."""
    infinite = op.is_inf(x) & op.is_inf(y)
    rise = op.where(infinite, 1, y * unit_sign(y))
    run = op.where(infinite | ((x == 0) & (y == 0)), 1, x * unit_sign(x))
    steep = rise > run
    angle = op.atan(op.where(steep, run, rise) / op.where(steep, rise, run))
    angle = op.where(steep, pi / 2 - angle, angle)
    return op.where(sign_bit(x), pi - angle, angle) * unit_sign(y)


expand("atan2.default", lambda y, x: angle_of(y, x), promote="float", widen=True)
forward("arctan2", "atan2")


@spec("hypot", promote="same", widen=True)
def hypotenuse(x, y):
    # In units of the longer side, the squares neither overflow nor vanish.
    longer = op.max(op.abs(x), op.abs(y))
    unit = op.where(longer == 0, 1, longer)
    return op.where(op.is_inf(x) | op.is_inf(y), inf, unit * op.sqrt((x / unit) ** 2 + (y / unit) ** 2))


def log_of_sum(x: Tensor, y: Tensor, log_base: float) -> Tensor:
    if is_complex(x):
        larger = op.where(op.real(x) < op.real(y), y, x)
        return larger + op.log(1 + op.exp(op.where(op.real(x) < op.real(y), x, y) - larger))
    # Equal infinities have no difference.
    gap = op.where(op.is_inf(x) & (x == y), 0, -op.abs(x - y))
    if log_base == 1:
        return op.max(x, y) + op.softplus(gap)
    return op.max(x, y) + op.softplus(gap * log_base) / log_base


expand("logaddexp", lambda x, y: log_of_sum(x, y, 1.0), promote="same", widen=True)
expand("logaddexp2", lambda x, y: log_of_sum(x, y, log(2)), promote="same", widen=True)


def times_logarithm(x: Tensor, y: Tensor, logarithm: Tensor) -> Tensor:
    """`x` times a logarithm of `y`, where a zero `x` outweighs all but a NaN in `y`."""
    return op.where((x == 0) & ~op.is_nan(y) & ~(op.abs(logarithm) < inf), 0, x * logarithm)


expand("xlogy", lambda x, y: times_logarithm(x, y, op.log(y)), promote="float", widen=True)
expand("special_xlogy", lambda x, y: times_logarithm(x, y, op.log(y)), promote="float", widen=True)
expand("special_xlog1py", lambda x, y: times_logarithm(x, y, op.log1p(y)), promote="float", widen=True)
expand(
    "special_entr", lambda x: op.where(x < 0, -inf, op.where(x == 0, 0, -x * op.log(x))), promote="float", widen=True
)


@spec("logit", promote="float", widen=True)
def logit(x, eps):
    if eps is not None and eps >= 0:
        low = constant(eps, x.dtype)
        x = op.where(x < low, low, op.min(x, 1 - low))
    return op.log(x / (1 - x))


for name in ("exp2", "expm1", "log1p", "logit", "sinc"):
    forward(f"special_{name}", name)
