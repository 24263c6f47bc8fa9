"""The state that PyTorch is in while a model is traced. No other thread notices it."""

from __future__ import annotations

import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
import torch.utils.checkpoint
from torch._higher_order_ops.associative_scan import generic_associative_scan
from torch._higher_order_ops.utils import _hop_compile_and_call
from torch.random import _manual_seed_impl
from torch.utils._python_dispatch import TorchDispatchMode

from popgen.pytorch.operators import operator
from popgen.trace.dispatch import autograd, control_flow
from popgen.trace.dispatch.functions import FunctionMode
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
    tracer: Tracer | None = None
    adopt: Callable[[torch.nn.Module], Any] | None = None
    native_apply: autograd.NativeApply | None = None


_thread = _Thread()


def is_tracing() -> bool:
    return _thread.tracer is not None


class _Flag:
    """True in the threads that trace. PyTorch keeps these flags in globals."""

    def __init__(self, test: Callable[[], bool]) -> None:
        self._test = test

    def __bool__(self) -> bool:
        return self._test()

    def __or__(self, other: Any) -> Any:
        return self._test() | other

    def __and__(self, other: Any) -> Any:
        return self._test() & other

    def __eq__(self, other: object) -> bool:
        return self._test() == other

    def __hash__(self) -> int:
        return int(self._test())

    def __repr__(self) -> str:
        return repr(self._test())

    __ror__, __rand__, __index__ = __or__, __and__, __hash__


def _call_uncompiled(function: Callable[..., Any], args: Any, kwargs: Any = None) -> Any:
    """`torch.cond` and its kin would compile their functions before they call their operator."""
    return function(*args, **(kwargs or {})) if is_tracing() else _hop_compile_and_call(function, args, kwargs)


def _generic_scan(combine: Any, xs: Any, *args: Any, **kwargs: Any) -> Any:
    if _thread.tracer is None:
        return generic_associative_scan(combine, xs, *args, **kwargs)
    # PyTorch has wrapped the user's function in `vmap`, to combine many rows at once.
    single = partial(combine, combine_fn=inspect.getclosurevars(combine.keywords["combine_fn"]).nonlocals["func"])
    return control_flow.associative_scan(_thread.tracer, single, xs)


def _checkpoint(*args: Any, **kwargs: Any) -> Iterator[None]:
    """The steps before and after a checkpointed call. A graph has no use for them."""
    if is_tracing():
        yield
    else:
        yield from _originals[torch.utils.checkpoint, _CHECKPOINT](*args, **kwargs)


def _seed(seed: Any) -> Any:
    if (tracer := _thread.tracer) and tracer.seeded is None:
        tracer.seeded = len(tracer.origins)
    return _manual_seed_impl(seed)


class _ModuleCall:
    """Notices calls of modules that are no part of the copy of the model, such as those in globals."""

    def __get__(self, module: torch.nn.Module | None, owner: type) -> Any:
        return None if _thread.adopt is None or module is None else _thread.adopt(module)


class _FunctionApply:
    """Sits behind `autograd.Function.apply`, which models often bind to a name of their own when they are imported."""

    def __get__(self, instance: Any, function: type) -> Any:
        if _thread.tracer is not None and _thread.tracer.differentiating:
            return partial(autograd.apply, _thread.tracer, function)
        return vars(torch._C._FunctionBase)["apply"].__get__(None, function)


def _function_attribute(function: type, name: str) -> Any:
    """Does the same from torch 2.14 on, where `apply` is C++ and sits in front of nothing."""
    if _thread.tracer is not None and _thread.native_apply and _thread.tracer.differentiating:
        return _thread.native_apply.look_up(function, name)
    return type.__getattribute__(function, name)


_INHERITED = object()
# torch 2.14 has moved the work of this generator into one whose name ends in `_impl`.
_CHECKPOINT = max(name for name in vars(torch.utils.checkpoint) if name.startswith("_checkpoint_without_reentrant_gen"))
_PATCHES: dict[tuple[Any, str], Any] = {
    (torch.compiler, "_is_compiling_flag"): _Flag(is_tracing),
    (torch.compiler, "_is_exporting_flag"): _Flag(lambda: _thread.tracer is not None and _thread.tracer.exporting),
    (torch._higher_order_ops.utils, "_hop_compile_and_call"): _call_uncompiled,
    (sys.modules[generic_associative_scan.__module__], "generic_associative_scan"): _generic_scan,
    (torch.utils.checkpoint, _CHECKPOINT): _checkpoint,
    (torch.random, "_manual_seed_impl"): _seed,
    (torch.nn.Module, "_compiled_call_impl"): _ModuleCall(),
}
if isinstance(vars(torch.autograd.Function)["apply"], classmethod):
    _PATCHES[torch.autograd.function._SingleLevelFunction, "apply"] = _FunctionApply()
else:
    _PATCHES[torch.autograd.function.FunctionMeta, "__getattribute__"] = _function_attribute
_lock = threading.Lock()
_originals: dict[tuple[Any, str], Any] = {}
_tracers: set[Tracer] = set()


def _install(values: dict[tuple[Any, str], Any]) -> None:
    for (holder, name), value in values.items():
        if value is _INHERITED:
            delattr(holder, name)
        else:
            setattr(holder, name, value)


@contextmanager
def _patched(tracer: Tracer, adopt: Callable[[torch.nn.Module], Any]) -> Iterator[None]:
    with _lock:
        if not _tracers:
            _originals.update({(holder, name): vars(holder).get(name, _INHERITED) for holder, name in _PATCHES})
            _install(_PATCHES)
        _tracers.add(tracer)
    _thread.tracer, _thread.adopt, _thread.native_apply = tracer, adopt, autograd.NativeApply(tracer)
    try:
        yield
    finally:
        _thread.tracer, _thread.adopt, _thread.native_apply, tracer.ended = None, None, None, True
        with _lock:
            _tracers.remove(tracer)
            if not _tracers:
                _install(_originals)


@contextmanager
def inference(differentiating: bool) -> Iterator[None]:
    """Composite operators arrive whole, and real tensors keep their versions.

    For gradients, the model's `no_grad` blocks must show. Otherwise it runs under `no_grad`, so that no
    `autograd.Function` tries to save a tensor.
    """
    untracked = torch._C.DispatchKeySet(torch._C.DispatchKey.ADInplaceOrView)
    with torch.inference_mode(), torch.set_grad_enabled(differentiating), torch._C._ExcludeDispatchKeyGuard(untracked):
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
