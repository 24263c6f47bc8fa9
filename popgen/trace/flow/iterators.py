"""Iterators over sequences of dynamic length, which give each item once, as Python's own do."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from popgen.trace.errors import Fix
from popgen.trace.flow.series import Series, Takeable, as_series, segments
from popgen.trace.tracer import Tracer

ACTS_FOR_THE_MODEL = True


class DynamicIterator(Takeable):
    """`iter`, `zip` or their kin, of a series. `sources` are the sequences that it reads, which must not change."""

    def __init__(self, tracer: Tracer, items: Any, sources: Iterable[Any]) -> None:
        self.tracer, self._items, self._steps = tracer, items, 0
        read = (source.lists if type(source) is DynamicIterator else [source] for source in sources)
        self.lists: list[Any] = [one for some in read for one in some if isinstance(one, list)]
        self._held = list(map(segments, self.lists))

    def require_unchanged(self) -> None:
        for items, held in zip(self.lists, self._held, strict=True):
            if list(map(id, segments(items))) != list(map(id, held)):
                raise self.tracer.refuse("this changes a list while it iterates over it.", "Use a copy.", Fix.LOOP)

    def rest(self) -> Any:
        if self._items is None:
            problem = "this goes on with an iterator of dynamic length that earlier code has taken items from."
            raise self.tracer.refuse(problem, "Make a list of it, and take slices of that.", Fix.LOOP)
        self.require_unchanged()
        return self._items

    def take(self) -> Series | None:
        items = as_series(self.rest())
        if items is not None:
            self._items, self._steps = None, self._steps + 1
        return items

    def step(self) -> Any:
        """`next`, which leaves the number of the other items dynamic."""
        items = self.rest()
        if not items:
            raise StopIteration
        first, self._items = (items.popleft(), items) if type(items) is deque else (items[0], items[1:])
        self._steps += 1
        return first

    def __iter__(self) -> DynamicIterator:
        return self

    def __next__(self) -> Any:
        """Code that asks this way goes on until the items run out, so their number must be fixed."""
        if type(self._items) is not deque:
            self._items = deque(self.rest())
        return self.step()

    def __reduce__(self) -> Any:
        """How far it has come, which is how a journal reads an iterator."""
        return iter, (self._steps,)


class Mapped(Takeable):
    """`map(function, rows)`, which calls `function` once for each item, and only as the item is asked for.

    `collect` runs a loop over this iterator, and returns the list of its items.
    """

    def __init__(self, function: Callable[[Any], Any], rows: DynamicIterator, collect: Callable[[Any], Any]) -> None:
        self.function, self.rows, self._collect = function, rows, collect

    def take(self) -> Series | None:
        items = self._collect(self)
        self.function, self.rows = (lambda item: item), DynamicIterator(self.rows.tracer, items, [])
        return self.rows.take()

    def __iter__(self) -> Mapped:
        return self

    def __next__(self) -> Any:
        return self.function(next(self.rows))

    def __reduce__(self) -> Any:
        return iter, (self.rows, self.function)
