"""Traces an operator that has no spec through PyTorch's own definition of it in other operators."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import torch

from popgen.errors import InternalError, LoweringError
from popgen.pytorch import hooks, private
from popgen.pytorch.operators import Operator
from popgen.trace.dispatch import calls
from popgen.trace.errors import TraceError, problem_of
from popgen.trace.places import Place, Step
from popgen.trace.tracer import Tracer
from popgen.trace.views import layouts

_COMPOSITE = private.DispatchKey.CompositeImplicitAutograd
_DEPTH = 40


class Missing(TraceError):
    """A decomposition reached an operator with no lowering. `args[0]` is its name."""


def kernels_of(operator: Operator) -> Iterator[Callable[..., Any]]:
    """The C++ kernel comes first: most of those in Python import sympy."""
    overload = operator.overload
    if _is_composite(operator):
        yield hooks.kernel_for(overload, _COMPOSITE)
    if operator.is_foreach:
        # A loop over the operator of one tensor.
        yield hooks.kernel_for(overload, private.DispatchKey.CompositeExplicitAutograd)
    python = [overload.py_kernels.get(_COMPOSITE), private.decomposition_table.get(overload)]
    yield from dict.fromkeys(filter(None, python))
    # A primitive knows the aten calls that compute it.
    if operator.namespace == "prims" and hasattr(overload, "impl_aten"):
        yield overload.impl_aten


def call(tracer: Tracer, operator: Operator, bound: list[Any]) -> Any:
    errors: list[Exception] = []
    failure = tracer.failure
    # An operator may come back with other arguments, as `x.conj()` does, but not for ever.
    if tracer.active.count(operator) < 2 and len(tracer.active) < _DEPTH:
        bound = [_lifted(tracer, argument) for argument in bound]
        tensors = [tracer.lift(argument) for argument in calls.flattened(bound) if isinstance(argument, torch.Tensor)]
        for kernel in kernels_of(operator):
            writes = [tensor.place.memory.writes for tensor in tensors]
            try:
                result = _run(tracer, operator, kernel, bound)
            except Exception as error:
                if isinstance(error, InternalError):
                    raise
                errors.append(tracer.failure if tracer.failure is not failure and tracer.failure else error)
                tracer.failure = failure
                if writes != [tensor.place.memory.writes for tensor in tensors]:
                    break
            else:
                if result is not NotImplemented:
                    return _separated(tracer, operator, bound, tensors, result)
    refusals = [error for error in errors if isinstance(error, TraceError) and not isinstance(error, Missing)]
    if refusals and tracer.unsupported.lists_refusals and not tracer.active:
        raise LoweringError(problem_of(refusals[0]))
    if refusals and (tracer.unsupported.lists_refusals or not tracer.unsupported.calls):
        tracer.failure = failure or refusals[0]
        raise refusals[0]
    missing = [error.args[0] for error in errors if isinstance(error, Missing)]
    if errors and not missing:
        summary = str(errors[-1]).strip().partition("\n")[0]
        raise LoweringError(f"it has no spec, and PyTorch's decomposition fails with: {summary}")
    if tracer.active:
        raise Missing(
            missing[0] if missing and operator.namespace == "aten" and _is_composite(operator) else operator.name
        )
    needs_another = missing and missing[0] != operator.name
    return tracer.unsupported.record(operator, bound, f"its decomposition needs {missing[0]}" if needs_another else "")


def _is_composite(operator: Operator) -> bool:
    name = operator.overload.name()
    return bool(private.has_kernel(name) and private.has_kernel_for_key(name, _COMPOSITE))


def _lifted(tracer: Tracer, argument: Any) -> Any:
    if isinstance(argument, torch.Tensor):
        tensor = tracer.lift(argument)
        # A kernel that reads memory then raises an error, and does not follow a null pointer.
        private.forbid_data_pointer(tensor)
        return tensor
    return [_lifted(tracer, item) for item in argument] if type(argument) is list else argument


def _run(tracer: Tracer, operator: Operator, kernel: Callable[..., Any], bound: list[Any]) -> Any:
    args, kwargs = operator.unbind(bound)
    # Python kernels have their own defaults, and leave out some arguments about placement.
    kwargs = {name: x for name, x in kwargs.items() if x is not operator.defaults[operator.positions[name]]}
    count = len(args)
    while count and args[count - 1] is operator.defaults[count - 1] and operator.optional[count - 1]:
        count -= 1
    tracer.active.append(operator)
    private.push_dispatch_mode(tracer.mode)
    try:
        with private.without_function_modes():
            return kernel(*args[:count], **kwargs)
    finally:
        private.pop_dispatch_mode(None)
        tracer.active.pop()


def _separated(tracer: Tracer, operator: Operator, bound: list[Any], inputs: list[Any], result: Any) -> Any:
    """A decomposition sees contiguous strides, so it may alias or lay out its results as the real kernel would not."""
    if operator.written or operator.may_be_view or (operator.is_view and not layouts.may_copy(operator)):
        return result
    if isinstance(result, list | tuple):
        parts = [_separated(tracer, operator, bound, inputs, part) for part in result]
        return parts if isinstance(result, list) else tuple(parts)
    if not isinstance(result, torch.Tensor):
        return result
    old = tracer.place(result)
    shared = [tensor.place for tensor in inputs if tensor.place.memory is old.memory]
    may_alias = operator.is_view or _is_composite(operator)
    parent = inputs[0].place if operator.is_view else shared[0] if shared and may_alias else None
    place = Place(tracer.read(result), tracer.scope, Step(operator, bound, None), parent)
    place.recipe, place.sources = old.recipe, [tensor.place for tensor in inputs]
    return calls.wrapped(tracer, place)
