"""One call of a rewritten function: runs its statements, and keeps the flags that `return` and `break` set."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable, Sized
from functools import cache, partial
from types import CellType, GeneratorType
from typing import Any

from popgen.trace.errors import Signal
from popgen.trace.flow.iterators import DynamicIterator, Mapped
from popgen.trace.flow.packing import Packed
from popgen.trace.flow.series import as_series, segments
from popgen.trace.flow.unjoined import loaded
from popgen.trace.flow.values import UNSET
from popgen.trace.locations import USER, owner
from popgen.trace.python.rounds import Rounds
from popgen.trace.python.truths import branch, negated, region, truth_of
from popgen.trace.sizes.numbers import is_dynamic
from popgen.trace.tracer import thread

ACTS_FOR_THE_MODEL = True

Thunk = Callable[[], Any]
_FEW_ROUNDS = 8  # With more rounds than this left, a `range` that a run may leave early becomes a `Loop`.
_MANY_ROUNDS = 64
_ENDLESS = 10_000


class Activation:
    def __init__(self, *cells: CellType) -> None:
        """`cells` are variables of the tracer's own code, to which no function of the model's leads."""
        self._result = CellType(UNSET)
        self._returning, self._breaking, self._continuing = self._flags = [CellType(False) for _ in range(3)]
        self._state = [self._result, *self._flags, *cells]
        if tracer := thread.tracer:
            tracer.flow.variables[id(self._result)] = self._result, "the result"

    def own(self, variables: Any) -> Activation:
        if tracer := thread.tracer:
            for cell, name in zip(variables.__closure__ or (), variables.__code__.co_freevars, strict=True):
                tracer.flow.variables[id(cell)] = cell, name
        return self

    # Statements

    def run(self, *statements: Any) -> Any:
        self.block(*statements)
        return self.result()

    def result(self) -> Any:
        return loaded(self._result.cell_contents)

    def block(self, *statements: Any) -> None:
        def each() -> None:
            for statement in statements:
                region(statement, id(statement.__code__), (statement,), self._state)

        if len(statements) == 1:
            each()
        else:
            region(each, (id(statements[0].__code__), "block"), statements, self._state)

    def branch(self, test: Any, then: Thunk | None, otherwise: Thunk | None) -> None:
        # It shares its site with the statement that it is, since a larger region would be the same code.
        site = id(sys._getframe(1).f_code)
        branch(test, _discarding(then), _discarding(otherwise), site, (then, otherwise), self._state)

    def unless_leaving(self, rest: Thunk, site: Any = None, thunks: tuple[Any, ...] = ()) -> None:
        def staying() -> None:
            for flag in self._flags:
                flag.cell_contents = False
            rest()

        site = site or id(sys._getframe(1).f_code)
        branch(self._any(self._flags), _discarding(None), staying, site, (rest, *thunks), self._state)

    def leave(self, result: Any) -> None:
        self._result.cell_contents, self._returning.cell_contents = result, True

    def stop(self) -> None:
        self._breaking.cell_contents = True

    def skip(self) -> None:
        self._continuing.cell_contents = True

    def handle(self) -> None:
        """An `except` clause begins. The error has overtaken any `return`."""
        if isinstance(sys.exception(), Signal):
            raise
        for flag in self._flags:
            flag.cell_contents = False

    def finish(self, statements: Thunk) -> None:
        """A `finally` clause, which runs whatever the flags say."""
        saved = [flag.cell_contents for flag in self._flags]
        for flag in self._flags:
            flag.cell_contents = False
        statements()
        for flag, value in zip(self._flags, saved, strict=True):
            flag.cell_contents = value

    @staticmethod
    def _any(flags: list[CellType]) -> Any:
        found: Any = False
        for flag in flags:
            found = truth_of(found | flag.cell_contents)
        return found

    # Loops

    def _goes_on(self) -> Any:
        return negated(self._any([self._returning, self._breaking]))

    def _round(self, body: Callable[..., Any], *item: Any) -> None:
        self._returning.cell_contents = self._breaking.cell_contents = False  # No earlier round has left the loop.
        body(*item)
        self._continuing.cell_contents = False

    def _end(self, otherwise: Thunk | None) -> None:
        is_complete, self._breaking.cell_contents = self._goes_on(), False
        if otherwise:
            branch(
                is_complete,
                _discarding(otherwise),
                _discarding(None),
                id(otherwise.__code__),
                (otherwise,),
                self._state,
            )

    def loop(self, items: Any, body: Any, otherwise: Thunk | None) -> None:
        if type(items) is Mapped:
            return self.loop(items.rows, self._taking(items.function, body), otherwise)
        rows = as_series(items)
        iterator = iter(items) if rows is None else DynamicIterator(rows.tracer, rows.as_list(), [items])
        if type(iterator) is DynamicIterator and (rows := iterator.take()) is not None:
            run = rows.packed() if len(segments(rows)) > 1 else segments(rows)[0]
            at = run.at
            if isinstance(run, Packed) and run.layout.filler:  # To take an item is a branch, which needs a region.
                at, body = (lambda index: index), self._taking(at, body)
            self._count(rows.length(), at, body, iterator.require_unchanged)
        else:
            self._unroll(items, iterator, body)
        return self._end(otherwise)

    def _taking(self, function: Callable[[Any], Any], body: Any) -> Any:
        """A body that begins by passing its item through `function`."""

        def round_of(item: Any) -> None:
            def statement() -> None:
                body(function(item))

            self.block(statement)

        return round_of

    def _unroll(self, items: Any, iterator: Any, body: Any) -> None:
        site = id(body.__code__), "round"
        is_shared = cache(lambda: not isinstance(items, Sized) and _is_shared(iterator))
        for done in itertools.count():
            going = self._goes_on()
            if is_dynamic(going):
                if not is_shared() and (rest := _rest_of_range(items, done)):
                    return self._count(*rest, body, lambda: None)
                # What a later round takes from such an iterator, a run that has left the loop must not have taken.
                if done > _ENDLESS or is_shared():
                    going = bool(going)
            if going is False or (item := next(iterator, UNSET)) is UNSET:
                return None
            self.unless_leaving(partial(self._round, body, item), site, (body,))

    def _count(self, count: Any, at: Callable[[Any], Any], body: Any, check: Thunk) -> None:
        """A loop over `count` items, or if that is None over all whole numbers. `check` follows each round."""

        def step(index: Any) -> Any:
            assert thread.tracer
            with thread.tracer.flow.uncaught():  # The item is there.
                item = at(index)
            self._round(body, item)
            check()
            return self._goes_on()

        Rounds(count, step, (body,), [*self._state, at]).trace(self._goes_on())

    def repeat(self, test: Any, body: Any, otherwise: Thunk | None) -> None:
        def goes_on() -> Any:
            return branch(
                self._goes_on(), lambda: truth_of(test()), lambda: False, id(test.__code__), (test,), self._state
            )

        def step(index: Any) -> Any:
            self._round(body)
            return goes_on()

        for done in itertools.count():
            # On a side that no run takes, a loop need never end.
            is_long = done > _MANY_ROUNDS and thread.tracer and not thread.tracer.scope.is_reached
            if (going := goes_on()) is not True or is_long:
                break
            self._round(body)
        if going is not False:
            Rounds(None, step, (test, body), self._state).trace(going)
        self._end(otherwise)


def _discarding(thunk: Thunk | None) -> Thunk:
    def run() -> None:
        if thunk:
            thunk()

    return run


def _rest_of_range(items: Any, done: int) -> tuple[Any, Callable[[Any], Any]] | None:
    """The count and the items that are left of a long `range` or an `itertools.count`."""
    if type(items) is range and len(rest := items[done:]) > _FEW_ROUNDS:
        return len(rest), lambda index: rest.start + index * rest.step
    if type(items) is itertools.count:
        first, second = next(items), next(items)
        return None, lambda index: first + index * (second - first)
    return None


def _is_shared(iterator: Any) -> bool:
    """Whether other code could notice that an item was taken from an iterator."""
    assert thread.tracer
    if thread.tracer.flow.can_reach(iterator):
        return True
    if isinstance(iterator, GeneratorType):
        return owner(iterator.gi_code.co_filename) == USER
    if type(iterator) in (enumerate, zip):
        return any(_is_shared(inner) for inner in iterator.__reduce__()[1] if hasattr(inner, "__next__"))
    return type(iterator) is not itertools.count and not hasattr(iterator, "__length_hint__")
