"""Puts generated files in place, all or none."""

from __future__ import annotations

import functools
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from popgen import _files
from popgen.codegen.render import HEADER
from popgen.errors import PopgenError


def _entries(folder: Path | str, prefix: str = "") -> Iterator[tuple[str, os.DirEntry[str]]]:
    """All below `folder` but its folders, each with its path there."""
    for entry in list(os.scandir(folder)) if os.path.isdir(folder) else ():
        if not entry.is_dir(follow_symlinks=False):
            yield prefix + entry.name, entry
        elif entry.name != "__pycache__":
            yield from _entries(entry.path, f"{prefix}{entry.name}/")


def _existing(folder: Path) -> dict[str, bytes]:
    found = {}
    try:
        for name, entry in _entries(folder):
            if entry.is_file():
                with open(entry, "rb", buffering=0) as file:
                    found[name] = file.read().replace(b"\r\n", b"\n")
    except OSError as error:
        raise PopgenError(f"cannot read {error.filename or folder}: {error.strerror}") from None
    return found


def differences(folders: dict[Path, dict[str, str]], singles: dict[Path, str]) -> list[str]:
    found = [line for folder, files in folders.items() for line in _differences(folder, files, _existing(folder))]
    stale = (file for file, text in singles.items() if not _files.holds(file, text))
    return found + [f"{file}: {'stale' if file.exists() else 'missing'}" for file in stale]


def dependencies(depfile: Path, paths: list[Path]) -> str:
    """A rule in Make's syntax. Its target is the dependency file itself, which a build can use as its stamp.

    Each path has an empty rule too, without which Make would stop at one that has been removed.
    """
    target, *sources = (
        re.sub(r"([ #])", r"\\\1", path.resolve().as_posix()).replace("$", "$$") for path in (depfile, *paths)
    )
    listed = "".join(f" \\\n  {source}" for source in sources)
    return f"{target}:{listed}\n" + "".join(f"{source}:\n" for source in sources)


def _differences(folder: Path, files: dict[str, str], existing: dict[str, bytes]) -> list[str]:
    found = [f"{folder / name}: orphaned" for name in existing if name not in files]
    for name, text in files.items():
        if existing.get(name) != text.encode():
            found.append(f"{folder / name}: {'stale' if name in existing else 'missing'}")
    return sorted(found)


def write(folders: dict[Path, dict[str, str]], singles: dict[Path, str]) -> None:
    """A file that has not changed keeps its timestamp. A file that we did not generate stays."""
    makers: dict[Path, _files.Maker] = {}
    # Each folder is compared again once it is locked, since another process may replace it before then.
    if any(_is_stale(folder, files) for folder, files in folders.items()):
        makers = {folder: functools.partial(_stage, folder, files) for folder, files in folders.items()}
    _files.replace(makers | _files.text_makers(singles))


def _is_stale(folder: Path, files: dict[str, str]) -> bool:
    _files.check_path(folder)
    try:
        return bool(_differences(folder, files, _existing(folder)))
    except (PopgenError, OSError):  # It may have been replaced while it was read. A lasting error comes again.
        return True


def _stage(folder: Path, files: dict[str, str], new: Path) -> None:
    if folder.is_file():
        raise PopgenError(f"cannot write the folder {folder}: a file has that name")
    existing = _existing(folder)
    if not _differences(folder, files, existing):
        return
    foreign = [name for name, data in existing.items() if name not in files and HEADER.encode() not in data[:200]]
    links = {name for name, entry in _entries(folder) if entry.is_symlink()}
    foreign += [name for name in links if name not in existing and name not in files]
    for parent in {os.path.dirname(name) for name in (*files, *foreign)}:
        (new / parent).mkdir(parents=True, exist_ok=True)
    for name in (*files, *foreign):
        if name in files and existing.get(name) != files[name].encode():
            (new / name).write_bytes(files[name].encode())
        elif name in links or not _linked(os.path.join(folder, name), os.path.join(new, name)):
            shutil.copy2(folder / name, new / name, follow_symlinks=name in files)


def _linked(old: str, new: str) -> bool:
    """A hard link is far quicker than a copy, but some file systems have none."""
    try:
        os.link(old, new)
    except OSError:
        return False
    return True
