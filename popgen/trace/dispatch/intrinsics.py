"""Operators that are about the trace itself: they read numbers, assert, or address memory.

A handler may return NotImplemented, and the call then takes the usual route.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch

from popgen.errors import LoweringError
from popgen.generated.prelude import broadcast_shapes
from popgen.ir.dtypes import BOOL, COMPLEX, FLOAT, DType
from popgen.pytorch.operators import Operator
from popgen.pytorch.private import eagerly
from popgen.trace.dispatch import calls
from popgen.trace.sizes import reals
from popgen.trace.sizes.numbers import is_dynamic, number
from popgen.trace.sizes.symbols import Integer, Truth
from popgen.trace.tracer import Tracer
from popgen.trace.views import layouts

Handler = Callable[["Tracer", Operator, list[Any]], Any]
HANDLERS: dict[str, Handler] = {}


def _handles(*families: str) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(families, handler))
        return handler

    return register


def expect(tracer: Tracer, condition: Any, message: str) -> None:
    if not (condition.node.expect_true() if isinstance(condition, torch.SymBool) else condition):
        raise LoweringError(message)


# Numbers


@_handles("item", "_local_scalar_dense")
def _item(tracer: Tracer, operator: Operator, bound: list[Any]) -> Any:
    if not isinstance(bound[0], torch.Tensor):
        return bound[0]
    tensor = tracer.lift(bound[0])
    expect(tracer, tensor.numel() == 1, f"a tensor of shape {list(tensor.shape)} is not one number")
    if (known := tracer.known(tensor)) is not None:
        with eagerly():
            return known.item()
    scalar = tracer.apply("reshape", tensor, []) if tensor.sizes else tensor
    # No gradient flows through a Python number.
    value = tracer.read(tracer.apply("detach", scalar) if tracer.differentiating else scalar)
    category = value.dtype.category
    if category == COMPLEX:
        raise LoweringError("a complex number must stay in a tensor")
    example = tracer.example(tensor)
    if category == FLOAT:
        return number(reals.Real(tracer, tracer.backend.tensor(value, DType.float64), example))
    if category == BOOL:
        return number(Truth(tracer, tracer.item(value, None if example is None else int(example), low=0)))
    return number(Integer(tracer, tracer.item(value, example)))


@_handles("is_nonzero")
def _is_nonzero(tracer: Tracer, operator: Operator, bound: list[Any]) -> Any:
    return bool(_item(tracer, operator, bound))


@_handles("equal")
def _equal(tracer: Tracer, operator: Operator, bound: list[Any]) -> Any:
    a, b = map(tracer.lift, bound)
    return a.shape == b.shape and ((a is b and a.place.dtype.category < FLOAT) or _all(tracer, "eq.Tensor", bound))


@_handles("allclose")
def _allclose(tracer: Tracer, operator: Operator, bound: list[Any]) -> Any:
    return _all(tracer, "isclose", bound)


def _all(tracer: Tracer, name: str, bound: list[Any]) -> bool:
    return bool(tracer.apply("all", tracer.apply(name, *bound)))


@_handles("_is_all_true", "_is_any_true")
def _reduce_truths(tracer: Tracer, operator: Operator, bound: list[Any]) -> Any:
    return tracer.apply(operator.family.split("_")[2], *bound)


@_handles("sym_size", "sym_numel", "sym_stride", "sym_storage_offset")
def _measure(tracer: Tracer, operator: Operator, bound: list[Any]) -> Any:
    return getattr(tracer.lift(bound[0]), operator.family.removeprefix("sym_"))(*bound[1:])


@_handles("is_same_size")
def _is_same_size(tracer: Tracer, operator: Operator, bound: list[Any]) -> Any:
    return bool(bound[0].shape == bound[1].shape)


@_handles("squeeze")
def _squeeze(tracer: Tracer, operator: Operator, bound: list[Any]) -> Any:
    """The rank of the result depends on which sizes are 1. Where that is no branch, the spec makes it an assumption."""
    tensor = tracer.lift(bound[0])
    rank, asked = tensor.dim(), bound[1] if len(bound) > 1 else range(tensor.dim())
    asked = [asked] if isinstance(asked, int) else asked
    if operator.written or not all(type(axis) is int and -rank <= axis < rank for axis in asked):
        return NotImplemented
    is_one: dict[int, Any] = {axis % rank: tensor.shape[axis] == 1 for axis in asked}
    if not any(map(is_dynamic, is_one.values())):
        return NotImplemented
    for axis, truth in is_one.items():
        known = tracer.guards.known(truth.node) if is_dynamic(truth) else truth
        is_one[axis] = tracer.flow.branch_on(truth.node, axis) if known is None else known
        if is_one[axis] is None:
            return NotImplemented
    for axis in sorted(filter(is_one.get, is_one), reverse=True):
        tensor = tracer.apply("select.int", tensor, axis, 0)
    return tracer.apply("alias", tensor)


# Assertions


@_handles("_assert_scalar", "_assert_async")
def _assert(tracer: Tracer, operator: Operator, bound: list[Any]) -> Any:
    condition = _item(tracer, operator, bound)
    holds = condition if isinstance(condition, bool | torch.SymBool) else condition != 0
    expect(tracer, holds, bound[1] if len(bound) > 1 else "the assertion fails")


@_handles("sym_constrain_range", "sym_constrain_range_for_size")
def _constrain(tracer: Tracer, operator: Operator, bound: list[Any]) -> Any:
    size, low, high = bound
    if low is not None or operator.family.endswith("size"):
        expect(tracer, size >= (low or 0), f"{size} is below its range")
    if high is not None:
        expect(tracer, size <= high, f"{size} is above its range")


@_handles("_assert_tensor_metadata")
def _assert_metadata(tracer: Tracer, operator: Operator, bound: list[Any]) -> Any:
    dtype = operator.argument(bound, "dtype")
    expect(tracer, dtype in (None, bound[0].dtype), f"the tensor is {bound[0].dtype}, not {dtype}")


@_handles("profiler::_record_function_enter_new", "profiler::_record_function_exit")
def _profile(tracer: Tracer, operator: Operator, bound: list[Any]) -> Any:
    with eagerly():
        return operator.overload(*bound)


# Memory


@_handles("lift_fresh", "lift_fresh_copy", "lift")
def _lift(tracer: Tracer, operator: Operator, bound: list[Any]) -> Any:
    """`torch.tensor` and `torch.from_numpy` fill a real tensor, and then announce it."""
    if not hasattr(bound[0], "place"):
        return tracer.weights.constant(bound[0])
    return tracer.apply("clone", bound[0]) if operator.family == "lift_fresh_copy" else bound[0]


@_handles("detach_")
def _detach(tracer: Tracer, operator: Operator, bound: list[Any]) -> Any:
    """`torch.tensor` calls this on its result. As a detached view, that could not be written in a branch or a loop."""
    if not tracer.differentiating:
        return bound[0]
    place = tracer.place(bound[0])
    is_new = place.recipe and not (place.step or place.changes or place.memory.writes)
    return bound[0] if is_new and place.value not in tracer.autograd.declared else NotImplemented


@_handles("to", "type_as")
def _to(tracer: Tracer, operator: Operator, bound: list[Any]) -> Any:
    """A cast that changes nothing gives the tensor itself."""
    if not isinstance(bound[0], torch.Tensor):
        return NotImplemented
    given = dict(zip(operator.names, bound, strict=True))
    dtype = given["other"].dtype if "other" in given else given["dtype"]
    same = (
        dtype in (None, bound[0].dtype)
        and not given.get("copy")
        and given.get("memory_format") in (None, torch.preserve_format)
        and given.get("layout") in (None, torch.strided)
        and (given.get("device") is None or given["device"].type == "cpu")
    )
    return tracer.lift(bound[0]) if same else NotImplemented


@_handles("broadcast_tensors")
def _broadcast(tracer: Tracer, operator: Operator, bound: list[Any]) -> Any:
    """PyTorch's own kernel would decide now which of two dynamic sizes is 1."""
    tensors = list(map(tracer.lift, bound[0]))
    shape = broadcast_shapes([list(tensor.place.shape) for tensor in tensors])
    sizes = list(map(tracer.integer, shape))
    results = [x if list(x.place.shape) == shape else tracer.apply("expand", x, sizes) for x in tensors]
    for result, tensor in zip(results, tensors, strict=True):
        if result is not tensor:
            result.link_if_unresized(tensor)
    return results


@_handles("resize_", "resize_as_")
def _resize(tracer: Tracer, operator: Operator, bound: list[Any]) -> Any:
    tensor = tracer.lift(bound[0])
    sizes = list(bound[1].shape if operator.family == "resize_as_" else bound[1])
    if tuple(tracer.convert(sizes)) == tensor.place.shape:
        return bound[0]
    if 0 in tensor.place.shape or 0 in tracer.convert(sizes):
        tensor.become(tracer.apply("new_zeros", tensor, sizes))
    elif layouts.is_dense(tracer, tensor.place) and (count := math.prod(sizes)) <= tensor.numel():
        kept = tracer.apply("slice.Tensor", tracer.apply("view", tensor, [tensor.numel()]), 0, 0, count)
        tensor.become(tracer.apply("view", kept, sizes))
    else:
        raise LoweringError("the result would hold memory from outside the tensor")
    return bound[0]


@_handles("set_")
def _set(tracer: Tracer, operator: Operator, bound: list[Any]) -> Any:
    if operator.name != "aten::set_.source_Tensor":
        raise LoweringError("a graph has no storage to share")
    tracer.lift(bound[0]).become(tracer.apply("alias", bound[1]))
    return bound[0]


@_handles("as_strided", "as_strided_copy", "as_strided_scatter")
def _as_strided(tracer: Tracer, operator: Operator, bound: list[Any]) -> Any:
    """Specs address a tensor's elements in row-major order, while the model addresses the memory behind it."""
    if tracer.active or operator.written:
        return NotImplemented
    place = tracer.place(bound[0])
    found = layouts.layout(tracer, place)
    if found is None or found.offset is None:
        raise LoweringError("the strides of the tensor are not known; call `.clone(memory_format=...)` on it first")
    whole = found.owner.shape == place.shape and layouts.is_dense(tracer, place)
    if operator.family == "as_strided_scatter" and not whole:
        raise LoweringError("the tensor must be contiguous, and no part of a larger one")
    memory = tracer.wrap(place if whole else found.owner)
    if not layouts.is_dense(tracer, memory.place):
        memory = tracer.apply("permute", memory, list(layouts.new_order(tracer, found.owner) or ()))
    bound = [memory, *bound[1:-1], tracer.integer(found.offset) if bound[-1] is None else bound[-1]]
    if operator.name not in tracer.backend.lowerings:
        raise LoweringError("it has no spec")
    return calls.call(tracer, operator, bound)
