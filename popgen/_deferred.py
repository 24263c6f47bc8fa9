"""Puts off the import of a module until something in it is needed.

Importing is a large part of a small export's time, and most models need few of the tracer's parts. In a package that
calls `defer_modules`, `from package import module` loads nothing; `from package.module import name` loads as ever.
"""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable
from typing import Any

ACTS_FOR_THE_MODEL = True


class _Loaded:
    """Shares its `__dict__` with a module, so that a name is found as fast as in the module itself."""

    __slots__ = ("__dict__", "_where")


class Deferred(_Loaded):
    """Stands for the module `name`, which may be relative to `package`."""

    __slots__ = ()

    def __init__(self, name: str, package: str | None = None) -> None:
        self._where = name, package

    def __getattribute__(self, name: str) -> Any:
        self.__dict__ = vars(importlib.import_module(*object.__getattribute__(self, "_where")))
        self.__class__ = _Loaded  # type: ignore[assignment]
        return getattr(self, name)


def defer_modules(package: dict[str, Any]) -> None:
    """A package's `__init__.py` calls this with its `globals()`."""

    def module(name: str) -> Any:
        stem = os.path.join(package["__path__"][0], name)
        if not (os.path.isfile(f"{stem}.py") or os.path.isfile(f"{stem}/__init__.py")):
            raise AttributeError(f"module {package['__name__']!r} has no attribute {name!r}")
        return package.setdefault(name, Deferred(f"{package['__name__']}.{name}"))

    package["__getattr__"] = module


class WhenCalled:
    """The functions of a deferred module, for a table: to name one does not load the module, but to call it does."""

    def __init__(self, module: Any) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return lambda *args, **kwargs: getattr(self._module, name)(*args, **kwargs)
