"""What a size depends on. Both back ends give that away only in its written formula, which names every symbol."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

_UNNAMED = re.compile(r"(?<![\w.])u(\d+)(?![\w.])")
# A divisor that is no fixed number, or a formula that is too long to be written out.
_MAY_DIVIDE = re.compile(r"(//|%) (?!\d+\))|size\d+\(")


def names_in(size: Any, names: Iterable[str]) -> list[str]:
    """Those of the named sizes that a formula mentions."""
    text = str(size)
    return [name for name in names if name in text and re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", text)]


def age(size: Any) -> int:
    """The number of the youngest unnamed symbol in a size, or -1. Symbols are numbered as they are made."""
    return max(map(int, _UNNAMED.findall(str(size))), default=-1)


def is_older(size: Any, limit: int) -> bool:
    """Whether a size can be computed, in any run, from the symbols that were made before number `limit`."""
    return age(size) < limit and not _MAY_DIVIDE.search(str(size))
