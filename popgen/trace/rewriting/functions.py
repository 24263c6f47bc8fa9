"""Puts rewritten code into the model's functions for as long as an export lasts."""

from __future__ import annotations

import gc
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from popgen.trace.locations import USER, owner
from popgen.trace.patches import Patches
from popgen.trace.rewriting import compiling
from popgen.trace.rewriting.marks import identity, is_renamed, is_rewritten

_MANY_RESTARTS = 3
# Rewriting changes what these see, so a function that names one is rewritten only if it must be.
_READ_FRAMES = frozenset({"eval", "exec", "locals", "_getframe", "currentframe", "UnboundLocalError"})
_FRAMES_FOR_ONE = 10  # A call of a rewritten function takes several frames of the stack.


class Functions:
    """The functions that one export has rewritten. They stay so from one trace to the next."""

    def __init__(self, runtime: Callable[[], ModuleType]) -> None:
        """`runtime` gives the module of hooks."""
        self._runtime = runtime
        self._patches = Patches()
        self._tries: Counter[object] = Counter()
        self._restarts = 0
        self.wanted: dict[int, tuple[FrameType, CodeType]] = {}
        # For this trace: a frame of each function that has run, by the code of each function that it defines.
        self._definers: dict[int, FrameType] = {}

    def note_call(self, frame: FrameType) -> None:
        for constant in () if is_rewritten(frame.f_code) else frame.f_code.co_consts:
            if type(constant) is CodeType:
                self._definers.setdefault(id(constant), frame)

    def want(self, frame: FrameType) -> bool:
        """Have the function of a frame rewritten before the next trace. Returns whether it has source."""
        if is_rewritten(frame.f_code) or is_renamed(frame.f_code):
            return is_rewritten(frame.f_code)
        # A function that the trace itself defines is made anew each time, from the code of the one around it.
        while True:
            back = frame.f_back
            is_inline = back is not None and any(constant is frame.f_code for constant in back.f_code.co_consts)
            definer = self._definers.get(
                id(frame.f_code), back if is_inline and "comp>" in frame.f_code.co_name else None
            )
            if definer is None:
                break
            frame = definer
        code = frame.f_code
        if self._tries[identity(code)] > 1:
            return False
        if id(code) not in self.wanted:
            self.wanted[id(code)] = frame, compiling.replacement(code, frame.f_globals, self._runtime())
        return is_rewritten(self.wanted[id(code)][1])

    def anticipate(self, function: Any) -> None:
        """A function is about to be called. In a model that has needed many rewritten, spare it a trace of its own."""
        while self._restarts >= _MANY_RESTARTS and type(function) is FunctionType:
            code = function.__code__
            is_new = not is_rewritten(code) and not is_renamed(code) and owner(code.co_filename) == USER
            may_rewrite = is_new and _READ_FRAMES.isdisjoint(code.co_names)
            if may_rewrite and (new := compiling.rewritten(code, code.co_filename, self._runtime())):
                self._replace(function, new)
            function = vars(function).get("__wrapped__")

    def install(self) -> None:
        """Call this between two traces. A frame that has ended knows its function."""
        self._restarts += bool(self.wanted)
        for frame, new in self.wanted.values():
            code = frame.f_code
            found = [] if self._tries[identity(code)] else _functions(gc.get_referents(frame), code)
            # Many functions may share one code object, as the closures that each layer makes do.
            for function in found or _functions(gc.get_referrers(code), code):
                self._replace(function, new)
            self._tries[identity(code)] += 1
        self.wanted.clear()
        self._definers.clear()

    def _replace(self, function: FunctionType, new: CodeType) -> None:
        self._patches.hold(_deeper_stack)
        self._patches.hold(_restoring_code, function)
        function.__code__ = new

    def __enter__(self) -> Functions:
        """Another export may rely on code that is already installed, and so may this one."""
        self._patches.hold_applied(_deeper_stack, _restoring_code)
        return self

    def __exit__(self, *_: object) -> None:
        self.wanted.clear()
        self._definers.clear()
        self._patches.release()


@contextmanager
def _deeper_stack() -> Iterator[None]:
    sys.setrecursionlimit(sys.getrecursionlimit() * _FRAMES_FOR_ONE)
    yield
    sys.setrecursionlimit(sys.getrecursionlimit() // _FRAMES_FOR_ONE)


@contextmanager
def _restoring_code(function: FunctionType) -> Iterator[None]:
    original = function.__code__
    yield
    function.__code__ = original


def _functions(candidates: list[Any], code: CodeType) -> list[FunctionType]:
    return [one for one in candidates if type(one) is FunctionType and one.__code__ is code]
