"""Sees each Python function that a model calls, for the journals to follow its globals, and the errors in it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, TypeVar

from popgen.trace.locations import POPGEN, USER, owner
from popgen.trace.model.journal import Journal

ACTS_FOR_THE_MODEL = True

_T = TypeVar("_T")
_CONTEXT_METHODS = ("__enter__", "__exit__")


class Watcher:
    """It uses the interpreter's hook for debuggers, or the one for profilers where a debugger has the first."""

    def __init__(
        self,
        on_call: Callable[[FrameType], bool] = lambda frame: False,
        on_error: Callable[[BaseException], None] = lambda error: None,
    ) -> None:
        """`on_call` hears of the first call of each of the user's functions, and of the next if it returns true.

        `on_error` hears of each error that reaches a call for which it returned true, or the user's context managers.
        """
        self._on_call, self._on_error = on_call, on_error
        self._journals: list[Journal] = []
        self._foreign: dict[int, Any] = {}
        self._quiet: dict[int, Any] = {}  # The functions that all open journals have followed.
        self._quiet_outside: list[dict[int, Any]] = []
        is_debugged = sys.gettrace() is not None
        self.get: Callable[[], Any] = sys.getprofile if is_debugged else sys.gettrace
        self.set: Callable[[Any], None] = sys.setprofile if is_debugged else sys.settrace
        self.managers: dict[FrameType, list[Any]] = {}  # The context managers that each frame is inside.
        self.has_drawn_entropy = False
        self.was_displaced = False

    @contextmanager
    def watching(self) -> Iterator[None]:
        previous, hook = self.get(), self._see
        self.set(hook)
        try:
            yield
        finally:
            self.was_displaced = self.get() is not hook
            if not self.was_displaced:
                self.set(previous if callable(previous) else None)
            self.managers.clear()

    @contextmanager
    def journaling(self, journal: Journal) -> Iterator[Journal]:
        self._journals.append(journal)
        self._quiet_outside.append(self._quiet)
        self._quiet = {}
        try:
            yield journal
        finally:
            self._journals.pop()
            self._quiet |= self._quiet_outside.pop()

    def watch(self, root: Any) -> None:
        """Show the open journals an object that they cannot reach."""
        for journal in self._journals:
            journal.watch(root)

    def is_older(self, value: Any) -> bool:
        """Whether the model could reach a value before it was called."""
        return id(value) in self._journals[0].seen

    def unwatched(self, function: Callable[..., _T], *args: Any) -> _T:
        """Call what runs none of the model's code. The interpreter is slower while it is watched."""
        hook = self.get()
        self.set(None)
        try:
            return function(*args)
        finally:
            self.set(hook)

    def look_again(self) -> None:
        """Report the next call of each function, even if it has been seen."""
        for quiet in (self._quiet, *self._quiet_outside):
            quiet.clear()

    def _see(self, frame: FrameType, event: str, argument: Any) -> Any:
        code = frame.f_code
        if id(code) in self._foreign or id(code) in self._quiet or event != "call":
            return None
        if code.co_name in _CONTEXT_METHODS:
            self._note_manager(frame)
        # The methods that `dataclasses` writes for popgen's classes have no file.
        if owner(code.co_filename) != USER or str(frame.f_globals.get("__name__")).startswith("popgen."):
            self.has_drawn_entropy |= code.co_qualname.startswith("SystemRandom.") and not self._is_importing(frame)
            if code.co_name not in _CONTEXT_METHODS and not code.co_qualname.startswith("SystemRandom."):
                self._foreign[id(code)] = code
        elif not self._is_importing(frame):
            for journal in self._journals:
                journal.watch_globals(frame.f_globals, code)
            if self._on_call(frame):
                return self._see_error
            if code.co_name not in _CONTEXT_METHODS:
                self._quiet[id(code)] = code
        return None

    def _see_error(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "exception":
            self._on_error(argument[1].with_traceback(argument[2]))
        return self._see_error

    def _note_manager(self, frame: FrameType) -> None:
        code, caller = frame.f_code, frame.f_back
        if caller is None or not code.co_argcount or owner(caller.f_code.co_filename) != USER:
            return
        manager, entered = frame.f_locals.get(code.co_varnames[0]), self.managers.setdefault(caller, [])
        if code.co_name == "__enter__":
            entered.append(manager)
        elif entered and entered[-1] is manager:
            entered.pop()
            if error := sys.exception():
                self._on_error(error)
        if not entered:
            del self.managers[caller]

    def _is_importing(self, frame: FrameType | None) -> bool:
        """What an import stores must stay, since it will not run again."""
        while frame is not None and owner(frame.f_code.co_filename) != POPGEN:
            if frame.f_code.co_filename.startswith("<frozen importlib"):
                return True
            frame = frame.f_back
        return False
