"""Tells when a test of a size cannot change the condition that it is part of.

Libraries write `length == 1 and not is_compiling()` or `length > 1 and mask is None`. Where a later operand settles
the matter, the test of the size is no assumption.
"""

from __future__ import annotations

import ast
import dis
import linecache
import re
from functools import lru_cache
from itertools import islice
from types import CodeType, FrameType
from typing import Any

import torch

# Functions that only report the mode that PyTorch is in.
_MODE_QUERY = re.compile(r"is_\w*(compiling|exporting|tracing|scripting)")
_PLAIN = (bool, int, float, str, type(None))
_BETWEEN = ("CACHE", "COPY", "TO_BOOL", "EXTENDED_ARG", "NOT_TAKEN")


class _Unknown(Exception):
    """An operand cannot be evaluated without a risk of side effects."""


def settled(frame: FrameType) -> bool | None:
    """The answer to give to the test that `frame` is making, if either answer leads to the same result."""
    found = _chain(frame.f_code, frame.f_lasti)
    if found is None:
        return None
    going_on, operands, only_tested = found
    try:
        for operand in operands:
            value = _evaluated(operand, frame)
            if not isinstance(value, _PLAIN):
                return None
            if bool(value) is not going_on:
                return going_on if only_tested or type(value) is bool else None
    except _Unknown:
        pass
    return None


@lru_cache(maxsize=1024)
def _chain(code: CodeType, offset: int) -> tuple[bool, list[ast.expr], bool] | None:
    """For a test in an `and` or an `or`: the answer that goes on, the later operands, and whether only truth counts."""
    if "JUMP" not in (name := dis.opname[code.co_code[offset]]) and name != "TO_BOOL":
        return None
    offset -= 2
    while dis.opname[code.co_code[offset]] in _BETWEEN:
        offset -= 2
    if dis.opname[code.co_code[offset]] != "COMPARE_OP":
        return None
    span = next(islice(code.co_positions(), offset // 2, None))
    return _chains("".join(linecache.getlines(code.co_filename))).get(span)


@lru_cache(maxsize=32)
def _chains(source: str) -> dict[tuple[int | None, ...], tuple[bool, list[ast.expr], bool]]:
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):
        return {}
    tests = {node.test for node in nodes if isinstance(node, ast.If | ast.IfExp | ast.While)}
    chains: dict[tuple[int | None, ...], tuple[bool, list[ast.expr], bool]] = {}
    for node in nodes:
        if isinstance(node, ast.BoolOp):
            for index, operand in enumerate(node.values):
                if isinstance(operand, ast.Compare) and len(operand.ops) == 1:
                    span = (operand.lineno, operand.end_lineno, operand.col_offset, operand.end_col_offset)
                    chains[span] = isinstance(node.op, ast.And), node.values[index + 1 :], node in tests
    return chains


def _evaluated(node: ast.expr, frame: FrameType) -> Any:
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name):
            code = frame.f_code
            is_local = name in code.co_varnames + code.co_cellvars + code.co_freevars
            return _member(frame.f_locals if is_local else frame.f_globals, name)
        case ast.Attribute(holder, name):
            owner = _evaluated(holder, frame)
            if isinstance(owner, torch.Tensor) or hasattr(type(owner), name):
                raise _Unknown
            return _member(getattr(owner, "__dict__", {}), name)
        case ast.UnaryOp(ast.Not(), operand) if isinstance(value := _evaluated(operand, frame), _PLAIN):
            return not value
        case ast.Compare(left, [ast.Is() | ast.IsNot() as test], [right]):
            return (_evaluated(left, frame) is _evaluated(right, frame)) is isinstance(test, ast.Is)
        case ast.Call(ast.Name(name) | ast.Attribute(_, name) as function, [], []) if _MODE_QUERY.fullmatch(name):
            return bool(_evaluated(function, frame)())
    raise _Unknown


def _member(namespace: Any, name: str) -> Any:
    if name not in namespace:
        raise _Unknown
    return namespace[name]
