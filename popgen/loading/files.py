"""Loads a model from a Python file or from an archive of `torch.export`."""

from __future__ import annotations

import logging
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from popgen.errors import PopgenError
from popgen.exporting.options import call_arguments
from popgen.loading.code import existing, run_file
from popgen.loading.source import Source, blamed


def _check_archive(name: str, path: Path) -> None:
    """PyTorch reads an archive without comparing its checksums, so damaged weights would load."""
    if not zipfile.is_zipfile(path):
        raise PopgenError(f"{name} is truncated, or is not an archive of `torch.export.save`")
    try:
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                with archive.open(member) as file:
                    while file.read(1 << 20):
                        pass
    except MemoryError:
        raise
    except Exception as error:  # What `zipfile` raises depends on which bytes are damaged.
        raise PopgenError(f"{name} is damaged: {error}. Copy it again, or save it again.") from None


def load_archive(name: str) -> Source:
    path = existing(name)
    _check_archive(name, path)
    # PyTorch logs the cause of a failure with its traceback, then raises an error that only points at the log.
    logger, causes = logging.getLogger("torch.export"), []

    def keep_cause(record: logging.LogRecord) -> bool:
        if record.exc_info:
            causes.append(str(record.exc_info[1]).partition(". ")[0])
        return not record.exc_info

    logger.addFilter(keep_cause)
    try:
        with blamed(f"load {name}"):
            return Source(torch.export.load(path))
    except PopgenError:
        if causes:
            raise PopgenError(f"{name} is damaged, or is not an archive of `torch.export.save`: {causes[0]}") from None
        raise
    finally:
        logger.removeFilter(keep_cause)


def load_function(name: str, function: str) -> Source:
    module = run_file(name)
    if not callable(make := getattr(module, function, None)):
        raise PopgenError(f"{name} has no function `{function}`")
    file = str(existing(name))
    with blamed(f"call {name}:{function}", file):
        return replace(_source(make(), f"{name}:{function}"), file=file)


def _source(made: Any, name: str) -> Source:
    if isinstance(made, torch.export.ExportedProgram):
        return Source(made)
    if isinstance(made, dict) and callable(made.get("model")):
        # The command says where the file goes.
        options = {key: value for key, value in made.items() if key not in ("model", "args", "f")}
        args, options["kwargs"] = call_arguments(made.get("args"), made.get("kwargs"), not made.get("dynamo", True))
        return Source(made["model"], args, options)
    if isinstance(made, tuple | list) and len(made) in (2, 3) and callable(made[0]):
        args, kwargs = call_arguments(_as_args(made[1]), made[2] if len(made) == 3 else None)
        return Source(made[0], args, {"kwargs": kwargs})
    raise PopgenError(
        f"{name} returned {type(made).__name__}, but must return `(model, args)`, `(model, args, kwargs)`, "
        "a dict of the arguments of `popgen.export`, or an ExportedProgram"
    )


def _as_args(args: Any) -> tuple[Any, ...]:
    return args if isinstance(args, tuple) else (args,)
