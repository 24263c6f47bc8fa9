"""Loads a model from a Python file or from an archive of `torch.export`."""

from __future__ import annotations

import importlib.util
import sys
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from popgen.errors import PopgenError
from popgen.loading.source import Source, blamed


def _existing(name: str) -> Path:
    if not Path(name).is_file():
        raise PopgenError(f"there is no file {name}")
    return Path(name).resolve()


def load_archive(name: str) -> Source:
    path = _existing(name)
    if not zipfile.is_zipfile(path):
        raise PopgenError(f"{name} is not an archive of `torch.export.save`")
    with blamed(f"load {name}"):
        return Source(torch.export.load(path))


def load_function(name: str, function: str) -> Source:
    """As under `python file.py`, the file can import its neighbours."""
    path = _existing(name)
    title = path.stem if path.stem not in sys.modules else f"_popgen_{path.stem}"
    spec = importlib.util.spec_from_file_location(title, path)
    assert spec and spec.loader
    module = sys.modules[title] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))
    with blamed(f"run {name}", str(path)):
        spec.loader.exec_module(module)
    if not callable(make := getattr(module, function, None)):
        raise PopgenError(f"{name} has no function `{function}`")
    with blamed(f"call {name}:{function}", str(path)):
        return replace(_source(make(), f"{name}:{function}"), file=str(path))


def _source(made: Any, name: str) -> Source:
    if isinstance(made, torch.export.ExportedProgram):
        return Source(made)
    if isinstance(made, dict) and callable(made.get("model")):
        options = dict(made)
        return Source(options.pop("model"), _as_args(options.pop("args", ())), options)
    if isinstance(made, tuple | list) and len(made) in (2, 3) and callable(made[0]):
        return Source(made[0], _as_args(made[1]), {"kwargs": made[2]} if len(made) == 3 else {})
    raise PopgenError(
        f"{name} returned {type(made).__name__}, but must return `(model, args)`, `(model, args, kwargs)`, "
        "a dict of the arguments of `popgen.export`, or an ExportedProgram"
    )


def _as_args(args: Any) -> tuple[Any, ...]:
    return args if isinstance(args, tuple) else (args,)
