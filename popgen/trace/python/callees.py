"""Stand-ins for the builtins, and for `math`, that keep a dynamic number dynamic."""

from __future__ import annotations

import functools
import math
import operator
import re
import warnings
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import torch

from popgen.trace.errors import Fix
from popgen.trace.flow import series
from popgen.trace.flow.series import as_series, series_of
from popgen.trace.flow.unjoined import loaded
from popgen.trace.locations import USER, owner
from popgen.trace.python import operations, tables
from popgen.trace.python.activation import Activation
from popgen.trace.python.truths import truth_of
from popgen.trace.sizes import placeholders, text
from popgen.trace.sizes.numbers import is_dynamic, number, opposite
from popgen.trace.sizes.reals import REAL_FUNCTIONS
from popgen.trace.sizes.symbols import Integer
from popgen.trace.tracer import Tracer, thread

ACTS_FOR_THE_MODEL = True

STAND_INS: dict[int, Callable[..., Any]] = {}  # By the `id` of the original.


def _stands_for(*originals: Any) -> Callable[[Callable[..., Any]], Any]:
    """A stand-in takes the tracer and the original first. It returns NotImplemented to leave a call to the original."""

    def register(function: Callable[..., Any]) -> Any:
        for original in originals:
            STAND_INS[id(original)] = functools.partial(_call, function, original)
        return function

    return register


def _call(function: Callable[..., Any], original: Any, /, *args: Any, **kwargs: Any) -> Any:
    result = NotImplemented if thread.tracer is None or not args else function(thread.tracer, original, *args, **kwargs)
    return original(*args, **kwargs) if result is NotImplemented else result


def callee(function: Any) -> Any:
    """What to call in place of `function`."""
    tracer, kind = thread.tracer, type(function)
    if tracer is None:
        return function
    if id(function) in STAND_INS:
        return STAND_INS[id(function)]
    if kind is BuiltinFunctionType:
        holder, name = function.__self__, function.__name__
        if isinstance(holder, dict | set) and name in tables.KEYED_METHODS:
            return functools.partial(tables.call_keyed, function)
        if isinstance(holder, dict | set | frozenset) and name in operations.MERGING_METHODS:
            return functools.partial(operations.call_merging, function)
        if type(holder) is list and name == "extend":
            return functools.partial(series.extend, holder)
        if isinstance(holder, str) and name in ("format", "format_map", "join"):
            return lambda *args, **kwargs: text.marked(function(*args, **kwargs))
    inner = function.__func__ if kind is MethodType else function
    if type(inner) is _CACHED:
        return functools.partial(_uncached, function)
    if tracer.texts and not _may_take_text(inner):
        return functools.partial(_without_text, function)
    return function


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
        is_torchs = str(function.__module__).startswith("torch") or isinstance(holder, torch.Tensor | list)
        return is_torchs or function in (print, warnings.warn, isinstance, id, globals) or function.__name__ == "write"
    return not isinstance(function, type) or function.__module__ != "pathlib"


def _without_text(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    for argument in (*args, *kwargs.values()):
        if thread.tracer and type(text.marked(argument)) is text.Text:
            raise text.refusal(thread.tracer, argument)
    return function(*args, **kwargs)


def _number(value: Any) -> Any:
    return value.item() if isinstance(value, torch.Tensor) else value


# Numbers


@_stands_for(int, operator.index)
def _int(tracer: Tracer, original: Any, value: Any, *args: Any, **kwargs: Any) -> Any:
    is_whole = not (value.is_floating_point() if isinstance(value, torch.Tensor) else isinstance(value, float))
    if args or kwargs or not (is_whole or original is int):
        return NotImplemented
    value = _number(value)
    return number(Integer(tracer, value.node.trunc().size)) if is_dynamic(value) else original(value)


@_stands_for(float)
def _float(tracer: Tracer, original: Any, value: Any) -> Any:
    value = _number(value)
    return number(value.node.sym_float()) if is_dynamic(value) else float(value)


@_stands_for(bool)
def _bool(tracer: Tracer, original: Any, value: Any) -> Any:
    return truth_of(value)


@_stands_for(len)
def _len(tracer: Tracer, original: Any, value: Any) -> Any:
    rows = as_series(value)
    return NotImplemented if rows is None else rows.length()


@_stands_for(min, max)
def _extreme(tracer: Tracer, original: Any, *args: Any, **kwargs: Any) -> Any:
    if len(args) == 1 and not kwargs and (rows := as_series(args[0])) is not None:
        if not (rows.length() > 0):
            raise ValueError(f"{original.__name__}() arg is an empty sequence")
        return _fold(rows, rows[0], lambda best, item: _extreme(tracer, original, best, item))
    items = list(args[0]) if len(args) == 1 else args
    # Among an int and a float, the type of the result depends on which one wins.
    kinds = {bool if isinstance(item, bool) else item.__class__ for item in items}
    if not kwargs and any(map(is_dynamic, items)) and kinds in ({int}, {float}):
        return functools.reduce(torch.sym_min if original is min else torch.sym_max, items)
    return original(items, **kwargs)


@_stands_for(sum)
def _sum(tracer: Tracer, original: Any, items: Any, start: Any = 0) -> Any:
    rows = as_series(items)
    return NotImplemented if rows is None else _fold(rows, start, operator.add)


def _fold(rows: Any, start: Any, combine: Callable[[Any, Any], Any]) -> Any:
    total, flow = start, Activation()

    def add(item: Any) -> None:
        def statement() -> None:
            nonlocal total
            total = combine(loaded(total), item)

        flow.block(statement)

    flow.own(lambda: total).loop(rows, add, None)
    return loaded(total)


@_stands_for(any, all)
def _any(tracer: Tracer, original: Any, items: Any) -> Any:
    rows, combine, start = as_series(items), operator.or_ if original is any else operator.and_, original is all
    if rows is not None:
        return _fold(rows, start, lambda found, item: combine(found, truth_of(item)))
    is_plain = isinstance(items, list | tuple) and all(isinstance(item, int | float) for item in items)
    return functools.reduce(combine, map(truth_of, items), start) if is_plain else NotImplemented


_DOMAINS: dict[str, Callable[[Any], Any]] = {
    "sqrt": lambda x: opposite(x < 0),
    "log1p": lambda x: opposite(x <= -1),
    **dict.fromkeys(("log", "log2", "log10"), lambda x: opposite(x <= 0)),
    **dict.fromkeys(("asin", "acos"), lambda x: opposite(abs(x) > 1)),
}


@_stands_for(*(getattr(math, name) for name in REAL_FUNCTIONS))
def _real_function(tracer: Tracer, original: Any, value: Any, *bases: Any) -> Any:
    value, name = _number(value), original.__name__
    if not any(map(is_dynamic, (value, *bases))):
        return original(value, *bases)
    if name in _DOMAINS and tracer.flow.is_caught(ValueError) and not _DOMAINS[name](value):
        raise ValueError("math domain error")
    if not bases:
        return number(getattr(value.node.sym_float(), f"sym_{name}")())
    if is_dynamic(bases[0]):
        return _real_function(tracer, original, value) / _real_function(tracer, original, bases[0])
    return number(value.node.sym_float().logarithm(lambda x: math.log(x, bases[0]), bases[0]))


_FORMULAS: dict[Any, Callable[..., Any]] = {
    math.floor: math.floor,
    math.ceil: math.ceil,
    math.trunc: math.trunc,
    math.pow: lambda x, y: x**y,
    math.fabs: abs,
    math.isnan: lambda x: x != x,
    math.isinf: lambda x: abs(x) == math.inf,
    math.isfinite: lambda x: abs(x) < math.inf,
    math.degrees: lambda x: x * (180 / math.pi),
    math.radians: lambda x: x * (math.pi / 180),
}


@_stands_for(*_FORMULAS)
def _formula(tracer: Tracer, original: Any, *args: Any) -> Any:
    args = tuple(map(_number, args))
    if not any(map(is_dynamic, args)):
        return original(*args)
    is_rounding = _FORMULAS[original] is original
    return _FORMULAS[original](*(args if is_rounding else (_float(tracer, float, x) for x in args)))


@_stands_for(math.isqrt)
def _isqrt(tracer: Tracer, original: Any, value: Any) -> Any:
    if not is_dynamic(value):
        return NotImplemented
    root = math.floor(_real_function(tracer, math.sqrt, value))
    return root - (root * root > value)


# Sequences


@_stands_for(range)
def _range(tracer: Tracer, original: Any, *args: Any) -> Any:
    args = tuple(STAND_INS[id(operator.index)](bound) for bound in args)
    if not any(map(is_dynamic, args)):
        return range(*args)
    start, stop, step = (0, *args, 1) if len(args) == 1 else (*args, 1)[:3]
    if (not is_dynamic(step) or tracer.flow.is_caught(ValueError)) and step == 0:
        raise ValueError("range() arg 3 must not be zero")
    count = -((start - stop) // step)
    if type(step) is int and step > 0:
        count = (stop - start + step - 1) // step
    return series_of(tracer, torch.sym_max(count, 0), lambda index: start + index * step)


@_stands_for(list, tuple)
def _list(tracer: Tracer, original: Any, items: Any) -> Any:
    _require_order(tracer, items)
    rows = as_series(items)
    return NotImplemented if rows is None else rows.copy()


def _require_order(tracer: Tracer, items: Any) -> None:
    if isinstance(items, set | frozenset) and len(items) > 1 and any(map(tables.is_dynamic_key, items)):
        raise tracer.refuse("the order of this set depends on its dynamic numbers.", "Use `sorted`.", Fix.VALUE)


@_stands_for(reversed)
def _reversed(tracer: Tracer, original: Any, items: Any) -> Any:
    rows = as_series(items)
    return NotImplemented if rows is None else rows[::-1]


@_stands_for(enumerate)
def _enumerate(tracer: Tracer, original: Any, iterable: Any, start: Any = 0) -> Any:
    rows = as_series(iterable)
    if rows is None:
        return ((start + index, item) for index, item in enumerate(iterable)) if is_dynamic(start) else NotImplemented
    rows = rows.copy()
    return series_of(tracer, rows.length(), lambda index: (start + index, rows.at(index)))


@_stands_for(zip)
def _zip(tracer: Tracer, original: Any, *iterables: Any, strict: bool = False) -> Any:
    found = [as_series(one) for one in iterables]
    if all(rows is None for rows in found) or not all(hasattr(one, "__len__") for one in iterables):
        return NotImplemented
    lists = [list(one) if rows is None else rows.copy() for one, rows in zip(iterables, found, strict=True)]
    lengths = [STAND_INS[id(len)](one) for one in lists]
    if strict and not all(length == lengths[0] for length in lengths):
        raise ValueError("zip() arguments have different lengths")
    count = functools.reduce(torch.sym_min, lengths)
    return series_of(tracer, count, lambda index: tuple(tables.indexed(one)[index] for one in lists))


# Keys and text


@_stands_for(set, frozenset)
def _set(tracer: Tracer, original: Any, items: Any) -> Any:
    made = tables.make_set(items)
    return made if original is set else frozenset(made)


@_stands_for(dict)
def _dict(tracer: Tracer, original: Any, items: Any, /, **named: Any) -> Any:
    return tables.make_dict([*(tables.entries(items) if hasattr(items, "keys") else items), *named.items()])


@_stands_for(str, repr, format, ascii)
def _text(tracer: Tracer, original: Any, /, *args: Any, **kwargs: Any) -> Any:
    return text.marked(original(*args, **kwargs))


@_stands_for(getattr, hasattr)
def _attribute(tracer: Tracer, original: Any, holder: Any, name: str, *default: Any) -> Any:
    if not tables.is_dynamic_key(name):
        return NotImplemented
    if "__getattr__" in dir(type(holder)) and not isinstance(holder, torch.nn.Module):
        raise text.refusal(tracer, name)
    # A module's `dir` leaves out the names that begin with a digit.
    more = [key for key, _ in holder.named_children()] if isinstance(holder, torch.nn.Module) else []
    found = tables.find(dict.fromkeys([*dir(holder), *more]), name)
    return original(holder, "" if found is tables.MISSING else found, *default)


def modulo(left: Any, right: Any) -> Any:
    """`left % right`, which may format a string."""
    if thread.tracer is None or not isinstance(left, str):
        return left % right
    operands = list(right) if type(right) is tuple else [right]
    fields = iter(operands)

    def field(found: re.Match[str]) -> str:
        operand = None if found[0] == "%%" else next(fields, None)
        if not is_dynamic(operand) or found[2] in "sr":
            return found[0]
        operands[next(i for i, one in enumerate(operands) if one is operand)] = format(operand, found[1] + found[2])
        return "%s"

    pattern = re.sub(r"%([-+ #0-9.]*)([a-zA-Z%])", field, left) if any(map(is_dynamic, operands)) else left
    return text.marked(pattern % (tuple(operands) if pattern is not left else right))


# For functions without source

_MATH = ModuleType("math")
vars(_MATH).update({name: STAND_INS.get(id(value), value) for name, value in vars(math).items()})


def global_stand_in(value: Any, is_called: bool) -> Any:
    if value is math:
        return _MATH
    return (placeholders.printed if value is print else STAND_INS.get(id(value), value)) if is_called else value
