"""Loads a model from a Python file, or from an archive of `torch.export` or of TorchScript."""

from __future__ import annotations

import logging
import re
import warnings
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from popgen.errors import PopgenError
from popgen.exporting.options import call_arguments
from popgen.loading.code import existing, run_file
from popgen.loading.source import Source, blamed
from popgen.pytorch import torchscript

_INPUT = re.compile(r"(?:([a-z]\w*):?)?\[?((?:\d{1,18}(?:, ?|x))*\d{1,18})?\]?")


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


def load_torchscript(name: str, inputs: Sequence[str]) -> Source:
    """Each of `inputs` describes a tensor. Without any, the model takes those that it was traced on."""
    path = existing(name)
    if not torchscript.is_archive(path):
        raise PopgenError(
            f"{name} is truncated, or is not an archive of `torch.jit.save`. A checkpoint of `torch.save` needs the "
            "model's code: write a function that loads it, and give `file.py:function`"
        )
    _check_archive(name, path)
    with blamed(f"load {name}"), warnings.catch_warnings(), path.open("rb") as file:
        warnings.filterwarnings("ignore", ".*torch.jit.load")  # It is deprecated, but these files have no other reader.
        model = torch.jit.load(file, map_location="cpu")
        args = tuple(map(_described, inputs)) if inputs else torchscript.traced_inputs(path, _example)
    signature = torchscript.signature(model)
    if signature is None:
        raise PopgenError(f"{name} has no method `forward`; to export another, return it from `file.py:function`")
    if args is None and (needed := [key for key, one in signature.parameters.items() if one.default is one.empty]):
        raise PopgenError(
            f"{name} holds no example inputs; give an --input for each of {', '.join(needed)}, "
            "as in `--input 1,3,224,224` or `--input int64:1,16`"
        )
    notes = ["the module was saved in training mode, and is exported in it"] if getattr(model, "training", 0) else []
    return Source(model, args or (), notes=notes)


def _described(description: str) -> torch.Tensor:
    match = _INPUT.fullmatch(description)
    dtype = getattr(torch, match[1] or "float32", None) if match else None
    if not match or not isinstance(dtype, torch.dtype):
        raise PopgenError(f"--input {description}: write the sizes as in `1,3,224,224`, or `int64:1,16` with a dtype")
    return _example(dtype, list(map(int, re.findall(r"\d+", match[2] or ""))))


def _example(dtype: torch.dtype, sizes: list[int]) -> torch.Tensor:
    """Random numbers; or for integers and flags, zeros and True, which are valid as indices and as masks."""
    if dtype.is_floating_point or dtype.is_complex:
        return torch.rand(sizes, generator=torch.Generator().manual_seed(0)).to(dtype)
    return torch.full(sizes, dtype == torch.bool, dtype=dtype)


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
