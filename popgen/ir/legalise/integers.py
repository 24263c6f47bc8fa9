"""Integer operators in terms of those that ONNX Runtime computes without a detour through float64."""

from __future__ import annotations

from popgen.ir.dtypes import UNSIGNED, DType
from popgen.ir.legalise.terms import Term, repeat


def power(a: Term, b: Term) -> Term:
    """By repeated squaring."""
    ones = a.filled(1, (a * b).shape)
    exponents = {int(number.real) for number in b.value.data or ()}
    if len(exponents) == 1 and (exponent := min(exponents)) >= 0:
        result = a if exponent else ones
        for bit in bin(exponent)[3:]:
            result = result * result * a if bit == "1" else result * result
        return result.expand(ones.shape)

    def step(_: Term, state: list[Term]) -> list[Term]:
        total, base, rest = state
        return [rest.mod(2).equal(1).where(total * base, total), base * base, rest / 2]

    result = repeat(a.dtype.bits, [ones, a, b], step)[0]
    return result if a.dtype in UNSIGNED else ((b < 0) & ~a.abs().equal(1)).where(0, result)


def truncated_remainder(a: Term, b: Term, fmod: bool) -> Term:
    """The remainder with the sign of `a`, from the one with the sign of `b`."""
    rest = a.mod(b)
    return rest if a.dtype in UNSIGNED else (rest.sign() * a.sign() < 0).where(rest - b, rest)


def shift_signed(a: Term, b: Term, direction: str) -> Term:
    """A negative number shifts right as its complement does."""
    unsigned = DType[f"u{a.dtype}"]

    def shifted(x: Term) -> Term:
        return x.cast(unsigned).bit_shift(b.cast(unsigned), direction).cast(a.dtype)

    if direction == "LEFT":
        return shifted(a)
    negative = a < 0
    result = shifted(negative.where(-1 - a, a))
    return negative.where(-1 - result, result)


def bitwise_not(x: Term) -> Term:
    return -1 - x


def bitwise_and(a: Term, b: Term) -> Term:
    """Bit by bit, along a new axis."""
    places = range(a.dtype.bits)

    def bits(x: Term) -> Term:
        wide = x.cast(DType.int64).cast(DType.uint64).unsqueeze([-1])
        return wide.bit_shift(wide.vector(places), "RIGHT").mod(2).cast(DType.int64)

    weights = a.vector([2**place if place < 63 else -(2**63) for place in places], DType.int64)
    return ((bits(a) * bits(b)) @ weights).cast(a.dtype)


def bitwise_or(a: Term, b: Term) -> Term:
    return a + b - a.bitwise_and(b)


def bitwise_xor(a: Term, b: Term) -> Term:
    return a + b - a.bitwise_and(b) * 2
