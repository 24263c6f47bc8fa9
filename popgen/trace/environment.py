"""The state that PyTorch is in while a model is traced. No other thread notices it."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from popgen.trace.functions import FunctionMode
from popgen.trace.operators import operator
from popgen.trace.tracer import Tracer


class DispatchMode(TorchDispatchMode):
    def __init__(self, tracer: Tracer) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._tracer = tracer

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """The default wraps the handler in a way that imports `torch._dynamo`."""
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        called = operator(func)
        return self._tracer.call(called, called.bind(args, kwargs))


class _Thread(threading.local):
    tracing = False
    adopt: Callable[[torch.nn.Module], Any] | None = None


_thread = _Thread()


class _Flag:
    """True in the threads that trace. PyTorch keeps these flags in globals."""

    def __bool__(self) -> bool:
        return _thread.tracing


def _is_dynamo_compiling() -> bool:
    """Told yes, `torch.cond` and its kin call their operator at once, and do not compile their functions first."""
    return _thread.tracing and sys._getframe(1).f_globals.get("__name__", "").startswith("torch._higher_order_ops.")


class _ModuleCall:
    """Notices calls of modules that are no part of the copy of the model, such as those in globals."""

    def __get__(self, module: torch.nn.Module | None, owner: type) -> Any:
        return None if _thread.adopt is None or module is None else _thread.adopt(module)


_PATCHES: dict[tuple[Any, str], Any] = {
    (torch.compiler, "_is_compiling_flag"): _Flag(),
    (torch.compiler, "_is_exporting_flag"): _Flag(),
    (torch.compiler, "is_dynamo_compiling"): _is_dynamo_compiling,
    (torch.nn.Module, "_compiled_call_impl"): _ModuleCall(),
}
_lock = threading.Lock()
_originals: dict[tuple[Any, str], Any] = {}
_tracers: set[Tracer] = set()


def _install(values: dict[tuple[Any, str], Any]) -> None:
    for (holder, name), value in values.items():
        setattr(holder, name, value)


@contextmanager
def _patched(tracer: Tracer, adopt: Callable[[torch.nn.Module], Any]) -> Iterator[None]:
    with _lock:
        if not _tracers:
            _originals.update({key: getattr(*key) for key in _PATCHES})
            _install(_PATCHES)
        _tracers.add(tracer)
    _thread.tracing, _thread.adopt = True, adopt
    try:
        yield
    finally:
        _thread.tracing, _thread.adopt = False, None
        with _lock:
            _tracers.remove(tracer)
            if not _tracers:
                _install(_originals)


def is_tracing() -> bool:
    return _thread.tracing


@contextmanager
def inference() -> Iterator[None]:
    """Composite operators arrive whole, the model's `no_grad` blocks show, and real tensors keep their versions."""
    untracked = torch._C.DispatchKeySet(torch._C.DispatchKey.ADInplaceOrView)
    with torch.inference_mode(), torch.enable_grad(), torch._C._ExcludeDispatchKeyGuard(untracked):
        yield


@contextmanager
def intercepting(tracer: Tracer, adopt: Callable[[torch.nn.Module], Any]) -> Iterator[None]:
    # Entering a dispatch mode with `with` sets globals that all threads share.
    tracer.mode = DispatchMode(tracer)
    with _patched(tracer, adopt), FunctionMode(tracer):
        torch._C._push_on_torch_dispatch_stack(tracer.mode)
        try:
            yield
        finally:
            torch._C._pop_torch_dispatch_stack(None)
