"""Calls that must be caught before PyTorch parses their arguments."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from operator import attrgetter
from typing import Any

import numpy
import torch
from torch.overrides import TorchFunctionMode, redispatch_function

from popgen.pytorch import private, tensor_names
from popgen.pytorch.dtypes import ir_type
from popgen.pytorch.operators import aten, operator
from popgen.pytorch.private import eagerly
from popgen.trace.dispatch import control_flow
from popgen.trace.dispatch.attributes import HANDLERS as ATTRIBUTES
from popgen.trace.dispatch.other_tensors import route_for
from popgen.trace.errors import PinError
from popgen.trace.flow import pieces
from popgen.trace.sizes.numbers import SYMBOLIC
from popgen.trace.sizes.unsized import Unsized
from popgen.trace.tensor import Traced, has_own_handler
from popgen.trace.tracer import Tracer

ACTS_FOR_THE_MODEL = True

# On a real tensor these would miss the writes of the trace, or guard on sizes.
_REDIRECTED = {getattr(torch.Tensor, name): getattr(Traced, name) for name in tensor_names.READ_ELEMENTS}
_REDIRECTED[vars(private.TensorBase)["data"].__set__] = vars(Traced)["data"].fset
# A weight's stand-in answers these, since it knows of changes in place, and of the device that all tensors report.
_OF_STAND_IN: dict[Any, Any] = {
    **{getattr(torch.Tensor, name): getattr(Traced, name) for name in tensor_names.MEASURES},
    **{getattr(torch.Tensor, name).__get__: attrgetter(name) for name in tensor_names.PROPERTIES},
    torch.Tensor.__len__: lambda tensor: tensor.shape[0] if tensor.dim() else len(tensor),
}
# A call such as `torch.Tensor.stride(x)` goes past the stand-in's own method.
_OVERRIDDEN = {getattr(torch.Tensor, name) for name in tensor_names.MEASURES & vars(Traced).keys() - {"new"}}
_FROM_DATA = {torch.tensor: "data", torch.as_tensor: "data", torch.asarray: "obj"}
_CUTTING = {
    getattr(holder, name)
    for holder in (torch, torch.Tensor)
    for name in ("unbind", "split", "split_with_sizes", "chunk", "tensor_split")
}
_NATIVE = (type(torch.add), type(torch.Tensor.add))
_NUMBER_TYPES: dict[type, torch.dtype] = {bool: torch.bool, int: torch.int64}


class FunctionMode(TorchFunctionMode):
    def __init__(self, tracer: Tracer, autograd: dict[Any, Callable[..., Any]]) -> None:
        """`autograd` has a handler for each function that belongs to autograd."""
        self._tracer, self._autograd = tracer, autograd

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # What is written in C runs none of the model's code, except through the handlers of autograd.
        if type(func) in _NATIVE and func not in self._autograd:
            return self._tracer.watcher.unwatched(self._answer, func, types, args, kwargs or {})
        return self._answer(func, types, args, kwargs or {})

    def _answer(self, func: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        # A subclass of the user's sees the call first, and then makes it again.
        if types and any(map(has_own_handler, types)) and private.do_subclasses_see_calls():
            return NotImplemented
        result = self._handle(func, types, args, kwargs)
        # A call that returns its argument, as `to` may, returns the weight itself.
        is_weight = args and type(args[0]) is not Traced and type(result) is Traced
        return args[0] if is_weight and self._tracer.weights.stands_for(result, args[0]) else result

    def _handle(self, func: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        tracer = self._tracer
        if route := route_for(func, args, kwargs):
            return route(tracer, func, args, kwargs, self)
        if func in _REDIRECTED and not private.is_transforming():
            return _REDIRECTED[func](tracer.lift(args[0]), *args[1:], **kwargs)
        if func in _OF_STAND_IN and (stand_in := tracer.weights.find(args[0])) is not None:
            return _OF_STAND_IN[func](stand_in, *args[1:], **kwargs)
        if func in _OVERRIDDEN and isinstance(args[0], Traced):
            return _OF_STAND_IN[func](*args, **kwargs)
        handler = None if tracer.active else ATTRIBUTES.get(func)
        if handler and (answer := handler(tracer, *args, **kwargs)) is not NotImplemented:
            return answer
        if func in _CUTTING and not private.is_transforming():
            with self:
                if (cut := pieces.cut(tracer, func.__name__, args, kwargs)) is not NotImplemented:
                    return cut
        if func in self._autograd and (result := self._autograd[func](tracer, *args, **kwargs)) is not NotImplemented:
            return result
        if kwargs and isinstance(out := kwargs.get("out"), torch.Tensor) and tracer.weights.find(out) is not None:
            # A factory would set `requires_grad` of the real tensor.
            unchanged = {"requires_grad": False} if kwargs.get("requires_grad") is out.requires_grad else {}
            self._answer(func, types, args, kwargs | unchanged | {"out": tracer.lift(out)})
            return out
        if kwargs.get("requires_grad") is True:
            result = self.__torch_function__(func, types, args, kwargs | {"requires_grad": False})
            return self._autograd[torch.Tensor.requires_grad_](tracer, result)
        if func in _FROM_DATA or func is torch.Tensor.new_tensor:
            return _from_data(tracer, func, args, kwargs)
        # Under `vmap`, a custom `autograd.Function` is such an operator too, which PyTorch takes apart.
        if private.HigherOrderOperator in type(func).__mro__ and func.name() != "custom_function_call":
            with self:
                return control_flow.call(tracer, func, args, kwargs)
        if tracer.abandoned:
            # A real tensor keeps the dtype and the sizes that it had before the trace.
            args, kwargs = self._present(args), {name: self._present(value) for name, value in kwargs.items()}
        failure, calls = tracer.failure, len(tracer.origins)
        try:
            return func(*args, **kwargs)
        except (PinError, TypeError, RuntimeError):
            if (
                tracer.failure is not failure
                and getattr(func, "__module__", "") == "torch.nn.functional"
                and hasattr(func, "__code__")
            ):
                # The calls inside a Python wrapper reach this mode only if it is entered again, which is slower.
                tracer.failure = failure
                with self:
                    return redispatch_function(func, types, args, kwargs)
            found = _matching_overload(tracer, func, args, kwargs) if len(tracer.origins) == calls else None
            if found is None:
                raise
        tracer.failure = failure
        return tracer.call(*found)

    def _present(self, argument: Any) -> Any:
        if type(argument) in (list, tuple):
            return type(argument)(map(self._present, argument))
        return self._tracer.weights.find(argument) if self._tracer.weights.is_changed(argument) else argument


def _holds_traced(data: Any) -> bool:
    if isinstance(data, Unsized):
        return True
    if isinstance(data, list | tuple):
        return any(map(_holds_traced, data))
    return isinstance(data, (torch.Tensor, *SYMBOLIC))


def _from_data(tracer: Tracer, func: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    like = None
    if func is torch.Tensor.new_tensor:
        like, *rest = args
    else:
        rest = list(args)
    data = rest[0] if rest else kwargs.get(_FROM_DATA.get(func, "data"))
    if isinstance(data, numpy.ndarray) and data.dtype.hasobject and _holds_traced(list(data.flat)):
        data = data.view(numpy.ndarray).tolist()
    dtype = kwargs.get("dtype") or (rest[1] if len(rest) > 1 else None if like is None else like.dtype)
    if not _holds_traced(data) or (isinstance(data, torch.Tensor) and func in (torch.as_tensor, torch.asarray)):
        return func(*args, **kwargs)
    return tensor_from(tracer, data, dtype)


def tensor_from(tracer: Tracer, data: Any, dtype: torch.dtype | None) -> Any:
    """`torch.tensor` of data that may hold dynamic numbers and traced tensors."""
    if not _holds_traced(data):
        with eagerly():
            real = torch.tensor(data, dtype=dtype)
        return tracer.weights.constant(real)
    if isinstance(data, Unsized):
        data = data.with_lists_as(lambda item: tensor_from(tracer, item, dtype))
        rows, holds_floats = data.stacked(), data.holds_floats()
        return tensor_from(tracer, rows, dtype or (torch.get_default_dtype() if holds_floats else None))
    dtype = dtype or _inferred(data)
    if isinstance(data, torch.Tensor):
        detached = tracer.call(aten("detach"), [data])
        tensor: Traced = tracer.call(aten("to.dtype"), [detached, dtype, False, True, None])
    elif isinstance(data, SYMBOLIC):
        tensor = tracer.fresh(tracer.backend.tensor(tracer.convert(data), ir_type(dtype)))
    else:
        rows = [tensor_from(tracer, item, dtype) for item in data]
        # Inside a list, PyTorch takes a tensor of one element as a number.
        numbers = [isinstance(item, torch.Tensor) and item.dim() > 0 for item in data]
        rows = [tracer.call(aten("reshape"), [row, []]) if one else row for row, one in zip(rows, numbers, strict=True)]
        tensor = tracer.call(aten("stack"), [rows, 0])
    return tensor


def _inferred(data: Any) -> torch.dtype:
    if isinstance(data, list | tuple):
        with eagerly():
            return reduce(torch.promote_types, map(_inferred, data), torch.bool)
    if isinstance(data, torch.Tensor):
        return data.dtype
    if isinstance(data, SYMBOLIC) and not isinstance(data, numpy.generic):
        return _NUMBER_TYPES.get(data.node.pytype, torch.get_default_dtype())
    with eagerly():
        return torch.tensor(data.dtype.type(0) if isinstance(data, numpy.generic) else data).dtype


def _matching_overload(tracer: Tracer, func: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, list[Any]] | None:
    """PyTorch's parser pins a dynamic number where a schema says `int`, but the spec may well take a size."""
    name = getattr(func, "__name__", "")
    if hasattr(func, "__code__") or not _holds_traced([*args, *kwargs.values()]):
        return None
    packet = func.overloadpacket if isinstance(func, private.OpOverload) else func
    if not isinstance(packet, private.OpOverloadPacket):
        packet = getattr(torch.ops.aten, name, None)
    if not isinstance(packet, private.OpOverloadPacket):
        return None
    kwargs = {"self" if key == "input" else key: argument for key, argument in kwargs.items()}
    for candidate in (operator(getattr(packet, overload)) for overload in packet.overloads()):
        twin = candidate.functional or candidate
        lowering = tracer.backend.lowerings.get(twin.name)
        if lowering is None or len(args) > candidate.positional or not set(kwargs) <= set(candidate.names[len(args) :]):
            continue
        given = {*candidate.names[: len(args)], *kwargs}
        if any(
            not optional and name not in given
            for name, optional in zip(candidate.names, candidate.optional, strict=True)
        ):
            continue
        bound = candidate.bind(args, kwargs)
        kinds = [(twin.positions[parameter], kind) for parameter, kind in lowering.parameters]
        kinds = [(position, kind) for position, kind in kinds if position < len(bound)]
        if all(_fits(bound[position], kind, candidate.lengths[position]) for position, kind in kinds):
            numeric = [position for position, kind in kinds if not kind.startswith("tensor")]
            if any(_holds_traced(bound[position]) for position in numeric):
                return candidate, [_as_numbers(x) if i in numeric else x for i, x in enumerate(bound)]
    return None


_KINDS: dict[str, tuple[type, ...]] = {
    "tensor": (torch.Tensor,),
    "scalar": (int, float, complex, *SYMBOLIC),
    "size": (int, torch.SymInt),
    "int": (int, torch.SymInt),
    "float": (int, float, torch.SymInt, torch.SymFloat),
    "bool": (bool, torch.SymBool),
    "string": (str,),
    "dtype": (torch.dtype,),
}


def _fits(argument: Any, kind: str, length: int) -> bool:
    if kind[-1] == "?":
        return argument is None or _fits(argument, kind[:-1], length)
    if kind[-1] == "]":
        if isinstance(argument, list | tuple):
            return all(_fits(item, kind[:-2], 0) for item in argument)
        return bool(length) and _fits(argument, kind[:-2], 0)
    if isinstance(argument, torch.Tensor) and kind in ("scalar", "size", "int", "float"):
        return not argument.dim() and (kind in ("scalar", "float") or not argument.is_floating_point())
    return isinstance(argument, _KINDS[kind])


def _as_numbers(argument: Any) -> Any:
    if isinstance(argument, list | tuple):
        return [_as_numbers(item) for item in argument]
    return argument.item() if isinstance(argument, torch.Tensor) else argument
