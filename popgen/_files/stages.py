"""The hidden folder, beside a destination, in which its replacement is made.

A stage is called `.popgen-<hash of the destination's name>-<random>`. Its owner holds the lock `<stage>.lock`, so a
stage whose lock is free was left by a process that died. Writers of one destination take turns through
`.popgen-<hash>.lock`.
"""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import stat
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from popgen._files import disk
from popgen._files.locks import locked

_NAME = re.compile(r"(\.popgen-[0-9a-f]{8}(?:-[0-9a-f]{12})?)(?:\.lock)?")
# What the destination cannot do without, in the middle of a replacement. If its owner dies, a stage that has this
# stays until the destination is next replaced.
_NEEDED = "needed"


def _prefix(destination: Path) -> Path:
    """Some file systems ignore case."""
    return destination.with_name(f".popgen-{zlib.crc32(os.fsencode(destination.name.casefold())):08x}")


def _lock_of(stage: Path) -> Path:
    return stage.with_name(f"{stage.name}.lock")


def _abandoned(folder: Path, prefix: str = "") -> Iterator[Path]:
    """The stages whose owners have died. Each is locked until the next is asked for."""
    names: set[str] = set()
    with contextlib.suppress(OSError):
        names = {found[1] for name in os.listdir(folder) if (found := _NAME.fullmatch(name))}
    for stage in (folder / name for name in names if name.startswith(prefix)):
        with contextlib.suppress(OSError), locked(_lock_of(stage), wait=False) as is_free:
            if is_free and not stage.is_symlink():
                yield stage


def _remove_unless_needed(stage: Path) -> None:
    if not os.path.lexists(stage / _NEEDED):
        shutil.rmtree(stage, ignore_errors=True)


class Stage:
    """`destination` has no symbolic link in it. Nothing is synced for a destination that is itself in a stage."""

    def __init__(self, destination: Path) -> None:
        self.destination = destination
        self.folder = Path(f"{_prefix(destination)}-{os.urandom(6).hex()}")
        self.needed = self.folder / _NEEDED
        self.is_synced = not _NAME.fullmatch(destination.parent.name)
        # For each `put`: the path, what it was given, and where its old content is.
        self._swaps: list[tuple[Path, os.stat_result, Path | None]] = []

    def seal(self, new: Path, like: Path) -> None:
        """Sync a finished file or folder, and give it the permissions of what it will replace."""
        for path in [*new.rglob("*"), new] if new.is_dir() else [new]:
            if not path.is_symlink():
                self.sync(path)
        with contextlib.suppress(FileNotFoundError, PermissionError):
            shutil.copymode(like, new)

    def sync(self, path: Path) -> None:
        if self.is_synced:
            disk.sync(path)

    def put(self, new: Path, path: Path) -> None:
        """Rename `new` to `path`, in a way that `undo` can reverse."""
        made = os.lstat(new)
        if not os.path.lexists(path):
            self._swaps.append((path, made, None))
            os.replace(new, path)
        elif stat.S_ISDIR(made.st_mode):
            self._swaps.append((path, made, new))
            self._exchange(new, path)
        else:
            old = self.folder / f"old-{len(self._swaps)}"
            with contextlib.suppress(OSError):  # Without hard links the swap is still atomic, but final.
                os.link(path, old, follow_symlinks=False)
            self._swaps.append((path, made, old))
            os.replace(new, path)
        self.sync(path.parent)

    def _exchange(self, new: Path, path: Path) -> None:
        if not disk.exchange(new, path):
            os.replace(path, self.needed)
            try:
                os.replace(new, path)
            finally:
                os.replace(self.needed, new if os.path.lexists(path) else path)

    def undo(self) -> None:
        """Go back through the states that the swaps went through, so that a failure here leaves one of them."""
        while self._swaps:
            path, made, old = self._swaps.pop()
            if os.path.lexists(path) and os.path.samestat(made, os.lstat(path)):
                if old is None:
                    os.replace(path, self.folder / f"undone-{len(self._swaps)}")
                elif stat.S_ISDIR(made.st_mode):
                    self._exchange(old, path)
                else:
                    os.replace(old, path)
        self._release()

    def _release(self) -> None:
        if self.needed.is_file():
            self.needed.unlink()

    def _restore(self) -> None:
        """Put back a folder that a process moved aside just before it died."""
        if not os.path.lexists(self.destination):
            for stage in _abandoned(self.folder.parent, f"{_prefix(self.destination).name}-"):
                if (stage / _NEEDED).is_dir() and not os.path.lexists(self.destination):
                    os.replace(stage / _NEEDED, self.destination)

    def _finish(self) -> None:
        """The destination is new, so it needs nothing from any stage."""
        if self._swaps:
            self._release()
            for stage in _abandoned(self.folder.parent, f"{_prefix(self.destination).name}-"):
                shutil.rmtree(stage, ignore_errors=True)


@contextlib.contextmanager
def staged(destination: Path) -> Iterator[Stage]:
    """A new stage. Those that dead processes left in the same folder go first, which frees their space."""
    for old in _abandoned(destination.parent):
        _remove_unless_needed(old)
    stage = Stage(destination)
    with locked(_lock_of(stage.folder)):
        try:
            stage.folder.mkdir(0o700)
            yield stage
        finally:
            _remove_unless_needed(stage.folder)


@contextlib.contextmanager
def swapping(stages: Iterable[Stage]) -> Iterator[None]:
    """Keep other writers from the stages' destinations. After an error or an interrupt, undo every `put`."""
    stages = list(stages)
    with contextlib.ExitStack() as locks:
        # All processes lock in one order, so none waits for another that waits for it.
        for prefix in sorted({_prefix(stage.destination) for stage in stages}):
            locks.enter_context(locked(_lock_of(prefix)))
        try:
            for stage in stages:
                stage._restore()
            yield
        except BaseException:
            for stage in reversed(stages):
                with contextlib.suppress(OSError):
                    stage.undo()
            raise
        for stage in stages:
            stage._finish()
