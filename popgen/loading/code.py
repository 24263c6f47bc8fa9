"""Runs the user's Python code that the command line names."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from popgen.errors import PopgenError
from popgen.loading.source import blamed


def existing(name: str) -> Path:
    if not Path(name).is_file():
        raise PopgenError(f"there is no file {name}")
    return Path(name).resolve()


def run_file(name: str) -> ModuleType:
    """As under `python file.py`, the file can import its neighbours."""
    path = existing(name)
    title = path.stem if path.stem not in sys.modules else f"_popgen_{path.stem}"
    spec = importlib.util.spec_from_file_location(title, path)
    assert spec and spec.loader
    module = sys.modules[title] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))
    with blamed(f"run {name}", str(path)):
        spec.loader.exec_module(module)
    return module


def import_all(names: Iterable[str]) -> None:
    """Each is a `.py` file or the name of a module."""
    for name in names:
        if name.endswith(".py"):
            run_file(name)
        else:
            with blamed(f"import {name}"):
                importlib.import_module(name)
