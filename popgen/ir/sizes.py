"""Symbolic sizes: integer polynomials over symbols and the few functions that do not distribute.

A fixed size is a plain `int`, never a `Sym`. Equal expressions are one object, so `a == b` means "written alike".
A truth about sizes is a size that is 0 or 1.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from popgen.errors import LoweringError

if TYPE_CHECKING:
    from popgen.ir.graph import Value

# A bound this large means "unbounded". No real size comes near it, but slice ends of 2**63 - 1 pass it.
HUGE = 2**62
_PROOF_DEPTH = 4
_LONGEST_TEXT = 120  # Bytes

Monomial = tuple[int, ...]  # The indices of its atoms, sorted; () for the constant term.
Terms = dict[Monomial, int]


class Atom:
    """A symbol, or one of `floordiv`, `mod`, `min`, `max`, `broadcast`, `is_zero` and `is_natural` of `operands`.

    A symbol is read from `source` when the graph runs: it is the size of `axis`, or the only element if that is None.
    """

    __slots__ = ("axis", "example", "high", "kind", "low", "name", "operands", "source")

    def __init__(self, kind: str, operands: tuple[Size, ...], low: int, high: int, example: int | None) -> None:
        self.kind, self.operands, self.low, self.high, self.example = kind, operands, low, high, example
        self.name = ""
        self.source: Value | None = None
        self.axis: int | None = None

    def __str__(self) -> str:
        texts = [str(operand) for operand in self.operands]
        if self.kind in ("floordiv", "mod"):
            a, b = (f"({text})" if " " in text or "*" in text else text for text in texts)
            return f"({a} {'//' if self.kind == 'floordiv' else '%'} {b})"
        if self.kind in ("is_zero", "is_natural"):
            return f"({texts[0]} {'==' if self.kind == 'is_zero' else '>='} 0)"
        return self.name or f"{self.kind}({', '.join(texts)})"


class Sym:
    """A size that is not fixed, with its bounds and its value on the example inputs, if it has one."""

    __slots__ = ("example", "high", "index", "low", "table", "terms")

    def __init__(self, table: SizeTable, terms: tuple[tuple[Monomial, int], ...], index: int) -> None:
        self.table, self.terms, self.index = table, terms, index
        low = high = 0
        example: int | None = 0
        for monomial, factor in terms:
            least, most = _clamped(factor, factor)
            part: int | None = factor
            for atom in map(table.atoms.__getitem__, monomial):
                corners = [a * b for a in (least, most) for b in (atom.low, atom.high)]
                least, most = _clamped(min(corners), max(corners))
                part = None if part is None or atom.example is None else _if_fits(part * atom.example)
            low, high = _clamped(
                -HUGE if -HUGE in (low, least) else low + least, HUGE if HUGE in (high, most) else high + most
            )
            example = None if example is None or part is None else _if_fits(example + part)
        self.low, self.high, self.example = low, high, example

    @property
    def atom(self) -> Atom | None:
        """The atom that this size is, if it is no more than that."""
        monomial, factor = self.terms[0]
        return self.table.atoms[monomial[0]] if len(self.terms) == len(monomial) == factor == 1 else None

    def __add__(self, other: Size) -> Size:
        return self._plus(other, 1)

    __radd__ = __add__

    def __sub__(self, other: Size) -> Size:
        return self._plus(other, -1)

    def __rsub__(self, other: int) -> Size:
        return -self + other

    def __neg__(self) -> Size:
        return self * -1

    def __mul__(self, other: Size) -> Size:
        if other == 1:
            return self
        return self.table.remembered(Sym._times, self, other)

    def _times(self, other: Size) -> Size:
        terms: Terms = {}
        for left, a in self.terms:
            for right, b in terms_of(other):
                monomial = tuple(sorted(left + right))
                terms[monomial] = fits(terms.get(monomial, 0) + fits(a * b))
        return self.table.polynomial(terms)

    __rmul__ = __mul__

    def __floordiv__(self, other: Size) -> Size:
        return floordiv(self, other)

    def __rfloordiv__(self, other: int) -> Size:
        return floordiv(other, self)

    def __mod__(self, other: Size) -> Size:
        return mod(self, other)

    def __rmod__(self, other: int) -> Size:
        return mod(other, self)

    def __bool__(self) -> bool:
        raise TypeError(f"the size {self} is not fixed; ask `provably`")

    def _plus(self, other: Size, sign: int) -> Size:
        if other == 0:
            return self
        terms = dict(self.terms)
        for monomial, factor in terms_of(other):
            terms[monomial] = fits(terms.get(monomial, 0) + sign * factor)
        return self.table.polynomial(terms)

    def __repr__(self) -> str:
        text = ""
        for monomial, factor in sorted(self.terms, key=lambda term: not term[0]):
            names = [self.table.text(index) for index in monomial]
            product = "*".join(names if names and abs(factor) == 1 else [str(abs(factor)), *names])
            text += (" - " if factor < 0 else " + ") + product
        return text[3:] if text[1] == "+" else "-" + text[3:]


Size = int | Sym


class SizeTable:
    """The atoms and polynomials of one program, each numbered in the order of its making."""

    def __init__(self) -> None:
        self.atoms: list[Atom] = []
        self.polynomials: dict[tuple[tuple[Monomial, int], ...], Sym] = {}
        self.functions: dict[tuple[str, tuple[Size, ...]], Sym] = {}
        self._results: dict[tuple[object, Size, Size], Size] = {}
        self.proofs: dict[tuple[Sym, int], bool] = {}
        self._texts: dict[int, str] = {}

    def text(self, index: int) -> str:
        """An atom in writing. Nested ones can be exponentially long, so a long one becomes `size12(height, width)`."""
        atom = self.atoms[index]
        if not atom.operands:
            return atom.name
        if index not in self._texts:
            text = str(atom)
            if len(text.encode()) > _LONGEST_TEXT:
                text = f"size{index}({', '.join(self._symbols_in(index))})"
            self._texts[index] = text
        return self._texts[index]

    def _symbols_in(self, index: int) -> list[str]:
        reached = {index}
        # An atom is younger than those in its operands.
        for at in range(index, -1, -1):
            for operand in self.atoms[at].operands if at in reached else ():
                reached.update(*(monomial for monomial, _ in terms_of(operand)))
        return [self.atoms[at].name for at in sorted(reached) if not self.atoms[at].operands]

    def remembered(self, function: Callable[[Any, Any], Size], a: Size, b: Size) -> Size:
        """A model asks the same few questions in each layer."""
        key = (function, a, b)
        if key not in self._results:
            self._results[key] = function(a, b)
        return self._results[key]

    def symbol(self, name: str, example: int | None = None, low: int = 0, high: int = HUGE) -> Sym:
        """A new symbol. With no name, it is called `u` and its number."""
        atom = Atom("symbol", (), *_clamped(low, high), example)
        atom.name = name or f"u{len(self.atoms)}"
        return self._added(atom)

    def function(self, kind: str, operands: tuple[Size, ...], low: int, high: int) -> Size:
        if low == high:
            return low
        if (kind, operands) not in self.functions:
            known = [value for operand in operands if (value := example_of(operand)) is not None]
            defined = len(known) == len(operands) and not (kind in ("floordiv", "mod") and known[1] == 0)
            example = _if_fits(int(EVALUATE[kind](*known))) if defined else None
            self.functions[kind, operands] = self._added(Atom(kind, operands, *_clamped(low, high), example))
        return self.functions[kind, operands]

    def polynomial(self, terms: Terms) -> Size:
        key = tuple(sorted([term for term in terms.items() if term[1]]))
        if not key or not key[-1][0]:
            return key[0][1] if key else 0
        if key not in self.polynomials:
            self.polynomials[key] = Sym(self, key, len(self.polynomials))
        return self.polynomials[key]

    def _added(self, atom: Atom) -> Sym:
        self.atoms.append(atom)
        size = self.polynomial({(len(self.atoms) - 1,): 1})
        assert isinstance(size, Sym)
        return size


EVALUATE: dict[str, Callable[..., int]] = {
    "floordiv": lambda a, b: a // b,
    "mod": lambda a, b: a % b,
    "min": min,
    "max": max,
    "broadcast": lambda *sizes: next((size for size in sizes if size != 1), 1),
    "is_zero": lambda a: a == 0,
    "is_natural": lambda a: a >= 0,
}


def fits(value: int) -> int:
    """Integers are 64 bits wide in both back ends, and overflow is an error."""
    if not -(2**63) <= value < 2**63:
        raise LoweringError("an integer overflows 64 bits")
    return value


def _if_fits(value: int) -> int | None:
    return value if -(2**63) <= value < 2**63 else None


def _clamped(low: int, high: int) -> tuple[int, int]:
    return min(max(low, -HUGE), HUGE - 1), max(min(high, HUGE), 1 - HUGE)


def terms_of(size: Size) -> tuple[tuple[Monomial, int], ...]:
    return size.terms if isinstance(size, Sym) else (((), size),)


def symbols_in(size: Size) -> list[Atom]:
    """The symbols that `size` is computed from, oldest first."""
    if not isinstance(size, Sym):
        return []
    atoms, reached, waiting = size.table.atoms, set[int](), list[Size]([size])
    while waiting:
        for monomial, _ in terms_of(waiting.pop()):
            for index in monomial:
                if index not in reached:
                    reached.add(index)
                    waiting += atoms[index].operands
    return [atoms[index] for index in sorted(reached) if not atoms[index].operands]


def example_of(size: Size) -> int | None:
    return size.example if isinstance(size, Sym) else size


def bounds(size: Size) -> tuple[int, int]:
    return (size.low, size.high) if isinstance(size, Sym) else _clamped(size, size)


def _table(a: Size, b: Size) -> SizeTable:
    size = a if isinstance(a, Sym) else b
    assert isinstance(size, Sym)
    return size.table


def _ordered(sizes: Sequence[Size]) -> tuple[Size, ...]:
    """Symbolic sizes by age, then the fixed one."""
    return tuple(sorted(sizes, key=lambda size: size.index if isinstance(size, Sym) else HUGE))


def _operands(size: Size, kind: str) -> tuple[Size, ...]:
    atom = size.atom if isinstance(size, Sym) else None
    return atom.operands if atom and atom.kind == kind else ()


def is_natural(size: Size, depth: int = _PROOF_DEPTH) -> bool:
    """Whether `size >= 0` can be proved."""
    if not isinstance(size, Sym):
        return size >= 0
    if size.low >= 0 or size.high < 0 or depth == 0 or (size.example or 0) < 0:
        return size.low >= 0
    proofs = size.table.proofs
    if (size, depth) not in proofs:
        proofs[size, depth] = _by_substitution(size, depth - 1)
    return proofs[size, depth]


def _by_substitution(size: Sym, depth: int) -> bool:
    """Replace one function by what bounds it, youngest first, and try again."""
    if any(abs(factor) >= 2**31 for _, factor in size.terms):
        return False
    for monomial, factor in reversed(size.terms):
        if len(monomial) != 1:
            continue
        atom = size.table.atoms[monomial[0]]
        if atom.kind not in ("min", "max", "floordiv"):
            continue
        a, b = atom.operands
        if any(abs(scale) >= 2**31 for _, scale in terms_of(a) + terms_of(b)):
            continue
        rest = size.table.polynomial({other: scale for other, scale in size.terms if other != monomial})
        if atom.kind != "floordiv":
            enough = any if (atom.kind == "max") == (factor > 0) else all
            if enough(is_natural(rest + operand * factor, depth) for operand in (a, b)):
                return True
        elif isinstance(b, int):
            scaled = rest * b
            if is_natural(scaled + (a - (b - 1) if factor > 0 else a) * factor + (b - 1), depth):
                return True
    return False


def _exact_quotient(a: Sym, b: Sym) -> Size | None:
    """Polynomial long division, where it leaves nothing over."""

    def leading(size: Size) -> tuple[Monomial, int]:
        return max(terms_of(size), key=lambda term: (len(term[0]), term[0][::-1]))

    divisor, scale = leading(b)
    quotient: Size = 0
    rest: Size = a
    while rest != 0:
        monomial, factor = leading(rest)
        left = list(monomial)
        for index in divisor:
            if index not in left:
                return None
            left.remove(index)
        if factor % scale:
            return None
        step = a.table.polynomial({tuple(left): fits(factor // scale)})
        quotient = quotient + step
        rest = rest - b * step
    return quotient


def _split(a: Sym, b: int) -> tuple[Size, Size]:
    """`whole` and `rest` of `a == whole * b + rest`. The constant of `rest` is in `range(b)`."""
    whole = {monomial: factor // b for monomial, factor in a.terms if not monomial or factor % b == 0}
    rest = {monomial: factor if monomial else factor % b for monomial, factor in a.terms if not monomial or factor % b}
    return a.table.polynomial(whole), a.table.polynomial(rest)


def floordiv(a: Size, b: Size) -> Size:
    if b == 0:
        raise LoweringError("division by zero")
    if isinstance(b, Sym):
        if a == 0:
            return 0
        if isinstance(a, Sym) and (quotient := _exact_quotient(a, b)) is not None:
            return quotient
        natural = is_natural(a) and is_natural(b)
        return b.table.function("floordiv", (a, b), 0 if natural else -HUGE, bounds(a)[1] if natural else HUGE)
    if not isinstance(a, Sym):
        return fits(a // b)
    if b < 0:
        return floordiv(-a, fits(-b))
    whole, rest = _split(a, b)
    if not isinstance(rest, Sym):
        return whole
    if (shared := math.gcd(b, *(factor for monomial, factor in rest.terms if monomial))) > 1:
        smaller = a.table.polynomial({monomial: factor // shared for monomial, factor in rest.terms})
        return whole + floordiv(smaller, b // shared)
    offset = dict(rest.terms).get((), 0)
    inner = _operands(rest - offset, "floordiv")
    if inner and isinstance(inner[1], int):
        return whole + floordiv(inner[0] + fits(offset * inner[1]), fits(inner[1] * b))
    low, high = (bound if abs(bound) == HUGE else bound // b for bound in (rest.low, rest.high))
    return whole + a.table.function("floordiv", (rest, b), low, high)


def mod(a: Size, b: Size) -> Size:
    if b == 0:
        raise LoweringError("division by zero")
    if isinstance(b, Sym):
        if a == 0 or (isinstance(a, Sym) and _exact_quotient(a, b) is not None):
            return 0
        natural = is_natural(b)
        return b.table.function("mod", (a, b), 0 if natural else -HUGE, b.high if natural else HUGE)
    if not isinstance(a, Sym):
        return a % b
    if b < 0:
        return -mod(-a, fits(-b))
    rest = _split(a, b)[1]
    if not isinstance(rest, Sym) or (rest.low >= 0 and rest.high < min(b, HUGE)):
        return rest
    return a.table.function("mod", (rest, b), 0, b - 1)


def _at_most(a: Size, b: Size) -> bool:
    if isinstance(a, int) and isinstance(b, int):
        return a <= b
    if isinstance(a, int) and abs(a) >= HUGE:
        return a < 0
    if isinstance(b, int) and abs(b) >= HUGE:
        return b > 0
    return is_natural(b - a)


def minimum(a: Size, b: Size) -> Size:
    if _at_most(a, b):
        return a
    if _at_most(b, a):
        return b
    low, high = map(min, bounds(a), bounds(b))
    return _table(a, b).function("min", _ordered((a, b)), low, high)


def maximum(a: Size, b: Size) -> Size:
    if _at_most(a, b):
        return b
    if _at_most(b, a):
        return a
    low, high = map(max, bounds(a), bounds(b))
    return _table(a, b).function("max", _ordered((a, b)), low, high)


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
    sizes = _ordered(list({*(_operands(a, "broadcast") or (a,)), *(_operands(b, "broadcast") or (b,))}))
    for size in sizes:
        if bounds(size)[0] > 1:
            return size

    def is_cut(size: Size) -> bool:
        """`min(n, 512)` broadcasts with `n` only where it is `n`."""
        cut = _operands(size, "min")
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
