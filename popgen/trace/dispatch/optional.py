"""Replaces functions in the parts of PyTorch that are there only if the model has imported them."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from popgen.pytorch import optional
from popgen.trace.tracer import Tracer, thread

_lock = threading.Lock()
_originals: dict[tuple[Any, str], Any] = {}
_tracers: set[Tracer] = set()


def _replace(slot: tuple[Any, str], value: Any) -> None:
    _originals[slot] = getattr(*slot)
    setattr(*slot, value)


def _patch_onnx(slot: tuple[Any, str]) -> None:
    original = getattr(*slot)

    def is_in_export(holder: Any) -> Any:
        if (tracer := thread.tracer) is None:
            return original.fget(holder)
        tracer.naming.was_asked = True
        return tracer.naming.in_onnx_export

    _replace(slot, property(is_in_export, original.fset))


@contextmanager
def patched(tracer: Tracer) -> Iterator[None]:
    flag = optional.onnx_flag()
    with _lock:
        _tracers.add(tracer)
        if flag and flag not in _originals:
            _patch_onnx(flag)
    try:
        yield
    finally:
        # `torch.onnx` is imported on its first use, which may have been this very question.
        tracer.naming.was_asked |= flag != optional.onnx_flag()
        with _lock:
            _tracers.remove(tracer)
            while _originals and not _tracers:
                (holder, name), original = _originals.popitem()
                setattr(holder, name, original)
