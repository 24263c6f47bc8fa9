"""Special functions keep their relative accuracy over their whole range, and agree with PyTorch at their poles."""

import functools
import itertools
from math import inf, nan

import mpmath
import pytest
import torch
from torch import special

from tests.specs.comparison import check, exported

EDGES = [nan, inf, -inf, 0.0, -0.0, 1.0, -1.0, 2.0, -2.0, 0.5, -0.5, 4.0, 8.0, -3.25, 30.0]
FLOATS = [torch.float32, torch.float64]


def spread(low, high):
    return torch.logspace(low, high, 60, dtype=torch.float64)


def both_signs(low, high):
    return torch.cat([spread(low, high), -spread(low, high)])


def normal_quantile(p):
    return mpmath.findroot(
        lambda x: mpmath.log(mpmath.ncdf(x) / p),
        special.ndtri(torch.tensor(float(p)).double()).item() if p > 1e-30 else -12,
    )


# For each function: its exact value, the points to try, and the value below which the error counts as absolute.
EXACT = {
    "erfc": (mpmath.erfc, both_signs(-4, 0.9), 0),
    "erfcx": (lambda x: mpmath.exp(x * x) * mpmath.erfc(x), torch.cat([spread(-3, 4), -spread(-3, 0.7)]), 0),
    "erfinv": (mpmath.erfinv, torch.cat([spread(-9, -0.1), spread(-6.5, -0.1) - 1]), 0),
    "ndtri": (normal_quantile, spread(-37, -0.01), 0),
    "log_ndtr": (lambda x: mpmath.log(mpmath.ncdf(x)), torch.cat([spread(-3, 0.7), -spread(-3, 4)]), 0),
    "gammaln": (lambda x: mpmath.loggamma(x).real, torch.cat([spread(-20, 20), -spread(-5.1, 2.1)]), 1),
    "digamma": (mpmath.digamma, torch.cat([spread(-20, 20), -spread(-5.1, 2.1)]), 1),
    "i0": (functools.partial(mpmath.besseli, 0), both_signs(-3, 1.9), 0),
    "i1": (functools.partial(mpmath.besseli, 1), both_signs(-3, 1.9), 0),
    "i0e": (lambda x: mpmath.besseli(0, x) * mpmath.exp(-abs(x)), both_signs(-2, 4), 0),
    "i1e": (lambda x: mpmath.besseli(1, x) * mpmath.exp(-abs(x)), both_signs(-2, 4), 0),
    "modified_bessel_k0": (functools.partial(mpmath.besselk, 0), spread(-3, 1.8), 0),
    "modified_bessel_k1": (functools.partial(mpmath.besselk, 1), spread(-3, 1.8), 0),
    "scaled_modified_bessel_k0": (lambda x: mpmath.besselk(0, x) * mpmath.exp(x), spread(-2, 4), 0),
    "scaled_modified_bessel_k1": (lambda x: mpmath.besselk(1, x) * mpmath.exp(x), spread(-2, 4), 0),
    "bessel_j0": (functools.partial(mpmath.besselj, 0), both_signs(-2, 3), 1),
    "bessel_j1": (functools.partial(mpmath.besselj, 1), both_signs(-2, 3), 1),
    "bessel_y0": (functools.partial(mpmath.bessely, 0), spread(-2, 3), 1),
    "bessel_y1": (functools.partial(mpmath.bessely, 1), spread(-2, 3), 1),
    "airy_ai": (mpmath.airyai, both_signs(-1, 1.2), 0.1),
}


def with_dtypes(names):
    narrow = ("bessel_", "airy_")
    return [(name, dtype) for name in names for dtype in (FLOATS[:1] if name.startswith(narrow) else FLOATS)]


@pytest.mark.parametrize(("name", "dtype"), with_dtypes(EXACT), ids=str)
def test_accuracy(name, dtype):
    bound = 2e-5 if dtype == torch.float32 else 1e-13
    exact, points, floor = EXACT[name]
    x = points.to(dtype)
    (got,) = exported(getattr(special, name), x)(x)
    with mpmath.workdps(30):
        wanted = torch.tensor([float(exact(mpmath.mpf(point))) for point in x.tolist()], dtype=torch.float64)
    torch.testing.assert_close(got.double(), wanted, rtol=bound, atol=bound * floor)


@pytest.mark.parametrize(
    ("name", "dtype"), with_dtypes([*EXACT, "entr", "ndtr", "sinc", "spherical_bessel_j0"]), ids=str
)
def test_poles_and_limits(name, dtype):
    check(getattr(special, name), torch.tensor(EDGES, dtype=dtype))


@pytest.mark.parametrize("order", [1, 2, 3, 6])
def test_polygamma(order):
    check(functools.partial(torch.polygamma, order), torch.tensor([0, 0.01, 0.5, 3, 1e4, -0.3, -7.75, nan]).double())


@pytest.mark.parametrize("name", ["zeta", "gammainc", "gammaincc"])
def test_two_operands_at_their_edges(name):
    values = [nan, -2.25, -1, 0, 1e-3, 0.5, 1, 2, 3, 9.5, 60] + ([] if name == "zeta" else [inf])
    check(getattr(special, name), *torch.tensor(list(itertools.product(values, values)), dtype=torch.float64).T)


@pytest.mark.parametrize("name", ["gammainc", "gammaincc"])
def test_incomplete_gamma_near_the_peak_of_large_shapes(name):
    a = torch.logspace(1, 12, 23, dtype=torch.float64)[:, None]
    check(getattr(special, name), a, a + a.sqrt() * torch.linspace(-3, 3, 13), tolerance=1e-8)


@pytest.mark.parametrize(
    "name", [name for name in dir(special) if "_polynomial_" in name and not name.startswith("shifted")]
)
def test_polynomials_of_any_degree(name):
    x = torch.tensor([-1.25, -1, -0.7, 0, 0.3, 1, 2], dtype=torch.float64)[:, None]
    check(getattr(special, name), x, torch.tensor([-2, -0.5, 0, 1, 2.9, 8, 9, 40], dtype=torch.float64))
