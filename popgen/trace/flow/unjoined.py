"""Stands for a variable or an attribute that has no single value after a branch or a loop.

Most are never read again. Reading one makes the tracer give up that branch or loop as it was traced.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

from popgen.trace.model.records import ABSENT

GiveUp = Callable[[str], NoReturn]


class Mismatch(Exception):
    """Two values cannot be one value of a graph. `args[0]` says how they differ."""


@dataclass(frozen=True, slots=True, repr=False)
class Unjoined:
    give_up: GiveUp
    reason: str


def loaded(value: Any) -> Any:
    if type(value) is Unjoined:
        value.give_up(value.reason)
    return value


class _Attribute:
    """Sits on a class in place of what it `hides`, so that reading an instance's attribute comes by here."""

    def __init__(self, name: str, hides: Any) -> None:
        self.name, self.hides, self.users = name, hides, 0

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


class Attributes:
    """The attributes that one trace is watching for reads."""

    _lock = threading.Lock()

    def __init__(self) -> None:
        self._mine: dict[tuple[type, str], _Attribute] = {}

    def watch(self, instance: Any, name: str) -> bool:
        """Returns whether that is possible."""
        kind = type(instance)
        if (kind, name) in self._mine:
            return True
        with self._lock:
            found = vars(kind).get(name, ABSENT)
            if type(found) is not _Attribute:
                if hasattr(type(getattr(kind, name, None)), "__set__"):
                    return False
                try:
                    type.__setattr__(kind, name, found := _Attribute(name, found))
                except TypeError:  # The class is written in C.
                    return False
            found.users += 1
            self._mine[kind, name] = found
        return True

    def remove(self) -> None:
        with self._lock:
            for (kind, name), attribute in self._mine.items():
                attribute.users -= 1
                if not attribute.users:
                    type.__setattr__(kind, name, attribute.hides)
                    if attribute.hides is ABSENT:
                        type.__delattr__(kind, name)
        self._mine.clear()
