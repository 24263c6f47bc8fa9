"""Compares sizes, and picks between them."""

from __future__ import annotations

import math
from collections.abc import Sequence

from popgen.errors import LoweringError
from popgen.ir.sizes.polynomials import HUGE, Size, SizeTable, Sym, bounds, is_natural, operands_of, terms_of


def _table(a: Size, b: Size) -> SizeTable:
    size = a if isinstance(a, Sym) else b
    assert isinstance(size, Sym)
    return size.table


def _ordered(sizes: Sequence[Size]) -> tuple[Size, ...]:
    """Symbolic sizes by age, then the fixed one."""
    return tuple(sorted(sizes, key=lambda size: size.index if isinstance(size, Sym) else HUGE))


def _at_most(a: Size, b: Size) -> bool:
    if isinstance(a, int) and isinstance(b, int):
        return a <= b
    if isinstance(a, int) and abs(a) >= HUGE:
        return a < 0
    if isinstance(b, int) and abs(b) >= HUGE:
        return b > 0
    return is_natural(b - a)


def _is_small(size: Size) -> bool:
    return isinstance(size, int) and abs(size) < 2**31


def _taken_from_rest(rest: Size, count: Size) -> Size | None:
    """`min(n - min(n, k), count)` is `min(n, k + count) - min(n, k)`, so `x[1:][1:]` has the size of `x[2:]`."""
    if not isinstance(rest, Sym) or not _is_small(count) or bounds(count)[0] < 0:
        return None
    monomial, factor = rest.terms[-1]
    cut = rest.table.of_atom(monomial[-1])
    whole, taken = operands_of(cut, "min") or (0, rest)
    if len(monomial) != 1 or factor != -1 or not _is_small(taken) or terms_of(whole) != rest.terms[:-1]:
        return None
    return minimum(whole, taken + count) - cut


def _raised_again(size: Size, floor: Size) -> Size | None:
    """`max(max(n, k) + offset, floor)` needs no inner `max` where that is too low to matter, as in `x[:-1][:-1]`."""
    if not isinstance(size, Sym) or not _is_small(floor):
        return None
    offset = 0 if size.terms[0][0] else size.terms[0][1]
    if len(size.terms) != 1 + bool(offset) or not _is_small(offset):
        return None
    whole, least = operands_of(size - offset, "max") or (0, size)
    if not _is_small(least) or not _at_most(least + offset, floor):
        return None
    return maximum(whole + offset, floor)


def minimum(a: Size, b: Size) -> Size:
    if _at_most(a, b):
        return a
    if _at_most(b, a):
        return b
    operands = _ordered((a, b))
    if (flat := _taken_from_rest(*operands)) is not None:
        return flat
    return _table(a, b).function("min", operands, *map(min, bounds(a), bounds(b)))


def maximum(a: Size, b: Size) -> Size:
    if _at_most(a, b):
        return b
    if _at_most(b, a):
        return a
    operands = _ordered((a, b))
    if (flat := _raised_again(*operands)) is not None:
        return flat
    return _table(a, b).function("max", operands, *map(max, bounds(a), bounds(b)))


def broadcast(a: Size, b: Size) -> Size:
    """The size that `a` and `b` broadcast to, in every run where they do."""
    if a == b or b == 1:
        return a
    if a == 1:
        return b
    if isinstance(a, int) and isinstance(b, int):
        raise LoweringError(f"the sizes {a} and {b} do not broadcast")
    if isinstance(a, int) or isinstance(b, int):
        return a if isinstance(a, int) else b
    sizes = _ordered(list({*(operands_of(a, "broadcast") or (a,)), *(operands_of(b, "broadcast") or (b,))}))
    for size in sizes:
        if bounds(size)[0] > 1:
            return size

    def is_cut(size: Size) -> bool:
        """`min(n, 512)` broadcasts with `n` only where it is `n`."""
        cut = operands_of(size, "min")
        return bool(cut) and cut[0] in sizes and bounds(cut[1])[0] > 1

    kept = tuple(size for size in sizes if not is_cut(size))
    return kept[0] if len(kept) == 1 else a.table.function("broadcast", kept, 0, HUGE)


def less_equal(a: Size, b: Size) -> Size:
    if isinstance(a, int) and isinstance(b, int):
        return int(a <= b)
    return _table(a, b).remembered(_less_equal, a, b)


def _less_equal(a: Size, b: Size) -> Size:
    if _at_most(a, b):
        return 1
    if _apart(a, b):
        return 0
    difference = b - a
    if is_natural(-1 - difference):
        return 0
    return _table(a, b).function("is_natural", (difference,), 0, 1)


def less(a: Size, b: Size) -> Size:
    return 1 - less_equal(b, a)


def _apart(a: Size, b: Size) -> bool:
    """Whether one size is a constant that no symbolic size reaches. Subtracting it could overflow."""
    return any(isinstance(size, int) and abs(size) >= HUGE for size in (a, b))


def equal(a: Size, b: Size) -> Size:
    if a == b or (isinstance(a, int) and isinstance(b, int)):
        return int(a == b)
    return _table(a, b).remembered(_equal, a, b)


def _equal(a: Size, b: Size) -> Size:
    if _apart(a, b):
        return 0
    difference = a - b
    if not isinstance(difference, Sym):
        return 0
    if difference.terms[-1][1] < 0:
        difference = -difference
    step = math.gcd(*(factor for monomial, factor in terms_of(difference) if monomial))
    if dict(terms_of(difference)).get((), 0) % step or is_natural(difference - 1) or is_natural(-1 - difference):
        return 0
    if is_natural(difference) and is_natural(-difference):
        return 1
    return _table(a, b).function("is_zero", (difference,), 0, 1)
