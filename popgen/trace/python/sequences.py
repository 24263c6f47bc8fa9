"""Stand-ins for the builtins that make or read a sequence, whose length may be dynamic."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import torch

from popgen.trace.errors import Fix
from popgen.trace.flow.series import Unstarted, as_series, series_of
from popgen.trace.flow.unjoined import loaded
from popgen.trace.python import tables
from popgen.trace.python.activation import Activation
from popgen.trace.python.stand_ins import STAND_INS, stands_for
from popgen.trace.python.truths import truth_of
from popgen.trace.sizes.numbers import is_dynamic
from popgen.trace.tracer import Tracer

ACTS_FOR_THE_MODEL = CALLS_FOR_THE_MODEL = True


@stands_for(len)
def _len(tracer: Tracer, original: Any, value: Any) -> Any:
    rows = as_series(value)
    return NotImplemented if rows is None else rows.length()


@stands_for(min, max)
def _extreme(tracer: Tracer, original: Any, *args: Any, **kwargs: Any) -> Any:
    if len(args) == 1 and not kwargs and (rows := as_series(args[0])) is not None:
        if not (rows.length() > 0):
            raise ValueError(f"{original.__name__}() arg is an empty sequence")
        return _fold(rows, rows[0], lambda best, item: _extreme(tracer, original, best, item))
    items = list(args[0]) if len(args) == 1 else args
    # Among an int and a float, the type of the result depends on which one wins.
    kinds = {bool if isinstance(item, bool) else item.__class__ for item in items}
    if not kwargs and any(map(is_dynamic, items)) and kinds in ({int}, {float}):
        return functools.reduce(torch.sym_min if original is min else torch.sym_max, items)
    return original(items, **kwargs)


@stands_for(sum)
def _sum(tracer: Tracer, original: Any, items: Any, start: Any = 0) -> Any:
    rows = as_series(items)
    return NotImplemented if rows is None else _fold(rows, start, operator.add)


def _fold(rows: Any, start: Any, combine: Callable[[Any, Any], Any]) -> Any:
    total, flow = start, Activation()

    def add(item: Any) -> None:
        def statement() -> None:
            nonlocal total
            total = combine(loaded(total), item)

        flow.block(statement)

    flow.own(lambda: total).loop(rows, add, None)
    return loaded(total)


@stands_for(any, all)
def _any(tracer: Tracer, original: Any, items: Any) -> Any:
    rows, combine, start = as_series(items), operator.or_ if original is any else operator.and_, original is all
    if rows is not None:
        return _fold(rows, start, lambda found, item: combine(found, truth_of(item)))
    is_plain = isinstance(items, list | tuple) and all(isinstance(item, int | float) for item in items)
    return functools.reduce(combine, map(truth_of, items), start) if is_plain else NotImplemented


@stands_for(range)
def _range(tracer: Tracer, original: Any, *args: Any) -> Any:
    args = tuple(STAND_INS[id(operator.index)](bound) for bound in args)
    if not any(map(is_dynamic, args)):
        return range(*args)
    start, stop, step = (0, *args, 1) if len(args) == 1 else (*args, 1)[:3]
    if (not is_dynamic(step) or tracer.flow.is_caught(ValueError)) and step == 0:
        raise ValueError("range() arg 3 must not be zero")
    count = -((start - stop) // step)
    if type(step) is int and step > 0:
        count = (stop - start + step - 1) // step
    return series_of(tracer, torch.sym_max(count, 0), lambda index: start + index * step)


@stands_for(list, tuple)
def _list(tracer: Tracer, original: Any, items: Any) -> Any:
    _require_order(tracer, items)
    rows = as_series(items)
    return NotImplemented if rows is None else rows.copy()


def _require_order(tracer: Tracer, items: Any) -> None:
    if isinstance(items, set | frozenset) and len(items) > 1 and any(map(tables.is_dynamic_key, items)):
        raise tracer.refuse("the order of this set depends on its dynamic numbers.", "Use `sorted`.", Fix.VALUE)


@stands_for(iter)
def _iter(tracer: Tracer, original: Any, items: Any, *sentinel: Any) -> Any:
    rows = None if sentinel else as_series(items)
    return NotImplemented if rows is None else Unstarted(rows.copy())


@stands_for(reversed)
def _reversed(tracer: Tracer, original: Any, items: Any) -> Any:
    rows = as_series(items)
    return NotImplemented if rows is None else rows[::-1]


@stands_for(enumerate)
def _enumerate(tracer: Tracer, original: Any, iterable: Any, start: Any = 0) -> Any:
    rows = as_series(iterable)
    if rows is None:
        return ((start + index, item) for index, item in enumerate(iterable)) if is_dynamic(start) else NotImplemented
    rows = rows.copy()
    return series_of(tracer, rows.length(), lambda index: (start + index, rows.at(index)))


@stands_for(zip)
def _zip(tracer: Tracer, original: Any, *iterables: Any, strict: bool = False) -> Any:
    found = [as_series(one) for one in iterables]
    if all(rows is None for rows in found) or not all(hasattr(one, "__len__") for one in iterables):
        return NotImplemented
    lists = [list(one) if rows is None else rows.copy() for one, rows in zip(iterables, found, strict=True)]
    lengths = [STAND_INS[id(len)](one) for one in lists]
    if strict and not all(length == lengths[0] for length in lengths):
        raise ValueError("zip() arguments have different lengths")
    count = functools.reduce(torch.sym_min, lengths)
    return series_of(tracer, count, lambda index: tuple(tables.indexed(one)[index] for one in lists))
