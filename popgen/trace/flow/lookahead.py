"""Finds the tests whose answer cannot matter, as in `n > 1 and self.training` outside training.

Such a test needs no branch, and so no rewriting and no second trace. From the jump that asks, both ways are followed
through the instructions that only read. The test is moot if they end at the same instruction with the same values.
None of the model's code is run. An instruction that is not listed here ends the way, so a new release of Python only
costs time.
"""

from __future__ import annotations

import dis
import functools
import inspect
import itertools
import sys
from collections.abc import Callable
from operator import is_
from types import CodeType, FrameType, FunctionType, ModuleType, NoneType
from typing import Any

from popgen.trace.flow.unjoined import Unjoined
from popgen.trace.model import objects
from popgen.trace.patches import Flag

_UNKNOWN, _NULL = object(), object()
_DEEPEST = 4
_PLAIN = frozenset({bool, int, float, str, NoneType, Flag})  # To test one runs none of the model's code.
_PLAIN_READERS: tuple[Any, ...] = (object.__getattribute__, ModuleType.__getattribute__)
# Looking at a frame's variables would change the dict that these have returned.
_READ_VARIABLES = frozenset({"locals", "vars", "eval", "exec", "f_locals"})
# For each conditional jump: the truth on which it jumps, and whether it then keeps the value.
_JUMPS = {
    f"{prefix}_IF_{str(truth).upper()}{suffix}": (truth, bool(suffix))
    for truth in (False, True)
    for prefix, suffix in (("POP_JUMP", ""), ("POP_JUMP_FORWARD", ""), ("JUMP", "_OR_POP"))
}
_JUMPS_ON_NONE = {f"POP_JUMP{way}_IF_{no}NONE": not no for way in ("", "_FORWARD") for no in ("", "NOT_")}


def moot_answer(frame: FrameType, is_bool: bool) -> bool | None:
    """An answer that serves as well as the true one, for the value whose truth `frame` is testing."""
    code = frame.f_code
    steps, places = _instructions(code)
    start = places.get(frame.f_lasti, 0)
    jump = _JUMPS.get(steps[start + (steps[start].opname == "TO_BOOL")].opname)
    if not jump or not code.co_flags & inspect.CO_OPTIMIZED or not _READ_VARIABLES.isdisjoint(code.co_names):
        return None
    jumps_on, keeps = jump
    # From Python 3.12 on, `and` and `or` keep the value by testing a copy of it.
    if (steps[start - 1].opname, steps[start - 1].arg) == ("COPY", 1) and not steps[start].is_jump_target:
        start, keeps = start - 1, True
    # Where `and` or `or` gives the value itself, it must be the `bool` that a comparison has just made.
    if keeps and not (is_bool and steps[start - 1].opname == "COMPARE_OP" and not steps[start].is_jump_target):
        return None
    reader = _Reader(code, frame.f_globals, lambda: _variables(frame), 0)
    (end, values), (other_end, others) = reader.follow(start, [False]), reader.follow(start, [True])
    is_moot = end == other_end and len(values) == len(others) and all(map(is_, values, others))
    return not jumps_on if is_moot else None  # On the way that does not jump, no stand-in is left over.


def _variables(frame: FrameType) -> dict[str, Any]:
    """Before Python 3.13 the frame keeps the dict that it shows, which would keep alive what the model drops later."""
    found = dict(shown := frame.f_locals)
    if type(shown) is dict:
        shown.clear()
    return found


@functools.lru_cache(maxsize=256)
def _instructions(code: CodeType) -> tuple[list[dis.Instruction], dict[int, int]]:
    """With the place of each in the list, by its offset."""
    steps = list(dis.get_instructions(code))
    return steps, dict(zip((step.offset for step in steps), itertools.count()))


class _Reader:
    """Follows one function. `depth` counts the calls that lead to it from the one that asks."""

    def __init__(self, code: CodeType, namespace: Any, variables: Callable[[], Any], depth: int) -> None:
        self._code, self._namespace, self._variables, self._depth = code, namespace, variables, depth
        self._steps, self._places = _instructions(code)

    def follow(self, place: int, stack: list[Any]) -> tuple[int, list[Any]]:
        """The first instruction that may do more than read, and the values that the way has left on the stack."""
        while True:
            step = self._steps[place]
            name, jumps = step.opname, False
            if name in _JUMPS and stack and type(stack[-1]) in _PLAIN:
                jumps = bool(stack[-1]) is _JUMPS[name][0]
                stack = stack if jumps and _JUMPS[name][1] else stack[:-1]
            elif name in _JUMPS_ON_NONE and stack:
                jumps, stack = (stack[-1] is None) is _JUMPS_ON_NONE[name], stack[:-1]
            elif name == "JUMP_FORWARD":
                jumps = True
            else:
                after = self._after(step, stack)
                if after is None or (after and (after[-1] is _UNKNOWN or type(after[-1]) is Unjoined)):
                    return place, stack
                stack = after
            place = self._places[step.argval] if jumps else place + 1

    def _after(self, step: dis.Instruction, stack: list[Any]) -> list[Any] | None:
        """The stack after an instruction that is no jump."""
        operand = step.argval
        match step.opname:
            case "NOP" | "RESUME" | "EXTENDED_ARG" | "PRECALL" | "NOT_TAKEN":
                return stack
            case "LOAD_CONST" | "LOAD_SMALL_INT":
                return [*stack, operand]
            case "LOAD_FAST" | "LOAD_FAST_CHECK" | "LOAD_FAST_BORROW" | "LOAD_DEREF":
                is_own = operand not in self._code.co_freevars
                return [*stack, self._variables().get(operand, _UNKNOWN)] if is_own else None
            case "LOAD_GLOBAL" if type(self._namespace) is dict:
                return [*stack, *_padding(step, 1), self._namespace.get(operand, _UNKNOWN)]
            case "LOAD_ATTR" | "LOAD_METHOD" if stack:
                return [*stack[:-1], *_padding(step, 0), _attribute(stack[-1], operand)]
            case "PUSH_NULL":
                return [*stack, _NULL]
            case "COPY" if stack and operand == 1:
                return [*stack, stack[-1]]
            case "POP_TOP" if stack:
                return stack[:-1]
            case "TO_BOOL" | "UNARY_NOT" if stack and type(stack[-1]) in _PLAIN:
                return [*stack[:-1], bool(stack[-1]) is (step.opname == "TO_BOOL")]
            case "IS_OP" if len(stack) > 1 and stack[-1] is None:
                return [*stack[:-2], (stack[-2] is None) is not bool(operand)]
            case "CALL" if len(stack) > 1 and not operand and (stack[-2] is _NULL or stack[-1] is _NULL):
                return [*stack[:-2], self._result_of(stack[-1] if stack[-2] is _NULL else stack[-2])]
            case "IMPORT_NAME" if len(stack) > 1 and stack[-1] is None and not stack[-2] and "." not in operand:
                return [*stack[:-2], sys.modules.get(operand) or _UNKNOWN]
            case "STORE_FAST" if stack and self._depth:
                self._variables()[operand] = stack[-1]
                return stack[:-1]
        return None

    def _result_of(self, function: Any) -> Any:
        """Of a function without parameters, such as those that tell whether a model is being compiled."""
        if type(function) is not FunctionType or self._depth == _DEEPEST:
            return _UNKNOWN
        code, variables = function.__code__, dict[str, Any]()
        if code.co_argcount or code.co_kwonlyargcount:
            return _UNKNOWN
        callee = _Reader(code, function.__globals__, lambda: variables, self._depth + 1)
        end, stack = callee.follow(0, [])
        last = callee._steps[end]
        if last.opname == "RETURN_CONST":
            return last.argval
        return stack[-1] if last.opname == "RETURN_VALUE" else _UNKNOWN


def _padding(step: dis.Instruction, usual_effect: int) -> list[Any]:
    """An instruction that loads a function for a call also fills the place of its `self`."""
    return [_NULL] * (dis.stack_effect(step.opcode, step.arg) - usual_effect)


def _attribute(holder: Any, name: str) -> Any:
    """One that Python takes straight from the object's `__dict__`."""
    kind = type(holder)
    if kind.__getattribute__ not in _PLAIN_READERS or any(name in vars(base) for base in kind.__mro__):
        return _UNKNOWN
    return dict.get(objects.namespace(holder) or {}, name, _UNKNOWN)
