"""The state that PyTorch is in while a model is traced. No other thread notices it."""

from __future__ import annotations

import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial, wraps
from types import MethodType
from typing import Any

import torch
from torch.nn.modules.lazy import LazyModuleMixin

from popgen._deferred import WhenCalled
from popgen.pytorch import hooks, private
from popgen.pytorch.operators import operator
from popgen.trace import attention
from popgen.trace.autograd import routes
from popgen.trace.dispatch import attributes, autograd, conditions, control_flow, optional
from popgen.trace.dispatch.functions import FunctionMode
from popgen.trace.dispatch.named import symbolic
from popgen.trace.errors import Fix
from popgen.trace.patches import Flag, Patches, replaced
from popgen.trace.torchscript import routes as script_routes
from popgen.trace.tracer import Tracer, thread

ACTS_FOR_THE_MODEL = True


class DispatchMode(private.TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, tracer: Tracer) -> None:
        super().__init__()
        self._tracer = tracer

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """The default wraps the handler in a way that imports `torch._dynamo`."""
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if any(map(hooks.is_wrapper, types)):
            return NotImplemented  # It makes the call again, on the tensors that it holds.
        called = operator(func)
        return self._tracer.call(called, called.bind(args, kwargs))


class _Thread(threading.local):
    path_of: Callable[[torch.nn.Module], str] | None = None
    native_apply: autograd.NativeApply | None = None


_thread = _Thread()


def is_tracing() -> bool:
    return thread.tracer is not None


def _is_exporting() -> bool:
    if tracer := thread.tracer:
        tracer.was_asked_if_exporting = True
    return tracer is not None and tracer.exporting


def _while_tracing(slot: tuple[Any, str], function: Callable[..., Any]) -> dict[tuple[Any, str], Any]:
    """Replace one of PyTorch's functions, for the threads that trace."""
    original = getattr(*slot)
    return {slot: lambda *args, **kwargs: (function if thread.tracer else original)(*args, **kwargs)}


def _if_caught(slot: tuple[Any, str]) -> dict[tuple[Any, str], Any]:
    """Leave out a test of sizes, unless the model would catch its error."""
    test = getattr(*slot)
    return {slot: lambda size: None if thread.tracer and not thread.tracer.flow.is_caught(ValueError) else test(size)}


def _broadcast_shapes(original: Callable[..., Any], *shapes: Any) -> Any:
    """PyTorch's own takes no dynamic size for 1."""
    given = [shape if isinstance(shape, list | tuple) else (shape,) for shape in shapes if shape is not None]
    if thread.tracer and not thread.tracer.active and any(isinstance(n, torch.SymInt) for one in given for n in one):
        return conditions.broadcast_sizes(thread.tracer, given)
    return original(*shapes)


def _call_uncompiled(function: Callable[..., Any], args: Any, kwargs: Any = None) -> Any:
    """`torch.cond` and its kin would compile their functions before they call their operator."""
    return function(*args, **(kwargs or {}))


def _generic_scan(combine: Any, xs: Any, *args: Any, **kwargs: Any) -> Any:
    assert thread.tracer
    # PyTorch has wrapped the user's function in `vmap`, to combine many rows at once.
    single = partial(combine, combine_fn=inspect.getclosurevars(combine.keywords["combine_fn"]).nonlocals["func"])
    return control_flow.associative_scan(thread.tracer, single, xs)


def _checkpoint(*args: Any, **kwargs: Any) -> Iterator[None]:
    """The steps before and after a checkpointed call. A graph has no use for them."""
    yield


def _seed(original: Callable[[Any], Any], seed: Any) -> Any:
    if (tracer := thread.tracer) and tracer.seeded is None:
        tracer.seeded = len(tracer.origins)
    return original(seed)


class _ModuleCall:
    """Notices each call of a module. `Module.__call__` prefers this to its usual way, and it needs no hook."""

    def __get__(self, module: torch.nn.Module | None, owner: type) -> Any:
        if module is None or thread.tracer is None:
            return None if module is None else vars(module).get(private.MODULE_CALL[1])
        return partial(_call_module, thread.tracer, module)

    def __set__(self, module: torch.nn.Module, value: Any) -> None:
        vars(module)[private.MODULE_CALL[1]] = value


def _call_module(tracer: Tracer, module: torch.nn.Module, /, *args: Any, **kwargs: Any) -> Any:
    assert _thread.path_of
    outer, tracer.module = tracer.module, _thread.path_of(module)
    if isinstance(module, LazyModuleMixin) and module.has_uninitialized_params():
        raise tracer.refuse("this module has no weights yet.", "Run the model once before exporting it.", Fix.STATE)
    if tracer.differentiating and hooks.has_backward_hooks(module):
        problem = "this module has a backward hook, which `grad` cannot follow."
        raise tracer.refuse(problem, "Use an `autograd.Function`.", Fix.GRADIENT)
    tracer.flow.plan.functions.anticipate(getattr(type(module), "forward", None))
    try:
        return hooks.call_uncompiled(module, args, kwargs)
    except Exception as error:
        tracer.raised_in.setdefault(error, tracer.module)
        raise
    finally:
        tracer.module = outer


class _Forward:
    """A `forward` that is PyTorch's own to all but the threads that trace."""

    def __init__(self, forward: Callable[..., Any], replacement: Callable[..., Any]) -> None:
        self._forward = forward
        self._traced = wraps(forward)(lambda *args, **kwargs: replacement(thread.tracer, forward, *args, **kwargs))

    def __get__(self, module: Any, kind: type) -> Any:
        function = self._forward if thread.tracer is None else self._traced
        return function if module is None else MethodType(function, module)


class _FunctionApply:
    """Sits behind `autograd.Function.apply`, which models often bind to a name of their own when they are imported."""

    def __get__(self, instance: Any, function: type) -> Any:
        if thread.tracer is not None and symbolic.is_followed(thread.tracer, function):
            return partial(symbolic.apply, thread.tracer, function)
        return vars(private.FunctionBase)["apply"].__get__(None, function)


def _function_attribute(function: type, name: str) -> Any:
    """Does the same from torch 2.14 on, where `apply` is C++ and sits in front of nothing."""
    if thread.tracer is not None and symbolic.is_followed(thread.tracer, function):
        _thread.native_apply = _thread.native_apply or autograd.NativeApply(thread.tracer, symbolic.apply)
        return _thread.native_apply.look_up(function, name)
    return type.__getattribute__(function, name)


_attention = WhenCalled(attention)
_PATCHES: dict[tuple[Any, str], Any] = {
    private.COMPILING_FLAG: Flag(is_tracing),
    private.EXPORTING_FLAG: Flag(_is_exporting),
    private.MODULE_CALL: _ModuleCall(),
    **routes.patches(),
    **script_routes.patches(),
    **_while_tracing(private.COMPILE_AND_CALL, _call_uncompiled),
    **_while_tracing(private.GENERIC_SCAN, _generic_scan),
    **_while_tracing(private.CHECKPOINT, _checkpoint),
    # This only picks a faster kernel for a mask that is causal, and the next two reject statistics of one element.
    **_while_tracing(private.DETECT_CAUSAL_MASK, lambda mask, is_causal=None, size=None: is_causal is True),
    **_if_caught(private.VERIFY_BATCH_SIZE),
    **_if_caught(private.VERIFY_SPATIAL_SIZE),
    private.BROADCAST_SHAPES: partial(_broadcast_shapes, getattr(*private.BROADCAST_SHAPES)),
}
if isinstance(vars(torch.autograd.Function)["apply"], classmethod):
    _PATCHES[private.SingleLevelFunction, "apply"] = _FunctionApply()
else:
    _PATCHES[torch.autograd.function.FunctionMeta, "__getattribute__"] = _function_attribute


def _patched_torch() -> AbstractContextManager[None]:
    seeding = {private.MANUAL_SEED: partial(_seed, getattr(*private.MANUAL_SEED))}
    layers: dict[type, Callable[..., Any]] = {
        torch.nn.MultiheadAttention: _attention.attention,
        torch.nn.TransformerEncoderLayer: _attention.encoder_layer,
        torch.nn.TransformerEncoder: _attention.encoder,
    }
    forwards = {(kind, "forward"): _Forward(vars(kind)["forward"], function) for kind, function in layers.items()}
    return replaced(_PATCHES | seeding | forwards | attributes.patches())


@contextmanager
def _patched(tracer: Tracer, path_of: Callable[[torch.nn.Module], str]) -> Iterator[None]:
    with Patches() as patches:
        patches.hold(_patched_torch)
        thread.tracer, _thread.path_of = tracer, path_of
        try:
            yield
        finally:
            thread.tracer, _thread.path_of, _thread.native_apply, tracer.ended = None, None, None, True


@contextmanager
def inference(differentiating: bool) -> Iterator[None]:
    """Composite operators arrive whole, and real tensors keep their versions.

    For gradients, the model's `no_grad` blocks must show. Otherwise it runs under `no_grad`, so that no
    `autograd.Function` tries to save a tensor.
    """
    untracked = private.DispatchKeySet(private.DispatchKey.ADInplaceOrView)
    with torch.inference_mode(), torch.set_grad_enabled(differentiating), private.excluding_keys(untracked):
        yield


@contextmanager
def intercepting(tracer: Tracer, path_of: Callable[[torch.nn.Module], str]) -> Iterator[None]:
    # Entering a dispatch mode with `with` sets globals that all threads share.
    tracer.mode = DispatchMode(tracer)
    with _patched(tracer, path_of), optional.patched(tracer), FunctionMode(tracer, routes.HANDLERS):
        private.push_dispatch_mode(tracer.mode)
        try:
            yield
        finally:
            private.pop_dispatch_mode(None)
