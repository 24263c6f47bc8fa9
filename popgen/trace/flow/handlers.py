"""Works out from a frame's exception table whether it would catch an error. This needs no source."""

from __future__ import annotations

import builtins
import contextlib
import dis
import functools
import itertools
from collections.abc import Sequence
from types import CodeType, FrameType
from typing import Any

_PUSH_EXC_INFO, _POP_TOP, _CHECK = (dis.opmap[name] for name in ("PUSH_EXC_INFO", "POP_TOP", "CHECK_EXC_MATCH"))
_UNKNOWN = BaseException


def has_handlers(code: CodeType) -> bool:
    """Whether there is an `except` clause."""
    steps = code.co_code[::2] if code.co_exceptiontable else b""
    return _CHECK in steps or dis.opmap["CHECK_EG_MATCH"] in steps or bytes([_PUSH_EXC_INFO, _POP_TOP]) in steps


@functools.lru_cache(maxsize=256)
def _read(code: CodeType) -> tuple[list[dis.Instruction], dict[int, int], list[Any]]:
    bytecode = dis.Bytecode(code)
    steps = list(bytecode)
    return steps, {step.offset: index for index, step in enumerate(steps)}, bytecode.exception_entries  # type: ignore[attr-defined]


def catches(frame: FrameType, error: type[BaseException]) -> bool:
    """Whether the frame goes on after `error` is raised at its present instruction."""
    if not frame.f_code.co_exceptiontable:
        return False
    steps, indices, entries = _read(frame.f_code)

    def handler_of(offset: int) -> list[int]:
        return [indices[entry.target] for entry in entries if entry.start <= offset < entry.end]

    pending = handler_of(frame.f_lasti)
    seen = set()
    while pending:
        index = pending.pop()
        if index in seen:
            continue
        seen.add(index)
        step = steps[index]
        if step.opname.startswith(("RETURN", "YIELD")) or (step.opname == "RAISE_VARARGS" and step.arg):
            return True
        if step.opname in ("RERAISE", "RAISE_VARARGS"):
            pending += handler_of(step.offset)
        elif step.opname in ("CHECK_EXC_MATCH", "WITH_EXCEPT_START"):
            jump = next(at for at in range(index, len(steps)) if steps[at].opcode in dis.hasjrel)
            # `swallows` speaks for a context manager, so here it lets the error through.
            goes_on = step.opname == "WITH_EXCEPT_START" or issubclass(error, _expected(frame, steps, index))
            pending.append(jump + 1 if goes_on else indices[steps[jump].argval])
        else:
            pending += [indices[step.argval]] if step.opcode in dis.hasjrel else []
            pending += [] if step.opname.startswith(("JUMP_FORWARD", "JUMP_BACKWARD")) else [index + 1]
    return False


def _expected(frame: FrameType, steps: Sequence[dis.Instruction], end: int) -> Any:
    """The classes that an `except` clause names. Any expression but names and tuples may be any class."""
    start = end
    while steps[start - 1].opname.startswith(("LOAD_", "BUILD_TUPLE", "EXTENDED_ARG")):
        start -= 1
    stack: list[Any] = []
    for step in steps[start:end]:
        if step.opname == "BUILD_TUPLE" and len(stack) >= step.argval > 0:
            stack[-step.argval :] = [tuple(stack[-step.argval :])]
        elif step.opname == "LOAD_ATTR" and stack:
            stack[-1] = getattr(stack[-1], "__dict__", {}).get(step.argval, _UNKNOWN)
        elif step.opname == "LOAD_GLOBAL":
            stack.append(frame.f_globals.get(step.argval, vars(builtins).get(step.argval, _UNKNOWN)))
        elif step.opname != "EXTENDED_ARG":
            return _UNKNOWN
    classes = stack[0] if len(stack) == 1 and isinstance(stack[0], tuple) else stack
    return tuple(classes) if classes and all(isinstance(one, type) for one in classes) else _UNKNOWN


def swallows(manager: Any, error: type[BaseException]) -> bool:
    """Whether a context manager may end an error."""
    if isinstance(manager, contextlib.suppress):
        return issubclass(error, tuple(one for kept in vars(manager).values() for one in kept))
    if generator := getattr(manager, "__dict__", {}).get("gen"):
        frame = getattr(generator, "gi_frame", None)
        return frame is not None and catches(frame, error)
    if isinstance(manager, contextlib.ExitStack):
        callbacks = [callback for kept in vars(manager).values() for _, callback in kept]
        return any(swallows(getattr(callback, "__self__", None), error) for callback in callbacks)
    code = getattr(getattr(type(manager), "__exit__", None), "__code__", None)
    return code is not None and _may_return_true(code)


@functools.lru_cache(maxsize=256)
def _may_return_true(code: CodeType) -> bool:
    steps = _read(code)[0]
    results = [
        step if step.opname == "RETURN_CONST" else before
        for before, step in itertools.pairwise(steps)
        if step.opname in ("RETURN_VALUE", "RETURN_CONST")
    ]
    return any("CONST" not in step.opname or step.argval for step in results)
