"""Stand-ins for the builtins that make or read a sequence, whose length may be dynamic."""

from __future__ import annotations

import functools
import heapq
import operator
from collections.abc import Callable
from typing import Any

import torch

from popgen.trace.flow.blind_spots import HEAP_FUNCTIONS
from popgen.trace.flow.iterators import DynamicIterator
from popgen.trace.flow.series import DynamicRange, as_series, as_tuple, consumed, series_of, set_segments
from popgen.trace.flow.unjoined import loaded
from popgen.trace.python import tables
from popgen.trace.python.activation import Activation
from popgen.trace.python.stand_ins import STAND_INS, own_method, stands_for
from popgen.trace.python.truths import branch, truth_of
from popgen.trace.sizes.numbers import is_dynamic
from popgen.trace.tracer import Tracer

ACTS_FOR_THE_MODEL = CALLS_FOR_THE_MODEL = True


@stands_for(len)
def _len(tracer: Tracer, original: Any, value: Any) -> Any:
    if method := own_method(value, "__len__"):
        return +method(value)
    rows = as_series(value)
    return NotImplemented if rows is None else rows.length()


@stands_for(min, max)
def _extreme(tracer: Tracer, original: Any, *args: Any, **kwargs: Any) -> Any:
    if len(args) == 1 and not kwargs and (rows := consumed(args[0])) is not None:
        if not (rows.length() > 0):
            raise ValueError(f"{original.__name__}() arg is an empty sequence")
        return _fold(rows, rows[0], lambda best, item: _extreme(tracer, original, best, item))
    items = list(args[0]) if len(args) == 1 else args
    if not kwargs and len(items) == 2 and any(isinstance(item, torch.Tensor) for item in items):
        first, second = items
        wins = second < first if original is min else second > first
        return branch(wins, lambda: second, lambda: first, (original, tracer.flow.key()[0]), ())
    # Among an int and a float, the type of the result depends on which one wins.
    kinds = {bool if isinstance(item, bool) else item.__class__ for item in items}
    if not kwargs and any(map(is_dynamic, items)) and kinds in ({int}, {float}):
        return functools.reduce(torch.sym_min if original is min else torch.sym_max, items)
    return original(items, **kwargs)


@stands_for(sum)
def _sum(tracer: Tracer, original: Any, items: Any, start: Any = 0) -> Any:
    rows = consumed(items)
    return NotImplemented if rows is None else _fold(rows, start, operator.add)


@stands_for(functools.reduce)
def _reduce(tracer: Tracer, original: Any, combine: Any, items: Any, *start: Any) -> Any:
    rows = consumed(items)
    if rows is None:
        return NotImplemented
    if start:
        return _fold(rows, start[0], combine)
    if not rows:
        raise TypeError("reduce() of empty iterable with no initial value")
    return _fold(rows[1:], rows[0], combine)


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
    rows, combine, start = consumed(items), operator.or_ if original is any else operator.and_, original is all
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
    return DynamicRange(tracer, start, stop, step)


@stands_for(list, tuple)
def _list(tracer: Tracer, original: Any, items: Any) -> Any:
    tables.require_order(items)
    rows = consumed(items)
    return NotImplemented if rows is None else rows.as_list() if original is list else as_tuple(rows)


@stands_for(*(getattr(heapq, name) for name in HEAP_FUNCTIONS))
def _heap(tracer: Tracer, original: Any, heap: Any, *args: Any) -> Any:
    """These read the storage of a list directly."""
    if (rows := as_series(heap)) is not None and isinstance(heap, list):
        set_segments(heap, rows.fixed())
    return NotImplemented


@stands_for(iter, reversed)
def _iter(tracer: Tracer, original: Any, items: Any, *sentinel: Any) -> Any:
    rows = None if sentinel else as_series(items)
    if rows is None or (original is reversed and isinstance(items, torch.Tensor)):  # That is a flipped copy.
        return NotImplemented
    return DynamicIterator(tracer, rows.as_list() if original is iter else rows[::-1], [items])


@stands_for(next)
def _next(tracer: Tracer, original: Any, items: Any, *default: Any) -> Any:
    if type(items) is not DynamicIterator:
        return NotImplemented
    return default[0] if default and not items.rest() else items.step()


@stands_for(enumerate)
def _enumerate(tracer: Tracer, original: Any, iterable: Any, start: Any = 0) -> Any:
    iterable = iter(iterable) if own_method(iterable, "__iter__") else iterable
    rows = consumed(iterable)
    if rows is None:
        if not is_dynamic(start):
            return original(iterable, start)
        return ((start + index, item) for index, item in enumerate(iterable))
    at = rows.as_list().at
    pairs = series_of(tracer, rows.length(), lambda index: (start + index, at(index)))
    return DynamicIterator(tracer, pairs, [iterable])


@stands_for(zip)
def _zip(tracer: Tracer, original: Any, *iterables: Any, strict: bool = False) -> Any:
    rests = [one.rest() if type(one) is DynamicIterator else one for one in iterables]
    if all(as_series(one) is None for one in rests) or not all(hasattr(one, "__len__") for one in rests):
        return NotImplemented
    lists = [list(one) if (rows := consumed(one)) is None else rows.as_list() for one in iterables]
    lengths = [STAND_INS[id(len)](one) for one in lists]
    if strict and not all(length == lengths[0] for length in lengths):
        raise ValueError("zip() arguments have different lengths")

    def at(index: Any) -> Any:
        return tuple(
            tables.indexed(one)[index] if (rows := as_series(one)) is None else rows.at(index) for one in lists
        )

    return DynamicIterator(tracer, series_of(tracer, functools.reduce(torch.sym_min, lengths), at), iterables)
