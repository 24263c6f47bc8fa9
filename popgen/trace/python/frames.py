"""Reads the source of a frame that is running, and evaluates those parts of it that can have no side effect."""

from __future__ import annotations

import ast
import contextlib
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
PLAIN = (bool, int, float, str, type(None))
_BETWEEN = ("CACHE", "COPY", "EXTENDED_ARG", "NOT_TAKEN")

Span = tuple[int | None, ...]


class Unknown(Exception):
    """An operand cannot be evaluated without a risk of side effects."""


def instruction(code: CodeType, offset: int) -> tuple[str, int]:
    """The name and the offset of the instruction at or before `offset`, which may point into an inline cache."""
    while (name := dis.opname[code.co_code[offset]]) in _BETWEEN:
        offset -= 2
    return name, offset


@lru_cache(maxsize=1024)
def running(code: CodeType, offset: int) -> tuple[Span, bool]:
    """The expression whose truth is being tested, and True; or the one being computed, and False."""
    name, offset = instruction(code, offset)
    tested = "JUMP" in name or name == "TO_BOOL"
    if tested:
        name, offset = instruction(code, offset - 2)
    return next(islice(code.co_positions(), offset // 2, None)), tested


def span_of(node: ast.expr) -> Span:
    return node.lineno, node.end_lineno, node.col_offset, node.end_col_offset


def syntax(code: CodeType) -> list[ast.AST]:
    """Parse only the function, where it can stand alone: a library's file can be very long."""
    last = max((end for _, end, _, _ in code.co_positions() if end), default=0)
    lines = linecache.getlines(code.co_filename)
    own = "".join(lines[code.co_firstlineno - 1 : last])
    opening = "if 1:\n" if own[:1].isspace() else ""
    for source in ("\n" * (code.co_firstlineno - 1 - bool(opening)) + opening + own, "".join(lines)):
        with contextlib.suppress(SyntaxError, ValueError):
            return list(ast.walk(ast.parse(source)))
    return []


def evaluated(node: ast.expr, frame: FrameType) -> Any:
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name):
            code = frame.f_code
            is_local = name in code.co_varnames + code.co_cellvars + code.co_freevars
            return _member(frame.f_locals if is_local else frame.f_globals, name)
        case ast.Attribute(holder, "shape") | ast.Call(ast.Attribute(holder, "size"), [], []) if isinstance(
            tensor := evaluated(holder, frame), torch.Tensor
        ):
            return tensor.shape
        case ast.Subscript(holder, ast.Constant(int() as axis)) if isinstance(
            shape := evaluated(holder, frame), torch.Size
        ) and axis < len(shape):
            return shape[axis]
        case ast.Call(ast.Attribute(holder, "size"), [ast.Constant(int() as axis)], []) if (
            isinstance(tensor := evaluated(holder, frame), torch.Tensor) and axis < tensor.dim()
        ):
            return tensor.shape[axis]
        case ast.UnaryOp(ast.USub(), ast.Constant(int() as value)):
            return -value
        case ast.Attribute(holder, name):
            owner = evaluated(holder, frame)
            if isinstance(owner, torch.Tensor) or hasattr(type(owner), name):
                raise Unknown
            return _member(getattr(owner, "__dict__", {}), name)
        case ast.UnaryOp(ast.Not(), operand) if isinstance(value := evaluated(operand, frame), PLAIN):
            return not value
        case ast.Compare(left, [ast.Is() | ast.IsNot() as test], [right]):
            return (evaluated(left, frame) is evaluated(right, frame)) is isinstance(test, ast.Is)
        case ast.Call(ast.Name(name) | ast.Attribute(_, name) as function, [], []) if _MODE_QUERY.fullmatch(name):
            return bool(evaluated(function, frame)())
    raise Unknown


def _member(namespace: Any, name: str) -> Any:
    if name not in namespace:
        raise Unknown
    return namespace[name]
