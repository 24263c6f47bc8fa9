"""Traces a region once for each answer to a question, and keeps both sides or the one that a run can take."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from popgen.errors import PopgenError
from popgen.trace.errors import Restart, problem_of
from popgen.trace.flow import stores, values
from popgen.trace.flow.joins import Joiner, Side
from popgen.trace.flow.regions import WHOLE_MODEL, Answer, Fork, Region
from popgen.trace.model.records import Record
from popgen.trace.tracer import Tracer

# How deep the branches of one region may nest, and how many sides it may have. The sides of a question that could not
# be joined where it was asked each repeat the code that follows it, so they get fewer.
_DEEPEST, _MOST_SIDES, _MOST_LATE_SIDES = 12, 1024, 32


class Split:
    """`work` runs `region`, and has been left at the question `fork`."""

    def __init__(self, tracer: Tracer, region: Region, work: Callable[[], Any], fork: Fork) -> None:
        assert region.start
        self._tracer, self._flow, self._region, self._work, self._fork = tracer, tracer.flow, region, work, fork
        self._start = region.start
        self._replays = tracer.scope.made[region.start.made :]

    def trace(self) -> Any:
        """The result of the region."""
        tracer, region, fork = self._tracer, self._region, self._fork
        flow, plan, truth = self._flow, self._flow.plan, fork.truth
        region.sides[fork.is_late] += 2
        most = max(_MOST_SIDES >> plan.overflows, _MOST_LATE_SIDES)
        if len(region.answers) == _DEEPEST or region.sides[0] > most or region.sides[1] > _MOST_LATE_SIDES:
            if flow.awaits_question and not plan.replays_calls:
                plan.replays_calls = True
                raise flow.send(Restart())
            plan.overflows += region.sides[0] > most
            plan.reasons.setdefault(fork.key, "there would be too many of them")
            plan.assumed.add(fork.key)
            raise flow.send(Restart())
        self._rewind()
        limit, origins, sides = values.next_symbol(tracer), len(tracer.origins), {}
        # The side that raises is seldom the example's, and is found first so that the other is traced only once.
        for holds in (not truth.example, bool(truth.example)):
            outcome = self._side(holds)
            if isinstance(outcome, BaseException):
                self._require_avoidable(holds, outcome)
                why = f"the other side is refused: {problem_of(outcome)}" if isinstance(outcome, PopgenError) else ""
                return self._only(Answer(fork, not holds, True, why))
            sides[holds] = outcome
        may_not_select = truth.size in flow.unknowable or (plan.assumes_sizes and truth.example is not None)
        plan.has_branched_on_size |= truth.example is not None
        give_up = partial(flow.give_up, fork)
        joiner = Joiner(tracer, fork, (sides[True], sides[False]), self._start.journal, limit, give_up, may_not_select)
        has_nodes = len(tracer.origins) > origins
        return tracer.watcher.unwatched(joiner.join, fork.origin, has_nodes, region.site != WHOLE_MODEL)

    def _rewind(self) -> dict[Record, Any]:
        tracer, start = self._tracer, self._start
        tracer.unsettled.clear()
        tracer.trail.rewind(start.trail)
        self._region.scope.facts = dict(start.facts)
        states = tracer.watcher.unwatched(stores.restore, start.journal)
        if any(record.has_changed() for record in states):
            self._flow.give_up(self._fork, "it takes items from an iterator that was made before it")
        return states

    def _side(self, holds: bool) -> Side | BaseException:
        """Trace one side, and undo it. Returns it, or the error that ended it."""
        tracer, flow, fork = self._tracer, self._flow, self._fork
        flow.count_rerun()
        side = Side(tracer.scope.inner(is_reached=fork.truth.example == holds))
        side.scope.replayed.extend(self._replays)
        flow.forks[side.scope] = fork
        # The sides of a question that no graph can ask must be equal, and the builder shares equal nodes.
        has_graph = fork.truth.size not in flow.unknowable
        if has_graph:
            tracer.backend.open_graph()
        try:
            with flow.attempting() as attempt, tracer.inside(side.scope):
                length = len(tracer.trail)
                side.result = flow.again(self._region, self._work, Answer(fork, holds, False))
                tracer.settle()
                side.trail = tracer.trail.rewind(length)
        finally:
            side.graph = tracer.backend.close_graph([]) if has_graph else None
            del flow.forks[side.scope]
        side.states = self._rewind()
        if attempt.has_changed_mode and not attempt.error and self._region.site != WHOLE_MODEL:
            flow.give_up(fork, "one side changes the gradient mode, autocast or the default dtype")
        return attempt.error or side

    def _require_avoidable(self, holds: bool, error: BaseException) -> None:
        """A side has ended in an error. Go on if a check can keep every run away from that side."""
        flow, fork, truth = self._flow, self._fork, self._fork.truth
        is_examples = truth.example == holds
        if isinstance(error, PopgenError):
            if is_examples or (truth.example is None and (holds or truth.size not in flow.likely)):
                raise flow.resume(error)
        elif frame := flow.catching_frame(type(error)):
            flow.plan.survivors[fork.key] = not holds
            flow.give_up(fork, f"one side raises {type(error).__name__}, which the model catches", frame)
        elif is_examples and self._tracer.scope.is_reached:
            flow.raising.add(fork.key)
            raise error

    def _only(self, answer: Answer) -> Any:
        """Trace the one side that a run can take."""
        scope = self._tracer.scope
        del scope.made[len(scope.made) - len(self._replays) :]
        scope.replayed.extendleft(reversed(self._replays))
        return self._flow.again(self._region, self._work, answer)
