"""Replaces files and folders, all or none."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from popgen.errors import PopgenError

# Makes the new file or folder at the path that it is given.
Maker = Callable[[Path], object]


def holds(file: Path, text: str) -> bool:
    with _writing(file):
        return file.is_file() and file.read_bytes().replace(b"\r\n", b"\n") == text.encode()


def text_makers(texts: Mapping[Path, str]) -> dict[Path, Maker]:
    """A file that has its text already is left out, and so keeps its timestamp."""
    makers: dict[Path, Maker] = {}
    for file, text in texts.items():
        if os.path.isdir(file):
            raise PopgenError(f"cannot write {file}: it is a folder")
        if not holds(file, text):
            makers[file] = _of_bytes(text.encode())
    return makers


def write_text(file: Path, text: str) -> None:
    replace(text_makers({file: text}))


def replace(makers: Mapping[Path, Maker]) -> None:
    """Each is made beside the old one, and none is swapped in before all are complete."""
    stages: dict[Path, Path] = {}
    try:
        for path, make in makers.items():
            if _is_stream(path):
                continue
            if os.path.isfile(path.parent):
                raise PopgenError(f"cannot write the folder {path.parent}: a file has that name")
            with _writing(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                stages[path] = Path(tempfile.mkdtemp(prefix=".popgen-", dir=path.parent))
                make(stages[path] / "new")
        for path, make in makers.items():
            with _writing(path):
                if path in stages:
                    _swap(path, stages[path])
                else:
                    make(path)
    finally:
        for stage in stages.values():
            shutil.rmtree(stage, ignore_errors=True)


def _of_bytes(data: bytes) -> Maker:
    return lambda new: new.write_bytes(data)


def _is_stream(path: Path) -> bool:
    """A pipe or a device is written to, never replaced."""
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    """The error itself may name the stage, which means nothing to the user."""
    try:
        yield
    except OSError as error:
        raise PopgenError(f"cannot write {path}: {error.strerror}") from None


def _swap(path: Path, stage: Path) -> None:
    try:
        if path.exists():
            os.rename(path, stage / "old")
        os.rename(stage / "new", path)
    finally:
        if not path.exists() and (stage / "old").exists():
            os.rename(stage / "old", path)
