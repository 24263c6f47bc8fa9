"""Tries one way after another to put a loop into the graph: whole, after some rounds on their own, or unrolled."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from popgen.errors import PopgenError
from popgen.trace.errors import Fix, PinError, Restart, problem_of
from popgen.trace.flow.loops import Loop
from popgen.trace.locations import place
from popgen.trace.python.truths import branch, truth_of
from popgen.trace.sizes.numbers import is_dynamic
from popgen.trace.tracer import Tracer, thread

Thunk = Callable[[], Any]
_MOST_PEELED = 2  # Rounds that are traced on their own, for variables that start as None or as a plain 0.
_ENDLESS = 10_000
_MOST_UNROLLED = 64  # Rounds of a loop whose count is dynamic but bounded, where no `Loop` can hold it.


class Rounds:
    """`step` runs the round with a given number, and returns whether to go on. A `count` of None sets no limit."""

    def __init__(self, count: Any, step: Callable[[Any], Any], thunks: tuple[Any, ...], state: list[Any]) -> None:
        assert thread.tracer
        self._tracer: Tracer = thread.tracer
        self._count, self._step, self._thunks, self._state = count, step, thunks, state
        self._key, self._origin = self._tracer.flow.key("loop"), self._tracer.here()
        self._site = id(thunks[-1].__code__), "round"

    def trace(self, going: Any) -> None:
        failed = self._tracer.flow.plan.attempts.get(self._key, 0)
        if failed <= _MOST_PEELED:
            self._peel(0, failed, going)
        else:
            self._unroll(going)

    def _run(self, index: Any) -> Any:
        self._tracer.flow.rounds += 1
        try:
            return self._step(index)
        finally:
            self._tracer.flow.rounds -= 1

    def _give_up(self, reason: str, is_final: bool = False) -> NoReturn:
        plan, reader = self._tracer.flow.plan, self._tracer.here()
        is_elsewhere = reader.file and reader[2:4] != self._origin[2:4]
        plan.reasons[self._key] = f"{reason}, at {place(reader)}" if is_elsewhere else reason
        plan.attempts[self._key] = _MOST_PEELED + 1 if is_final else plan.attempts.get(self._key, 0) + 1
        raise self._tracer.flow.send(Restart())

    def _if_round(self, index: int, going: Any, work: Thunk, otherwise: Thunk) -> Any:
        has_round = truth_of(going if self._count is None else going & (index < self._count))
        if is_dynamic(has_round):
            self._tracer.flow.likely.add(has_round.node.size)
        return branch(has_round, work, otherwise, (*self._site, index), self._thunks, self._state)

    def _peel(self, index: int, peeled: int, going: Any) -> None:
        if index < peeled:
            self._if_round(index, going, lambda: self._peel(index + 1, peeled, self._run(index)), lambda: None)
        elif going is not False:
            self._loop(index, going)

    def _loop(self, start: int, going: Any) -> None:
        tracer, flow = self._tracer, self._tracer.flow
        count = None if self._count is None else self._count - start
        roots = [*self._state, *(cell for thunk in self._thunks for cell in thunk.__closure__ or ())]
        loop = Loop(
            tracer, count, going, lambda index: self._run(index + start), roots, self._give_up, self._key, start > 0
        )
        with flow.attempting() as attempt:
            loop.trace()
        if isinstance(attempt.error, PopgenError):
            has_example = self._count is None and is_dynamic(going) and going.node.example is not None
            if self._bound() is None and not has_example:
                raise flow.resume(attempt.error)
            self._give_up(problem_of(attempt.error), is_final=True)
        if attempt.error:
            # Each round raises, unless the first one acts otherwise.
            self._give_up(f"a round raises {type(attempt.error).__name__}: {attempt.error}")

    def _bound(self) -> int | None:
        if is_dynamic(self._count):
            high: int = self._count.node.size.high
            return high if high <= _MOST_UNROLLED else None
        return self._count  # type: ignore[no-any-return]

    def _unroll(self, going: Any) -> None:
        tracer, bound = self._tracer, self._bound()
        if bound is not None:
            for index in range(bound):
                going = self._if_round(index, going, partial(self._run, index), lambda: False)
            return
        tracer.flow.try_optional_variables(self._key)
        # A condition on sizes alone can still be assumed to hold as often as it does in the example.
        for index in range(_ENDLESS) if self._count is None else ():
            if is_dynamic(going) and going.node.example is None:
                break
            if not (tracer.flow.assume(going.node, self._key) if is_dynamic(going) else going):
                return
            going = truth_of(self._run(index))
        names = tracer.guards.names(self._count.node.size) if is_dynamic(self._count) else []
        fixing = f"; or take {' and '.join(f'`{name}`' for name in names)} out of dynamic_shapes" if names else ""
        error = tracer.refuse(
            f"this loop cannot go into the graph: {tracer.flow.plan.reasons[self._key]}.",
            f"Keep one dtype, rank and structure for each variable from round to round{fixing}.",
            Fix.LOOP,
            PinError,
        )
        error.sizes = tuple(names)
        raise error
