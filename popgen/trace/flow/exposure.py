"""Decides which of the model's functions must be rewritten, and which of them would catch an error."""

from __future__ import annotations

import dis
import sys
import weakref
from collections.abc import Iterable, Iterator
from types import CodeType, FrameType
from typing import Any

import torch

from popgen.trace.errors import Fix, Restart, Signal
from popgen.trace.flow import handlers
from popgen.trace.flow.disguises import Disguises
from popgen.trace.flow.plan import Key, Plan
from popgen.trace.locations import POPGEN, USER, acts_for_the_model, calls_for_the_model, is_pytorchs, owner, stack
from popgen.trace.rewriting.functions import is_rewritten
from popgen.trace.tracer import Tracer

_LOAD_CONST, _IS_OP = dis.opmap["LOAD_CONST"], dis.opmap["IS_OP"]
_REPORTING = ("torch", "logging", "warnings", "traceback", "pprint")


class Exposure:
    """Most stand-ins notice what plain Python would do wrong with them, and have the function rewritten then.

    Some cannot: a dynamic truth in `is True`, a string with a dynamic number, a table with a dynamic key. While one of
    those is alive, each function that could meet it is rewritten.
    """

    def __init__(self, tracer: Tracer, plan: Plan) -> None:
        self.tracer, self.plan = tracer, plan
        self.signal: Signal | None = None  # One that is on its way out. The model's bare `except` may have stopped it.
        self.disguises = Disguises()
        self.has_dynamic_keys = False
        self._truths: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._fragile: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._identity_tests: set[int] = set()
        self._called: dict[int, CodeType] = {}
        self._handling: list[FrameType] = []
        self._may_catch: dict[type, bool] = {}

    def on_call(self, frame: FrameType) -> bool:
        """The watcher calls this for the user's functions. Returns whether to hear of the function's next call too."""
        code = frame.f_code
        if id(code) not in self._called:
            self._called[id(code)] = code
            self.disguises.cover(frame)
            self.plan.functions.note_call(frame)
            if handlers.has_handlers(code):
                self._handling.append(frame)
                self._may_catch.clear()
            if _tests_identity(code) and not is_rewritten(code):
                self._identity_tests.add(id(code))
        tests_identity = id(code) in self._identity_tests
        if self._fragile or (tests_identity and self._truths):
            self.plan.functions.want(frame)
        return tests_identity

    def send(self, signal: Signal) -> Signal:
        self.signal = signal
        return signal

    def frames(self) -> Iterator[FrameType]:
        return stack(sys._getframe(1), self.tracer.outermost)

    def key(self, *more: Any) -> Key:
        return (*((id(frame.f_code), frame.f_lasti) for frame in self.frames()), *more)

    def restart_if_wanted(self) -> None:
        if self.plan.functions.wanted:
            raise self.send(Restart())

    def rewrite_caller(self) -> None:
        """Start again unless the function that is asking is rewritten; without source, the nearest that can be."""
        if self.tracer.active:
            return
        for frame in self.frames():
            is_ours_to_rewrite = owner(frame.f_code.co_filename) == USER or (
                is_pytorchs(frame) and frame.f_globals is not vars(torch)
            )
            if is_ours_to_rewrite and self.plan.functions.want(frame):
                break
        self.restart_if_wanted()

    def rewrite_users(self, frames: Iterable[FrameType]) -> None:
        for frame in frames:
            if owner(frame.f_code.co_filename) == USER:
                self.plan.functions.want(frame)

    def note_truth(self, truth: Any) -> None:
        self._truths[id(truth)] = truth
        for frame in self.frames() if self._identity_tests else ():
            if id(frame.f_code) in self._identity_tests:
                self.plan.functions.want(frame)

    def note_fragile(self, value: Any) -> None:
        self._fragile[id(value)] = value
        self.rewrite_users(self.frames())
        self.tracer.watcher.look_again()

    def note_dynamic_key(self) -> None:
        if not self.has_dynamic_keys:
            self.has_dynamic_keys = True
            self.note_fragile(self)

    @property
    def is_storing_key(self) -> bool:
        """Whether the code that wants a hash is the tracer's own, which has compared the key with all others."""
        frame = sys._getframe(2)
        return owner(frame.f_code.co_filename) == POPGEN and not calls_for_the_model(frame)

    def is_reporting(self) -> bool:
        """Whether text is being made for people to read: by the tracer, or in an error, a warning or a log."""
        frame: FrameType | None = sys._getframe(1)
        while frame and frame.f_code.co_name in _FORMATTING and owner(frame.f_code.co_filename) == POPGEN:
            frame = frame.f_back
        if frame and owner(frame.f_code.co_filename) == POPGEN and not acts_for_the_model(frame):
            return True
        for frame in self.frames():
            if owner(frame.f_code.co_filename) == USER:
                return False
            if str(frame.f_globals.get("__name__")).partition(".")[0] in _REPORTING:
                return True
        return True

    def note_text(self) -> bool:
        """A dynamic value is being written into a string. Returns whether the model may look at that string."""
        if self.is_reporting():
            return False
        self.rewrite_caller()
        if not is_rewritten(next(x for x in self.frames() if owner(x.f_code.co_filename) == USER).f_code):
            raise self.tracer.refuse(
                "this writes a dynamic value into a string, in a function whose source is not there to be followed.",
                "Define the function in a file, or leave the string out.",
                Fix.TEXT,
            )
        return True

    def catching_frame(self, error: type[BaseException]) -> FrameType | None:
        """The frame of the user's that would catch an error which is raised now."""
        managers = self.tracer.watcher.managers
        if error not in self._may_catch:
            self._may_catch[error] = any(handlers.catches(frame, error, anywhere=True) for frame in self._handling)
        if not self._may_catch[error] and not managers:
            return None
        for frame in self.frames():
            if any(handlers.swallows(manager, error) for manager in managers.get(frame, ())):
                return frame
            if self._may_catch[error] and owner(frame.f_code.co_filename) == USER and handlers.catches(frame, error):
                return frame
        return None

    def is_caught(self, error: type[BaseException]) -> bool:
        return not self.tracer.active and self.catching_frame(error) is not None

    def close(self) -> None:
        self.disguises.remove()
        self._handling.clear()


_FORMATTING = frozenset({"note_text", "written", "method", "__format__", "__repr__", "__str__"})


def _tests_identity(code: CodeType) -> bool:
    """Whether a function has `is True` or `is False`."""
    flags = [index for index, constant in enumerate(code.co_consts) if constant is True or constant is False]
    return any(bytes([_LOAD_CONST, index & 0xFF, _IS_OP]) in code.co_code for index in flags)
