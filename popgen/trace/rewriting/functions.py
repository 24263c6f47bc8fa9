"""Puts rewritten code into the model's functions for as long as an export lasts."""

from __future__ import annotations

import ast
import functools
import gc
import threading
from collections import Counter
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from popgen.trace.rewriting import renaming, source, syntax
from popgen.trace.rewriting.statements import Rewriter

# The last constant of a code object says what has been done to it.
_REWRITTEN, _RENAMED = object(), object()

_lock = threading.Lock()
_installed: dict[FunctionType, tuple[CodeType, int]] = {}  # The original code, and how many exports need the other.


def is_rewritten(code: CodeType) -> bool:
    return bool(code.co_consts) and code.co_consts[-1] is _REWRITTEN


def _is_renamed(code: CodeType) -> bool:
    return bool(code.co_consts) and code.co_consts[-1] is _RENAMED


@functools.lru_cache(maxsize=1024)
def _rewritten(code: CodeType, file: str, runtime: ModuleType) -> CodeType | None:
    """None for a function without source. Equal code objects may come from different files, so `file` is in the key."""
    node = source.syntax(code)
    if node is None:
        return None
    new = source.compiled(ast.fix_missing_locations(Rewriter().visit(node)), code)
    if new.co_freevars != code.co_freevars:
        return None
    return _finished(new, code.co_name, code.co_qualname, _REWRITTEN, runtime)


def _finished(code: CodeType, name: str, qualified: str, mark: object, runtime: Any) -> CodeType:
    """Give the functions that rewriting has added the name of the one around them, for tracebacks and messages."""

    def finish(constant: Any) -> Any:
        if type(constant) is not CodeType:
            return runtime if type(constant) is str and constant == syntax.RUNTIME else constant
        if not constant.co_name.isidentifier():
            return _finished(constant, name, qualified, mark, runtime)
        return _finished(constant, constant.co_name, f"{qualified}.<locals>.{constant.co_name}", mark, runtime)

    return code.replace(co_consts=(*map(finish, code.co_consts), mark), co_name=name, co_qualname=qualified)


class Functions:
    """The functions that one export has rewritten. They stay so from one trace to the next."""

    def __init__(self, runtime: ModuleType) -> None:
        self._runtime = runtime
        self._mine: list[FunctionType] = []
        self._tries: Counter[int] = Counter()
        self._kept: list[CodeType] = []
        self.wanted: dict[int, tuple[FrameType, CodeType]] = {}
        # For this trace: a frame of each function that has run, by the code of each function that it defines.
        self._definers: dict[int, FrameType] = {}

    def note_call(self, frame: FrameType) -> None:
        for constant in frame.f_code.co_consts:
            if type(constant) is CodeType:
                self._definers.setdefault(id(constant), frame)

    def want(self, frame: FrameType) -> bool:
        """Have the function of a frame rewritten before the next trace. Returns whether it has source."""
        if is_rewritten(frame.f_code) or _is_renamed(frame.f_code):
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
        if self._tries[id(code)] > 1:
            return False
        if id(code) not in self.wanted:
            new = _rewritten(code, code.co_filename, self._runtime)
            if new is None:
                new = renaming.renamed(code, frame.f_globals, self._runtime.global_stand_in)
                new = _finished(new, code.co_name, code.co_qualname, _RENAMED, None)
            self.wanted[id(code)] = frame, new
        return is_rewritten(self.wanted[id(code)][1])

    def install(self) -> None:
        """Call this between two traces. A frame that has ended knows its function."""
        for frame, new in self.wanted.values():
            code = frame.f_code
            found = [] if self._tries[id(code)] else _functions(gc.get_referents(frame), code)
            # Many functions may share one code object, as the closures that each layer makes do.
            for function in found or _functions(gc.get_referrers(code), code):
                self._replace(function, new)
            self._tries[id(code)] += 1
            self._kept.append(code)
        self.wanted.clear()
        self._definers.clear()

    def _replace(self, function: FunctionType, new: CodeType) -> None:
        with _lock:
            original, users = _installed.get(function, (function.__code__, 0))
            _installed[function] = original, users + 1
            function.__code__ = new
        self._mine.append(function)

    def __enter__(self) -> Functions:
        """Another export may rely on code that is already installed, and so may this one."""
        with _lock:
            for function, (original, users) in _installed.items():
                _installed[function] = original, users + 1
                self._mine.append(function)
        return self

    def __exit__(self, *_: object) -> None:
        self.wanted.clear()
        self._definers.clear()
        with _lock:
            for function in self._mine:
                original, users = _installed.pop(function)
                if users > 1:
                    _installed[function] = original, users - 1
                else:
                    function.__code__ = original


def _functions(candidates: list[Any], code: CodeType) -> list[FunctionType]:
    return [one for one in candidates if type(one) is FunctionType and one.__code__ is code]
