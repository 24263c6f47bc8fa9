"""The table of functions that rewritten code calls in place of the builtins and of `math`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy
import torch

from popgen.trace.locations import USER, owner
from popgen.trace.sizes.numbers import is_dynamic
from popgen.trace.tracer import thread

ACTS_FOR_THE_MODEL = CALLS_FOR_THE_MODEL = True

STAND_INS: dict[int, Callable[..., Any]] = {}  # By the `id` of the original.


def stands_for(*originals: Any) -> Callable[[Callable[..., Any]], Any]:
    """A stand-in takes the tracer and the original first. It returns NotImplemented to leave a call to the original."""

    def register(function: Callable[..., Any]) -> Any:
        for original in originals:
            STAND_INS[id(original)] = functools.partial(_call, function, original)
        return function

    return register


def _call(function: Callable[..., Any], original: Any, /, *args: Any, **kwargs: Any) -> Any:
    result = NotImplemented if thread.tracer is None or not args else function(thread.tracer, original, *args, **kwargs)
    return original(*args, **kwargs) if result is NotImplemented else result


def own_method(value: Any, name: str) -> Any:
    """A special method of the user's. Python would demand a plain number of it, so the tracer calls it directly."""
    method = getattr(type(value), name, None)
    return method if type(method) is FunctionType and owner(method.__code__.co_filename) == USER else None


def number_of(value: Any) -> Any:
    is_wrapped = isinstance(value, torch.Tensor) or (is_dynamic(value) and isinstance(value, numpy.generic))
    return value.item() if is_wrapped else value
