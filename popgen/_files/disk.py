"""The system calls that put data on the disk."""

from __future__ import annotations

import contextlib
import errno
import mmap
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

Chunks = Iterable[bytes | memoryview]

# From this size on, a file goes straight to the disk.
DIRECT_BYTES = 1 << 25
_BLOCK, _BUFFER = 1 << 21, 1 << 18
_UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP)
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def sync(path: Path) -> None:
    """Wait until the disk has a file's content, or a folder's list of names."""
    is_folder = path.is_dir()
    try:
        descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        # Some systems cannot sync a folder, and a folder may allow writing but not reading.
        if error.errno not in _UNSUPPORTED and not (is_folder and isinstance(error, PermissionError)):
            raise


def exchange(first: Path, second: Path) -> bool:
    """Swap two names in one step, which is the only atomic way to replace a folder. False if the system cannot."""
    import ctypes

    if sys.platform == "win32":
        return False
    library, a, b = ctypes.CDLL(None), os.fsencode(first), os.fsencode(second)
    if hasattr(library, "renameat2"):
        return not library.renameat2(_AT_FDCWD, a, _AT_FDCWD, b, _RENAME_EXCHANGE)
    return hasattr(library, "renamex_np") and not library.renamex_np(a, b, _RENAME_EXCHANGE)


def write(path: Path, chunks: Chunks, size: int = 0) -> None:
    """Write a file. Give its `size` if it will be synced, so that a large one can bypass the page cache.

    Otherwise it would be copied into the cache first, and only then to the disk.
    """
    with path.open("wb", buffering=_BUFFER) as file:
        if size >= DIRECT_BYTES and _set_direct(file.fileno(), True):
            _write_direct(file.fileno(), chunks, size)
        else:
            file.writelines(_sent_ahead(file, chunks) if size and hasattr(os, "posix_fadvise") else chunks)


def _sent_ahead(file: BinaryIO, chunks: Chunks) -> Chunks:
    """Have the disk start on each block while the next is made. Linux does so with pages that it is told to drop."""
    sent = written = 0
    for chunk in chunks:
        yield chunk
        written += len(chunk)
        del chunk  # Its memory is free before the next is made.
        if length := max(written - _BUFFER - sent, 0) // _BLOCK * _BLOCK:
            with contextlib.suppress(OSError):
                os.posix_fadvise(file.fileno(), sent, length, os.POSIX_FADV_DONTNEED)
            sent += length


def _set_direct(descriptor: int, on: bool) -> bool:
    """Whether that has changed anything."""
    if sys.platform != "linux":
        return False
    import fcntl

    before = fcntl.fcntl(descriptor, fcntl.F_GETFL)
    after = before | os.O_DIRECT if on else before & ~os.O_DIRECT
    with contextlib.suppress(OSError):
        fcntl.fcntl(descriptor, fcntl.F_SETFL, after)
        return after != before
    return False


def _write_direct(descriptor: int, chunks: Chunks, size: int) -> None:
    """A thread writes one block while the caller's chunks fill the next."""
    from concurrent.futures import Future, ThreadPoolExecutor

    with contextlib.suppress(OSError):  # It only saves time. A full disk shows in the writes too.
        os.posix_fallocate(descriptor, 0, size)
    pending: Future[None] | None = None
    with ThreadPoolExecutor(1) as thread:
        for block in _blocks(chunks):
            if pending:
                pending.result()
            try:
                pending = thread.submit(_write_block, descriptor, block)
            except RuntimeError:  # No thread starts while Python exits, as in an `atexit` function.
                thread.shutdown(cancel_futures=True)
                _write_block(descriptor, block)
        if pending:
            pending.result()


def _blocks(chunks: Chunks) -> Iterator[memoryview]:
    """Direct writes need whole blocks in aligned memory. A block stays valid until the next but one is asked for."""
    memory = mmap.mmap(-1, 2 * _BLOCK, mmap.MAP_PRIVATE)
    with contextlib.suppress(OSError):  # The disk then takes a block in one piece.
        memory.madvise(mmap.MADV_HUGEPAGE)
    block, other, filled = memoryview(memory)[:_BLOCK], memoryview(memory)[_BLOCK:], 0
    for piece in chunks:
        chunk = memoryview(piece)
        while chunk:
            count = min(len(chunk), _BLOCK - filled)
            block[filled : filled + count] = chunk[:count]
            chunk, filled = chunk[count:], filled + count
            if filled == _BLOCK:
                yield block
                block, other, filled = other, block, 0
        del piece, chunk  # Its memory is free before the next is made.
    yield block[:filled]


def _write_block(descriptor: int, block: memoryview) -> None:
    while block:
        try:
            block = block[os.write(descriptor, block) :]
        except OSError as error:
            # What the system does not take directly, such as the short last block, goes through the cache.
            if error.errno != errno.EINVAL or not _set_direct(descriptor, False):
                raise
