"""Keeps Python's garbage collector from walking objects that are known to be alive."""

import atexit
import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def without_collection() -> Iterator[None]:
    """A run makes many objects that live to its end, and each full collection also walks all of PyTorch's."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@contextlib.contextmanager
def as_long_lived() -> Iterator[None]:
    """Put what the block makes, such as modules, in the oldest generation, unless the program has frozen objects."""
    with without_collection():
        yield
        if not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()


def collect_rarely() -> None:
    """Collect seldom, and not at exit. Only for a process that is one command, whose objects are mostly modules."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
