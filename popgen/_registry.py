"""What running a spec file leaves behind."""

from __future__ import annotations

import builtins
import contextlib
import functools
import sys
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, FrameType, FunctionType
from typing import Any, NoReturn


@dataclass(frozen=True)
class Helper:
    """A value helper. It names a row of the table of primitives."""

    name: str

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        raise TypeError(f"`{self.name}` has a meaning only inside a rule")


@dataclass(frozen=True)
class OperatorName:
    """`op.<name>`."""

    name: str

    def __call__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError(f"`op.{self.name}` can be called only inside a rule")


class OperatorFactory:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return OperatorName(name)


@dataclass(frozen=True)
class AtenName:
    """`aten`, `aten.<name>` or `aten.<name>.<overload>`."""

    name: str = ""

    def __getattr__(self, part: str) -> AtenName:
        if part.startswith("__") and part not in _ATEN_DUNDERS:
            raise AttributeError(part)
        return AtenName(f"{self.name}.{part}".lstrip("."))

    def __call__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError(f"`aten.{self.name}` can be called only inside a rule")


_ATEN_DUNDERS = ("__and__", "__or__", "__xor__", "__lshift__", "__rshift__")


def _names(code: CodeType) -> tuple[str, ...]:
    names = code.co_names
    for constant in code.co_consts:
        if type(constant) is CodeType:
            names += _names(constant)
    return names


def defaults_of(function: FunctionType) -> dict[str, Any]:
    if not (function.__defaults__ or function.__kwdefaults__):
        return {}
    positional = function.__code__.co_varnames[: function.__code__.co_argcount]
    defaults = dict(zip(positional[::-1], (function.__defaults__ or ())[::-1], strict=False))
    return defaults | (function.__kwdefaults__ or {})


def arity(function: FunctionType) -> int:
    """How many arguments a rule takes. A parameter with a default is a constant."""
    return function.__code__.co_argcount - len(function.__defaults__ or ())


# Stands for a name whose value differs between the registrations that reach one helper.
UNSTEADY: Any = object()


class Closure:
    """A function, with the values that its free names had when this was made."""

    def __init__(self, function: FunctionType) -> None:
        self.function = function
        self.mentioned = frozenset(_names(function.__code__))
        self._values = self._current()

    def _current(self) -> dict[str, Any]:
        code, module = self.function.__code__, self.function.__globals__
        values = {name: module[name] for name in self.mentioned if name in module}
        for name, cell in zip(code.co_freevars, self.function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # The cell is still empty.
                values[name] = cell.cell_contents
        return {name: value.copy() if type(value) is list else value for name, value in values.items()}

    def revisit(self) -> None:
        """Another rule reaches the function: note the names that have changed since the first did."""
        for name, value in self._current().items():
            first = self._values.setdefault(name, value)
            if first is not value and repr(first) != repr(value):
                self._values[name] = UNSTEADY

    def mentions(self) -> list[Any]:
        return [*self._values.values(), *defaults_of(self.function).values()]

    @functools.cached_property
    def values(self) -> dict[str, Any]:
        """A name that was bound only later, such as a helper further down the file, has its last value."""
        return self._current() | self._values

    @functools.cached_property
    def names(self) -> dict[str, Any]:
        return vars(builtins) | self.values


@dataclass(eq=False)
class Rule:
    """One registration. `position` is that of the call: line, last line, and the byte offsets in each."""

    kind: str
    names: Sequence[Any]
    options: dict[str, Any]
    file: str
    position: tuple[int | None, ...]
    closure: Closure | None = None

    def attach(self, function: Any) -> None:
        self.closure = Closure(function) if isinstance(function, FunctionType) else None
        current().capture([*self.options.values(), *(self.closure.mentions() if self.closure else ())], self.file)


@dataclass
class Registry:
    rules: list[Rule] = field(default_factory=list)
    output: Path | None = None  # What a PopTorch script passed to `generate`.
    helpers: dict[FunctionType, Closure] = field(default_factory=dict)
    code: CodeType | None = None  # That of the module, where Python runs it and not the generator.
    # By identity, since hashing a module's code hashes all that is in it.
    _positions: dict[int, tuple[CodeType, list[tuple[int | None, ...]]]] = field(default_factory=dict)

    def position(self, frame: FrameType) -> tuple[int | None, ...]:
        """Where the call is that `frame` is making."""
        code = frame.f_code
        if id(code) not in self._positions:
            self._positions[id(code)] = code, list(code.co_positions())
        return self._positions[id(code)][1][frame.f_lasti // 2]

    def capture(self, pending: list[Any], file: str) -> None:
        """Keep the constants of the helpers of `file` that a rule reaches, since a loop may yet rebind them."""
        seen = set()
        while pending:
            function = pending.pop()
            if isinstance(function, FunctionType) and function.__code__.co_filename == file and function not in seen:
                seen.add(function)
                if function in self.helpers:
                    self.helpers[function].revisit()
                else:
                    self.helpers[function] = Closure(function)
                pending += self.helpers[function].mentions()


CURRENT: ContextVar[Registry | None] = ContextVar("registry", default=None)
_LEFT = "__popgen_registry__"


def left_in(scope: dict[str, Any]) -> Registry | None:
    """What a module registered when Python ran it."""
    return scope.get(_LEFT)


def current() -> Registry:
    """The registry of the file that the generator is running, or else of the module that Python is running."""
    if registry := CURRENT.get():
        return registry
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    registry = left_in(frame.f_globals)
    if registry is None or registry.code is not frame.f_code:
        registry = frame.f_globals[_LEFT] = Registry(code=frame.f_code)
    return registry


def caller() -> FrameType:
    """The frame that has called `popgen.api`."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__") in ("popgen.api", __name__):
        frame = frame.f_back
    return frame


def register(kind: str, names: Sequence[str], function: Any, options: dict[str, Any]) -> Rule:
    frame, registry = caller(), current()
    rule = Rule(kind, names, options, frame.f_code.co_filename, registry.position(frame))
    rule.attach(function)
    registry.rules.append(rule)
    return rule


def primitive(*rows: Any) -> Any:
    """`@primitive` defines the row of the primitives that has the function's name; `@primitive(id, ...)` those rows."""

    def define(function: FunctionType) -> Helper:
        register("primitive", [row for row in rows if row is not function] or [function.__name__], function, {})
        return Helper(function.__name__)

    return define if isinstance(rows[0], str) else define(rows[0])


def exported(function: FunctionType) -> FunctionType:
    """Hand-written code calls this function by its name, in both languages. Its parameters must be annotated."""
    register("primitive", [function.__name__], function, {"is_row": False})
    return function


def for_python(function: FunctionType) -> FunctionType:
    """As `exported`, for a pass that only Python has. No C++ is generated from the function's file."""
    register("primitive", [function.__name__], function, {"is_row": False, "is_for_python": True})
    return function


def _tabled(kind: str, operator: str) -> Callable[[FunctionType], FunctionType]:
    """A pass finds the decorated function in the table of its kind. Its parameters must be annotated."""

    def define(function: FunctionType) -> FunctionType:
        register("tabled", [operator], function, {"table": kind})
        return function

    return define


class Graph:
    """The annotation of a graph of the IR that `close_graph` has given."""


class OnnxGraph:
    """In a reading, the annotation of an attribute that holds a graph which is not yet read."""


reading = functools.partial(_tabled, "readings")  # How `ir.load` reads an ONNX operator.
batching = functools.partial(_tabled, "batchings")  # How `vmap` applies an IR operator to a batch.
