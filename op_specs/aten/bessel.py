"""Bessel and Airy functions: power series near zero, and fitted series in 1 / x beyond."""

from math import inf, nan, pi

from popgen.api import DType, Tensor, expand, forward, require, spec
from popgen.operatorfactory import op

from .coefficients import (
    AIRY_DECAY,
    AIRY_IMAG,
    AIRY_REAL,
    BESSEL_I0,
    BESSEL_I1,
    BESSEL_K0,
    BESSEL_K1,
    HANKEL0_IMAG,
    HANKEL0_REAL,
    HANKEL1_IMAG,
    HANKEL1_REAL,
)
from .elementary import sine_ratio
from .series import EULER, chebyshev, polynomial
from .tensors import epsilon

# Ai(0) and Ai'(0).
AIRY_VALUE = 0.3550280538878172
AIRY_SLOPE = -0.2588194037928068


def ascending(order: float, sign: float, reach: float, dtype: DType) -> list[float]:
    """The coefficients signᵏ / (k! (order + 1) … (order + k)) that matter for arguments up to `reach`."""
    terms = [1.0]
    for k in range(1, 30):
        terms.append(terms[-1] * sign / (k * (k + order)))
    return [term for k, term in enumerate(terms) if abs(term) * reach**k > epsilon(dtype) / 8]


def regular(x: Tensor, order: int, sign: float, limit: float) -> Tensor:
    """I with `sign` 1, and J with -1, for |x| up to `limit`."""
    total = polynomial(x * x / 4, ascending(order, sign, limit * limit / 4, x.dtype))
    return total if order == 0 else total * x / 2


def singular(x: Tensor, order: int, sign: float, limit: float) -> Tensor:
    """The series that K (`sign` 1) and Y (`sign` -1) share, for x up to `limit`: their logarithm and their pole."""
    harmonic = [0.0]
    for k in range(1, 32):
        harmonic.append(harmonic[-1] + 1 / k)
    terms = ascending(order, sign, limit * limit / 4, x.dtype)
    total = polynomial(x * x / 4, [t * ((harmonic[k] + harmonic[k + order]) / 2 - EULER) for k, t in enumerate(terms)])
    logarithm = op.log(x / 2) * regular(x, order, sign, limit)
    return logarithm - total if order == 0 else logarithm - total * x / 2 + sign / x


def hankel(x: Tensor, order: int) -> tuple[Tensor, Tensor]:
    """J and Y for x ≥ 4."""
    require(x.dtype != DType.float64, "PyTorch computes J and Y to six digits only, so float64 would disagree with it")
    p = chebyshev(4 / x, HANKEL0_REAL if order == 0 else HANKEL1_REAL)
    q = chebyshev(4 / x, HANKEL0_IMAG if order == 0 else HANKEL1_IMAG)
    return (p * op.cos(x) - q * op.sin(x)) / op.sqrt(x), (p * op.sin(x) + q * op.cos(x)) / op.sqrt(x)


def bessel_j(x: Tensor, order: int) -> Tensor:
    far, _ = hankel(op.max(op.abs(x), 4), order)
    return op.where(
        op.abs(x) <= 4, regular(op.clip(x, -4, 4), order, -1.0, 4.0), far if order == 0 else far * op.sign(x)
    )


def bessel_y(x: Tensor, order: int) -> Tensor:
    _, far = hankel(op.max(x, 4), order)
    return op.where(x == 0, -inf, op.where(x <= 4, singular(op.min(x, 4), order, -1.0, 4.0) * (2 / pi), far))


def bessel_i(x: Tensor, order: int, scaled: bool) -> Tensor:
    size = op.abs(x)
    near = regular(op.clip(x, -8, 8), order, 1.0, 8.0)
    large = op.max(size, 8)
    far = chebyshev(8 / large, BESSEL_I0 if order == 0 else BESSEL_I1)
    far = (far if scaled else far * op.exp(large)) / op.sqrt(large)
    return op.where(size <= 8, near * op.exp(-size) if scaled else near, far if order == 0 else far * op.sign(x))


def bessel_k(x: Tensor, order: int, scaled: bool) -> Tensor:
    small = op.min(x, 2)
    near = singular(small, order, 1.0, 2.0) * (2 * order - 1)
    large = op.max(x, 2)
    far = chebyshev(2 / large, BESSEL_K0 if order == 0 else BESSEL_K1) / op.sqrt(large)
    result = op.where(x <= 2, near * op.exp(small), far) if scaled else op.where(x <= 2, near, far * op.exp(-large))
    return op.where(x == 0, inf, result)


for order in (0, 1):
    expand(f"special_bessel_j{order}", lambda x: bessel_j(x, order), promote="float")
    expand(f"special_bessel_y{order}", lambda x: bessel_y(x, order), promote="float")
    expand(f"special_i{order}", lambda x: bessel_i(x, order, False), promote="float", widen=True)
    expand(f"special_i{order}e", lambda x: bessel_i(x, order, True), promote="float", widen=True)
    expand(f"special_modified_bessel_k{order}", lambda x: bessel_k(x, order, False), promote="float")
    expand(f"special_scaled_modified_bessel_k{order}", lambda x: bessel_k(x, order, True), promote="float")
    forward(f"special_modified_bessel_i{order}", f"special_i{order}")

forward("i0", "special_i0")
expand("special_spherical_bessel_j0", lambda x: op.where(op.is_inf(x), 0, sine_ratio(x)), promote="float")


@spec("special_airy_ai", promote="float")
def airy(x):
    require(x.dtype != DType.float64, "PyTorch computes Ai to six digits only, so float64 would disagree with it")
    small = op.clip(x, -3, 2)
    cube = small * small * small / 9
    near = AIRY_VALUE * polynomial(cube, ascending(-1 / 3, 1.0, 3.0, x.dtype))
    near = near + AIRY_SLOPE * small * polynomial(cube, ascending(1 / 3, 1.0, 3.0, x.dtype))
    size = op.max(op.abs(x), 2)
    z = 2 * size * op.sqrt(size) / 3
    decay = op.exp(-z) * chebyshev((2 / size) ** 1.5, AIRY_DECAY)
    u = (3 / op.max(size, 3)) ** 1.5
    wave = chebyshev(u, AIRY_REAL) * op.cos(z) - chebyshev(u, AIRY_IMAG) * op.sin(z)
    far = op.where(x > 0, decay, wave) / size**0.25
    return op.where(op.is_inf(x), nan, op.where((x >= -3) & (x <= 2), near, far))
