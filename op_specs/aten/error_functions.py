"""The error function and its kin, which describe the normal distribution."""

from math import exp, inf, log, sqrt

from popgen.api import Tensor, convert, expand, forward, spec
from popgen.operatorfactory import op

from .coefficients import ERFCX, ERFINV_CENTRE, ERFINV_TAIL
from .series import chebyshev


def scaled_tail(x: Tensor) -> Tensor:
    """exp(x²) erfc(|x|). Unlike `abs`, the choice keeps a slope at zero."""
    u = 4 / (4 + op.where(x < 0, -x, x))
    return u * chebyshev(u, ERFCX)


def complement(x: Tensor) -> Tensor:
    """1 - erf(x), with its digits intact far into the tail."""
    tail = op.exp(-(x * x)) * scaled_tail(x)
    return op.where(x < 0, 2 - tail, op.where(x < 0.5, 1 - op.erf(x), tail))


def inverse_erf(y: Tensor, w: Tensor) -> Tensor:
    """erfinv(y), given w = -log(1 - y²), which a caller may know better than `y` tells."""
    centre = chebyshev(op.min(w, 6), ERFINV_CENTRE, 0.0, 6.0)
    far = op.max(w, exp(1.75))
    tail = op.sqrt(far) * chebyshev(op.log(far), ERFINV_TAIL, 1.75, 6.75)
    return y * op.where(w == inf, inf, op.where(w < 6, centre, tail))


convert("erf", 1, promote="float")
expand("erfc", lambda x: complement(x), promote="float", widen=True)
expand("erfinv", lambda y: inverse_erf(y, -op.log((1 - y) * (1 + y))), promote="float", widen=True)
expand("special_ndtr", lambda x: (1 + op.erf(x * sqrt(0.5))) * 0.5, promote="float", widen=True)
expand("special_ndtri", lambda p: sqrt(2) * inverse_erf(2 * p - 1, -op.log(4 * p * (1 - p))), promote="float")

for name in ("erf", "erfc", "erfinv"):
    forward(f"special_{name}", name)


@spec("special_erfcx", promote="float")
def scaled_complement(x):
    return op.where(x < 0, 2 * op.exp(op.min(x, 0) ** 2) - scaled_tail(x), scaled_tail(x))


@spec("special_log_ndtr", promote="float")
def log_normal_cdf(x):
    log_tail = op.log(scaled_tail(x * sqrt(0.5))) - log(2) - x * (x * 0.5)
    return op.where(x < 0, log_tail, op.log1p(-op.exp(log_tail)))
