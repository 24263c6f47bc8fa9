"""The functions of sizes that do not distribute, simplified where a proof allows.

Arithmetic numbers the polynomials that it makes, and those numbers reach the file. So the order of steps matters.
"""

from popgen._registry import Helper, exported
from popgen.api import Size, require
from popgen.helpers import identical

from .measures import HUGE
from .proofs import is_natural, is_small

terms_of, polynomial, atom_in, kind_of = Helper("terms_of"), Helper("polynomial"), Helper("atom_in"), Helper("kind_of")
operands, function_of, is_fixed, fixed = Helper("operands"), Helper("function_of"), Helper("is_fixed"), Helper("fixed")
low_of, high_of, age, gcd = Helper("low_of"), Helper("high_of"), Helper("age"), Helper("gcd")
example_of, smallest = Helper("example_of"), Helper("smallest")

MOST_STEPS = 66  # Of a long division. A polynomial has at most 64 terms besides its constant.


def is_unbounded(size: Size) -> bool:
    """A constant that no symbolic size reaches. Subtracting it could overflow."""
    return is_fixed(size) and not -HUGE < fixed(size) < HUGE


def constant_term(size: Size) -> int:
    monomial, factor = terms_of(size)[0]
    return 0 if monomial else factor


def common_factor(size: Size, positive: int) -> int:
    """The greatest common divisor of `positive` and the factors of all terms but the constant."""
    for monomial, factor in terms_of(size):
        positive = gcd(positive, factor % positive) if monomial else positive
    return positive


def operands_of(size: Size, kind: str) -> list[Size]:
    return operands(size) if kind_of(size) == kind else []


# Comparisons, which give 0 or 1


def at_most(a: Size, b: Size) -> bool:
    if is_fixed(a) and is_fixed(b):
        return fixed(a) <= fixed(b)
    if is_unbounded(a):
        return fixed(a) < 0
    return fixed(b) > 0 if is_unbounded(b) else is_natural(b - a)


def needs_no_subtraction(a: Size, b: Size) -> bool:
    return (is_fixed(a) and is_fixed(b)) or is_unbounded(a) or is_unbounded(b)


@exported
def less_equal(a: Size, b: Size) -> Size:
    if at_most(a, b):
        return 1
    if needs_no_subtraction(a, b):
        return 0
    difference = b - a
    return 0 if is_natural(-1 - difference) else function_of("is_natural", [difference], 0, 1)


@exported
def less(a: Size, b: Size) -> Size:
    return 1 - (b <= a)


@exported
def equal(a: Size, b: Size) -> Size:
    if identical(a, b) or needs_no_subtraction(a, b):
        return identical(a, b)
    difference = a - b
    if is_fixed(difference):
        return 0
    if terms_of(difference)[-1][1] < 0:
        difference = -difference
    step = common_factor(difference, terms_of(difference)[-1][1])
    if constant_term(difference) % step or is_natural(difference - 1) or is_natural(-1 - difference):
        return 0
    return 1 if is_natural(difference) and is_natural(-difference) else function_of("is_zero", [difference], 0, 1)


# Choices


@exported
def minimum(a: Size, b: Size) -> Size:
    if at_most(a, b):
        return a
    if at_most(b, a):
        return b
    rest, count = (a, b) if age(a) < age(b) else (b, a)
    # `min(n - min(n, k), count)` is `min(n, k + count) - min(n, k)`, so `x[1:][1:]` has the size of `x[2:]`.
    monomial, factor = terms_of(rest)[-1]
    cut = atom_in(rest, monomial[-1])
    if is_small(count) and fixed(count) >= 0 and len(monomial) == 1 and factor == -1 and kind_of(cut) == "min":
        whole, taken = operands(cut)
        if is_small(taken) and terms_of(whole) == terms_of(rest)[:-1]:
            return min(whole, taken + count) - cut
    return function_of("min", [rest, count], min(low_of(a), low_of(b)), min(high_of(a), high_of(b)))


@exported
def maximum(a: Size, b: Size) -> Size:
    if at_most(a, b):
        return b
    if at_most(b, a):
        return a
    size, floor = (a, b) if age(a) < age(b) else (b, a)
    # `max(max(n, k) + offset, floor)` needs no inner `max` where that is too low to matter, as in `x[:-1][:-1]`.
    offset = constant_term(size)
    if is_small(floor) and is_small(offset) and len(terms_of(size)) == (2 if offset else 1):
        inner = operands_of(size - offset, "max")
        if inner and is_small(inner[1]) and at_most(inner[1] + offset, floor):
            return max(inner[0] + offset, floor)
    return function_of("max", [size, floor], max(low_of(a), low_of(b)), max(high_of(a), high_of(b)))


def is_cut(size: Size, ages: list[int]) -> bool:
    """`min(n, 512)` broadcasts with `n` only where it is `n`."""
    cut = operands_of(size, "min")
    return len(cut) > 0 and age(cut[0]) in ages and low_of(cut[1]) > 1


@exported
def broadcast(a: Size, b: Size) -> Size:
    """The size that `a` and `b` broadcast to, in every run where they do."""
    if identical(a, b) or identical(b, 1):
        return a
    if identical(a, 1):
        return b
    require(not (is_fixed(a) and is_fixed(b)), f"the sizes {a} and {b} do not broadcast")
    if is_fixed(a) or is_fixed(b):
        return a if is_fixed(a) else b
    parts = [part for size in (a, b) for part in (operands(size) if kind_of(size) == "broadcast" else [size])]
    ages = [age(part) for part in parts]
    distinct = sorted([one for place, one in enumerate(ages) if ages.index(one) == place])
    ordered = [parts[ages.index(one)] for one in distinct]
    for size in ordered:
        if low_of(size) > 1:
            return size
    kept = [size for size in ordered if not is_cut(size, ages)]
    return kept[0] if len(kept) == 1 else function_of("broadcast", kept, 0, HUGE)


# Division


def outranks(a: list[int], b: list[int]) -> bool:
    """Monomials go by their degree, and then by their youngest atoms."""
    if len(a) != len(b):
        return len(a) > len(b)
    for left, right in zip(reversed(a), reversed(b), strict=True):
        if left != right:
            return left > right
    return False


def leading(size: Size) -> tuple[list[int], int]:
    terms = terms_of(size)
    best = terms[0]
    for term in terms[1:]:
        best = term if outranks(term[0], best[0]) else best
    return best


def exact_quotient(a: Size, b: Size) -> Size | None:
    """Polynomial long division, where it leaves nothing over."""
    divisor, scale = leading(b)
    quotient: Size = 0
    for _ in range(MOST_STEPS):
        if identical(a, 0):
            return quotient
        left, factor = leading(a)
        for index in divisor:
            if index not in left:
                return None
            left = left[: left.index(index)] + left[left.index(index) + 1 :]
        if factor % scale:
            return None
        step = polynomial(b, [(left, factor // scale)])
        quotient = quotient + step
        a = a - b * step
    return None


def divided(a: Size, b: int) -> tuple[Size, Size]:
    """`whole` and `rest` of `a == whole * b + rest`. The constant of `rest` is in `range(b)`."""
    whole = [(monomial, factor // b) for monomial, factor in terms_of(a) if not monomial or factor % b == 0]
    rest = [(monomial, factor if monomial else factor % b) for monomial, factor in terms_of(a) if factor % b]
    return polynomial(a, whole), polynomial(a, rest)


def divided_bound(bound: int, divisor: int) -> int:
    return bound if is_unbounded(bound) else bound // divisor


@exported
def floordiv(a: Size, b: Size) -> Size:
    require(not identical(b, 0), "division by zero")
    if not is_fixed(b):
        quotient = exact_quotient(a, b)
        if quotient is not None:
            return quotient
        natural = is_natural(a) and is_natural(b)
        return function_of("floordiv", [a, b], 0 if natural else -HUGE, high_of(a) if natural else HUGE)
    divisor = fixed(b)
    if is_fixed(a):
        return fixed(a) // divisor
    if divisor < 0:
        return -a // -b
    whole, rest = divided(a, divisor)
    if is_fixed(rest):
        return whole
    shared = common_factor(rest, divisor)
    if shared > 1:
        smaller = polynomial(a, [(monomial, factor // shared) for monomial, factor in terms_of(rest)])
        return whole + smaller // (divisor // shared)
    offset = constant_term(rest)
    inner = operands_of(rest - offset, "floordiv")
    if inner and is_fixed(inner[1]) and fixed(inner[1]) <= (2**31 - 1) // divisor:
        return whole + (inner[0] + offset * inner[1]) // (inner[1] * b)
    low, high = divided_bound(low_of(rest), divisor), divided_bound(high_of(rest), divisor)
    return whole + function_of("floordiv", [rest, b], low, high)


@exported
def mod(a: Size, b: Size) -> Size:
    require(not identical(b, 0), "division by zero")
    if not is_fixed(b):
        if exact_quotient(a, b) is not None:
            return 0
        return function_of("mod", [a, b], 0, high_of(b)) if is_natural(b) else function_of("mod", [a, b], -HUGE, HUGE)
    if is_fixed(a):
        return fixed(a) % fixed(b)
    if fixed(b) < 0:
        return -(-a % -b)
    rest = divided(a, fixed(b))[1]
    if is_fixed(rest) or (low_of(rest) >= 0 and high_of(rest) < min(fixed(b), HUGE)):
        return rest
    return function_of("mod", [rest, b], 0, fixed(b) - 1)


# Functions by name


@exported
def applied(name: str, given: list[Size]) -> Size:
    """`name` is the kind of an atom, or what else the tracer can ask of a back end."""
    a, b = given[0], given[-1]
    if name in ("add", "sub", "mul"):
        return a + b if name == "add" else a - b if name == "sub" else a * b
    if name in ("equal", "less", "less_equal"):
        return a == b if name == "equal" else a < b if name == "less" else a <= b
    if name in ("floordiv", "mod"):
        return a // b if name == "floordiv" else a % b
    if name in ("min", "max"):
        return min(a, b) if name == "min" else max(a, b)
    if name in ("is_zero", "is_natural"):
        return a == 0 if name == "is_zero" else a >= 0
    require(name in ("broadcast", "sum"), f"there is no function `{name}` of sizes")
    for other in given[1:]:
        a = broadcast(a, other)
    return a


@exported
def value_of(kind: str, values: list[int | None]) -> int | None:
    """An atom's value where its operands have these, if it is defined."""
    given = [value for value in values if value is not None]
    if len(given) < len(values):
        return None
    if kind == "broadcast":
        return [*[size for size in given if size != 1], 1][0]
    if (kind in ("floordiv", "mod") and given[1] == 0) or (kind == "floordiv" and given == [-(2**63), -1]):
        return None
    return fixed(applied(kind, given))


@exported
def function_values(kind: str, given: list[Size]) -> tuple[int | None, int | None]:
    """The example and the smallest value of an atom with these operands."""
    return value_of(kind, [example_of(size) for size in given]), value_of(kind, [smallest(size) for size in given])
