"""Symbolic sizes: integer polynomials over symbols and the few functions that do not distribute.

A fixed size is a plain `int`, never a `Sym`. Equal expressions are one object, so `a == b` means "written alike".
A truth about sizes is a size that is 0 or 1.
"""

from popgen.ir.sizes.comparisons import broadcast, equal, less, less_equal, maximum, minimum
from popgen.ir.sizes.polynomials import (
    EVALUATE,
    HUGE,
    Atom,
    Size,
    SizeTable,
    Sym,
    bounds,
    example_of,
    fits,
    floordiv,
    is_natural,
    mod,
    terms_of,
)
from popgen.ir.sizes.walks import evaluated, symbols_in

__all__ = [
    "EVALUATE",
    "HUGE",
    "Atom",
    "Size",
    "SizeTable",
    "Sym",
    "bounds",
    "broadcast",
    "equal",
    "evaluated",
    "example_of",
    "fits",
    "floordiv",
    "is_natural",
    "less",
    "less_equal",
    "maximum",
    "minimum",
    "mod",
    "symbols_in",
    "terms_of",
]
