"""Picks what rewritten code calls in place of a function that would pin a dynamic number."""

from __future__ import annotations

import functools
import io
import math
import warnings
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy
import torch

from popgen.trace.flow import series
from popgen.trace.locations import USER, owner
from popgen.trace.python import (  # noqa: F401  Most of them fill `STAND_INS`.
    arithmetic,
    identities,
    keys,
    operations,
    outside,
    sequences,
    tables,
)
from popgen.trace.python.stand_ins import STAND_INS
from popgen.trace.sizes import arrays, placeholders, text
from popgen.trace.tracer import thread

ACTS_FOR_THE_MODEL = CALLS_FOR_THE_MODEL = True

_OF_NUMPY = frozenset(map(type, (numpy.array, numpy.prod, numpy.ones, numpy.float32)))


def callee(function: Any) -> Any:
    """What to call in place of `function`."""
    tracer, kind = thread.tracer, type(function)
    if tracer is None:
        return function
    if id(function) in STAND_INS:
        return STAND_INS[id(function)]
    if kind is numpy.ufunc or (kind in _OF_NUMPY and getattr(function, "__module__", "") in ("numpy", "numpy.linalg")):
        return functools.partial(arrays.call, function)
    if function is warnings.warn:
        return _warn
    if kind is BuiltinFunctionType:
        holder, name = function.__self__, function.__name__
        if isinstance(holder, dict | set) and name in tables.KEYED_METHODS:
            return functools.partial(tables.call_keyed, function)
        if isinstance(holder, dict | set | frozenset) and name in operations.MERGING_METHODS:
            return functools.partial(operations.call_merging, function)
        if isinstance(holder, torch.Tensor) or str(function.__module__).partition(".")[0] == "torch":
            return functools.partial(outside.with_plain_truths, function)
        if type(holder) is list and name == "extend":
            return functools.partial(series.extend, holder)
        if isinstance(holder, str) and name in ("format", "format_map", "join"):
            return lambda *args, **kwargs: text.marked(function(*args, **kwargs))
    if kind is MethodType and getattr(function, "__name__", "") in ("__str__", "__repr__", "__format__"):
        return lambda *args, **kwargs: text.marked(function(*args, **kwargs))
    inner = function.__func__ if kind is MethodType else function
    tracer.flow.plan.functions.anticipate(inner)
    if type(inner) is _CACHED:
        return functools.partial(_uncached, function)
    if tracer.flow.plan.checks_calls and outside.is_outside(inner):
        function = functools.partial(outside.checked_call, function)
    if tracer.texts and not _may_take_text(inner):
        return functools.partial(_without_text, function)
    return function


def _warn(message: Any, category: Any = None, stacklevel: int = 1, *args: Any, **kwargs: Any) -> None:
    """Python hashes the text of a warning, only to show it once."""
    if isinstance(words := str(message), text.Text):
        message, category = text.raw(words), type(message) if isinstance(message, Warning) else category
    warnings.warn(message, category, stacklevel + 1, *args, **kwargs)


_CACHED = type(functools.cache(len))


def _uncached(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A cache would hash its arguments. Its function gives the same result without it."""
    if not tables.is_dynamic_key((*args, *kwargs.values())):
        return function(*args, **kwargs)
    return function.__wrapped__(*([function.__self__] if type(function) is MethodType else []), *args, **kwargs)


def _may_take_text(function: Any) -> bool:
    """Whether a function is followed where it looks at a string, or only reports it."""
    if type(function) is FunctionType:
        package = str(function.__module__).partition(".")[0]
        return owner(function.__code__.co_filename) == USER or package in ("torch", "logging")
    if type(function) is BuiltinFunctionType:
        holder = function.__self__
        is_passed_on = isinstance(holder, list | io.TextIOWrapper)
        return is_passed_on or function in (print, isinstance, globals)
    return not isinstance(function, type) or function.__module__ != "pathlib"


def _without_text(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    for argument in (*args, *kwargs.values()):
        if thread.tracer and issubclass(type(text.marked(argument)), text.Text):
            raise text.refusal(thread.tracer, argument)
    return function(*args, **kwargs)


# For functions without source

_MATH = ModuleType("math")
vars(_MATH).update({name: STAND_INS.get(id(value), value) for name, value in vars(math).items()})


def global_stand_in(value: Any, is_called: bool) -> Any:
    if value is math:
        return _MATH
    return (placeholders.printed if value is print else STAND_INS.get(id(value), value)) if is_called else value
