"""What is known of a size without a proof.

That is its bounds, its example, and its `smallest` value: where each symbol is as near to 0 as its bounds allow.
"""

from popgen._registry import Helper, exported
from popgen.api import Size

# A term is a monomial, which lists the numbers of its atoms, and a factor. The constant term comes first.
terms_of, atom_in, low_of, high_of = Helper("terms_of"), Helper("atom_in"), Helper("low_of"), Helper("high_of")
example_of, smallest, exact_sum = Helper("example_of"), Helper("smallest"), Helper("exact_sum")
exact_product = Helper("exact_product")

HUGE = 2**62


def times(a: int | None, b: int | None) -> int | None:
    return None if a is None or b is None else exact_product(a, b)


def plus(a: int | None, b: int | None) -> int | None:
    return None if a is None or b is None else exact_sum(a, b)


def corner(a: int, b: int) -> int:
    product = exact_product(a, b)
    if product is None:
        return HUGE if (a < 0) == (b < 0) else -HUGE
    return product


@exported
def measures(size: Size) -> tuple[int, int, int | None, int | None]:
    """Those of a polynomial, from those of its atoms. `low_of` and `high_of` clamp an integer to a bound."""
    low, high = 0, 0
    example: int | None = 0
    least: int | None = 0
    for monomial, factor in terms_of(size):
        term_low, term_high = low_of(factor), high_of(factor)
        term_example: int | None = factor
        term_least: int | None = factor
        for index in monomial:
            atom = atom_in(size, index)
            a, b = low_of(atom), high_of(atom)
            corners = sorted([corner(term_low, a), corner(term_low, b), corner(term_high, a), corner(term_high, b)])
            term_low, term_high = low_of(corners[0]), high_of(corners[3])
            term_example, term_least = times(term_example, example_of(atom)), times(term_least, smallest(atom))
        low = -HUGE if -HUGE in (low, term_low) else low_of(low + term_low)
        high = HUGE if HUGE in (high, term_high) else high_of(high + term_high)
        example, least = plus(example, term_example), plus(least, term_least)
    return low, high, example, least
