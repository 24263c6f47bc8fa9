"""Marks where autograd would not follow the operators: under `no_grad`, and through a custom `autograd.Function`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch.autograd.function import FunctionCtx

from popgen.ir.dtypes import FLOAT
from popgen.pytorch import private
from popgen.pytorch.operators import aten
from popgen.pytorch.private import is_setup_context_defined
from popgen.trace.dispatch import control_flow
from popgen.trace.errors import Fix
from popgen.trace.model.journal import Journal
from popgen.trace.places import Place
from popgen.trace.tensor import is_sparse
from popgen.trace.tracer import Tracer
from popgen.trace.views import aliasing


@contextmanager
def suspended(tracer: Tracer) -> Iterator[None]:
    """Trace what no gradient will flow through."""
    before = tracer.differentiating
    tracer.set_differentiating(False)
    try:
        yield
    finally:
        tracer.set_differentiating(before)


def _has_gradient(tracer: Tracer, leaf: Any) -> bool:
    return isinstance(leaf, torch.Tensor) and not is_sparse(leaf) and tracer.place(leaf).dtype.category >= FLOAT


def _may_flow(tracer: Tracer, leaf: Any) -> bool:
    """Whether a gradient that the model or the export takes could pass this tensor."""
    state = tracer.autograd
    if not _has_gradient(tracer, leaf):
        return False
    return state.is_outer or state.history is None or tracer.read(leaf) in state.history.records


def _has_tangent(tracer: Tracer, leaf: Any) -> bool:
    history, primals = tracer.autograd.history, tracer.autograd.primals
    if not history or not primals:
        return False
    return not history.ancestors([tracer.read(leaf)]).isdisjoint([*primals, *history.cut])


def tangent_error(tracer: Tracer, obstacle: str) -> Exception:
    """`jvp` is built from backward passes, which stop where tangents would go on."""
    return tracer.refuse(
        f"a forward-mode derivative cannot be traced through {obstacle}.",
        "Use `detach()`, or reverse mode: `vjp` and `jacrev`, as in `jacrev(jacrev(f))` for `hessian(f)`.",
        Fix.GRADIENT,
    )


def stopped(tracer: Tracer, result: Any, arguments: Sequence[Any] = ()) -> Any:
    """The results of a call under `no_grad`. An argument that comes back, as from `contiguous`, keeps its gradient."""
    if isinstance(result, list | tuple):
        return type(result)(stopped(tracer, part) for part in result)
    if not _may_flow(tracer, result):
        return result
    if any(isinstance(one, torch.Tensor) and tracer.place(one) is result.place for one in arguments[:1]):
        return result
    with torch.enable_grad():
        detached = tracer.call(aten("detach"), [result])
    if arguments and not result.place.parent:
        # Nothing else has the new memory. As a view, the tensor would lose the gradient of what is written to it later.
        own = Place(detached.place.value, tracer.scope, result.place.step)
        own.sources, own.order, own.recipe = result.place.sources, result.place.order, result.place.recipe
        detached = tracer.wrap(own)
    state, place = tracer.autograd, detached.place
    state.stopped.add(place)
    if state.history and _has_tangent(tracer, result):
        # Most such results only choose indices, so `jvp` refuses just those that its own results depend on.
        place.value = state.history.marked(place.value, [])
        state.history.cut.add(place.value)
        state.cut_views += [(place.memory, place.memory.writes)] if result.place.parent else []
    return detached


@contextmanager
def _in_backward(tracer: Tracer) -> Iterator[None]:
    """Two `backward` methods may apply each other's function, so they are followed only as deep as is needed."""
    state = tracer.autograd
    state.has_custom_functions = True
    state.backward_depth += 1
    try:
        marks = nullcontext() if state.history else suspended(tracer)
        with control_flow.inside(tracer), torch.set_grad_enabled(state.backward_depth < state.needs.order), marks:
            yield
    finally:
        state.backward_depth -= 1


@contextmanager
def _without_effects(tracer: Tracer, function: Any, args: Sequence[Any]) -> Iterator[None]:
    """`backward` is traced right after its `forward`, so what it stores outside its `ctx` is undone.

    That is exact unless code that runs after it can see the change: the `backward` of an earlier call or round, or a
    model that takes the gradient itself.
    """
    journal, state = Journal(), tracer.autograd
    tracer.watcher.unwatched(journal.watch, function, *args)
    with tracer.watcher.journaling(journal):
        yield
    for record in tracer.watcher.unwatched(journal.restore):
        if state.history or tracer.flow.rounds or any(one.may_reach(record) for one in state.backward_journals):
            raise tracer.refuse(
                f"`{function.__name__}.backward` changes an object outside its `ctx` that later code can read.",
                "Leave that out, or keep the state in `ctx`.",
                Fix.GRADIENT,
            )
    state.backward_journals.append(journal)


def _keep_apart(tracer: Tracer, output: Any) -> None:
    """`backward` may read a result, which has a gradient there, unlike an equal tensor that `forward` computed."""
    if history := tracer.autograd.history:
        place = tracer.place(output)
        place.value = history.marked(tracer.read(output), [])


class Context(FunctionCtx):
    to_save: tuple[Any, ...] = ()
    dirty_tensors: tuple[Any, ...] = ()
    non_differentiable: tuple[Any, ...] = ()
    needs_input_grad: tuple[bool, ...] = ()
    output_grad_dtypes: tuple[torch.dtype | None, ...] | None = None

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        return self.to_save


def apply(tracer: Tracer, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`function.apply`, with `backward` traced as the gradient of `forward`."""
    if function.__module__ == "torch.utils.checkpoint":
        return args[0](*args[2:])
    context = Context()
    context.needs_input_grad = tuple(torch.is_grad_enabled() and _may_flow(tracer, arg) for arg in args)
    before = [tracer.read(arg) if needed else None for arg, needed in zip(args, context.needs_input_grad, strict=True)]
    if any(_has_gradient(tracer, arg) and _has_tangent(tracer, arg) for arg in args):
        raise tangent_error(tracer, f"the custom function `{function.__name__}`")
    with torch.no_grad():
        if is_setup_context_defined(function.setup_context):
            result = function.forward(*args, **kwargs)
            function.setup_context(context, args, result)
        else:
            result = function.forward(context, *args, **kwargs)
    outputs = list(result) if isinstance(result, tuple) else [result]
    if torch.is_grad_enabled() and (
        any(map(is_sparse, outputs)) or any(is_sparse(x) and x.requires_grad for x in args)
    ):
        problem = f"`{function.__name__}` takes or gives a sparse tensor whose gradient cannot be followed."
        raise tracer.refuse(problem, "Pass its indices and values in its place.", Fix.SPARSE)
    if not any(context.needs_input_grad):
        return result
    flowing = [i for i, x in enumerate(outputs) if _has_gradient(tracer, x)]
    flowing = [i for i in flowing if not _is_marked(tracer, outputs[i], context.non_differentiable)]
    if not flowing:
        return result

    for i in flowing:
        if not _among(outputs[i], args) and tracer.place(outputs[i]).scope is tracer.scope:
            _keep_apart(tracer, outputs[i])
    values = [tracer.read(outputs[i]) for i in flowing]
    seeds = dict(zip(flowing, tracer.backend.begin_gradient(values), strict=True))
    start = len(tracer.origins)
    with _in_backward(tracer):
        given = [
            tracer.fresh(seeds[i]) if i in seeds else torch.zeros_like(x) if isinstance(x, torch.Tensor) else None
            for i, x in enumerate(outputs)
        ]
        if context.output_grad_dtypes:
            pairs = zip(given, context.output_grad_dtypes, strict=True)
            given = [seed.to(dtype) if seed is not None and dtype else seed for seed, dtype in pairs]
        backward = function.vjp if function.backward is torch.autograd.Function.backward else function.backward
        with _without_effects(tracer, function, args):
            returned = backward(context, *given)
        returned = returned if isinstance(returned, tuple) else (returned,)
        if len(returned) < len(args):
            raise tracer.refuse(
                f"`{function.__name__}.backward` returns {len(returned)} gradients, not {len(args)}.",
                "Return one for each argument of `forward`, with None for those that have none.",
                Fix.GRADIENT,
            )
        if any(origin.operator == "assumption" for origin in tracer.origins[start:]):
            # Another run may have a gradient in place of None. Its check runs only where some gradient is asked for.
            triples = zip(args, before, returned, strict=False)
            returned = tuple(torch.zeros_like(x) if value and found is None else found for x, value, found in triples)
        gradients = [
            None if value is None or gradient is None else tracer.read(_fitted(gradient, arg))
            for arg, value, gradient in zip(args, before, returned, strict=False)
        ]
        values = tracer.backend.end_gradient(values, before, gradients, tracer.origin(function.__name__))
    for i, value in zip(flowing, values, strict=True):
        if _is_marked(tracer, outputs[i], context.dirty_tensors):
            aliasing.write(tracer, tracer.place(outputs[i]), value, None)
        else:
            outputs[i] = control_flow.like(tracer, outputs[i], value)
    return tuple(outputs) if isinstance(result, tuple) else outputs[0]


class NativeApply:
    """Stands in for the methods that the C++ `Function.apply` of torch 2.14 looks up on the class of a function.

    Models bind `apply` to a name when they are imported, so it cannot be replaced itself. It asks for `_backward_cls`
    while the caller's grad mode still holds, then turns that off and asks for `forward` and for `setup_context`.
    """

    def __init__(self, tracer: Tracer, apply: Callable[..., Any]) -> None:
        self._tracer, self._apply = tracer, apply
        self._entered: type | None = None
        self._grad_enabled = False
        self._finished: type | None = None

    def look_up(self, function: type, name: str) -> Any:
        found = type.__getattribute__(function, name)
        if name == private.BACKWARD_CLASS:
            self._entered, self._grad_enabled, self._finished = function, torch.is_grad_enabled(), None
        elif name == "forward" and function is self._entered:
            self._entered = None
            return partial(self._forward, function, self._grad_enabled)
        elif name == "setup_context" and function is self._finished:
            self._finished = None
            return lambda *args: None
        return found

    def _forward(self, function: Any, grad_enabled: bool, /, *args: Any, **kwargs: Any) -> Any:
        separate = is_setup_context_defined(function.setup_context)
        with torch.set_grad_enabled(grad_enabled):
            result = self._apply(self._tracer, function, *args[not separate :], **kwargs)
            # PyTorch would take a view, under `no_grad`, of an argument that comes back.
            outputs = [
                x.view_as(x) if isinstance(x, torch.Tensor) and _among(x, args) else x
                for x in (result if isinstance(result, tuple) else (result,))
            ]
        self._finished = function if separate else None
        return tuple(outputs) if isinstance(result, tuple) else outputs[0]


def _among(tensor: Any, tensors: tuple[Any, ...]) -> bool:
    return any(tensor is other for other in tensors)


def _is_marked(tracer: Tracer, output: Any, marked: tuple[Any, ...]) -> bool:
    """After a branch in `forward`, an output may be a marked tensor in some runs only."""
    return _among(output, marked) or any(tracer.lift(output).is_also(tracer.lift(other)) for other in marked)


def _fitted(gradient: Any, argument: Any) -> Any:
    """Autograd sums a gradient over broadcast axes, and casts it."""
    if gradient.dim() != argument.dim() or any(type(a) is int and a == 1 for a in argument.shape):
        gradient = gradient.sum_to_size(argument.shape)
    return gradient.to(argument.dtype)
