"""Calls of functions that popgen does not follow, and that may reject a dynamic number or write it into a string."""

from __future__ import annotations

import sys
import traceback
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, MethodWrapperType, WrapperDescriptorType
from typing import Any

from popgen.trace.errors import Restart
from popgen.trace.flow.series import Series
from popgen.trace.locations import is_standard
from popgen.trace.python.truths import decided
from popgen.trace.sizes import placeholders, text
from popgen.trace.sizes.numbers import DynamicBool, is_dynamic
from popgen.trace.tracer import Tracer, thread

ACTS_FOR_THE_MODEL = CALLS_FOR_THE_MODEL = True

_COMPILED = (BuiltinFunctionType, MethodDescriptorType, MethodWrapperType, WrapperDescriptorType)
_SEE_THEIR_CALLER = frozenset(
    {"globals", "locals", "vars", "dir", "eval", "exec", "super", "type", "namedtuple", "_getframe", "currentframe"}
)


def with_plain_truths(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """PyTorch's parser takes no dynamic truth for an argument such as `keepdim`, so each value gets a branch."""
    try:
        return function(*args, **kwargs)
    except TypeError:
        if DynamicBool not in map(type, (*args, *kwargs.values())):
            assert thread.tracer
            thread.tracer.flow.want_constants(_nodes((args, kwargs)))
            raise
    return function(*map(decided, args), **{name: decided(value) for name, value in kwargs.items()})


def is_outside(function: Any) -> bool:
    """Whether a function is compiled or of the standard library, and can be called through a frame of popgen's."""
    if type(function) not in _COMPILED:
        module = function.__module__ if type(function) in (type, FunctionType) else ""
        if str(module).partition(".")[0] not in sys.stdlib_module_names:
            return False
    return function.__name__ not in _SEE_THEIR_CALLER


def checked_call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A `TypeError` is the model's own only if plain numbers cause it too."""
    try:
        return _known_part(function, function(*args, **kwargs))
    except TypeError as error:
        _, *frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
        if not all(map(is_standard, frames)) or not (nodes := _nodes((args, kwargs))):
            raise
        if (outcome := _outcome(nodes[0].tracer, function, args, kwargs)) is TypeError:
            raise
    tracer = nodes[0].tracer
    if outcome is str:
        return _unknown_result(tracer, function)
    names = tracer.guards.names(*(size for node in nodes for size in node.sizes))
    if not names:
        raise tracer.guards.value_error()
    raise tracer.guards.pin_error(f"`{function.__name__}` takes only plain numbers, and gets a dynamic one.", names)


def _known_part(function: Any, result: Any) -> Any:
    """The function may have cut, wrapped or quoted the placeholder of a dynamic number."""
    if thread.tracer and type(result) is str and type(text.marked(result)) is text.Text:
        return _unknown_result(thread.tracer, function)
    return result


def _unknown_result(tracer: Tracer, function: Any) -> Any:
    return text.marked(placeholders.unknown(tracer, f"result of {function.__name__}"))


def _outcome(tracer: Tracer, function: Any, args: Any, kwargs: Any) -> type:
    """The class of what a call with plain numbers returns or raises. A new trace undoes what else that call does."""
    outcomes = tracer.flow.plan.outcomes
    key = tracer.flow.key()[0], function.__name__, *(type(x).__name__ for x in args)
    if key in outcomes:
        return outcomes[key]
    try:
        outcomes[key] = type(function(*_sample(args), **_sample(kwargs)))
    except Exception as error:
        outcomes[key] = TypeError if isinstance(error, TypeError) else Exception
    raise tracer.flow.send(Restart())


def _nodes(value: Any) -> list[Any]:
    """Those of the dynamic numbers in a value."""
    pending, seen, nodes = [value], set(), []
    while pending:
        if is_dynamic(value := pending.pop()):
            nodes.append(value.node)
        elif isinstance(value, dict | list | tuple) and not issubclass(type(value), Series) and id(value) not in seen:
            seen.add(id(value))
            pending += [*value, *value.values()] if isinstance(value, dict) else value
    return nodes


def _sample(value: Any) -> Any:
    """A value with a plain number for each dynamic one."""
    if is_dynamic(value):
        return value.node.pytype(1 if value.node.example is None else value.node.example)
    if not _nodes(value):
        return value
    if isinstance(value, dict):
        return dict(map(_sample, value.items()))
    return (list if isinstance(value, list) else tuple)(map(_sample, value))
