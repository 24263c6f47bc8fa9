"""Proves that a size is never negative."""

from popgen._registry import Helper, exported
from popgen.api import Size

terms_of, polynomial, atom_in, kind_of = Helper("terms_of"), Helper("polynomial"), Helper("atom_in"), Helper("kind_of")
operands, is_fixed, fixed, low_of = Helper("operands"), Helper("is_fixed"), Helper("fixed"), Helper("low_of")
high_of, proof_of, set_proof = Helper("high_of"), Helper("proof_of"), Helper("set_proof")
effort_left, set_effort = Helper("effort_left"), Helper("set_effort")
example_of, smallest = Helper("example_of"), Helper("smallest")
follows = Helper("proved")  # A spec cannot call itself, so `proved` goes through this row.

PROOF_DEPTH = 4
PROOF_EFFORT = 1000  # How many terms one proof may rewrite before it gives up.


def is_small(size: Size) -> bool:
    return is_fixed(size) and -(2**31) < fixed(size) < 2**31


def has_small_factors(size: Size) -> bool:
    return all(is_small(factor) for _, factor in terms_of(size))


def has_bounds(atom: Size) -> bool:
    return kind_of(atom) in ("min", "max", "floordiv") and all(has_small_factors(one) for one in operands(atom))


def holds_at_bounds(rest: Size, atom: Size, factor: int, depth: int) -> bool:
    """Whether `rest + atom * factor >= 0` follows from the operands of `atom`."""
    a, b = operands(atom)
    if kind_of(atom) == "floordiv":
        return is_fixed(b) and follows(rest * b + (a - (b - 1) if factor > 0 else a) * factor + (b - 1), depth)
    if (kind_of(atom) == "max") == (factor > 0):
        return follows(rest + a * factor, depth) or follows(rest + b * factor, depth)
    return follows(rest + a * factor, depth) and follows(rest + b * factor, depth)


def by_substitution(size: Size, depth: int) -> bool:
    """Tries to prove `size >= 0` with one function replaced by what bounds it, youngest first."""
    # One value below 0 saves the search, and most claims that are false are false for the smallest sizes.
    least = smallest(size)
    if least is not None and least < 0:
        return False
    terms = terms_of(size) if has_small_factors(size) else []
    for monomial, factor in reversed(terms):
        if len(monomial) == 1 and has_bounds(atom_in(size, monomial[0])):
            set_effort(size, effort_left(size) - len(terms))
            if effort_left(size) < 0:
                return False
            rest = polynomial(size, [term for term in terms if term[0] != monomial])
            if holds_at_bounds(rest, atom_in(size, monomial[0]), factor, depth):
                return True
    return False


@exported
def proved(size: Size, depth: int) -> bool:
    """Whether `size >= 0` follows in `depth` steps, within the effort that the proof in progress has left."""
    if low_of(size) >= 0:
        return True
    example = example_of(size)
    if high_of(size) < 0 or depth == 0 or (example is not None and example < 0):
        return False
    holds = proof_of(size, depth)
    if holds is None:
        holds = by_substitution(size, depth - 1)
        set_proof(size, depth, holds)
    return holds


@exported
def is_natural(size: Size) -> bool:
    if is_fixed(size):
        return fixed(size) >= 0
    set_effort(size, PROOF_EFFORT)
    return proved(size, PROOF_DEPTH)
