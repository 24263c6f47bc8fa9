"""The gamma function and its kin. Their terms cancel, so all are computed in float64."""

from math import inf, log, nan, pi, sqrt

from popgen.api import DType, Tensor, expand, forward, require, spec
from popgen.helpers import constant, loop
from popgen.operatorfactory import op

from .error_functions import complement
from .floats import is_finite, is_whole, parity, unit_sign
from .integers import any_true
from .series import EULER, polynomial

# B₂, B₄, … of the asymptotic series, which reach float64's precision from SHIFT on.
BERNOULLI = [1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510]
SHIFT = 10
# From this shape on, the incomplete gamma function comes from its uniform expansion.
LARGE_SHAPE = 1e5


def precise(x: Tensor) -> Tensor:
    return op.cast(x, DType.float64)


def log_gamma_of_positive(x: Tensor) -> Tensor:
    """Stirling's series, reached by Γ(x + 1) = x Γ(x)."""
    small = x < SHIFT
    start = op.min(x, SHIFT)
    rising = start
    for k in range(1, SHIFT):
        rising = rising * (start + k)
    z = op.where(small, x + SHIFT, x)
    series = polynomial(1 / (z * z), [b / ((2 * k + 1) * (2 * k + 2)) for k, b in enumerate(BERNOULLI)]) / z
    return (z - 0.5) * (op.log(z) - 1) + (log(2 * pi) - 1) / 2 + series - op.where(small, op.log(rising), 0)


def log_gamma(x: Tensor) -> Tensor:
    direct = log_gamma_of_positive(op.abs(x))
    # Γ(x) Γ(-x) = -π / (x sin(πx))
    sine = op.sin(pi * op.where(x < 0, op.abs(x - op.round(x)), 0.5))
    result = op.where(x < 0, log(pi) - op.log(op.abs(x)) - op.log(sine) - direct, direct)
    # The series leaves rounding errors at the two zeros, so the tangents stand in there.
    return op.where(op.is_inf(x), inf, op.where((x == 1) | (x == 2), (x - op.round(x)) * (x - 1 - EULER), result))


def digamma(x: Tensor) -> Tensor:
    start = op.where(x < 0, 1 - x, x)
    z = start + SHIFT
    result = op.log(z) - 0.5 / z - polynomial(1 / (z * z), [b / (2 * k + 2) for k, b in enumerate(BERNOULLI)]) / (z * z)
    for k in range(SHIFT):
        result = result - 1 / (start + k)
    # ψ(x) = ψ(1 - x) - π cot(πx)
    angle = pi * op.where(x < 0, x - op.round(x), 0.5)
    reflected = op.where(is_whole(x), nan, result - pi * op.cos(angle) / op.sin(angle))
    return op.where(x == 0, -inf * unit_sign(x), op.where(x < 0, reflected, result))


def zeta_of_positive(s: Tensor, q: Tensor) -> Tensor:
    """The sum of (q + k)⁻ˢ: its first terms, then the Euler-Maclaurin formula."""
    power = -s
    total = q**power
    for k in range(1, SHIFT):
        total = total + (q + k) ** power
    z = q + SHIFT
    term = z**power
    rest = z ** (1 - s) / (s - 1) + term / 2
    term = term * s / (2 * z)
    for k, b in enumerate(BERNOULLI):
        rest = rest + b * term
        term = term * ((s + (2 * k + 1)) / z) * ((s + (2 * k + 2)) / z) / ((2 * k + 3) * (2 * k + 4))
    return total + op.where(s == inf, 0, rest)


def zeta(s: Tensor, q: Tensor) -> Tensor:
    """Hurwitz's zeta function. The terms with a negative q + k are the difference of two sums with positive ones."""
    negative = q < 0
    fraction = op.where(negative, q - op.floor(q), 0.5)
    direct = zeta_of_positive(s, op.where(negative, 1 - q, q))
    mirrored = zeta_of_positive(s, fraction) + parity(s) * zeta_of_positive(s, 1 - fraction) - parity(s) * direct
    result = op.where(negative, op.where(is_whole(s), mirrored, nan), direct)
    result = op.where((q == inf) | ((s == inf) & (q > 1)), nan, result)  # PyTorch multiplies 0 by infinity.
    return op.where(s < 1, nan, op.where((s == 1) | ((q <= 0) & is_whole(q)), inf, result))


def trigamma(x: Tensor) -> Tensor:
    """ψ'(x) = π² / sin²(πx) - ψ'(1 - x). PyTorch rounds πx to the dtype, which keeps the negative poles finite."""
    direct = zeta_of_positive(constant(2, DType.float64), precise(op.where(x < 0.5, 1 - x, x)))
    sine = op.sin(precise(pi * op.min(x, 0.5)))
    return op.where(x < 0.5, (pi / sine) ** 2 - direct, direct)


expand("lgamma", lambda x: op.cast(log_gamma(precise(x)), x.dtype), promote="float")
expand("digamma", lambda x: op.cast(digamma(precise(x)), x.dtype), promote="float")
expand("special_zeta", lambda s, q: op.cast(zeta(precise(s), precise(q)), s.dtype), promote="float")


@spec("polygamma", promote="float", operands=["self"], widen=True)
def polygamma(n, x):
    require(0 <= n <= 170, "the order must be from 0 to 170")
    if n < 2:
        return op.cast(digamma(precise(x)) if n == 0 else trigamma(x), x.dtype)
    factor = -1.0
    for k in range(1, n + 1):
        factor = factor * -k
    return op.cast(factor * zeta(constant(n + 1, DType.float64), precise(x)), x.dtype)


@spec("mvlgamma", promote="float")
def multivariate_log_gamma(x, p):
    require(p >= 1, "p must be at least 1")
    arguments = op.unsqueeze(x, [x.rank]) - constant([k / 2 for k in range(p)], x.dtype)
    total = op.reduce_sum(log_gamma(precise(arguments)), [x.rank], keepdims=False)
    return op.cast(total + p * (p - 1) * log(pi) / 4, x.dtype)


def lower_series(a: Tensor, x: Tensor) -> Tensor:
    """The sum of xᵏ / (a (a + 1) … (a + k)), for x < a + 1."""
    term = 1 / a
    total = term
    going = constant(True, DType.bool)
    for k in loop(5000, going):
        term = term * x / (a + (k + 1))
        total = total + term
        going = any_true(term > total * 1e-16)
    return total


def upper_fraction(a: Tensor, x: Tensor) -> Tensor:
    """Legendre's continued fraction for Γ(a, x) exp(x) / xᵃ, for x ≥ a + 1, summed as a series."""
    ratio = 1 / (x + 1 - a)
    step = ratio
    total = step
    going = constant(True, DType.bool)
    for k in loop(5000, going):
        numerator = (a - (k + 1)) * (k + 1) * ratio
        ratio = 1 / (x - a + (2 * k + 3) + numerator)
        step = -step * numerator * ratio
        total = total + step
        going = any_true(op.abs(step) > total * 1e-16)
    return total


def uniform_expansion(a: Tensor, x: Tensor, sign: float) -> Tensor:
    """Temme's expansion for a large `a`: of the upper function with `sign` 1, of the lower with -1."""
    excess = op.clip((x - a) / a, -0.5, 0.5)
    eta = op.sign(excess) * op.sqrt(2 * op.abs(excess - op.log1p(excess)))
    series = polynomial(eta, [-1 / 3, 1 / 12, -2 / 135, 1 / 864, 1 / 2835]) - (1 / 540 + eta / 288) / a
    z = eta * op.sqrt(a / 2)
    return complement(sign * z) / 2 + sign * op.exp(-(z * z)) * series / (sqrt(2 * pi) * op.sqrt(a))


def incomplete_gamma(a: Tensor, x: Tensor, upper: bool) -> Tensor:
    """The regularised function."""
    ordinary = (a > 0) & (a < LARGE_SHAPE) & (x > 0) & is_finite(x)
    below = x < a + 1
    # Each loop gets harmless numbers where its result is not used, so that it ends early.
    safe = op.where(ordinary, a, 1)
    series = lower_series(safe, op.where(ordinary & below, x, 0))
    fraction = upper_fraction(op.where(below, 1, safe), op.where(ordinary & ~below, x, 2))
    part = op.exp(a * op.log(x) - x - log_gamma_of_positive(safe)) * op.where(below, series, fraction)
    result = op.where(below != upper, part, 1 - part)
    result = op.where(a < LARGE_SHAPE, result, uniform_expansion(a, x, 1.0 if upper else -1.0))
    none = (x == 0) | (a == inf)
    whole = (a == 0) | (x == inf)
    result = op.where(none | whole, op.cast(none if upper else whole, a.dtype), result)
    return op.where((a < 0) | (x < 0) | (none & whole) | ((a == 0) & op.is_nan(x)), nan, result)


expand("igamma", lambda a, x: op.cast(incomplete_gamma(precise(a), precise(x), False), a.dtype), promote="same")
expand("igammac", lambda a, x: op.cast(incomplete_gamma(precise(a), precise(x), True), a.dtype), promote="same")

forward("special_gammaln", "lgamma")
forward("special_digamma", "digamma")
forward("special_psi", "digamma")
forward("special_polygamma", "polygamma")
forward("special_multigammaln", "mvlgamma")
forward("special_gammainc", "igamma")
forward("special_gammaincc", "igammac")
