"""The formula of a dynamic size, as a writer sees it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from popgen.ir import sizes

# The comparisons with 0 that the IR has, and which side the 0 is on.
_TESTS = {"is_zero": ("equal", 1), "is_natural": ("less_equal", 0)}


@dataclass(frozen=True, eq=False, slots=True)
class Size:
    """An integer that is known only when the graph runs. Equal formulas are one object, and a fixed size is an `int`.

    `op` is "symbol", or a function of `operands`: "add", "mul", "floordiv", "mod", "min", "max", "broadcast", "equal"
    or "less_equal". A symbol is the size of `axis` of the value `source`, or its only element if `axis` is None.
    """

    op: str
    operands: tuple[Size | int, ...]
    _sym: sizes.Sym = field(repr=False)
    _value: Callable[[Any], Any] = field(repr=False)

    @property
    def name(self) -> str:
        """The name of a symbol."""
        return self._symbol.name if self._symbol else ""

    @property
    def source(self) -> Any:
        """The `Value` that a symbol is read from."""
        return self._symbol and self._symbol.source and self._value(self._symbol.source)

    @property
    def axis(self) -> int | None:
        """The axis of `source` that has this symbol as its size."""
        return self._symbol.axis if self._symbol else None

    @property
    def low(self) -> int | None:
        """The least value that it is known to have, or None."""
        return None if self._sym.low <= -sizes.HUGE else self._sym.low

    @property
    def high(self) -> int | None:
        """The greatest value that it is known to have, or None."""
        return None if self._sym.high >= sizes.HUGE else self._sym.high

    def symbols(self) -> list[Size]:
        """The symbols that it is computed from."""
        reached, waiting = {self: None}, [self]
        for size in waiting:
            fresh = dict.fromkeys(one for one in size.operands if isinstance(one, Size) and one not in reached)
            reached |= fresh
            waiting += fresh
        return [size for size in reached if size.op == "symbol"]

    @property
    def _symbol(self) -> sizes.Atom | None:
        return self._sym.atom if self.op == "symbol" else None

    def __repr__(self) -> str:
        return repr(self._sym)


class SizeViews:
    """Makes each `Size` of one program once. `value` gives the view of a value."""

    def __init__(self, value: Callable[[Any], Any]) -> None:
        self._value = value
        self._made: dict[sizes.Sym, Size] = {}
        self._atoms: dict[int, Size | int] = {}

    def __call__(self, size: sizes.Size) -> Size | int:
        if not isinstance(size, sizes.Sym):
            return int(size)
        if size not in self._made:
            # Oldest first, so that formulas which nest thousands deep need no recursion.
            for index in size.table.atoms_in(size, self._atoms):
                self._atoms[index] = self._atom(size.table.atoms[index], size.table.of_atom(index))
            if size.atom:
                return self._atoms[size.terms[0][0][0]]
            self._made[size] = self._polynomial(size)
        return self._made[size]

    def _atom(self, atom: sizes.Atom, size: Any) -> Size | int:
        operands = list(map(self, atom.operands))
        if atom.kind == "sum":
            return operands[0]
        op, side = _TESTS.get(atom.kind, (atom.kind, None))
        if side is not None:
            operands.insert(side, 0)
        return self._made.setdefault(size, Size(op, tuple(operands), size, self._value))

    def _polynomial(self, size: sizes.Sym) -> Size:
        (monomial, factor), *others = size.terms
        if not others:
            factors = [*([factor] if factor != 1 else []), *(self._atoms[index] for index in monomial)]
            return Size("mul", tuple(factors), size, self._value)
        terms = [self(size.table.polynomial(dict([term]))) for term in sorted(size.terms, key=lambda one: not one[0])]
        return Size("add", tuple(terms), size, self._value)
