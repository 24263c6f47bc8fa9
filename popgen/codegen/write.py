"""Puts generated files in place, all or none."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from pathlib import Path

from popgen.codegen.render import HEADER
from popgen.errors import PopgenError


def _existing(folder: Path) -> dict[str, bytes]:
    paths = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes().replace(b"\r\n", b"\n") for path in paths}


def _holds(file: Path, text: str) -> bool:
    return file.is_file() and file.read_bytes().replace(b"\r\n", b"\n") == text.encode()


def differences(folders: dict[Path, dict[str, str]], singles: dict[Path, str]) -> list[str]:
    found = [line for folder, files in folders.items() for line in _differences(folder, files)]
    stale = (file for file, text in singles.items() if not _holds(file, text))
    return found + [f"{file}: {'stale' if file.exists() else 'missing'}" for file in stale]


def dependencies(depfile: Path, files: list[Path]) -> str:
    """A rule in Make's syntax. Its target is the dependency file itself, which a build can use as its stamp."""
    target, *sources = (
        re.sub(r"([ #])", r"\\\1", path.resolve().as_posix()).replace("$", "$$") for path in (depfile, *files)
    )
    return f"{target}:" + "".join(f" \\\n  {source}" for source in sources) + "\n"


def _differences(folder: Path, files: dict[str, str]) -> list[str]:
    existing = _existing(folder)
    found = [f"{folder / name}: orphaned" for name in existing if name not in files]
    for name, text in files.items():
        if existing.get(name) != text.encode():
            found.append(f"{folder / name}: {'stale' if name in existing else 'missing'}")
    return sorted(found)


def write(folders: dict[Path, dict[str, str]], singles: dict[Path, str]) -> None:
    """Each folder is built beside the old one, and none is swapped in before all are complete.

    A file that has not changed keeps its timestamp. A file that we did not generate stays.
    """
    staged: dict[Path, Path] = {}

    def beside(path: Path) -> Path:
        if path.parent.is_file():
            raise PopgenError(f"cannot write the folder {path.parent}: a file has that name")
        path.parent.mkdir(parents=True, exist_ok=True)
        staged[path] = Path(tempfile.mkdtemp(prefix=f".{path.name}-", dir=path.parent))
        return staged[path] / "new"

    try:
        for folder, files in folders.items():
            if _differences(folder, files):
                _stage(folder, beside(folder), files)
        for file, text in singles.items():
            if file.is_dir():
                raise PopgenError(f"cannot write {file}: it is a folder")
            if not _holds(file, text):
                beside(file).write_bytes(text.encode())
        for folder, stage in staged.items():
            _swap(folder, stage)
    except OSError as error:
        raise PopgenError(f"cannot write {error.filename or 'the generated code'}: {error.strerror}") from None
    finally:
        for stage in staged.values():
            shutil.rmtree(stage, ignore_errors=True)


def _stage(folder: Path, new: Path, files: dict[str, str]) -> None:
    if folder.is_file():
        raise PopgenError(f"cannot write the folder {folder}: a file has that name")
    existing = _existing(folder)
    foreign = [name for name, data in existing.items() if name not in files and HEADER.encode() not in data[:200]]
    for name in (*files, *foreign):
        (new / name).parent.mkdir(parents=True, exist_ok=True)
        if name in foreign or existing.get(name) == files[name].encode():
            shutil.copy2(folder / name, new / name)
        else:
            (new / name).write_bytes(files[name].encode())


def _swap(folder: Path, stage: Path) -> None:
    try:
        if folder.exists():
            os.rename(folder, stage / "old")
        os.rename(stage / "new", folder)
    finally:
        if not folder.exists() and (stage / "old").exists():
            os.rename(stage / "old", folder)
