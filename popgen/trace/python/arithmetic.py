"""Stand-ins for `int`, `float` and `math` that keep a dynamic number dynamic."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import torch

from popgen.trace.python.stand_ins import number_of, stands_for
from popgen.trace.python.truths import truth_of
from popgen.trace.sizes.numbers import is_dynamic, number, opposite
from popgen.trace.sizes.operations import in_range
from popgen.trace.sizes.symbols import REAL_FUNCTIONS, Integer
from popgen.trace.tracer import Tracer

ACTS_FOR_THE_MODEL = CALLS_FOR_THE_MODEL = True


@stands_for(int, operator.index)
def _int(tracer: Tracer, original: Any, value: Any, *args: Any, **kwargs: Any) -> Any:
    is_whole = not (value.is_floating_point() if isinstance(value, torch.Tensor) else isinstance(value, float))
    if args or kwargs or not (is_whole or original is int):
        return NotImplemented
    value = number_of(value)
    return number(Integer(tracer, value.node.trunc().size)) if is_dynamic(value) else original(value)


@stands_for(float)
def _float(tracer: Tracer, original: Any, value: Any) -> Any:
    value = number_of(value)
    return number(value.node.sym_float()) if is_dynamic(value) else float(value)


@stands_for(bool)
def _bool(tracer: Tracer, original: Any, value: Any) -> Any:
    return truth_of(value)


_DOMAINS: dict[str, Callable[[Any], Any]] = {
    "sqrt": lambda x: opposite(x < 0),
    "log1p": lambda x: opposite(x <= -1),
    **dict.fromkeys(("log", "log2", "log10"), lambda x: opposite(x <= 0)),
    **dict.fromkeys(("asin", "acos"), lambda x: opposite(abs(x) > 1)),
}


@stands_for(*(getattr(math, name) for name in REAL_FUNCTIONS))
def _real_function(tracer: Tracer, original: Any, value: Any, *bases: Any) -> Any:
    value, name = number_of(value), original.__name__
    if not any(map(is_dynamic, (value, *bases))):
        return original(value, *bases)
    if name in _DOMAINS and tracer.flow.is_caught(ValueError) and not _DOMAINS[name](value):
        raise ValueError("math domain error")
    if not bases:
        result = getattr(real := value.node.sym_float(), f"sym_{name}")()
        return number(in_range(result, real) if name in ("exp", "expm1", "sinh", "cosh") else result)
    if is_dynamic(bases[0]):
        return _real_function(tracer, original, value) / _real_function(tracer, original, bases[0])
    return number(value.node.sym_float().logarithm(lambda x: math.log(x, bases[0]), bases[0]))


def _pow(x: Any, y: Any) -> Any:
    tracer = (x if is_dynamic(x) else y).node.tracer
    if tracer.flow.is_caught(ValueError) and ((x == 0) & (y < 0)) | ((x < 0) & (y % 1 > 0)):
        raise ValueError("math domain error")
    return x**y


_FORMULAS: dict[Any, Callable[..., Any]] = {
    math.floor: math.floor,
    math.ceil: math.ceil,
    math.trunc: math.trunc,
    math.pow: _pow,
    math.fabs: abs,
    math.isnan: lambda x: x != x,
    math.isinf: lambda x: abs(x) == math.inf,
    math.isfinite: lambda x: abs(x) < math.inf,
    math.degrees: lambda x: x * (180 / math.pi),
    math.radians: lambda x: x * (math.pi / 180),
}


@stands_for(*_FORMULAS)
def _formula(tracer: Tracer, original: Any, *args: Any) -> Any:
    args = tuple(map(number_of, args))
    if not any(map(is_dynamic, args)):
        return original(*args)
    is_rounding = _FORMULAS[original] is original
    return _FORMULAS[original](*(args if is_rounding else (_float(tracer, float, x) for x in args)))


@stands_for(math.isqrt)
def _isqrt(tracer: Tracer, original: Any, value: Any) -> Any:
    if not is_dynamic(value):
        return NotImplemented
    root = math.floor(_real_function(tracer, math.sqrt, value))
    return root - (root * root > value)
