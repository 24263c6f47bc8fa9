"""Prints op_specs/aten/coefficients.py: Chebyshev series of special functions, fitted with mpmath."""

from __future__ import annotations

from collections.abc import Callable

import mpmath as mp

NODES = 80
CUTOFF = 3e-17

Function = Callable[[mp.mpf], mp.mpf]


def fit(function: Function, low: float, high: float) -> list[float]:
    """The series in the Chebyshev polynomials of [low, high], up to the last term that float64 can see."""
    angles = [mp.pi * (j + 0.5) / NODES for j in range(NODES)]
    values = [function(low + (high - low) * (1 + mp.cos(angle)) / 2) for angle in angles]
    terms = [2 * mp.fdot(values, [mp.cos(k * angle) for angle in angles]) / NODES for k in range(NODES)]
    terms[0] /= 2
    count = 1 + max(k for k, term in enumerate(terms) if abs(term) > CUTOFF * abs(terms[0]))
    if count > NODES - 8:
        raise ValueError("the series has not converged")
    return [float(term) for term in terms[:count]]


def erfcx(u: mp.mpf) -> mp.mpf:
    x = 4 / u - 4
    return mp.exp(x * x) * mp.erfc(x) / u


def erfinv(w: mp.mpf) -> mp.mpf:
    """The inverse of erf at the y for which w = -log(1 - y²), divided by y."""
    y = mp.sqrt(-mp.expm1(-w))
    log_complement = -w - mp.log1p(y)
    return mp.findroot(lambda z: mp.log(mp.erfc(z)) - log_complement, mp.sqrt(w), tol=1e-60) / y


def hankel(order: int, u: mp.mpf) -> mp.mpc:
    x = 4 / u
    return mp.sqrt(x) * mp.hankel1(order, x) * mp.expj(-x)


def airy_decay(u: mp.mpf) -> mp.mpf:
    x = 2 / u ** (mp.mpf(2) / 3)
    return mp.airyai(x) * x**0.25 * mp.exp(2 * x**1.5 / 3)


def airy_wave(u: mp.mpf) -> mp.mpc:
    x = 3 / u ** (mp.mpf(2) / 3)
    return mp.mpc(mp.airyai(-x), -mp.airybi(-x)) * x**0.25 * mp.expj(-2 * x**1.5 / 3)


def tables() -> list[tuple[str, dict[str, list[float]]]]:
    """Groups of named series, each with its description."""
    orders = (0, 1)
    return [
        ("erfcx(x) / u, for u = 4 / (4 + x) in [0, 1].", {"ERFCX": fit(erfcx, 0, 1)}),
        ("erfinv(y) / y, for w = -log(1 - y²) in [0, 6].", {"ERFINV_CENTRE": fit(erfinv, 0, 6)}),
        (
            "erfinv(y) / (y √w), for log(w) in [1.75, 6.75].",
            {"ERFINV_TAIL": fit(lambda u: erfinv(mp.exp(u)) * mp.exp(-u / 2), 1.75, 6.75)},
        ),
        (
            "√x exp(-x) I(x), for 8 / x in [0, 1].",
            {
                f"BESSEL_I{n}": fit(lambda u, n=n: mp.sqrt(8 / u) * mp.exp(-8 / u) * mp.besseli(n, 8 / u), 0, 1)
                for n in orders
            },
        ),
        (
            "√x exp(x) K(x), for 2 / x in [0, 1].",
            {
                f"BESSEL_K{n}": fit(lambda u, n=n: mp.sqrt(2 / u) * mp.exp(2 / u) * mp.besselk(n, 2 / u), 0, 1)
                for n in orders
            },
        ),
        (
            "The parts of √x exp(-ix) (J(x) + i Y(x)), for 4 / x in [0, 1].",
            {
                f"HANKEL{n}_{part.upper()}": fit(lambda u, n=n, part=part: getattr(hankel(n, u), part), 0, 1)
                for n in orders
                for part in ("real", "imag")
            },
        ),
        ("x^¼ exp(z) Ai(x), where z = ⅔ x^1.5, for (2 / x)^1.5 in [0, 1].", {"AIRY_DECAY": fit(airy_decay, 0, 1)}),
        (
            "The parts of x^¼ exp(-iz) (Ai(-x) - i Bi(-x)), for (3 / x)^1.5 in [0, 1].",
            {
                f"AIRY_{part.upper()}": fit(lambda u, part=part: getattr(airy_wave(u), part), 0, 1)
                for part in ("real", "imag")
            },
        ),
    ]


def main() -> None:
    mp.mp.dps = 50
    print('"""Chebyshev series of special functions, as printed by tools/fit_coefficients.py."""\n\n# fmt: off')
    for description, group in tables():
        print(f"\n# {description}")
        for name, terms in group.items():
            rows = [", ".join(map(repr, terms[i : i + 4])) for i in range(0, len(terms), 4)]
            print(f"{name} = [", *(f"    {row}," for row in rows), "]", sep="\n")


if __name__ == "__main__":
    main()
