"""Replaces files and folders atomically. Every file that popgen writes for a user goes through here.

The new content is made beside the old, synced, and renamed into place. A symbolic link stays, and what it points to
is replaced. An error or an interrupt leaves the old content; a kill or a power cut leaves the old or the new.
"""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from popgen._fields import Fields
from popgen._files import disk
from popgen._files.stages import Stage, staged, swapping
from popgen.errors import PopgenError

# Makes the new file or folder at the path that it is given. If it makes nothing, the old one stays.
Maker = Callable[[Path], object]

# Up to this size, data is copied where it needs a second name. Beyond it, a hard link saves the time and the space.
# `onnx.load` rejects a file that has two links, which matters only if the process dies in those few milliseconds.
COPIED_BYTES = 1 << 28


class Content(Fields):
    chunks: disk.Chunks
    size: int


def check_path(path: str | os.PathLike[str], verb: str = "write") -> None:
    """Refuse a path that no file can have, for which Python's functions raise a `ValueError`."""
    text = os.fspath(path)
    try:
        if b"\0" in os.fsencode(text):
            raise PopgenError(f"cannot {verb} {text!r}: a path cannot hold a NUL character")
    except UnicodeEncodeError as error:
        raise PopgenError(f"cannot {verb} {text!r}: a path cannot hold {text[error.start]!r}") from None


def resolved(path: Path) -> Path:
    """The file that writing to `path` replaces or makes."""
    with _writing(path), contextlib.suppress(FileNotFoundError, NotADirectoryError):
        path.stat()  # It fails on a circle of links, and on a name that is too long.
    return Path(os.path.realpath(path))


def holds(file: Path, text: str) -> bool:
    with _writing(file):
        return file.is_file() and file.read_bytes().replace(b"\r\n", b"\n") == _encoded(text)


def text_makers(texts: Mapping[Path, str]) -> dict[Path, Maker]:
    """A file that has its text already is left out, and so keeps its timestamp."""
    makers: dict[Path, Maker] = {}
    for file, text in texts.items():
        if os.path.isdir(file):
            raise PopgenError(f"cannot write {file}: it is a folder")
        if not holds(file, text):
            makers[file] = _of_bytes(_encoded(text))
    return makers


def write_text(file: Path, text: str) -> None:
    replace(text_makers({file: text}))


def replace(makers: Mapping[Path, Maker]) -> None:
    """None is swapped in before all are complete. No other writer changes the old ones while the makers run."""
    stages: dict[Path, Stage] = {}
    with contextlib.ExitStack() as stack:
        for path in makers:
            destination = resolved(path)
            if os.path.isfile(destination.parent):
                raise PopgenError(f"cannot write the folder {path.parent}: a file has that name")
            if not is_stream(path):
                with _writing(path):
                    destination.parent.mkdir(parents=True, exist_ok=True)
                    stages[path] = stack.enter_context(staged(destination))
        with _writing(next(iter(stages), Path())), swapping(stages.values()):
            for path, stage in stages.items():
                with _writing(path):
                    makers[path](new := stage.folder / "new")
                    if new.exists():
                        stage.seal(new, stage.destination)
            for path, make in makers.items():
                with _writing(path):
                    if path not in stages:
                        make(path)
                    elif (new := stages[path].folder / "new").exists():
                        stages[path].put(new, stages[path].destination)


def write_file(path: Path, content: Content) -> None:
    """Other writers of the path wait only for the rename, however long the content takes."""
    with _writing(path):
        if is_stream(path):
            disk.write(path, content.chunks)
            return
        with staged(_regular(resolved(path))) as stage:
            new = _made(stage, "new", content, stage.destination)
            with swapping([stage]):
                stage.put(new, stage.destination)


def write_pair(path: Path, index: Callable[[str], Content], data_name: str, data: Content) -> None:
    """Write `data` to a file beside `resolved(path)`, and to `path` an index that refers to that file.

    `index` gives its content for the data at a given relative path. No system call replaces two files, so the first
    rename installs an index that refers to a second copy of the new data. Then nothing refers to the old data, and it
    can be replaced. The last rename installs the final index. At every moment the index finds the data that it is for.
    """
    with _writing(path):
        if is_stream(path):
            raise OSError("weights can only be stored beside a regular file")
        with staged(_regular(resolved(path))) as stage:
            destination, data_path = stage.destination, _regular(stage.destination.with_name(data_name))
            # A reader that opens a link looks for the data beside the link.
            if (rival := path.with_name(data_name)).exists() and not _same_place(rival, data_path):
                cause = f"through this link, {rival} would be read in place of {data_path}"
                raise OSError(f"{cause}. Remove that file, or save to {destination}.")
            new_data = _made(stage, "data", data, data_path if data_path.exists() else destination)
            new_index = _made(stage, "new", index(data_name), destination)
            with swapping([stage]):
                if destination.exists() and os.path.lexists(data_path):
                    bridge = _made(stage, "bridge", index(f"{stage.folder.name}/{stage.needed.name}"), destination)
                    _keep_second_copy(stage, new_data)
                    stage.put(bridge, destination)
                stage.put(new_data, data_path)
                stage.put(new_index, destination)


def write_together(path: Path, write: Callable[[Path], object]) -> None:
    """`write` gets a path of the same name in an empty folder. All that it makes there is moved beside `path`.

    `path` itself goes last. An error or an interrupt undoes every move, but a kill between two leaves old and new.
    """
    with _writing(path), staged(resolved(path)) as stage:
        (folder := stage.folder / "new").mkdir()
        write(folder / stage.destination.name)
        made = sorted(folder.iterdir(), key=lambda new: (new.name == stage.destination.name, new.name))
        moves = {new: stage.destination.with_name(new.name) for new in made}
        for new, old in moves.items():
            stage.seal(new, old if new.is_dir() else _regular(old))
        with swapping([stage]):
            for new, old in moves.items():
                stage.put(new, old)


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    """A temporary folder, in which nothing is synced. If the process is killed, a later call removes it."""
    import tempfile

    with staged(Path(os.path.realpath(tempfile.gettempdir()), "scratch")) as stage:
        yield stage.folder


def _made(stage: Stage, name: str, content: Content, like: Path) -> Path:
    disk.write(new := stage.folder / name, content.chunks, content.size if stage.is_synced else 0)
    stage.seal(new, like)
    return new


def _keep_second_copy(stage: Stage, data: Path) -> None:
    if data.stat().st_size > COPIED_BYTES:
        with contextlib.suppress(OSError):
            os.link(data, stage.needed)
    if not stage.needed.exists():
        shutil.copyfile(data, copy := stage.folder / "copy")
        stage.seal(copy, data)
        os.replace(copy, stage.needed)
    with contextlib.suppress(PermissionError):
        stage.folder.chmod(0o755)  # Whoever may read the index must reach its data.
    stage.sync(stage.folder)


def _same_place(path: Path, real: Path) -> bool:
    """Whether `path` leads to the name `real`, whatever file has that name later."""
    return real in (resolved(path), resolved(path.parent) / path.name)


def _regular(path: Path) -> Path:
    if path.is_dir():
        raise OSError(errno.EISDIR, f"{path.name} is a folder")
    return path


def _encoded(text: str) -> bytes:
    """A path that is not UTF-8 gets its own bytes back. Any other lone surrogate is written as an escape."""
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="backslashreplace")


def _of_bytes(data: bytes) -> Maker:
    return lambda new: new.write_bytes(data)


def is_stream(path: Path) -> bool:
    """A pipe or a device is written to, never replaced."""
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[None]:
    """The error itself may name the stage, which means nothing to the user."""
    check_path(path)
    try:
        yield
    except OSError as error:
        raise PopgenError(f"cannot write {path}: {error.strerror or error}") from None
