"""Stand-ins for the builtins that make or read a sequence, whose length may be dynamic."""

from __future__ import annotations

import functools
import heapq
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

import torch

from popgen.trace.flow import messages
from popgen.trace.flow.blind_spots import HEAP_FUNCTIONS
from popgen.trace.flow.iterators import DynamicIterator, Mapped
from popgen.trace.flow.series import DynamicRange, as_series, as_tuple, consumed, extend, series_of, set_segments
from popgen.trace.flow.unjoined import loaded
from popgen.trace.python import tables
from popgen.trace.python.activation import Activation
from popgen.trace.python.stand_ins import STAND_INS, own_method, stands_for
from popgen.trace.python.truths import branch, negated, truth_of
from popgen.trace.sizes.numbers import in_order, is_dynamic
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
    if len(args) == 1 and kwargs.keys() <= {"default"} and (rows := consumed(args[0])) is not None:
        if not (rows.length() > 0):
            if kwargs:
                return kwargs["default"]
            raise ValueError(f"{original.__name__}() arg is an empty sequence")
        return _fold(rows, rows[0], lambda best, item: _extreme(tracer, original, best, item))
    if len(args) == 1 and kwargs.keys() == {"key"} and kwargs["key"] and needs_loop(args[0]):
        return _best(original, args[0], STAND_INS.get(id(kwargs["key"]), kwargs["key"]))
    items = list(args[0]) if len(args) == 1 else args
    if not kwargs and len(items) == 2 and any(isinstance(item, torch.Tensor) for item in items):
        first, second = items
        wins = second < first if original is min else second > first
        return branch(wins, lambda: second, lambda: first, (original, tracer.flow.key()[0]), ())
    # Among an int and a float, the type of the result depends on which one wins.
    kinds = {bool if isinstance(item, bool) else item.__class__ for item in items}
    if not kwargs and any(map(is_dynamic, items)) and kinds in ({int}, {float}):
        return functools.reduce(functools.partial(in_order, torch.sym_min if original is min else torch.sym_max), items)
    return original(items, **kwargs)


def _best(original: Any, items: Any, key: Callable[[Any], Any]) -> Any:
    """`min` or `max` with a key, which sees each item once."""
    rows = consumed(items)
    if not rows:
        raise ValueError(f"{original.__name__}() arg is an empty sequence")

    def better(best: tuple[Any, Any], item: Any) -> Any:
        score = key(item)
        wins = score < best[0] if original is min else score > best[0]
        return branch(wins, lambda: (score, item), lambda: best, (original, "key"), ())

    return _fold(rows[1:], (key(first := rows[0]), first), better)[1]


@stands_for(sum)
def _sum(tracer: Tracer, original: Any, items: Any, start: Any = 0) -> Any:
    rows = consumed(items)
    return NotImplemented if rows is None else _fold(rows, start, operator.add)


@stands_for(functools.reduce)
def _reduce(tracer: Tracer, original: Any, combine: Any, items: Any, *start: Any) -> Any:
    rows = None if type(items) is Mapped else consumed(items)  # `combine` would have to run between its items.
    if rows is None:
        return NotImplemented
    if start:
        return _fold(rows, start[0], combine)
    if not rows:
        raise TypeError("reduce() of empty iterable with no initial value")
    return _fold(rows[1:], rows[0], combine)


def _fold(rows: Any, start: Any, combine: Callable[[Any, Any], Any]) -> Any:
    total = start
    flow = Activation(*(lambda: total).__closure__ or ())

    def add(item: Any) -> None:
        def statement() -> None:
            nonlocal total
            total = combine(loaded(total), item)

        flow.block(statement)

    flow.own(lambda: total).loop(rows, add, None)
    return loaded(total)


def searched(function: Any, steps: Callable[[Activation, Callable[[Any], None]], Any]) -> Any:
    """`any` or `all` of the elements that `steps` emits, up to the first that settles it."""
    flow, stops_at = Activation(), function is any

    def emit(element: Any) -> None:
        flow.branch(element if stops_at else negated(element), lambda: flow.leave(stops_at), None)

    steps(flow, emit)
    flow.unless_leaving(lambda: flow.leave(not stops_at))
    return flow.result()


@stands_for(any, all)
def _any(tracer: Tracer, original: Any, items: Any) -> Any:
    if type(items) is Mapped:
        return searched(original, lambda flow, emit: flow.loop(items, emit, None))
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


_TYPED = ("Float", "Double", "Half", "BFloat16", "Long", "Int", "Short", "Char", "Byte", "Bool")


@stands_for(torch.Tensor, *(getattr(torch, f"{name}Tensor") for name in _TYPED))
def _typed_tensor(tracer: Tracer, original: Any, *args: Any, **kwargs: Any) -> Any:
    """The old constructors, such as `torch.LongTensor`, take data or sizes, and no mode sees them read either."""
    dtype = torch.get_default_dtype() if original is torch.Tensor else original.dtype
    sizes = args[0] if len(args) == 1 and isinstance(args[0], torch.Size) else args
    if kwargs:
        return NotImplemented
    if all(isinstance(size, int) for size in sizes):
        return torch.empty(list(sizes), dtype=dtype) if any(map(is_dynamic, sizes)) else NotImplemented
    is_data = len(args) == 1 and isinstance(args[0], list | tuple | range)
    return torch.tensor(args[0], dtype=dtype) if is_data else NotImplemented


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
    if type(iterable) is Mapped:
        function, pairs = iterable.function, _enumerate(tracer, original, iterable.rows, start)
        return (
            Mapped(lambda pair: (pair[0], function(pair[1])), pairs, _collect)
            if type(pairs) is DynamicIterator
            else NotImplemented
        )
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
        raise messages.failure(tracer, ValueError, "zip")

    def at(index: Any) -> Any:
        return tuple(
            tables.indexed(one)[index] if (rows := as_series(one)) is None else rows.at(index) for one in lists
        )

    return DynamicIterator(tracer, series_of(tracer, functools.reduce(torch.sym_min, lengths), at), iterables)


def needs_loop(items: Any) -> bool:
    """Whether only a `Loop` can go through the items."""
    rows = as_series(items.rest() if type(items) is DynamicIterator else items)
    return rows is not None and not rows.can_be_fixed()


def _collect(items: Any) -> list[Any]:
    made: list[Any] = []
    flow = Activation()
    flow.loop(items, lambda item: flow.block(lambda: made.append(item)), None)
    return made


@stands_for(map)
def _map(tracer: Tracer, original: Any, function: Any, *iterables: Any) -> Any:
    function = STAND_INS.get(id(function), function)
    if len(iterables) == 1 and type(inner := iterables[0]) is Mapped:
        first = inner.function
        return Mapped(lambda item: function(first(item)), inner.rows, _collect)
    if not any(map(needs_loop, iterables)) or (rows := _zip(tracer, zip, *iterables)) is NotImplemented:
        return original(function, *iterables)
    return Mapped(lambda items: function(*items), rows, _collect)


def unzipped(items: Any) -> Any:
    """`zip(*items)`. NotImplemented unless there is a dynamic number of them."""
    if not (type(items) is Mapped or needs_loop(items)):
        return NotImplemented
    rows = consumed(items)
    if rows is None or not rows:
        return zip(*(items if rows is None else ()), strict=False)
    tracer, count, at = rows.tracer, rows.length(), rows.packed().at
    columns = (series_of(tracer, count, lambda index, k=k: at(index)[k]) for k in range(len(at(0))))  # type: ignore[misc]
    return iter(list(map(as_tuple, columns)))


@stands_for(itertools.pairwise)
def _pairwise(tracer: Tracer, original: Any, items: Any) -> Any:
    if not needs_loop(items) or (rows := consumed(items)) is None:
        return NotImplemented
    at, count = rows.as_list().at, torch.sym_max(rows.length() - 1, 0)
    return DynamicIterator(tracer, series_of(tracer, count, lambda index: (at(index), at(index + 1))), [items])


@stands_for(itertools.product)
def _product(tracer: Tracer, original: Any, *iterables: Any, repeat: int = 1) -> Any:
    if not any(map(needs_loop, iterables)):
        return NotImplemented
    lists = [one if type(one) is range else STAND_INS[id(list)](one) for one in iterables] * repeat
    lengths = [STAND_INS[id(len)](one) for one in lists]

    def at(index: Any) -> Any:
        found = []
        for one, length in zip(lists[::-1], lengths[::-1], strict=True):
            index, place = divmod(index, torch.sym_max(length, 1))
            found.append(tables.indexed(one)[place] if (rows := as_series(one)) is None else rows.at(place))
        return tuple(found[::-1])

    return DynamicIterator(tracer, series_of(tracer, math.prod(lengths), at), [])


@stands_for(itertools.chain)
def _chain(tracer: Tracer, original: Any, *iterables: Any) -> Any:
    if not any(map(needs_loop, iterables)) or not all(hasattr(one, "__len__") for one in iterables):
        return NotImplemented
    items: list[Any] = []
    for one in iterables:
        extend(items, one)
    return DynamicIterator(tracer, items, iterables)
