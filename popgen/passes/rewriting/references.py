"""Finds the Python functions that a `target.yaml` names."""

from __future__ import annotations

import functools
import importlib
import os
import sys
import traceback
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from popgen._paths import TARGETS
from popgen.errors import PopgenError


class Reference:
    """`text` is `module:function`, or `file.py:function` for a file in `folder`. Calling it calls that function."""

    def __init__(self, text: str, folder: Path) -> None:
        self.text, self.folder = text, folder

    def __call__(self, *arguments: Any) -> Any:
        with self.blamed():
            return self._function(*arguments)

    @functools.cached_property
    def _function(self) -> Callable[..., Any]:
        place, _, name = self.text.rpartition(":")
        if place.endswith(".py"):
            place = ".".join([_package_of(self.folder), *Path(place).with_suffix("").parts])
        function: Callable[..., Any] | None = getattr(importlib.import_module(place), name, None)
        if not callable(function):
            raise PopgenError(f"{self.folder / 'target.yaml'} names `{self.text}`, but there is no such function.")
        return function

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """An exception in a user's target is no crash of popgen's."""
        try:
            yield
        except (PopgenError, MemoryError, Warning):
            raise
        except Exception as error:
            if self.folder.parent == TARGETS:
                raise
            frames = traceback.extract_tb(error.__traceback__)
            own = [frame for frame in frames if Path(frame.filename).is_relative_to(self.folder)]
            place = f"{own[-1].filename}:{own[-1].lineno}: " if own else ""
            cause = f"{type(error).__name__}: {error}"
            raise PopgenError(f"{place}`{self.text}` of the target `{self.folder.name}` fails: {cause}") from error


class Rewiring(Reference):
    """A step whose function takes the public graph and its wiring."""


def _package_of(folder: Path) -> str:
    """A package of the folder's files. The name of a user's changes with them, so that an edit takes effect."""
    name = f"popgen_target_{folder.name}"
    if folder.parent != TARGETS:
        stamps = [(path, path.stat().st_mtime_ns) for path in sorted(folder.rglob("*.py")) if path.exists()]
        name = f"popgen_target_{zlib.crc32(os.fsencode(folder)):08x}_{zlib.crc32(ascii(stamps).encode()):08x}"
        importlib.invalidate_caches()
    sys.modules.setdefault(name, ModuleType(name)).__path__ = [str(folder)]
    return name
