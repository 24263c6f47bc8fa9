"""Follows both answers to a question about a dynamic value.

A region is a stretch of the model's code that the tracer can run again: a statement of a rewritten function, a block of
them, or the whole model. When code asks a question, the innermost region is undone, and traced once for each answer.
Where the two sides cannot be joined at its end, the next trace joins them at the end of a larger region.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import partial
from types import CellType, FrameType
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from popgen._deferred import Deferred
from popgen.errors import PopgenError
from popgen.trace.errors import Fix, Restart, Signal, problem_of
from popgen.trace.flow import stores
from popgen.trace.flow.failures import Failures
from popgen.trace.flow.plan import Key, Plan
from popgen.trace.locations import outwards, place
from popgen.trace.model import records
from popgen.trace.model.journal import Journal
from popgen.trace.places import Scope
from popgen.trace.rewriting.marks import is_rewritten
from popgen.trace.sizes.symbols import Truth
from popgen.trace.tracer import Tracer

if TYPE_CHECKING:
    from popgen.trace.flow import joins, values
else:
    joins = Deferred("trace.flow.joins")
    values = Deferred("trace.flow.values")

WHOLE_MODEL = "the whole model"
# How deep the branches of one region may nest, and how many sides it may have. The sides of a question that could not
# be joined where it was asked each repeat the code that follows it, so they get fewer.
_DEEPEST, _MOST_SIDES, _MOST_LATE_SIDES = 12, 1024, 32
_MOST_RERUNS = 2000
_DEEPEST_RECURSION = 5  # Where the example goes no deeper. Each level may double the graph.


class Region:
    __slots__ = ("answers", "frame", "is_open", "scope", "sides", "site", "start")

    def __init__(self, site: Any, scope: Scope, frame: int) -> None:
        self.site, self.scope, self.is_open = site, scope, True
        self.frame = frame  # The `id` of the frame that runs it. The frame itself would keep its values alive.
        self.start: Start | None = None
        self.answers: tuple[_Answer, ...] = ()  # Those of the sides that this run of it lies in.
        self.sides = [0, 0]  # How many all its runs have had, and how many late ones.


class Start(NamedTuple):
    """All that it takes to run a region again."""

    journal: Journal
    trail: int
    made: int
    facts: dict[Any, bool]


class Fork(Signal):
    """Leaves the code that has asked about `truth`, for the start of the last of `regions`."""

    def __init__(self, flow: Flow, truth: Truth, key: Key, regions: list[Region], is_late: bool) -> None:
        tracer, start = flow.tracer, regions[-1].start
        assert start
        self.truth, self.key, self.regions, self.is_late = truth, key, regions, is_late
        self.origin = tracer.here("branch")
        self.callers = [frame for frame in flow.frames() if not is_rewritten(frame.f_code)]
        self.made = len(tracer.scope.made) - start.made  # How many of its scope's `made` the region has added by now.


class _Answer(NamedTuple):
    """The outcome to give when the code that runs again reaches this condition. `why` explains a check of it."""

    fork: Fork
    holds: bool
    is_checked: bool
    why: str = ""

    @property
    def truth(self) -> Truth:
        return self.fork.truth if self.holds else self.fork.truth.sym_not()


class Flow(Failures):
    def __init__(self, tracer: Tracer, plan: Plan) -> None:
        super().__init__(tracer, plan)
        self.variables: dict[int, tuple[CellType, str]] = {}  # The cells that only rewritten code reads.
        # Truths that no graph can compute, with their refusal.
        self.unknowable: dict[Any, Callable[[], Exception]] = {}
        self.likely: set[Any] = set()  # Truths that are assumed to hold, if one must assume and there is no example.
        self.guesses: dict[int, str] = {}  # By its origin, why a truth without an example had to be assumed.
        self._reruns = 0  # Those inside the outermost subgraph that is open.
        self._regions: list[Region] = []
        self._answers: list[tuple[_Answer, Scope, int]] = []  # Each with its scope, and its place in `made`.
        self._forks: dict[Scope, Fork] = {}
        self._copied: list[tuple[records.Record, Callable[[], NoReturn]]] = []

    def close(self) -> None:
        super().close()
        self.variables.clear()
        self._copied.clear()
        self.signal = None

    # Objects

    def can_reach(self, value: Any) -> bool:
        """Whether the model or one of its variables leads to a value."""
        journal = Journal()
        journal.watch(*(cell for cell, _ in self.variables.values()))
        return id(value) in journal.seen or self.tracer.watcher.is_older(value)

    def note_copied(self, holder: Any, give_up: Callable[[], NoReturn]) -> None:
        """`holder` is a copy of a container, or has one. Since neither sees a change to the other, none may happen."""
        self._copied += [(record, give_up) for record in records.of_container(holder)]

    def finish(self) -> None:
        for record, give_up in self._copied:
            if record.has_changed():
                give_up()
        super().finish()

    # Regions

    def run(self, work: Callable[[], Any], site: Any, roots: Sequence[Any] | None) -> Any:
        """Run a region. `roots` lead to all that it can change, but for globals. Without them it cannot run again."""
        tracer = self.tracer
        region = Region(site, tracer.scope, id(sys._getframe()))
        if roots is None:
            return self._enter(region, work)
        with tracer.watcher.journaling(self.journal(roots)) as journal:
            region.start = Start(journal, len(tracer.trail), len(tracer.scope.made), dict(tracer.scope.facts))
            return self._attempt(region, work)

    def journal(self, roots: Sequence[Any]) -> Journal:
        self.tracer.settle()
        journal = Journal()
        journal.watch(*roots)
        return journal

    def _enter(self, region: Region, work: Callable[[], Any]) -> Any:
        self._regions.append(region)
        try:
            result = work()
        except TypeError as error:
            self.suspect_truths(error)
            raise
        finally:
            self._regions.pop()
            region.is_open = False
            if self.signal and self.signal is not sys.exception():
                raise self.signal
        return result

    def _attempt(self, region: Region, work: Callable[[], Any]) -> Any:
        try:
            return self._enter(region, work)
        except Fork as raised:
            if raised.regions[-1] is not region:
                raise
            fork, self.signal = raised.with_traceback(None), None
        return self._split(region, work, fork)

    # Questions

    def decide_at(self, truth: Truth, site: Any) -> bool:
        """For a question of the tracer's own. `site` tells it from others at the same instruction of the model's."""
        known = self.tracer.guards.known(truth)
        return self.ask(truth, site) if known is None else known

    def ask(self, truth: Truth, site: Any = None) -> bool:
        answer = self.branch_on(truth, site)
        return self.assume(truth, self.key(site)) if answer is None else answer

    def branch_on(self, truth: Truth, site: Any = None) -> bool | None:
        """The answer on the side that is being traced; None where the question cannot be a branch."""
        answer: bool | None = self.tracer.watcher.unwatched(self._branch_on, (truth, site), {})
        return answer

    def _branch_on(self, truth: Truth, site: Any) -> bool | None:
        tracer, plan, key = self.tracer, self.plan, self.key(site)
        if self._answers:
            answer, *where = self._answers[-1]
            is_back = where == [tracer.scope, len(tracer.scope.made)]
            if is_back and answer.fork.key == key and answer.fork.truth.size == truth.size:
                self._answers.pop()
                if answer.is_checked and truth.size not in self.unknowable:
                    self._check(answer.truth, answer.why, answer.why)
                else:
                    tracer.guards.learn(answer.truth)
                return answer.holds
        if tracer.active or key in plan.assumed:
            return None
        self.rewrite_caller()
        self._limit_recursion(key)
        regions = [region for region in self._regions if region.scope is tracer.scope]
        is_late = False
        while regions and (key, regions[-1].site) in plan.skipped:
            is_late = bool(regions.pop())
        if not regions:
            if truth.example is None and key not in plan.survivors and tracer.scope in self._forks:
                outer = self._forks[tracer.scope]
                self._give_up(outer, plan.reasons.get(key, "a branch inside it cannot be joined"))
            return None
        if regions[-1].start is None:
            plan.forking.add(regions[-1].site)
            raise self.send(Restart())
        raise self.send(Fork(self, truth, key, regions, is_late))

    def _limit_recursion(self, key: Key) -> None:
        """This ends the side that goes too deep, so the branch around it becomes an assumption."""
        depth = sum(fork.key[0] == key[0] and len(fork.key) < len(key) for fork in self._forks.values())
        if depth > _DEEPEST_RECURSION and not self.tracer.scope.is_reached:
            raise self.tracer.refuse(
                "this function calls itself as often as a dynamic value says, and a graph cannot call itself.",
                "Write it as a loop.",
                Fix.LOOP,
            )

    def assume(self, truth: Truth, key: Key) -> bool:
        """Answer as the example does, with a check."""
        tracer, reason = self.tracer, self.plan.reasons.get(key)
        holds = self.plan.survivors.get(key) if truth.example is None else bool(truth.example)
        holds = True if holds is None and truth.size in self.likely else holds
        if truth.size in self.unknowable:
            raise self.unknowable[truth.size]()
        if holds is None:
            raise tracer.refuse(
                f"{tracer.guards.subject()} branches on the values of a tensor, which are known only when the graph "
                f"runs{f', and the sides cannot be joined: {reason}' if reason else ''}.",
                "Give both sides one dtype, rank and structure; or use `torch._check`, if the condition always holds.",
                Fix.BRANCH,
            )
        self._check(truth if holds else truth.sym_not(), "", reason or "they differ")
        return holds

    def _check(self, truth: Truth, why: str, reason: str) -> None:
        """With a `reason`, the side that is left out is one that the model can take."""
        self.tracer.guards.assume(truth, why)
        if reason and truth.example is None:
            self.guesses[len(self.tracer.origins) - 1] = reason

    def _give_up(self, fork: Fork, reason: str, outside: FrameType | None = None) -> NoReturn:
        """Have the next trace join at the end of a region that is still running, and encloses the frame `outside`."""
        plan = self.plan
        enclosing = set(map(id, outwards(outside))) if outside else None
        for region in reversed(fork.regions):
            if region.is_open and (enclosing is None or region.frame in enclosing):
                plan.forking |= {region.site} - {WHOLE_MODEL}  # Else a further trace would only find that out.
                break
            plan.skipped.add((fork.key, region.site))
        reader = self.tracer.here()
        is_elsewhere = reader.file and (reader.file, reader.line) != (fork.origin.file, fork.origin.line)
        if not plan.reasons.get(fork.key, "").startswith("`"):  # The first that names a variable says the most.
            plan.reasons[fork.key] = f"{reason}, at {place(reader)}" if is_elsewhere else reason
        if plan.assumes_sizes and fork.truth.example is not None and outside is None:
            plan.assumed.add(fork.key)
        # Where no statement is left, the callers get statements of their own before the whole model is tried.
        if not any(region.is_open and region.site != WHOLE_MODEL for region in fork.regions):
            self.rewrite_users(fork.callers)
        raise self.send(Restart())

    # Sides

    def _split(self, region: Region, work: Callable[[], Any], fork: Fork) -> Any:
        tracer, plan, truth, start = self.tracer, self.plan, fork.truth, region.start
        assert start
        region.sides[fork.is_late] += 2
        if len(region.answers) == _DEEPEST or region.sides[0] > _MOST_SIDES or region.sides[1] > _MOST_LATE_SIDES:
            plan.reasons.setdefault(fork.key, "there would be too many of them")
            plan.assumed.add(fork.key)
            raise self.send(Restart())
        replays = tracer.scope.made[start.made :]
        self._rewind(region, fork)
        limit, origins, sides = values.next_symbol(tracer), len(tracer.origins), {}
        # The side that raises is seldom the example's, and is found first so that the other is traced only once.
        for holds in (not truth.example, bool(truth.example)):
            outcome = self._side(region, work, _Answer(fork, holds, False), replays)
            if isinstance(outcome, BaseException):
                self._require_avoidable(fork, holds, outcome)
                why = f"the other side is refused: {problem_of(outcome)}" if isinstance(outcome, PopgenError) else ""
                return self._only(region, work, _Answer(fork, not holds, True, why), replays)
            sides[holds] = outcome
        may_not_select = truth.size in self.unknowable or (plan.assumes_sizes and truth.example is not None)
        plan.has_branched_on_size |= truth.example is not None
        give_up = partial(self._give_up, fork)
        joiner = joins.Joiner(tracer, truth, (sides[True], sides[False]), start.journal, limit, give_up, may_not_select)
        has_nodes = len(tracer.origins) > origins
        return joiner.join(fork.origin, has_nodes, keeps_stores=region.site != WHOLE_MODEL)

    def _rewind(self, region: Region, fork: Fork) -> dict[records.Record, Any]:
        tracer, start = self.tracer, region.start
        assert start
        tracer.unsettled.clear()
        tracer.trail.rewind(start.trail)
        region.scope.facts = dict(start.facts)
        states = stores.restore(start.journal)
        if any(record.has_changed() for record in states):
            self._give_up(fork, "it takes items from an iterator that was made before it")
        return states

    def _side(self, region: Region, work: Callable[[], Any], answer: _Answer, replays: list[Any]) -> Any:
        """Trace one side, and undo it. Returns it as a `joins.Side`, or the error that ended it."""
        tracer, truth = self.tracer, answer.fork.truth
        self.count_rerun()
        side = joins.Side(tracer.scope.inner(is_reached=truth.example == answer.holds))
        side.scope.replayed.extend(replays)
        self._forks[side.scope] = answer.fork
        # The sides of a question that no graph can ask must be equal, and the builder shares equal nodes.
        has_graph = truth.size not in self.unknowable
        if has_graph:
            tracer.backend.open_graph()
        try:
            with self.attempting() as attempt, tracer.inside(side.scope):
                length = len(tracer.trail)
                side.result = self._again(region, work, answer)
                tracer.settle()
                side.trail = tracer.trail.rewind(length)
        finally:
            side.graph = tracer.backend.close_graph([]) if has_graph else None
            del self._forks[side.scope]
        side.states = self._rewind(region, answer.fork)
        if attempt.has_changed_mode and not attempt.error and region.site != WHOLE_MODEL:
            self._give_up(answer.fork, "one side changes the gradient mode or the default dtype")
        return attempt.error or side

    def _require_avoidable(self, fork: Fork, holds: bool, error: BaseException) -> None:
        """A side has ended in an error. Go on if a check can keep every run away from that side."""
        tracer, truth = self.tracer, fork.truth
        is_examples = truth.example == holds
        if isinstance(error, PopgenError):
            if is_examples or (truth.example is None and (holds or truth.size not in self.likely)):
                raise self.resume(error)
        elif frame := self.catching_frame(type(error)):
            self.plan.survivors[fork.key] = not holds
            self._give_up(fork, f"one side raises {type(error).__name__}, which the model catches", frame)
        elif is_examples and tracer.scope.is_reached:
            raise error

    def _only(self, region: Region, work: Callable[[], Any], answer: _Answer, replays: list[Any]) -> Any:
        """Trace the one side that a run can take."""
        scope = self.tracer.scope
        del scope.made[len(scope.made) - len(replays) :]
        scope.replayed.extendleft(reversed(replays))
        return self._again(region, work, answer)

    def _again(self, region: Region, work: Callable[[], Any], answer: _Answer) -> Any:
        tracer, scope, answers = self.tracer, self.tracer.scope, (*region.answers, answer)
        assert region.start
        start = Start(region.start.journal, len(tracer.trail), len(scope.made), dict(scope.facts))
        again, count = Region(region.site, scope, region.frame), len(self._answers)
        again.start, again.answers, again.sides = start, answers, region.sides
        self._answers += [(one, scope, start.made + one.fork.made) for one in reversed(answers)]
        try:
            result = self._attempt(again, work)
        finally:
            is_answered = len(self._answers) == count
            del self._answers[count:]
        if not is_answered:
            raise tracer.refuse(
                "this acted otherwise when popgen ran it again to follow the other side of a branch.",
                "It depends on state that popgen cannot see, such as a clock or a file. Pass that in as an argument.",
                Fix.STATE,
            )
        for one in answers:
            tracer.guards.learn(one.truth)
        return result

    def count_rerun(self) -> None:
        """A side or a loop body is about to be traced. Nested ones multiply, so their number has a limit."""
        self._reruns = 0 if self.tracer.scope is self.tracer.main else self._reruns + 1
        self.plan.reruns += 1
        if self._reruns > _MOST_RERUNS:
            raise self.tracer.refuse(
                f"the branches and loops around this would have to be traced more than {_MOST_RERUNS} times.",
                "Nest fewer of them, or compute the inner ones with tensor operators.",
                Fix.LOOP,
            )
