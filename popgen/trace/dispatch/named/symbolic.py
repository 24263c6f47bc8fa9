"""Lowers an `autograd.Function` by its `symbolic` method.

`forward` is traced first where that is possible. It makes its writes, fills the context that `backward` reads, and
gives the types that the results must have. The values of the results then come from `symbolic`.
"""

from __future__ import annotations

import inspect
from functools import partial
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy
import torch

from popgen.errors import InternalError, LoweringError
from popgen.pytorch import private
from popgen.pytorch.dtypes import TORCH_TYPES
from popgen.pytorch.private import eagerly, pytree
from popgen.trace.dispatch import autograd, calls
from popgen.trace.dispatch.named.context import Context, Handle, TensorType
from popgen.trace.errors import Fix, Restart
from popgen.trace.locations import located
from popgen.trace.sizes.numbers import SYMBOLIC
from popgen.trace.sizes.symbols import example_of
from popgen.trace.tensor import is_sparse
from popgen.trace.tracer import Tracer, thread

ACTS_FOR_THE_MODEL = True

_SHARED = "the result of `forward` shares memory with an argument, and the model writes to one and reads the other"


def _has_symbolic(function: type) -> bool:
    """This runs on each look-up of an attribute of the class, so it must not make one."""
    tables = (type.__getattribute__(base, "__dict__") for base in type.__getattribute__(function, "__mro__"))
    return next((table["symbolic"] for table in tables if "symbolic" in table), None) is not None


def is_followed(tracer: Tracer, function: type) -> bool:
    """Whether `apply` must take the place of PyTorch's own."""
    return tracer.differentiating or (_has_symbolic(function) and not private.is_transforming())


def apply(tracer: Tracer, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not _has_symbolic(function):
        return autograd.apply(tracer, function, *args, **kwargs)
    if kwargs:
        context = () if private.is_setup_context_defined(function.setup_context) else (None,)
        bound = inspect.signature(function.forward).bind(*context, *args, **kwargs)
        bound.apply_defaults()
        args = bound.args[len(context) :]
    if not tracer.differentiating:
        own = autograd.Context()
        own.needs_input_grad = (False,) * len(args)
        with torch.no_grad():
            return _forward(tracer, function, own, *args)
    lowered = SimpleNamespace(
        **{name: getattr(function, name) for name in ("__name__", "__module__", "vjp", "backward")}
    )
    lowered.forward, lowered.setup_context = partial(_forward, tracer, function), torch.autograd.Function.setup_context
    return autograd.apply(tracer, lowered, *args)


def _run(function: Any, context: Any, args: Any) -> Any:
    if not private.is_setup_context_defined(function.setup_context):
        return function.forward(context, *args)
    result = function.forward(*args)
    function.setup_context(context, args, result)
    return result


def _tensors(value: Any) -> list[Any]:
    return [leaf for leaf in pytree.tree_leaves(value) if isinstance(leaf, torch.Tensor) and not is_sparse(leaf)]


def _is_ending(tracer: Tracer, error: Exception) -> bool:
    """Whether an error only unwinds a trace that will be made again, or is a crash."""
    return bool(tracer.flow.plan.functions.wanted or tracer.flow.signal or isinstance(error, InternalError))


def _forward(tracer: Tracer, function: Any, context: Any, *args: Any) -> Any:
    tracer.naming.count += 1
    failure, unsupported = tracer.failure, len(tracer.unsupported.calls)
    graph = Context(tracer, f"{function.__name__}.symbolic")
    handles = graph.handles(args)
    if function in tracer.flow.plan.untraceable:
        return _without_forward(tracer, function, context, args, graph, handles)
    before = [(tensor, tracer.read(tensor)) for tensor in _tensors(args)]
    try:
        result = _run(function, context, args)
        is_traced = tracer.failure is failure and len(tracer.unsupported.calls) == unsupported
    except Exception as error:
        if _is_ending(tracer, error):
            raise
        is_traced = False
    if not is_traced:
        tracer.flow.plan.untraceable.add(function)
        raise tracer.flow.send(Restart())
    traced = _tensors(result)
    types = [TensorType(x.dtype, tuple(_kept(graph, n) for n in tracer.place(x).shape)) for x in traced]
    try:
        if function in tracer.flow.plan.aliasing:
            raise LoweringError(_SHARED)
        outputs = _by_symbolic(function, graph, handles, types, is_exact=True)
    except Exception as error:
        if _is_ending(tracer, error):
            raise
        tracer.failure = failure
        problem = f"`{function.__name__}.symbolic` cannot be used, so `forward` is traced in its place: {_said(error)}"
        tracer.naming.warnings.append(f"{located(tracer.here(), problem)}\n{Fix.NAMED.link}")
        return result
    written = [tensor for tensor, value in before if tracer.read(tensor) != value]

    def give_up() -> NoReturn:
        tracer.flow.plan.aliasing.add(function)
        raise tracer.flow.send(Restart())

    for old, new in zip(traced, outputs, strict=True):
        memory = tracer.place(old).memory
        is_shared = any(tracer.place(tensor).memory is memory for tensor, _ in before)
        if is_shared and not any(old is tensor for tensor in written):
            new.place.memory.may_be([memory], give_up)
    return _replaced(tracer, context, result, outputs, written)


def _kept(graph: Context, size: Any) -> Any:
    """A size that `forward` computes from values is read from the operator's result instead."""
    return size if graph.fragment.has_size(size) or size.example is not None else None


def _said(error: Exception) -> str:
    text = str(error).partition("\n")[0]
    return text if isinstance(error, LoweringError) else f"{type(error).__name__}: {text}"


def _by_symbolic(function: Any, graph: Context, handles: Any, types: list[TensorType], is_exact: bool) -> list[Any]:
    """`types` are those of the results of `forward`. They are empty if it cannot be run."""
    results = [leaf for leaf in pytree.tree_leaves(function.symbolic(graph, *handles)) if leaf is not None]
    if not results or (types and len(results) != len(types)) or (is_exact and not types):
        raise LoweringError(f"it returns {len(results)} tensors, and `forward` {len(types)}")
    for result, wanted in zip(results, types, strict=False):
        if isinstance(result, Handle) and (is_exact or not result.declared):
            result.declared = _left_open(wanted, result.declared)
    names = list(map(graph.name_of, results))
    for name, wanted in zip(names, types, strict=False):
        dtype, shape = graph.fragment.type_of(name)
        pairs = zip(shape, wanted.shape, strict=False)
        differs = any(type(a) is int and type(b) is int and a != b for a, b in pairs)
        if differs or (TORCH_TYPES[dtype], len(shape)) != (wanted.element, wanted.dim()):
            raise LoweringError(
                f"it gives {TORCH_TYPES[dtype]}{shape}, and `forward` {wanted.element}{list(wanted.shape)}"
            )
    return graph.fragment.results(names)


def _left_open(wanted: TensorType, declared: TensorType | None) -> TensorType:
    """A size that `setType` leaves open stays so, since `forward` may only make up a result."""
    if declared is None or declared.dim() != wanted.dim():
        return wanted
    pairs = zip(wanted.shape, declared.shape, strict=True)
    return TensorType(wanted.element, tuple(None if b is None and type(a) is int else a for a, b in pairs))


def _replaced(tracer: Tracer, context: Any, result: Any, outputs: list[Any], written: list[Any]) -> Any:
    """`result` with `outputs` for its tensors. An argument that `forward` has written and returned stays itself."""
    new = {}
    for old, output in zip(_tensors(result), outputs, strict=True):
        if any(old is tensor for tensor in written):
            calls.store(tracer, old, output)
        else:
            new[id(old)] = output
    for name in ("to_save", "non_differentiable"):
        setattr(context, name, tuple(new.get(id(tensor), tensor) for tensor in getattr(context, name)))
    return pytree.tree_map(lambda leaf: new.get(id(leaf), leaf), result)


class _Unfilled(autograd.Context):
    """The context of a `forward` that has not been traced."""

    _refuse: Any

    def __getattr__(self, name: str) -> Any:
        raise self._refuse(name)

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        if any(tensor is _Unfilled for tensor in self.to_save):
            raise self._refuse("saved_tensors")
        return self.to_save


def _without_forward(tracer: Tracer, function: Any, context: Any, args: Any, graph: Context, handles: Any) -> Any:
    """`forward` runs on made-up data, which tells only what kind of results it has, and which tensors it touches."""
    name, tensors = function.__name__, _tensors(args)
    trial, given, result, changed = _trial(tracer, function, args)
    types = [TensorType(x.dtype, (None,) * x.dim()) for x in _tensors(result)]
    try:
        outputs = _by_symbolic(function, graph, handles, types, is_exact=False)
        if not all(any(one is x for x in _tensors(result)) for one in changed):
            raise LoweringError("`forward` writes to an argument that it does not return")
    except Exception as error:
        if _is_ending(tracer, error):
            raise
        problem = f"`{name}.forward` cannot be traced, and `{name}.symbolic` cannot be used: {_said(error)}."
        advice = "Build the result from `g.op` calls on tensors, or write `forward` with PyTorch's operators."
        raise tracer.refuse(problem, advice, Fix.NAMED) from error

    def give_up() -> NoReturn:
        raise tracer.refuse(f"`{name}.symbolic` cannot be used: {_SHARED}.", "Return a `clone()`.", Fix.NAMED)

    stands_for = {id(old): new for old, new in zip(given, tensors, strict=True)}
    for index, old in enumerate(_tensors(result)):
        if any(old is one for one in changed):
            calls.store(tracer, stands_for[id(old)], outputs[index])
            outputs[index] = stands_for[id(old)]
        elif shared := [tracer.place(x).memory for real, x in zip(given, tensors, strict=True) if _overlap(real, old)]:
            outputs[index].place.memory.may_be(shared, give_up)
    stands_for |= {id(old): new for old, new in zip(_tensors(result), outputs, strict=False)}
    found = outputs[0] if len(outputs) == 1 else tuple(outputs)
    if types and all(leaf is None or isinstance(leaf, torch.Tensor) for leaf in pytree.tree_leaves(result)):
        rest = iter(outputs)
        found = pytree.tree_map_only(torch.Tensor, lambda _: next(rest), result)
    if private.is_setup_context_defined(function.setup_context):
        function.setup_context(context, args, found)
        return found
    for marked in ("to_save", "non_differentiable", "dirty_tensors"):
        listed = getattr(trial, marked) if types else [_Unfilled]
        setattr(context, marked, tuple(x if x is None else stands_for.get(id(x), _Unfilled) for x in listed))
    context.__class__ = _Unfilled
    context._refuse = lambda attribute: tracer.refuse(
        f"`{name}.backward` reads `{attribute}`, which comes from a `forward` that cannot be traced.",
        "Fill the context in a `setup_context` method, from the arguments and the results.",
        Fix.GRADIENT,
    )
    return found


def _overlap(a: torch.Tensor, b: torch.Tensor) -> bool:
    with eagerly():
        return bool(a.numel()) and a.untyped_storage().data_ptr() == b.untyped_storage().data_ptr()


def _trial(tracer: Tracer, function: Any, args: Any) -> tuple[Any, list[Any], Any, list[Any]]:
    """Its context, its tensors, its result, and the tensors that it has changed. The result is None if it fails."""

    def made_up(leaf: Any) -> Any:
        if isinstance(leaf, SYMBOLIC):
            return leaf.node.pytype(2 if leaf.node.example is None else leaf.node.example)
        if not isinstance(leaf, torch.Tensor):
            return leaf
        place = tracer.place(leaf)
        with eagerly():
            shape = torch.Size(2 if size is None else size for size in map(example_of, place.shape))
            spread = torch.linspace(-2, 2, shape.numel()) * (TORCH_TYPES[place.dtype].is_floating_point)
            return spread.reshape(shape).to(TORCH_TYPES[place.dtype])

    real, context = pytree.tree_map(made_up, args), autograd.Context()
    context.needs_input_grad = (True,) * len(args)
    given, thread.tracer = _tensors(real), None
    try:
        with eagerly(), numpy.errstate(all="ignore"):
            copies = [tensor.clone() for tensor in given]
            result = _run(function, context, real)
            pairs = zip(given, copies, strict=True)
            changed = [x for x, copy in pairs if not x.equal(copy) or any(x is one for one in context.dirty_tensors)]
    except Exception:
        return context, given, None, []
    finally:
        thread.tracer = tracer
    return context, given, result, changed
