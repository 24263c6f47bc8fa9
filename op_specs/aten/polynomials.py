"""Orthogonal polynomials, by their three-term recurrences."""

from math import nan

from popgen.api import DType, Size, Tensor, expand
from popgen.helpers import as_size, broadcast_shapes, constant, loop
from popgen.operatorfactory import op

from .floats import parity, truncated
from .tensors import broadcast_to, flat, full

# Past this degree, Chebyshev polynomials on [-1, 1] come from their closed form.
LOW_DEGREE = 8


def degree_of(n: Tensor) -> Tensor:
    """PyTorch truncates the degree to an int64; what that cannot hold becomes negative."""
    return op.where(op.abs(n) < 2.0**63, truncated(n), -1)


def highest_degree(n: Tensor) -> Size:
    degrees = op.concat([flat(n), constant([0], n.dtype)], axis=0)
    return as_size(op.cast(op.reduce_max(degrees, [0], keepdims=False), DType.int64), natural=True)


def recurrence(step, x, n, first):
    """The polynomial of degree `n`, where that of degree 1 is `first`. It is 0 for a negative degree."""
    shape = broadcast_shapes([x.shape, n.shape])
    previous = full(x.shape, 1, x.dtype)
    current = first
    result = broadcast_to(op.cast(n >= 0, x.dtype), shape)
    for i in loop(highest_degree(n)):
        k = constant(i + 1, x.dtype)
        result = op.where(n == k, current, result)
        following = step(x, k, current, previous)
        previous = current
        current = following
    return result


def chebyshev_step(x: Tensor, k: Tensor, current: Tensor, previous: Tensor) -> Tensor:
    return (x + x) * current - previous


def legendre_step(x: Tensor, k: Tensor, current: Tensor, previous: Tensor) -> Tensor:
    return ((2 * k + 1) * x * current - k * previous) / (k + 1)


def laguerre_step(x: Tensor, k: Tensor, current: Tensor, previous: Tensor) -> Tensor:
    return ((2 * k + (1 - x)) * current - k * previous) / (k + 1)


def physicists_step(x: Tensor, k: Tensor, current: Tensor, previous: Tensor) -> Tensor:
    return (x + x) * current - 2 * k * previous


def probabilists_step(x: Tensor, k: Tensor, current: Tensor, previous: Tensor) -> Tensor:
    return x * current - k * previous


def hermite(step, x, n, first):
    """PyTorch gives NaN past a degree at which most values overflow."""
    beyond = n > (512 if x.dtype == DType.float64 else 128)
    return op.where(beyond, nan, recurrence(step, x, op.where(beyond, 0, n), first))


def chebyshev_polynomial(kind: str, x: Tensor, n: Tensor) -> Tensor:
    angle = op.acos(op.where(op.abs(x) < 1, x, 0))
    if kind == "t":
        first = x
        wave = op.cos(n * angle)
        edge = op.where(x > 0, 1, parity(n))
    elif kind == "u":
        first = x + x
        wave = op.sin((n + 1) * angle) / op.sin(angle)
        edge = op.where(x > 0, 1, parity(n)) * (n + 1)
    elif kind == "v":
        first = x + x - 1
        wave = op.cos((n + 0.5) * angle) / op.cos(angle / 2)
        edge = op.where(x > 0, 1, parity(n) * (2 * n + 1))
    else:
        first = x + x + 1
        wave = op.sin((n + 0.5) * angle) / op.sin(angle / 2)
        edge = op.where(x > 0, 2 * n + 1, parity(n))
    closed = (n > LOW_DEGREE) & (op.abs(x) <= 1)
    stepped = recurrence(chebyshev_step, x, op.where(closed, 0, n), first)
    return op.where(closed, op.where(op.abs(x) == 1, edge, wave), stepped)


for kind in "tuvw":
    name = f"chebyshev_polynomial_{kind}"
    expand(f"special_{name}", lambda x, n: chebyshev_polynomial(kind, x, degree_of(n)), promote="float")
    expand(f"special_shifted_{name}", lambda x, n: chebyshev_polynomial(kind, x + x - 1, degree_of(n)), promote="float")

expand("special_legendre_polynomial_p", lambda x, n: recurrence(legendre_step, x, degree_of(n), x), promote="float")
expand("special_laguerre_polynomial_l", lambda x, n: recurrence(laguerre_step, x, degree_of(n), 1 - x), promote="float")
expand("special_hermite_polynomial_h", lambda x, n: hermite(physicists_step, x, degree_of(n), x + x), promote="float")
expand("special_hermite_polynomial_he", lambda x, n: hermite(probabilists_step, x, degree_of(n), x), promote="float")
