"""Decides which of the model's functions must be rewritten."""

from __future__ import annotations

import inspect
import itertools
import sys
import weakref
from collections.abc import Iterable, Iterator
from functools import partial
from types import CodeType, FrameType
from typing import Any

from popgen.trace.errors import Fix, Restart, Signal
from popgen.trace.flow import disguises
from popgen.trace.flow.blind_spots import BlindSpot, compares_objects, jumps_on_result, tests_flag, uses_values
from popgen.trace.flow.plan import Key, Plan
from popgen.trace.locations import (
    POPGEN,
    USER,
    acts_for_the_model,
    caller_of_failed_call,
    calls_for_the_model,
    is_pytorchs,
    outwards,
    owner,
    stack,
    user_frame,
)
from popgen.trace.patches import Patches
from popgen.trace.rewriting.marks import identity, is_rewritten
from popgen.trace.tracer import Tracer

_PLUMBING = ("torch", "torch._ops", "torch.overrides", "torch.nn.modules.module")  # These only pass a call on.
_REPORTING = ("torch", "logging", "warnings", "traceback")
_FORMATTING = frozenset({"note_text", "written", "method", "__format__", "__repr__", "__str__"})
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class Exposure:
    """Most stand-ins notice what plain Python would do wrong with them, and have the function rewritten then.

    Some cannot: a dynamic truth in `is True`, a string with a dynamic number, a table with a dynamic key, and those
    that `blind_spots` lists. While one of them is alive, each function that could meet it is rewritten.

    Truths come and go at every comparison of sizes, which is too often to look at all functions again. So a function
    that tests identity is watched from its first call.
    """

    def __init__(self, tracer: Tracer, plan: Plan) -> None:
        self.tracer, self.plan = tracer, plan
        self.signal: Signal | None = None  # One that is on its way out. The model's bare `except` may have stopped it.
        self.patches = Patches()
        self.has_dynamic_keys = self.has_dynamic_numbers = False
        self._began_checking_calls = plan.checks_calls
        self._truths: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._identity_tests: set[int] = set()
        # For each blind spot, the values that are alive and that it would misread.
        self._misread: dict[BlindSpot, weakref.WeakValueDictionary[int, Any]] = {}
        # By a dynamic truth: each frame that may test its identity, with the callee that has not returned to it yet.
        self._exposed: dict[int, tuple[Any, list[tuple[FrameType, FrameType]]]] = {}
        self._called: dict[int, CodeType] = {}

    def on_call(self, frame: FrameType) -> bool:
        """The watcher calls this for the user's functions. Returns whether to hear of its errors and its next call."""
        code = frame.f_code
        if id(code) not in self._called:
            self._called[id(code)] = code
            disguises.shadow_type(frame, self.patches)
            self.plan.functions.note_call(frame)
            self.on_first_call(code)
        tests_identity = id(code) in self._identity_tests
        if tests_identity and self._truths:
            self._meet_truth(frame)
        if self._misread and any(alive and has(code) for has, alive in self._misread.items()):
            self.plan.functions.want(frame)
        return tests_identity

    def on_first_call(self, code: CodeType) -> None:
        if not is_rewritten(code) and tests_flag(code):
            self._identity_tests.add(id(code))

    def send(self, signal: Signal) -> Signal:
        self.signal = signal
        return signal

    def frames(self) -> Iterator[FrameType]:
        return stack(sys._getframe(1), self.tracer.outermost)

    def key(self, *more: Any) -> Key:
        return (*[(identity(frame.f_code), frame.f_lasti) for frame in self.frames()], *more)

    def restart_if_wanted(self) -> None:
        if self.plan.functions.wanted or self.plan.checks_calls != self._began_checking_calls:
            raise self.send(Restart())

    def rewrite_caller(self) -> None:
        """Start again unless the function that is asking is rewritten, and so is the nearest of the user's."""
        if self.tracer.active:
            return
        is_asking = True
        for frame in self.frames():
            if owner(frame.f_code.co_filename) == USER:
                if self.plan.functions.want(frame):
                    break
                is_asking = False
            elif is_asking and is_pytorchs(frame) and frame.f_globals.get("__name__") not in _PLUMBING:
                is_asking = not self.plan.functions.want(frame)
        self.restart_if_wanted()

    def rewrite_for_numpy(self) -> None:
        """NumPy is making an array of dynamic numbers, for the model's code unless the tracer has asked for it."""
        callers = itertools.takewhile(lambda x: owner(x.f_code.co_filename) != USER, outwards(sys._getframe(2)))
        if all(owner(frame.f_code.co_filename) != POPGEN for frame in callers):
            self.rewrite_caller()

    def rewrite_users(self, frames: Iterable[FrameType]) -> None:
        for frame in frames:
            if owner(frame.f_code.co_filename) == USER:
                self.plan.functions.want(frame)

    def note_truth(self, truth: Any) -> None:
        self._truths[id(truth)] = truth
        callee, testing = sys._getframe(1), []  # A frame that held itself would keep the truth alive.
        while self._identity_tests and (frame := callee.f_back) and frame is not self.tracer.outermost:
            if id(frame.f_code) in self._identity_tests and not _only_branches(frame, callee):
                testing.append((frame, callee))
            callee = frame
        if testing:
            self._exposed[id(truth)] = weakref.ref(truth, partial(self._forget_truth, id(truth))), testing

    def _forget_truth(self, key: int, _: Any = None) -> None:
        """A truth is gone. A frame whose callee is still running has never seen it, unless that callee can yield."""
        for frame, callee in self._exposed.pop(key, (None, []))[1]:
            may_have_seen = callee.f_code.co_flags & _SUSPENDS or callee not in outwards(sys._getframe())
            if may_have_seen and not self.signal:
                self._meet_truth(frame)

    def _meet_truth(self, frame: FrameType) -> None:
        """A function that tests identity may get a dynamic truth. The methods that `dataclasses` writes test none."""
        code = frame.f_code
        if not self.plan.functions.want(frame) and not code.co_qualname.startswith("__create_fn__"):
            self.tracer.refuse(
                f"`{code.co_qualname}` may test a dynamic truth with `is`, or match it against `True` or `False`, and "
                "its source is not there to be followed.",
                "Define the function in a file, or test the truth with `if`.",
                Fix.BRANCH,
            )

    def finish(self) -> None:
        """The model has returned."""
        for key in list(self._exposed):
            self._forget_truth(key)
        self.restart_if_wanted()

    def note_fragile(self, value: Any, has: BlindSpot = uses_values) -> None:
        """While `value` is alive, a function that `has` this blind spot may misread it."""
        self._misread.setdefault(has, weakref.WeakValueDictionary())[id(value)] = value
        self.rewrite_users(frame for frame in self.frames() if has(frame.f_code))
        self.tracer.watcher.look_again()

    def note_blind_spot(self, has: BlindSpot) -> None:
        """For the rest of the trace, a function that `has` this blind spot may misread some value."""
        if id(self) not in self._misread.get(has, ()):
            self.note_fragile(self, has)

    def note_twins(self) -> None:
        """A new tensor may be an older one in an eager run, and the function that has asked for it may test that."""
        frame = user_frame(sys._getframe(1), self.tracer.outermost) if self._identity_tests else None
        if frame and id(frame.f_code) in self._identity_tests and compares_objects(frame.f_code):
            self.plan.functions.want(frame)

    def suspect_numbers(self, error: BaseException) -> None:
        """Compiled code may have rejected a dynamic number for its type. Rewritten code then tries a plain one."""
        if self.has_dynamic_numbers and isinstance(error, TypeError) and (frame := caller_of_failed_call(error)):
            self.plan.checks_calls |= self.plan.functions.want(frame)

    def note_dynamic_key(self) -> None:
        self.has_dynamic_keys = True
        self.note_blind_spot(uses_values)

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
            if owner(frame.f_code.co_filename) == USER or is_rewritten(frame.f_code):
                return False
            if str(frame.f_globals.get("__name__")).partition(".")[0] in _REPORTING:
                return True
        return True

    def note_text(self) -> bool:
        """A dynamic value is being written into a string. Returns whether the model may look at that string."""
        if self.is_reporting():
            return False
        self.plan.checks_calls = True
        self.rewrite_caller()
        asking = (x.f_code for x in self.frames() if owner(x.f_code.co_filename) == USER or is_rewritten(x.f_code))
        if not is_rewritten(next(asking)):
            raise self.tracer.refuse(
                "this writes a dynamic value into a string, in a function whose source is not there to be followed.",
                "Define the function in a file, or leave the string out.",
                Fix.TEXT,
            )
        return True

    def close(self) -> None:
        self.patches.release()
        self._exposed.clear()


def _only_branches(frame: FrameType, callee: FrameType) -> bool:
    """Whether a frame asks a stand-in for a truth, and drops it as it branches on it."""
    return owner(callee.f_code.co_filename) == POPGEN and jumps_on_result(frame.f_code, frame.f_lasti)
