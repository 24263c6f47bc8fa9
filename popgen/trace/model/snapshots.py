"""Undoes what a model stores in objects that it shares with the user."""

from __future__ import annotations

import sys
from argparse import Namespace
from types import SimpleNamespace
from typing import Any

from popgen.trace.model import structure
from popgen.trace.sizes.numbers import SYMBOLIC
from popgen.trace.tensor import Traced


class Snapshots:
    def __init__(self) -> None:
        self._saved: dict[int, tuple[Any, Any, bool]] = {}

    def take(self, value: Any, owned: bool = True, depth: int = 6) -> None:
        """Remember the lists, dicts and attributes that can be reached from `value`.

        What the model does not own may change for other reasons, so it is restored only if it gets a stand-in.
        """
        if not depth or (id(value) in self._saved and self._saved[id(value)][2] >= owned):
            return
        if isinstance(value, dict | list):
            self._saved[id(value)] = value, dict(value) if isinstance(value, dict) else list(value), owned
        if isinstance(value, dict | list | tuple):
            for item in list(value.values() if isinstance(value, dict) else value):
                self.take(item, owned, depth - 1)
        elif structure.is_plain_object(value) and not _is_machinery(value):
            self.take(vars(value), owned, depth)

    def restore(self) -> None:
        """Only what has changed is written, since another thread may be reading it.

        A stand-in is never put back. It was there only for a while, as `functional_call` arranges.
        """
        for container, saved, owned in self._saved.values():
            if not owned and not _holds_stand_in(container):
                continue
            if isinstance(container, list):
                if len(container) != len(saved) or any(a is not b for a, b in zip(container, saved, strict=True)):
                    container[:] = saved
                continue
            for key in container.keys() - saved.keys():
                del container[key]
            for key, item in saved.items():
                if (key not in container or container[key] is not item) and not _holds_stand_in(item, depth=0):
                    container[key] = item


def _is_machinery(value: Any) -> bool:
    """Loggers, queues and barriers have state that belongs to other threads as well."""
    standard = type(value).__module__.partition(".")[0] in sys.stdlib_module_names
    return standard and not isinstance(value, SimpleNamespace | Namespace)


def _holds_stand_in(value: Any, depth: int = 3) -> bool:
    if isinstance(value, dict | list | tuple):
        items = list(value.values() if isinstance(value, dict) else value)
        return depth > 0 and any(_holds_stand_in(item, depth - 1) for item in items)
    return isinstance(value, (Traced, *SYMBOLIC))
