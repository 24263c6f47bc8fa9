"""Calls a function again with plain numbers, where it has rejected dynamic ones for their type."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, MethodWrapperType, WrapperDescriptorType
from typing import Any

import torch

from popgen.trace.locations import LIBRARY, is_pytorchs, owner
from popgen.trace.python.truths import decided
from popgen.trace.sizes.numbers import EAGER_TYPES, DynamicBool, is_dynamic, plain
from popgen.trace.tracer import thread

ACTS_FOR_THE_MODEL = CALLS_FOR_THE_MODEL = True

_COMPILED = (BuiltinFunctionType, MethodDescriptorType, MethodWrapperType, WrapperDescriptorType)
_READ_FRAMES = frozenset({"globals", "locals", "vars", "dir", "eval", "exec", "super", "_getframe", "currentframe"})


def with_plain_truths(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """PyTorch's parser takes no dynamic truth for an argument such as `keepdim`, so each value gets a branch."""
    try:
        return function(*args, **kwargs)
    except TypeError:
        given = [x for one in (*args, *kwargs.values()) for x in (one if type(one) in (list, tuple) else [one])]
        if DynamicBool not in map(type, (*args, *kwargs.values())):
            assert thread.tracer
            thread.tracer.flow.want_constants([x.node for x in given if is_dynamic(x)])
            raise
    return function(*map(decided, args), **{name: decided(value) for name, value in kwargs.items()})


def is_foreign(function: Any) -> bool:
    """Whether a function is compiled or of the standard library, and does not look at the frame that calls it."""
    if type(function) not in _COMPILED:
        module = function.__module__ if isinstance(function, type | FunctionType) else ""
        if str(module).partition(".")[0] not in sys.stdlib_module_names:
            return False
    return function.__name__ not in _READ_FRAMES


def with_plain_numbers(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """An error is the model's own only if plain numbers cause it too."""
    try:
        return function(*args, **kwargs)
    except TypeError as error:
        if _has_called_back(error) or not _has_numbers((args, kwargs)):
            raise
    try:
        function(*_replaced(args, _sample), **_replaced(kwargs, _sample))
    except TypeError:
        raise
    except Exception:
        pass  # The sample's value is at fault, not its type.
    return function(*_replaced(args, plain), **_replaced(kwargs, plain))


def _has_called_back(error: TypeError) -> bool:
    """Whether the error comes from other code than the function's, which then must not run twice."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)][1:]
    return any(owner(frame.f_code.co_filename) != LIBRARY or is_pytorchs(frame) for frame in frames)


def _sample(dynamic: Any) -> Any:
    return dynamic.node.pytype(1 if dynamic.node.example is None else dynamic.node.example)


def _kind(value: Any) -> Any:
    return dict if issubclass(type(value), dict) else EAGER_TYPES.get(type(value), type(value))


def _has_numbers(value: Any) -> bool:
    kind = _kind(value)
    parts = value.items() if kind is dict else value if kind in (list, tuple, torch.Size) else ()
    return is_dynamic(value) or any(map(_has_numbers, parts))


def _replaced(value: Any, pick: Callable[[Any], Any]) -> Any:
    """`value`, with `pick` applied to each dynamic number in it."""
    if is_dynamic(value):
        return pick(value)
    if not _has_numbers(value):
        return value
    kind = _kind(value)
    return kind(_replaced(part, pick) for part in (value.items() if kind is dict else value))
