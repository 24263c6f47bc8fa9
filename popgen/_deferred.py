"""Puts off the import of a module until one of its functions is called.

Importing takes more than half of a small export's time, and most models use neither autograd nor control flow.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

ACTS_FOR_THE_MODEL = True


class Deferred:
    """Stands for a module of popgen's, of which only functions are used."""

    def __init__(self, name: str) -> None:
        self._name = f"popgen.{name}"

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            if vars(self).get(name, call) is call:
                setattr(self, name, getattr(importlib.import_module(self._name), name))
            return vars(self)[name](*args, **kwargs)

        return call
