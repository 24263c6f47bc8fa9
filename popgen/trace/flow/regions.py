"""A stretch of the model's code that the tracer can run again, and the questions that are asked in it.

A region is a statement of a rewritten function, a block of them, or the whole model.
"""

from __future__ import annotations

from typing import Any

from popgen._fields import Fields
from popgen.trace.errors import Signal
from popgen.trace.flow.plan import Key
from popgen.trace.model.journal import Journal
from popgen.trace.places import Scope
from popgen.trace.rewriting.marks import is_rewritten
from popgen.trace.sizes.symbols import Truth
from popgen.trace.tracer import Tracer

WHOLE_MODEL = "the whole model"


class Region:
    __slots__ = ("answers", "frame", "is_open", "is_spent", "scope", "sides", "site", "start")

    def __init__(self, site: Any, scope: Scope, frame: int) -> None:
        self.site, self.scope, self.is_open = site, scope, True
        self.frame = frame  # The `id` of the frame that runs it. The frame itself would keep its values alive.
        self.start: Start | None = None
        self.answers: tuple[Answer, ...] = ()  # Those of the sides that this run of it lies in.
        self.is_spent = False  # It has taken an answer of a region around it, so it cannot run again without that one.
        self.sides = [0, 0]  # How many all its runs have had, and how many late ones.


class Start(Fields):
    """All that it takes to run a region again."""

    journal: Journal
    trail: int
    made: int
    facts: dict[Any, bool]


class Fork(Signal):
    """Leaves the code that has asked about `truth`, for the start of the last of `regions`."""

    def __init__(self, tracer: Tracer, truth: Truth, key: Key, regions: list[Region], is_late: bool) -> None:
        start = regions[-1].start
        assert start
        self.truth, self.key, self.regions, self.is_late = truth, key, regions, is_late
        self.origin = tracer.here("branch")
        self.callers = [frame for frame in tracer.flow.frames() if not is_rewritten(frame.f_code)]
        self.made = len(tracer.scope.made) - start.made  # How many of its scope's `made` the region has added by now.


class Answer(Fields):
    """The outcome to give when the code that runs again reaches this condition. `why` explains a check of it."""

    fork: Fork
    holds: bool
    is_checked: bool
    why: str = ""

    @property
    def truth(self) -> Truth:
        return self.fork.truth if self.holds else self.fork.truth.sym_not()
