"""What Python can do to a value without the value noticing. Each function tells whether some code may do it.

The answers only pick the functions to rewrite, so one that is wrongly true costs time and no more.
"""

from __future__ import annotations

import dis
import heapq
import itertools
from collections.abc import Callable
from types import CodeType

BlindSpot = Callable[[CodeType], bool]

HEAP_FUNCTIONS = frozenset(name for name in heapq.__all__ if name.startswith("heap"))
_PREFIXES = ("CACHE", "EXTENDED_ARG")
_LOAD_CONST, _IS_OP = dis.opmap["LOAD_CONST"], dis.opmap["IS_OP"]


def uses_values(code: CodeType) -> bool:
    """Any code may misread a string with a dynamic number, or a table with a dynamic key."""
    return True


def tests_flag(code: CodeType) -> bool:
    """`is True`, `is False` or `a is b`, which misread a dynamic truth."""
    flags = [index for index, constant in enumerate(code.co_consts) if constant is True or constant is False]
    return compares_objects(code) or any(bytes([_LOAD_CONST, index & 0xFF, _IS_OP]) in code.co_code for index in flags)


def jumps_on_result(code: CodeType, offset: int) -> bool:
    """Whether the result of the instruction at `offset` goes to a conditional jump, and nowhere else."""
    following = (dis.opname[step] for step in code.co_code[offset + 2 :: 2])
    return next((name for name in following if name not in _PREFIXES), "").startswith(("POP_JUMP", "TO_BOOL"))


def compares_objects(code: CodeType) -> bool:
    """`a is b` or `id`, which misread a tensor that is another one in some runs."""
    steps = itertools.pairwise(code.co_code[::2]) if _IS_OP in code.co_code[::2] else ()
    is_called = not {"id", "is_", "is_not"}.isdisjoint(code.co_names)
    return is_called or any(step == _IS_OP and before != _LOAD_CONST for before, step in steps)


def reads_namespace(code: CodeType) -> bool:
    """`vars` or `__dict__`, which show an attribute that a branch or a loop has left without a single value."""
    return "vars" in code.co_names or "__dict__" in code.co_names


def reads_storage(code: CodeType) -> bool:
    """The functions of `heapq`, which misread a list of dynamic length."""
    return not HEAP_FUNCTIONS.isdisjoint(code.co_names)
