"""Finds the dict or set in which a model is looking up a dynamic size."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Iterator, Mapping, Set
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any

from popgen.trace.locations import USER, owner
from popgen.trace.python.frames import Span, Unknown, evaluated, running, span_of, syntax

_MOST_KEYS = 64


def numbers_in_keys(frame: FrameType) -> list[int] | None:
    """The integers in the keys of the table that `frame` is searching; None if it cannot be read, or has too many.

    What the function also stores into is a cache and no table: a miss only makes it compute the entry.
    """
    code = frame.f_code
    table = _tables(code).get(running(code, frame.f_lasti)[0]) if owner(code.co_filename) == USER else None
    try:
        numbers = sorted(set(_numbers(tuple(_keys(table, frame))))) if table else []
    except (Unknown, ValueError):
        return None
    return numbers if len(numbers) <= _MOST_KEYS else None


@lru_cache(maxsize=256)
def _tables(code: CodeType) -> dict[Span, ast.expr]:
    searched: dict[Span, ast.expr] = {}
    caches = set()
    for node in syntax(code):
        match node:
            case ast.Subscript(cache, _, ast.Store()) | ast.Call(ast.Attribute(cache, "setdefault" | "add")):
                caches.add(ast.dump(cache))
            case (
                ast.Subscript(table)
                | ast.Compare(_, [ast.In() | ast.NotIn()], [table])
                | ast.Call(ast.Attribute(table, "get"))
            ):
                searched[span_of(node)] = table
    return {span: table for span, table in searched.items() if ast.dump(table) not in caches}


def _keys(table: ast.expr, frame: FrameType) -> Any:
    match table:
        case ast.Dict(keys) | ast.Set(keys):
            return [ast.literal_eval(key or table) for key in keys]
        case ast.Call(ast.Attribute(inner, "keys"), [], []):
            return _keys(inner, frame)
        case ast.Attribute(holder, name):
            found = inspect.getattr_static(evaluated(holder, frame), name, None)
        case _:
            found = evaluated(table, frame)
    if not isinstance(found, Mapping | Set):
        raise Unknown
    return found


def _numbers(key: Any) -> Iterator[int]:
    """A dynamic size passes for an int, so only the exact type tells a plain one."""
    if type(key) in (int, bool) or (type(key) is float and key.is_integer()):
        yield int(key)
    elif isinstance(key, tuple):
        for item in key:
            yield from _numbers(item)
