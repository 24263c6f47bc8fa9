"""Locks between processes, which the system releases when their holder dies."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def locked(file: Path, wait: bool = True) -> Iterator[bool]:
    """Hold `file` as a lock, and remove it afterwards.

    Gives False where the file system has no locks, or where another holds this one and `wait` is false.
    """
    descriptor = _acquire(file, wait)
    try:
        yield descriptor is not None
    finally:
        if descriptor is not None:
            with contextlib.suppress(OSError):
                file.unlink()
            _release(descriptor)


if sys.platform == "win32":

    def _acquire(file: Path, wait: bool) -> int | None:
        return None

    def _release(descriptor: int) -> None:
        os.close(descriptor)

else:
    import fcntl

    def _acquire(file: Path, wait: bool) -> int | None:
        while True:
            descriptor = _open(file)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
                # A holder removes the file as it leaves, and a lock on a removed file keeps nobody out.
                if os.path.samestat(os.fstat(descriptor), os.lstat(file)):
                    return descriptor
            except FileNotFoundError:
                pass
            except BaseException as error:
                os.close(descriptor)
                if not isinstance(error, OSError):
                    raise
                if not isinstance(error, BlockingIOError):  # The file system has no locks.
                    file.unlink(missing_ok=True)
                return None
            _release(descriptor)

    def _open(file: Path) -> int:
        """NFS locks only a file that is open for writing. Another user's lock may only allow reading."""
        while True:
            try:
                return os.open(file, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
            except FileExistsError:
                with contextlib.suppress(FileNotFoundError):
                    return os.open(file, (os.O_RDWR if os.access(file, os.W_OK) else os.O_RDONLY) | os.O_NOFOLLOW)

    def _release(descriptor: int) -> None:
        """Closing alone would leave the lock with any process that was forked in the meantime."""
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)
