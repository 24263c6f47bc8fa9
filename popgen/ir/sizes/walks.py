"""Visits the atoms of a size without recursion, since a model can nest thousands of formulas."""

from __future__ import annotations

import math
from collections.abc import Mapping

from popgen.ir.sizes.polynomials import EVALUATE, Atom, Size, Sym, terms_of


def symbols_in(size: Size) -> list[Atom]:
    """The symbols that `size` is computed from, oldest first."""
    return [size.table.atoms[index] for index in size.table.symbols_in(size)] if isinstance(size, Sym) else []


def evaluated(size: Size, symbols: Mapping[str, int]) -> int | None:
    """The value of `size`, given those of the symbols by name. None where one is missing, or where it divides by 0."""
    if not isinstance(size, Sym):
        return size
    values: dict[int, int] = {}

    def total(part: Size) -> int:
        return sum(factor * math.prod(map(values.__getitem__, monomial)) for monomial, factor in terms_of(part))

    for index in size.table.atoms_in(size):
        atom = size.table.atoms[index]
        operands = [total(operand) for operand in atom.operands]
        if (not operands and atom.name not in symbols) or (atom.kind in ("floordiv", "mod") and not operands[1]):
            return None
        values[index] = int(EVALUATE[atom.kind](*operands)) if operands else symbols[atom.name]
    return total(size)
