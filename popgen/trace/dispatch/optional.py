"""Replaces functions in the parts of PyTorch that are there only if the model has imported them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FunctionType
from typing import Any

from popgen.pytorch import optional
from popgen.trace.dispatch import flex
from popgen.trace.errors import Restart
from popgen.trace.patches import Patches, replaced
from popgen.trace.tracer import Tracer, thread

ACTS_FOR_THE_MODEL = True


def _patched_onnx_flag(*slot: Any) -> AbstractContextManager[None]:
    original = getattr(*slot)

    def is_in_export(holder: Any) -> Any:
        if (tracer := thread.tracer) is None:
            return original.fget(holder)
        tracer.naming.was_asked = True
        return tracer.naming.in_onnx_export

    return replaced({slot: property(is_in_export, original.fset)})


class _EagerStance:
    """Makes a compiled function run as it was written, in the threads that trace. Else Dynamo compiles the tracer."""

    def __init__(self, usual: Any) -> None:
        self._usual = usual

    def __getattr__(self, name: str) -> Any:
        return "force_eager" if name == "stance" and thread.tracer else getattr(self._usual, name)


def _patched_stance(*slot: Any) -> AbstractContextManager[None]:
    return replaced({slot: _EagerStance(getattr(*slot))})


def _routed(*args: Any, route: Any = None, **kwargs: Any) -> Any:
    return route(*args, **kwargs)


@contextmanager
def _patched_function(function: FunctionType, name: str) -> Iterator[None]:
    """Route `function` to `flex.<name>`. Models bind it to names of their own, so its very code is exchanged."""
    original = FunctionType(function.__code__, function.__globals__, function.__name__, function.__defaults__)
    original.__kwdefaults__ = function.__kwdefaults__

    def route(*args: Any, **kwargs: Any) -> Any:
        return getattr(flex, name)(thread.tracer, *args, **kwargs) if thread.tracer else original(*args, **kwargs)

    function.__kwdefaults__ = (original.__kwdefaults__ or {}) | {"route": route}
    function.__code__ = _routed.__code__
    yield
    function.__code__ = original.__code__
    function.__kwdefaults__ = original.__kwdefaults__


@contextmanager
def patched(tracer: Tracer) -> Iterator[None]:
    flag, module, patches = optional.onnx_flag(), optional.flex_module(), Patches()
    if flag:
        patches.hold(_patched_onnx_flag, *flag)
    if stance := optional.compile_stance():
        patches.hold(_patched_stance, *stance)
    if module:
        patches.hold(_patched_function, module.flex_attention, "flex_attention")
        patches.hold(_patched_function, module.create_mask, "create_mask")
        patches.hold(_patched_function, getattr(module, optional.BLOCKS_TO_GRID), "blocks_to_grid")
    try:
        yield
    except Exception:
        if module is not optional.flex_module():
            raise Restart from None  # The model has imported it only now.
        raise
    finally:
        # `torch.onnx` is imported on its first use, which may have been this very question.
        tracer.naming.was_asked |= flag != optional.onnx_flag()
        patches.release()
