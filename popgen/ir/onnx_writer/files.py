"""Replaces files only once their new contents are whole."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

Content = Iterable[bytes | memoryview]


def replace(model: Path, content: Content, weights: tuple[Path, Content] | None = None) -> None:
    """After an error or an interrupt, the model and its file of weights are both old or both new."""
    if model.exists() and not model.is_file():  # A pipe or a device must not be renamed over.
        if weights:
            raise OSError("weights can only be stored beside a regular file")
        with model.open("wb") as file:
            file.writelines(content)
        return
    model = model.resolve()
    stem = f".popgen-{os.urandom(6).hex()}"
    draft = model.with_name(f"{stem}.onnx")
    try:
        _write(draft, content, model)
        if weights:
            _replace_both(model, draft, *weights, stem)
        else:
            os.replace(draft, model)
    finally:
        draft.unlink(missing_ok=True)


def _replace_both(model: Path, draft: Path, data: Path, content: Content, stem: str) -> None:
    new, old = data.with_name(f"{stem}.new"), data.with_name(f"{stem}.old")
    if data.is_dir():
        raise IsADirectoryError(f"{data} is a folder")
    existed = os.path.lexists(data)
    try:
        _write(new, content, data)
        if existed:
            os.replace(data, old)
        os.replace(new, data)
        os.replace(draft, model)
    finally:
        if draft.exists():
            if os.path.lexists(old):
                os.replace(old, data)
            elif not existed:
                data.unlink(missing_ok=True)
        new.unlink(missing_ok=True)
        old.unlink(missing_ok=True)


def _write(path: Path, content: Content, like: Path) -> None:
    with path.open("xb", buffering=1 << 18) as file:
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(like, path)
        file.writelines(content)
