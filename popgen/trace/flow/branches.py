"""Follows both answers to a question about a dynamic value.

When code asks a question, the innermost region is undone, and traced once for each answer. Where the two sides
cannot be joined at its end, the next trace joins them at the end of a larger region.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from itertools import takewhile
from types import CellType, FrameType
from typing import Any, NoReturn

from popgen.ir.sizes import Size, Sym
from popgen.trace.errors import Fix, Restart
from popgen.trace.flow import copies, lookahead, sides
from popgen.trace.flow.failures import Failures
from popgen.trace.flow.plan import Key, Plan
from popgen.trace.flow.regions import WHOLE_MODEL, Answer, Fork, Region, Start
from popgen.trace.locations import POPGEN, outwards, owner, place
from popgen.trace.model.journal import Journal
from popgen.trace.places import Scope
from popgen.trace.sizes.symbols import Truth
from popgen.trace.tracer import Tracer

_MOST_RERUNS = 2000
_DEEPEST_RECURSION = 5  # Where the example goes no deeper. Each level may double the graph.


class Flow(Failures):
    def __init__(self, tracer: Tracer, plan: Plan) -> None:
        super().__init__(tracer, plan)
        self.variables: dict[int, tuple[CellType, str]] = {}  # The cells that only rewritten code reads.
        # Truths that no graph can compute, with their refusal.
        self.unknowable: dict[Any, Callable[[], Exception]] = {}
        self.likely: set[Any] = set()  # Truths that are assumed to hold, if one must assume and there is no example.
        self.guesses: dict[int, str] = {}  # By its origin, why a truth without an example had to be assumed.
        self.forks: dict[Scope, Fork] = {}  # The question behind each side that is being traced.
        self.raising: set[Key] = set()  # Questions whose example side has raised an error with no handler in sight.
        self.rounds = 0  # How many rounds of dynamic loops are being traced, one inside the other.
        self.choices: list[tuple[Key, Truth, type]] = []  # The branches that have joined two constants into one number.
        self._reruns = 0  # Those inside the outermost subgraph that is open.
        self._regions: list[Region] = []
        self._answers: list[tuple[Answer, Scope, int]] = []  # Each with its scope, and its place in `made`.
        self._copies: copies.Copies | None = None

    def close(self) -> None:
        super().close()
        self.variables.clear()
        self.choices.clear()
        self._copies = None
        self.signal = None

    # Objects

    @property
    def copies(self) -> copies.Copies:
        self._copies = self._copies or copies.Copies()
        return self._copies

    def can_reach(self, value: Any) -> bool:
        """Whether the model or one of its variables leads to a value."""
        journal = Journal()
        journal.watch(*(cell for cell, _ in self.variables.values()))
        return id(value) in journal.seen or self.tracer.watcher.is_older(value)

    def finish(self) -> None:
        if self.raising - self.plan.assumed:  # Python itself has caught it, as `for` and `hasattr` do.
            self.plan.assumed |= self.raising
            raise self.send(Restart())
        if self._copies:
            self._copies.require_unchanged()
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
        self.tracer.watcher.unwatched(journal.watch, *roots)
        self.tracer.watcher.unwatched(journal.watch_pytorch)
        return journal

    def _enter(self, region: Region, work: Callable[[], Any]) -> Any:
        self._regions.append(region)
        try:
            result = work()
        except TypeError as error:
            self.suspect_numbers(error)
            self.restart_if_wanted()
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
        return sides.Split(self.tracer, region, work, fork).trace()

    # Questions

    @property
    def awaits_question(self) -> bool:
        """Whether code that runs again has not yet asked the question that it is run for."""
        return bool(self._answers)

    def moot_answer(self, frame: FrameType, is_bool: bool) -> bool | None:
        """An answer for the test at which `frame` stands, if either would lead to the same."""
        if owner(frame.f_code.co_filename) == POPGEN:
            return None
        return self.tracer.watcher.unwatched(lookahead.moot_answer, frame, is_bool)

    def decide_at(self, truth: Truth, site: Any) -> bool:
        """For a question of the tracer's own. `site` tells it from others at the same instruction of the model's."""
        known = self.tracer.guards.known(truth)
        return self.ask(truth, site) if known is None else known

    def ask(self, truth: Truth, site: Any = None) -> bool:
        answer = self.branch_on(truth, site)
        return self.assume(truth, self.key(site)) if answer is None else answer

    def branch_on(self, truth: Truth, site: Any = None) -> bool | None:
        """The answer on the side that is being traced; None where the question cannot be a branch."""
        return self.tracer.watcher.unwatched(self._branch_on, truth, site)

    def _branch_on(self, truth: Truth, site: Any) -> bool | None:
        tracer, plan, key = self.tracer, self.plan, self.key(site)
        if self._answers:
            answer, *where = self._answers[-1]
            is_back = where == [tracer.scope, len(tracer.scope.made)]
            if is_back and answer.fork.key == key and answer.fork.truth.size == truth.size:
                self._answers.pop()
                for region in takewhile(lambda region: answer not in region.answers, reversed(self._regions)):
                    region.is_spent = True
                if answer.is_checked and truth.size not in self.unknowable:
                    self._check(answer.truth, answer.why, answer.why)
                else:
                    tracer.guards.learn(answer.truth)
                return answer.holds
        if tracer.active:
            return None
        if key in plan.assumed:
            self._try_copies(key, truth)
            return None
        self.rewrite_caller()
        self._limit_recursion(key)
        regions = [region for region in self._regions if region.scope is tracer.scope]
        is_late = False
        while regions and (regions[-1].is_spent or (key, regions[-1].site) in plan.skipped):
            is_late = bool(regions.pop())
        if not regions:
            self._try_copies(key, truth)
            if truth.example is None and key not in plan.survivors and tracer.scope in self.forks:
                outer = self.forks[tracer.scope]
                self.give_up(outer, plan.reasons.get(key, "a branch inside it cannot be joined"))
            return None
        if regions[-1].start is None:
            plan.forking.add(regions[-1].site)
            raise self.send(Restart())
        raise self.send(Fork(tracer, truth, key, regions, is_late))

    def _try_copies(self, key: Key, truth: Truth) -> None:
        """The sides cannot stay apart. If an older container kept them from a join, start again with a copy of it."""
        plan = self.plan
        if key in plan.sharing and key not in plan.copying and not (plan.assumes_sizes and truth.example is not None):
            plan.copying.add(key)
            self._start_afresh(key)

    def try_optional_variables(self, key: Key) -> None:
        """A loop, or a branch in one, has failed. If it had to carry a variable that may have no value, start again."""
        plan = self.plan
        if wanted := (plan.partial & plan.missed) - plan.optional:
            plan.optional |= wanted
            plan.attempts.pop(key, None)
            self._start_afresh(key)

    def _start_afresh(self, key: Key) -> NoReturn:
        self.plan.assumed.discard(key)
        self.plan.skipped -= {pair for pair in self.plan.skipped if pair[0] == key}
        raise self.send(Restart())

    def want_constants(self, nodes: Sequence[Any]) -> None:
        """Code needs these numbers as constants. If a branch may have chosen one, start again and join it later."""
        for key, truth, kind in reversed(self.choices):
            sizes = (size for node in nodes for size in node.sizes)
            is_cause = kind is float and any(node.is_float() and not node.ratio for node in nodes)
            if key not in self.plan.constant and (is_cause or any(_is_built_on(size, truth.size) for size in sizes)):
                self.plan.constant.add(key)
                raise self.send(Restart())

    def _limit_recursion(self, key: Key) -> None:
        """This ends the side that goes too deep, so the branch around it becomes an assumption."""
        depth = sum(fork.key[0] == key[0] and len(fork.key) < len(key) for fork in self.forks.values())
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
            if self.rounds:
                self.try_optional_variables(key)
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

    def give_up(self, fork: Fork, reason: str, outside: FrameType | None = None) -> NoReturn:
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

    def again(self, region: Region, work: Callable[[], Any], answer: Answer) -> Any:
        """Run a region once more, with one more of its questions answered."""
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


def _is_built_on(size: Size, part: Size) -> bool:
    return (
        isinstance(size, Sym) and isinstance(part, Sym) and {*part.table.atoms_in(part)} <= {*size.table.atoms_in(size)}
    )
