"""Exponentials, logarithms, and the circular and hyperbolic functions."""

from math import inf, log, pi

from popgen.api import Tensor, convert, expand, forward, spec
from popgen.helpers import constant, is_complex
from popgen.operatorfactory import op

from .complex_functions import (
    angle_of,
    cacos,
    cacosh,
    casin,
    casinh,
    catan,
    catanh,
    ccos,
    ccosh,
    cexpm1,
    clog1p,
    csin,
    csinh,
    ctan,
    ctanh,
)


def logarithm_to(x: Tensor, base: float) -> Tensor:
    """A complex quotient would make NaN of the phase beside an infinite logarithm."""
    return op.view_as_complex(op.view_as_real(op.log(x)) / log(base)) if is_complex(x) else op.log(x) / log(base)


convert("exp", 1, promote="float")
convert("log", 1, promote="float")
expand("expm1", lambda x: cexpm1(x) if is_complex(x) else op.expm1(x), promote="float")
expand("log1p", lambda x: clog1p(x) if is_complex(x) else op.log1p(x), promote="float")
expand("sin", lambda x: csin(x) if is_complex(x) else op.sin(x), promote="float")
expand("cos", lambda x: ccos(x) if is_complex(x) else op.cos(x), promote="float")
expand("tan", lambda x: ctan(x) if is_complex(x) else op.tan(x), promote="float")
expand("sinh", lambda x: csinh(x) if is_complex(x) else op.sinh(x), promote="float")
expand("cosh", lambda x: ccosh(x) if is_complex(x) else op.cosh(x), promote="float")
expand("tanh", lambda x: ctanh(x) if is_complex(x) else op.tanh(x), promote="float")
expand("asin", lambda x: casin(x) if is_complex(x) else op.asin(x), promote="float")
expand("acos", lambda x: cacos(x) if is_complex(x) else op.acos(x), promote="float")
expand("atan", lambda x: catan(x) if is_complex(x) else op.atan(x), promote="float")
expand("asinh", lambda x: casinh(x) if is_complex(x) else op.asinh(x), promote="float")
expand("acosh", lambda x: cacosh(x) if is_complex(x) else op.acosh(x), promote="float")
expand("atanh", lambda x: catanh(x) if is_complex(x) else op.atanh(x), promote="float")
expand("exp2", lambda x: 2**x, promote="float")
expand("log2", lambda x: logarithm_to(x, 2.0), promote="float", widen=True)
expand("log10", lambda x: logarithm_to(x, 10.0), promote="float", widen=True)
expand("deg2rad", lambda x: x * (pi / 180), promote="float", widen=True)
expand("rad2deg", lambda x: x * (180 / pi), promote="float", widen=True)


def sine_ratio(x: Tensor) -> Tensor:
    """sin(x) / x, and 1 at zero."""
    divisor = op.where(x == 0, 1, x)
    return op.where(x == 0, 1, (csin(divisor) if is_complex(x) else op.sin(divisor)) / divisor)


expand("sinc", lambda x: sine_ratio(x * pi), promote="float", widen=True)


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

for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
    forward(f"arc{name}", f"a{name}")
