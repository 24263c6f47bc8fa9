"""Stands for a variable or an attribute that has no single value after a branch or a loop.

Most are never read again. Reading one makes the tracer give up that branch or loop as it was traced.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from popgen.trace.model.records import ABSENT
from popgen.trace.patches import Patches

GiveUp = Callable[[str], NoReturn]


class Mismatch(Exception):
    """Two values cannot be one value of a graph. `args[0]` says how they differ."""


class Unjoined:
    """One that can be read after all has a triple in `either`: see `eithers.py`."""

    __slots__ = ("either", "give_up", "reason")

    def __init__(self, give_up: GiveUp, reason: str, either: Any = None) -> None:
        self.give_up, self.reason, self.either = give_up, reason, either


def loaded(value: Any) -> Any:
    if type(value) is not Unjoined:
        return value
    if value.either is None:
        value.give_up(value.reason)
    is_second, first, second = value.either
    if (found := second if is_second else first) is ABSENT:
        raise UnboundLocalError("this reads a variable that has no value")
    return found


def require_joined(value: Any) -> Any:
    """For code that goes on with the value as it is stored."""
    if type(value) is Unjoined:
        value.give_up(value.reason)
    return value


class _Attribute:
    """Sits on a class in place of what it `hides`, so that reading an instance's attribute comes by here."""

    def __init__(self, name: str, hides: Any) -> None:
        self.name, self.hides = name, hides

    def __get__(self, instance: Any, kind: type) -> Any:
        if instance is not None and self.name in vars(instance):
            return loaded(vars(instance)[self.name])
        inherited = (vars(base).get(self.name, ABSENT) for base in kind.__mro__)
        for found in (one.hides if type(one) is _Attribute else one for one in inherited):
            if found is not ABSENT:
                return found.__get__(instance, kind) if hasattr(type(found), "__get__") else found
        raise AttributeError(self.name)

    def __set__(self, instance: Any, value: Any) -> None:
        vars(instance)[self.name] = value

    def __delete__(self, instance: Any) -> None:
        if vars(instance).pop(self.name, ABSENT) is ABSENT:
            raise AttributeError(self.name)


@contextmanager
def _watched(kind: type, name: str) -> Iterator[None]:
    """Raises `TypeError` for a class that is written in C, or that has a descriptor of this name."""
    if hasattr(type(getattr(kind, name, None)), "__set__"):
        raise TypeError(name)
    hidden = vars(kind).get(name, ABSENT)
    type.__setattr__(kind, name, _Attribute(name, hidden))
    yield
    if hidden is ABSENT:
        type.__delattr__(kind, name)
    else:
        type.__setattr__(kind, name, hidden)


def watch_reads(instance: Any, name: str, patches: Patches) -> bool:
    """Have each read of an attribute checked. Returns whether that is possible."""
    try:
        patches.hold(_watched, type(instance), name)
    except TypeError:
        return False
    return True
