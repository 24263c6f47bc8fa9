"""Stand-ins for `int`, `len`, `float`, `min`, `max`, `range` and `math` that keep a dynamic size dynamic.

Python makes these return plain numbers. When one of them meets a dynamic size, its name is shadowed in the calling
module and the trace starts again. Most models need none. For any other argument a stand-in acts as the original, so
other threads may run the same code meanwhile.
"""

from __future__ import annotations

import dis
import linecache
import math
import re
import threading
from collections import Counter
from collections.abc import Callable
from functools import reduce
from types import FrameType, ModuleType
from typing import Any

import numpy
import torch

from popgen.trace.locations import calling_frame
from popgen.trace.python import disguises
from popgen.trace.python.frames import instruction
from popgen.trace.sizes.numbers import SYMBOLIC, number
from popgen.trace.sizes.symbols import REAL_FUNCTIONS, Integer


class Retrace(BaseException):
    """Ends a trace that will get further next time. The model's own `except Exception` must not stop it."""


def _traced(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and hasattr(value, "place")


class _Builtin(type):
    """Makes a subclass of `int` or `float` pass for its base."""

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, cls.__mro__[1])

    def __subclasscheck__(cls, other: type) -> bool:
        return issubclass(other, cls.__mro__[1])

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is cls.__mro__[1]

    def __hash__(cls) -> int:
        return hash(cls.__mro__[1])

    @property
    def dtype(cls) -> Any:
        return numpy.dtype(cls.__mro__[1])


class _Int(int, metaclass=_Builtin):
    def __new__(cls, value: Any = 0, *args: Any, **kwargs: Any) -> Any:
        value = value.item() if _traced(value) else value
        if isinstance(value, SYMBOLIC):
            return number(Integer(value.node.tracer, value.node.trunc().size))
        return int(value, *args, **kwargs)


class _Float(float, metaclass=_Builtin):
    def __new__(cls, value: Any = 0.0) -> Any:
        value = value.item() if _traced(value) else value
        return number(value.node.sym_float()) if isinstance(value, SYMBOLIC) else float(value)


def _len(value: Any) -> Any:
    return value.shape[0] if _traced(value) and value.shape else len(value)


def _range(*args: Any) -> Any:
    """A loop whose bounds are dynamic can still run a fixed number of times."""
    if len(args) > 1 and any(isinstance(bound, torch.SymInt) for bound in args):
        start, stop, step = (*args, 1)[:3]
        span = stop - start
        count = span // step if type(span % step) is int and span % step == 0 else -(-span // step)
        if type(count) is int and (type(step) is int or step > 0):
            return tuple(start + index * step for index in range(count))
    return range(*args)


class _Ranges(type):
    """`range` allows no subclass, so its stand-in only answers as one."""

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, range)


class _Range(metaclass=_Ranges):
    def __new__(cls, *args: Any) -> Any:
        return _range(*args)


def _extreme(builtin: Callable[..., Any], symbolic: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def extreme(*args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and not kwargs:
            args = (list(args[0]),)
        items = args[0] if len(args) == 1 else args
        # Among an int and a float, the type of the result depends on which one wins.
        if not kwargs and any(isinstance(item, SYMBOLIC) for item in items):
            for kind in (int, float):
                if all(isinstance(item, kind) for item in items):
                    return reduce(symbolic, items)
        return builtin(*args, **kwargs)

    return extreme


def _real_function(name: str) -> Callable[..., Any]:
    def function(*args: Any) -> Any:
        args = tuple(value.item() if _traced(value) else value for value in args)
        if not any(isinstance(value, SYMBOLIC) for value in args):
            return getattr(math, name)(*args)
        if name in ("floor", "ceil"):
            return getattr(math, name)(*args)
        if name == "pow":
            return _Float(args[0]) ** _Float(args[1])
        if name == "log" and len(args) == 2:
            return function(args[0]) / function(args[1])
        return number(getattr(args[0].node.sym_float(), f"sym_{name}")())

    return function


_FUNCTIONS = {getattr(math, name): _real_function(name) for name in (*REAL_FUNCTIONS, "pow", "floor", "ceil")}
_MATH = ModuleType("math")
vars(_MATH).update(vars(math), **{original.__name__: function for original, function in _FUNCTIONS.items()})
_BUILTINS = {
    "int": _Int,
    "float": _Float,
    "len": _len,
    "range": _Range,
    "min": _extreme(min, torch.sym_min),
    "max": _extreme(max, torch.sym_max),
}
_ABSENT = object()

_lock = threading.Lock()
_users: Counter[tuple[int, str]] = Counter()
_originals: dict[tuple[int, str], Any] = {}


def _stand_in(frame: FrameType, name: str, kinds: tuple[str, ...]) -> Any:
    with _lock:
        original = _originals.get((id(frame.f_globals), name), frame.f_globals.get(name, _ABSENT))
    if original is _ABSENT and name in kinds and name in _BUILTINS:
        # No stand-in can pass `type(x) is int`.
        source = "".join(linecache.getlines(frame.f_code.co_filename))
        return (
            None if re.search(rf"\bis\s+(not\s+)?{name}\b|\b{name}\s+is\s+(not\s+)?type\b", source) else _BUILTINS[name]
        )
    if "math" in kinds:
        return _MATH if original is math else _FUNCTIONS.get(original) if type(original) is type(math.sqrt) else None
    return None


class Shadows:
    """The names that one export has shadowed. They outlive a trace, and go when the export ends."""

    def __init__(self) -> None:
        self._mine: dict[tuple[int, str], dict[str, Any]] = {}
        self._covered: set[int] = set()
        self.grown = False

    def offer(self, *kinds: str) -> None:
        """Start again if the code that runs may be calling one of `kinds` that is not shadowed yet."""
        frame = calling_frame()
        if frame is None or "CALL" not in instruction(frame.f_code, frame.f_lasti)[0]:
            return
        for name in _globals_read(frame):
            is_new = (id(frame.f_globals), name) not in self._mine
            if is_new and (stand_in := _stand_in(frame, name, kinds)) is not None:
                self._shadow(frame.f_globals, name, stand_in)
                self.grown = True
        if self.grown:
            raise Retrace

    def cover(self, namespace: dict[str, Any]) -> None:
        """Shadow `type` for a model that is defined in `namespace`. No dynamic size would notice that call."""
        if id(namespace) in self._covered:
            return
        self._covered.add(id(namespace))
        for asking in disguises.namespaces_that_ask(namespace):
            if (id(asking), "type") not in self._mine:
                self._shadow(asking, "type", disguises.Type)

    def _shadow(self, namespace: dict[str, Any], name: str, stand_in: Any) -> None:
        key = (id(namespace), name)
        self._mine[key] = namespace
        with _lock:
            _originals.setdefault(key, namespace.get(name, _ABSENT))
            _users[key] += 1
            namespace[name] = stand_in

    def remove(self) -> None:
        with _lock:
            for key, namespace in self._mine.items():
                _users[key] -= 1
                if not _users[key]:
                    del _users[key]
                    namespace[key[1]] = _originals.pop(key)
                    if namespace[key[1]] is _ABSENT:
                        del namespace[key[1]]
        self._mine.clear()


def _globals_read(frame: FrameType) -> list[str]:
    return [step.argval for step in dis.get_instructions(frame.f_code) if step.opname == "LOAD_GLOBAL"]
