"""Reads and sets the state that no attribute holds: PyTorch's settings, streams, the environment and events."""

from __future__ import annotations

import contextlib
import functools
import io
import threading
from collections.abc import Callable
from typing import Any

import torch

# For each part of some state, a function that reads it and one that sets it.
Parts = list[tuple[Callable[[], Any], Callable[[Any], Any]]]

_BACKENDS = torch.backends
SETTINGS: Parts = [
    (_BACKENDS.mha.get_fastpath_enabled, _BACKENDS.mha.set_fastpath_enabled),
    (_BACKENDS.cuda.flash_sdp_enabled, _BACKENDS.cuda.enable_flash_sdp),
    (_BACKENDS.cuda.math_sdp_enabled, _BACKENDS.cuda.enable_math_sdp),
    (_BACKENDS.cuda.mem_efficient_sdp_enabled, _BACKENDS.cuda.enable_mem_efficient_sdp),
    (functools.partial(torch.get_autocast_dtype, "cpu"), functools.partial(torch.set_autocast_dtype, "cpu")),
    (torch.are_deterministic_algorithms_enabled, torch.use_deterministic_algorithms),
    (torch.is_anomaly_enabled, torch.set_anomaly_enabled),
    (torch.get_num_threads, torch.set_num_threads),
    *(
        (functools.partial(getattr, holder, name), functools.partial(setattr, holder, name))
        for holder, names in [
            (_BACKENDS.mkldnn, ["enabled"]),
            (_BACKENDS.cudnn, ["enabled", "benchmark", "deterministic"]),
            (_BACKENDS.cuda.matmul, ["fp32_precision"]),
            (_BACKENDS.quantized, ["engine"]),
        ]
        for name in names
    ),
]


def of_stream(stream: Any) -> Parts:
    """What is written to a file is output, which cannot be undone."""

    def fill(text: Any) -> None:
        stream.seek(0), stream.truncate(), stream.write(text)

    def unless_closed(get: Callable[[], Any], put: Callable[[Any], Any]) -> Any:
        def read() -> Any:
            with contextlib.suppress(ValueError, OSError):  # A text file has no position while it is iterated over.
                return get()

        return read, lambda value: value is None or read() is None or put(value)

    parts = [unless_closed(stream.getvalue, fill)] if type(stream) in (io.StringIO, io.BytesIO) else []
    with contextlib.suppress(ValueError):  # It is closed.
        if parts or (not stream.writable() and stream.seekable()):
            return [*parts, unless_closed(stream.tell, stream.seek)]
    return []


def of_environment(variables: Any) -> Parts:
    def put(state: dict[str, str]) -> None:
        for name in variables.keys() - state.keys():
            del variables[name]
        variables.update(state.items() - variables.items())

    return [(variables.copy, put)]


def of_event(event: threading.Event) -> Parts:
    return [(event.is_set, lambda is_set: event.set() if is_set else event.clear())]
