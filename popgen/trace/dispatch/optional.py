"""Replaces functions in the parts of PyTorch that are there only if the model has imported them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import TYPE_CHECKING, Any

from popgen._deferred import Deferred
from popgen.pytorch import optional
from popgen.trace.errors import Restart
from popgen.trace.tracer import Tracer, thread

if TYPE_CHECKING:
    from popgen.trace.dispatch import flex
else:
    flex = Deferred("trace.dispatch.flex")

ACTS_FOR_THE_MODEL = True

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


class _EagerStance:
    """Makes a compiled function run as it was written, in the threads that trace. Else Dynamo compiles the tracer."""

    def __init__(self, usual: Any) -> None:
        self._usual = usual

    def __getattr__(self, name: str) -> Any:
        return "force_eager" if name == "stance" and thread.tracer else getattr(self._usual, name)


def _routed(*args: Any, route: Any = None, **kwargs: Any) -> Any:
    return route(*args, **kwargs)


def _patch_function(function: Any, replacement: Callable[..., Any]) -> None:
    """Models bind these functions to names of their own, so the code of the function itself is exchanged."""
    original = FunctionType(function.__code__, function.__globals__, function.__name__, function.__defaults__)
    original.__kwdefaults__ = function.__kwdefaults__

    def route(*args: Any, **kwargs: Any) -> Any:
        return replacement(thread.tracer, *args, **kwargs) if thread.tracer else original(*args, **kwargs)

    _replace((function, "__kwdefaults__"), (function.__kwdefaults__ or {}) | {"route": route})
    _replace((function, "__code__"), _routed.__code__)


@contextmanager
def patched(tracer: Tracer) -> Iterator[None]:
    flag, module = optional.onnx_flag(), optional.flex_module()
    with _lock:
        _tracers.add(tracer)
        if flag and flag not in _originals:
            _patch_onnx(flag)
        if (stance := optional.compile_stance()) and stance not in _originals:
            _replace(stance, _EagerStance(getattr(*stance)))
        if module and (module.flex_attention, "__code__") not in _originals:
            _patch_function(module.flex_attention, flex.flex_attention)
            _patch_function(module.create_mask, flex.create_mask)
            _patch_function(getattr(module, optional.BLOCKS_TO_GRID), flex.blocks_to_grid)
    try:
        yield
    except Exception:
        if module is not optional.flex_module():
            raise Restart from None  # The model has imported it only now.
        raise
    finally:
        # `torch.onnx` is imported on its first use, which may have been this very question.
        tracer.naming.was_asked |= flag != optional.onnx_flag()
        with _lock:
            _tracers.remove(tracer)
            while _originals and not _tracers:
                (holder, name), original = _originals.popitem()
                setattr(holder, name, original)
