"""Sends each way into TorchScript to the code that traces it. Few models have any, so that code loads late."""

from __future__ import annotations

from typing import Any

from popgen.pytorch import torchscript
from popgen.trace.torchscript import running
from popgen.trace.tracer import Tracer, thread

ACTS_FOR_THE_MODEL = True

# The method of `Scripts` that stands in for each of PyTorch's.
_METHODS = {
    (torchscript.Method, "__call__"): "call",
    (torchscript.Function, "__call__"): "call",
    (torchscript.Module, "getattr"): "read",
    (torchscript.Module, "setattr"): "store",
}


class LateScripts:
    """Makes the `Scripts` of one export when a trace first needs them."""

    def __init__(self, training: bool | None) -> None:
        self._training = training
        self._scripts: running.Scripts | None = None

    def of(self, tracer: Tracer) -> running.Scripts:
        self._scripts = self._scripts or running.Scripts(tracer, self._training)
        self._scripts.begin(tracer)
        return self._scripts


def _routed(original: Any, method: str) -> Any:
    def function(*args: Any, **kwargs: Any) -> Any:
        tracer = thread.tracer
        return (original if tracer is None else getattr(tracer.scripts.of(tracer), method))(*args, **kwargs)

    return function


def patches() -> dict[tuple[Any, str], Any]:
    return {slot: _routed(getattr(*slot), method) for slot, method in _METHODS.items()}
