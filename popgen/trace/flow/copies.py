"""Keeps track of the containers that a subgraph hands on. Each is a copy, where an eager run has the object itself."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from popgen.trace.model import records

GiveUp = Callable[[], NoReturn]


class Copies:
    """All objects stay alive in it, so their `id` stays theirs."""

    def __init__(self) -> None:
        self._frozen: dict[int, tuple[Any, GiveUp]] = {}
        self._records: list[tuple[records.Record, GiveUp]] = []
        self._originals: dict[int, tuple[Any, list[Any], GiveUp]] = {}

    def freeze(self, holder: Any, give_up: GiveUp) -> None:
        """`holder` is a copy of a container, or has one. Since neither sees a change to the other, none may happen."""
        self._frozen.setdefault(id(holder), (holder, give_up))
        self._records += [(record, give_up) for record in records.of_container(holder)]

    def note(self, copy: Any, originals: Iterable[Any], give_up: GiveUp) -> None:
        """In some runs `copy` is one of `originals`. `give_up` is for code that tests that."""
        self._originals[id(copy)] = copy, (held := list(originals)), give_up
        if frozen := next((self._frozen[id(one)] for one in held if id(one) in self._frozen), None):
            self.freeze(copy, frozen[1])

    def require_original(self, value: Any) -> None:
        if id(value) in self._originals:
            self._originals[id(value)][2]()

    def require_distinct(self, a: Any, b: Any) -> None:
        """Give up if two objects may be one in an eager run."""
        copies = [self._originals[id(one)] for one in (a, b) if id(one) in self._originals]
        if copies and self._candidates(a) & self._candidates(b):
            copies[0][2]()

    def _candidates(self, value: Any) -> set[int]:
        found, pending = set(), [value]
        while pending:
            if (key := id(pending.pop())) not in found:
                found.add(key)
                pending += self._originals[key][1] if key in self._originals else ()
        return found

    def require_unchanged(self) -> None:
        for record, give_up in self._records:
            if record.has_changed():
                give_up()
