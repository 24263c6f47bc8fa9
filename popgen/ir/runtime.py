"""The primitives of the spec language that no spec can say. `cpp/` has the twin of each."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeVar

from popgen._deferred import Deferred
from popgen.errors import LoweringError
from popgen.ir import sizes
from popgen.ir.builder import Builder
from popgen.ir.builder import scalar_type as scalar_type
from popgen.ir.dtypes import DType
from popgen.ir.graph import Graph, Inside, Value
from popgen.ir.sizes import Size, Sym
from popgen.ir.sizes import fits as fits
from popgen.ir.sizes import int_floordiv as int_floordiv
from popgen.ir.sizes import int_mod as int_mod

_T = TypeVar("_T")
_prelude = Deferred("popgen.generated.prelude")

# Errors


def text(value: object) -> str:
    """A value inside an f-string."""
    if isinstance(value, list):
        return f"[{', '.join(map(text, value))}]"
    return f"{value:g}" if isinstance(value, float) else str(value)


# Floats


def real_function(name: str, *arguments: float) -> float:
    """A function of `math`. Leaving its domain or its range is an error."""
    try:
        return float(getattr(math, name)(*arguments))
    except (ValueError, OverflowError):
        raise LoweringError(f"math.{name} is undefined or overflows here") from None


# Lists, which are values: no function changes one.


def at(items: Sequence[_T], index: int) -> _T:
    try:
        return items[index]
    except IndexError:
        return items[_prelude.position(index, len(items))]


def replaced(items: list[_T], index: int, item: _T) -> list[_T]:
    copy = items.copy()
    copy[_prelude.position(index, len(items))] = item
    return copy


def sliced(items: list[_T], start: int | None, stop: int | None, step: int) -> list[_T]:
    if step == 0:
        raise LoweringError("a step cannot be zero")
    return items[start:stop:step]


def _bounded(count: int) -> None:
    if count > 2**24:
        raise LoweringError(f"a list cannot have more than {2**24} items")


def int_range(start: int, stop: int, step: int) -> list[int]:
    if step == 0:
        raise LoweringError("a step cannot be zero")
    _bounded(-((start - stop) // step))
    return list(range(start, stop, step))


def repeated(items: list[_T], count: int) -> list[_T]:
    _bounded(len(items) * count)
    return items * count


def index_of(items: list[_T], item: _T) -> int:
    if item not in items:
        raise LoweringError("the item is not in the list")
    return items.index(item)


def of_length(items: list[_T], count: int) -> list[_T]:
    if len(items) != count:
        raise LoweringError(f"expected a list of {count}, not of {len(items)}")
    return items


def inserted(items: list[_T], index: int, item: _T) -> list[_T]:
    return [*items[:index], item, *items[index:]]


# Sizes


def age(size: Size) -> int:
    """The place of a size in the order in which sizes were made. A fixed size comes after all others."""
    return size.index if isinstance(size, Sym) else sizes.HUGE


def kind_of(size: Size) -> str:
    return atom.kind if isinstance(size, Sym) and (atom := size.atom) else ""


def terms_of(size: Size) -> list[tuple[list[int], int]]:
    return [(list(monomial), factor) for monomial, factor in sizes.terms_of(size)]


def polynomial(like: Sym, terms: list[tuple[list[int], int]]) -> Size:
    return like.table.polynomial({tuple(monomial): factor for monomial, factor in terms})


def function_of(kind: str, operands: list[Any], low: int, high: int) -> Size:
    table: sizes.SizeTable = operands[isinstance(operands[0], int)].table
    return table.function(kind, tuple(operands), low, high)


def hidden_in(graphs: list[Graph]) -> list[Size]:
    """The sizes of the outputs that are unknown outside."""
    inside = Inside(*graphs)
    return [size for size in {size for graph in graphs for x in graph.outputs for size in x.shape} if size in inside]


# Tensors


def maker(value: Value | None) -> str:
    return value.node.op if value and value.node else ""


def inputs_of(value: Value) -> list[Value | None]:
    return value.node.inputs if value.node else []


def outputs_of(value: Value) -> list[Value]:
    return value.node.outputs if value.node else []


def present(value: _T | None) -> _T:
    if value is None:
        raise LoweringError("a value is needed, but it is None")
    return value


def meta_outputs(ir: Builder) -> list[tuple[DType, list[int] | None]] | None:
    return ir.meta_kernel() if ir.meta_kernel else None
