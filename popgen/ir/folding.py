"""Folds the operators on constants that Python and C++ compute alike."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from popgen.ir.dtypes import COMPLEX, FLOAT, INTEGER, DType, Number
from popgen.ir.graph import Value

RESHAPES = frozenset({"identity", "reshape", "squeeze", "unsqueeze"})


def _divide(a: Any, b: Any) -> Number | None:
    if b == 0:
        return None
    if isinstance(a, float):
        return float(a / b)
    return int(abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1))


# A function gives None where the two languages could differ.
_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": _divide,
    "neg": operator.neg,
    "sqrt": lambda a: math.sqrt(a) if a >= 0 else None,
    "equal": operator.eq,
    "less": operator.lt,
    "less_or_equal": operator.le,
    "greater": operator.gt,
    "greater_or_equal": operator.ge,
    "logical_not": operator.not_,
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "where": lambda condition, a, b: a if condition else b,
}
FOLDED = frozenset({*RESHAPES, *_ELEMENTWISE, "cast", "concat"})


def fold(op: str, inputs: Sequence[Value], output: Value) -> Sequence[Number] | None:
    """The elements of `output`, before rounding to its dtype, or None where the node has to stay."""
    columns: list[Any] = [value.data for value in inputs]
    if not all(isinstance(size, int) for size in output.shape):
        return None
    if op in RESHAPES:
        return list(columns[0])
    if op == "concat":
        return [element for column in columns for element in column] if len(output.shape) == 1 else None
    if any(value.dtype is DType.uint64 for value in inputs):
        return None
    if op == "cast":
        truncates = inputs[0].dtype.category >= FLOAT and output.dtype.category == INTEGER
        return None if truncates and not all(abs(x.real) < 2**63 for x in columns[0]) else list(columns[0])
    count = math.prod(size for size in output.shape if isinstance(size, int))
    if inputs[-1].dtype.category == COMPLEX or any(len(column) not in (1, count) for column in columns):
        return None
    elements = [_ELEMENTWISE[op](*(column[i % len(column)] for column in columns)) for i in range(count)]
    if any(x is None or x != x or (isinstance(x, int) and not -(2**63) <= x < 2**63) for x in elements):
        return None
    return elements
