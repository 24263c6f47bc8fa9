"""Symbolic sizes: integer polynomials over symbols and the few functions that do not distribute.

A fixed size is a plain `int`, never a `Sym`. Equal expressions are one object, so `a == b` means "written alike".
A truth about sizes is a size that is 0 or 1.
The rules for all but the arithmetic are specs, in `op_specs/runtime/sizes/`.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Container, Mapping
from typing import Any, TypeVar

from popgen._deferred import Deferred
from popgen.errors import LoweringError

RULES = Deferred("popgen.generated.runtime.sizes")

# A bound this large means "unbounded". No real size comes near it, but slice ends of 2**63 - 1 pass it.
HUGE = 2**62
_MOST_TERMS = 64  # A longer polynomial becomes one `sum` atom, so that no step of arithmetic costs more than this.
_LONGEST_TEXT = 120  # Bytes

Monomial = tuple[int, ...]  # The indices of its atoms, sorted; () for the constant term.
Terms = dict[Monomial, int]


class Atom:
    """A symbol, or a function of `operands`: floordiv, mod, min, max, broadcast, is_zero, is_natural or sum.

    A symbol is read from `source` when the graph runs: it is the size of `axis`, or the only element if that is None.
    `smallest` is the atom's value where each symbol is as near to 0 as its bounds allow.
    """

    __slots__ = ("axis", "example", "high", "kind", "low", "name", "operands", "smallest", "source")

    def __init__(
        self, kind: str, operands: tuple[Size, ...], low: int, high: int, example: int | None, smallest: int | None
    ) -> None:
        self.kind, self.operands, self.example, self.smallest = kind, operands, example, smallest
        self.low, self.high = _clamped(low, high)
        self.name = ""
        self.source: Any = None  # A `Value`, whose module imports this one.
        self.axis: int | None = None

    def __str__(self) -> str:
        return self.name or RULES.function_text(self.kind, self.operands)


class Sym:
    """A size that is not fixed, with its bounds and its value on the example inputs, if it has one."""

    __slots__ = ("example", "high", "index", "low", "proofs", "smallest", "table", "terms")
    low: int
    high: int
    example: int | None
    smallest: int | None

    def __init__(self, table: SizeTable, terms: tuple[tuple[Monomial, int], ...], index: int) -> None:
        self.table, self.terms, self.index = table, terms, index
        self.proofs: dict[int, bool] = {}  # Whether it was proved natural, by the depth of the search.
        measures = (atom.low, atom.high, atom.example, atom.smallest) if (atom := self.atom) else RULES.measures(self)
        self.low, self.high, self.example, self.smallest = measures

    @property
    def atom(self) -> Atom | None:
        """The atom that this size is, if it is no more than that."""
        monomial, factor = self.terms[0]
        return self.table.atoms[monomial[0]] if len(self.terms) == len(monomial) == factor == 1 else None

    def __add__(self, other: Size) -> Size:
        return self.table.remembered(Sym._plus, self, other, 1)

    __radd__ = __add__

    def __sub__(self, other: Size) -> Size:
        return self.table.remembered(Sym._plus, self, other, -1)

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
        return self.table.shortened(terms)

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
        return self.table.shortened(terms)

    def __repr__(self) -> str:
        return RULES.polynomial_text(self)


Size = int | Sym
_S = TypeVar("_S", int, Size)


class SizeTable:
    """The atoms and polynomials of one program, each numbered in the order of its making."""

    def __init__(self) -> None:
        self.atoms: list[Atom] = []
        self.polynomials: dict[tuple[tuple[Monomial, int], ...], Sym] = {}
        self.functions: dict[tuple[str, tuple[Size, ...]], Sym] = {}
        self._results: dict[tuple[object, tuple[Size, ...]], Size] = {}
        self.effort = 0  # What the proof in progress has left.
        self._texts: dict[int, str] = {}
        self._symbols: dict[int, tuple[int, ...]] = {}

    def atoms_in(self, size: Size, known: Container[int] = ()) -> list[int]:
        """The atoms that `size` is computed from, each after those in its operands. It looks into none in `known`."""
        reached: set[int] = set()
        waiting = [size]
        while waiting:
            for monomial, _ in terms_of(waiting.pop()):
                for index in monomial:
                    if index not in reached and index not in known:
                        reached.add(index)
                        waiting += self.atoms[index].operands
        return sorted(reached)

    def symbols_in(self, size: Size) -> tuple[int, ...]:
        def union(*parts: Size) -> tuple[int, ...]:
            found = [self._symbols[index] for part in parts for monomial, _ in terms_of(part) for index in monomial]
            return found[0] if len(found) == 1 else tuple(sorted(set[int]().union(*found)))

        for index in self.atoms_in(size, self._symbols):
            self._symbols[index] = union(*self.atoms[index].operands) or (index,)
        return union(size)

    def text(self, index: int) -> str:
        """An atom in writing. Nested ones can be exponentially long, so a long one becomes `size12(height, width)`."""
        if not self.atoms[index].operands:
            return self.atoms[index].name
        for at in () if index in self._texts else self.atoms_in(self.of_atom(index), self._texts):
            text = str(self.atoms[at])
            if self.atoms[at].operands and len(text.encode()) > _LONGEST_TEXT:
                text = f"size{at}({', '.join(self.atoms[one].name for one in self.symbols_in(self.of_atom(at)))})"
            self._texts[at] = text
        return self._texts[index]

    def remembered(self, function: Callable[..., Size], *operands: Size) -> Size:
        """A model asks the same few questions in each layer."""
        key = (function, operands)
        if (result := self._results.get(key)) is None:
            result = self._results[key] = function(*operands)
        return result

    def symbol(self, name: str, example: int | None = None, low: int = 0, high: int = HUGE) -> Sym:
        """A new symbol. With no name, it is called `u` and its number."""
        atom = Atom("symbol", (), low, high, example, min(max(0, low), high))
        atom.name = name or f"u{len(self.atoms)}"
        return self._added(atom)

    def function(self, kind: str, operands: tuple[Size, ...], low: int, high: int) -> Size:
        if low == high:
            return low
        if (kind, operands) not in self.functions:
            atom = Atom(kind, operands, low, high, *RULES.function_values(kind, operands))
            self.functions[kind, operands] = self._added(atom)
        return self.functions[kind, operands]

    def polynomial(self, terms: Terms) -> Size:
        key = tuple(sorted([term for term in terms.items() if term[1]]))
        if not key or not key[-1][0]:
            return key[0][1] if key else 0
        if key not in self.polynomials:
            self.polynomials[key] = Sym(self, key, len(self.polynomials))
        return self.polynomials[key]

    def shortened(self, terms: Terms) -> Size:
        """The polynomial, with its terms wrapped in one atom if they are many. They then no longer cancel."""
        if len(terms) <= _MOST_TERMS or sum(1 for term in terms.items() if all(term)) <= _MOST_TERMS:
            return self.polynomial(terms)
        whole = self.polynomial(terms | {(): 0})
        return self.function("sum", (whole,), *bounds(whole)) + terms.get((), 0)

    def of_atom(self, index: int) -> Sym:
        return self.polynomials[(((index,), 1),)]

    def _added(self, atom: Atom) -> Sym:
        self.atoms.append(atom)
        self.polynomial({(len(self.atoms) - 1,): 1})
        return self.of_atom(len(self.atoms) - 1)


def symbols_in(size: Size) -> list[Atom]:
    """The symbols that `size` is computed from, oldest first."""
    return [size.table.atoms[index] for index in size.table.symbols_in(size)] if isinstance(size, Sym) else []


def evaluated(size: Size, symbols: Mapping[str, int]) -> int | None:
    """The value of `size`, given those of the symbols by name. None where one is missing, or where it divides by 0."""
    if not isinstance(size, Sym):
        return size
    values: dict[int, int] = {}
    for index in size.table.atoms_in(size):
        atom = size.table.atoms[index]
        operands = [substituted(operand, values) for operand in atom.operands]
        value = RULES.value_of(atom.kind, operands) if operands else symbols.get(atom.name)
        if value is None:
            return None
        values[index] = value
    return substituted(size, values)


def substituted(size: Size, atoms: Mapping[int, _S]) -> _S:
    """`size` with each atom replaced by what `atoms` has for its index."""
    return sum(math.prod(map(atoms.__getitem__, monomial), start=factor) for monomial, factor in terms_of(size))


def fits(value: _S) -> _S:
    """Integers are 64 bits wide in both back ends, and overflow is an error."""
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise LoweringError("an integer overflows 64 bits")
    return value


def if_fits(value: int) -> int | None:
    return value if -(2**63) <= value < 2**63 else None


def _clamped(low: int, high: int) -> tuple[int, int]:
    return min(max(low, -HUGE), HUGE - 1), max(min(high, HUGE), 1 - HUGE)


def terms_of(size: Size) -> tuple[tuple[Monomial, int], ...]:
    return size.terms if isinstance(size, Sym) else (((), size),)


def example_of(size: Size) -> int | None:
    return size.example if isinstance(size, Sym) else size


def smallest(size: Size) -> int | None:
    return size.smallest if isinstance(size, Sym) else size


def bounds(size: Size) -> tuple[int, int]:
    if isinstance(size, Sym):
        return size.low, size.high
    return (size, size) if -HUGE < size < HUGE else _clamped(size, size)


def is_natural(size: Size) -> bool:
    """Whether `size >= 0` can be proved."""
    return RULES.is_natural(size) if isinstance(size, Sym) else size >= 0


def int_floordiv(a: int, b: int) -> int:
    if b == 0:
        raise LoweringError("division by zero")
    return fits(a // b)


def int_mod(a: int, b: int) -> int:
    if b == 0:
        raise LoweringError("division by zero")
    return a % b


def _by_rule(name: str, on_integers: Callable[[int, int], int]) -> Callable[[Size, Size], Size]:
    """The rule gives the same on integers, but takes longer."""

    def function(a: Size, b: Size) -> Size:
        if isinstance(a, Sym):
            return a.table.remembered(getattr(RULES, name), a, b)
        return b.table.remembered(getattr(RULES, name), a, b) if isinstance(b, Sym) else int(on_integers(a, b))

    return function


floordiv, mod = _by_rule("floordiv", int_floordiv), _by_rule("mod", int_mod)
minimum, maximum, equal = _by_rule("minimum", min), _by_rule("maximum", max), _by_rule("equal", operator.eq)
less, less_equal = _by_rule("less", operator.lt), _by_rule("less_equal", operator.le)
