"""The attributes and methods of a tensor that belong to autograd."""

from __future__ import annotations

from collections import OrderedDict
from typing import Any, NoReturn

import torch

from popgen.ir.dtypes import FLOAT
from popgen.ir.graph import Origin, Value
from popgen.trace.autograd.history import History
from popgen.trace.autograd.state import Accumulator
from popgen.trace.errors import Fix, Restart, TraceError
from popgen.trace.places import Entry, Place
from popgen.trace.tracer import Tracer
from popgen.trace.views import aliasing, layouts

_JOINS = ("if", "loop")
_SETTLE = "Call `detach()` or `requires_grad_()` on the tensor first."


def restart(tracer: Tracer) -> NoReturn:
    raise tracer.flow.send(Restart())


def history_of(tracer: Tracer) -> History:
    """The history, for which the trace starts again if it has kept none. So does one inside PyTorch's own `vmap`."""
    state = tracer.autograd
    if state.history is None or state.batched:
        state.needs.history = True
        state.needs.loops.update(state.batched)
        restart(tracer)
    return state.history


def refusal(tracer: Tracer, problem: str, advice: str, origin: Origin | None = None) -> TraceError:
    return tracer.refuse(problem, advice, Fix.GRADIENT, origin=origin)


def assumed(condition: Any) -> bool:
    """A condition that eager PyTorch insists on. One that depends on the run becomes a check."""
    return bool(condition.node.expect_true() if isinstance(condition, torch.SymBool) else condition)


def of_value(tracer: Tracer, value: Value) -> Any:
    """A tensor of its own memory, whose strides are not known."""
    tensor = tracer.fresh(value)
    if len(tensor.sizes) > 1:
        tensor.place.order = None
    return tensor


def _original(tracer: Tracer, tensor: Any) -> Any:
    """The tensor that eager PyTorch has in place of this one, as when `contiguous()` has nothing to do."""
    tensor = tracer.lift(tensor)
    for twin, is_same in tensor.twins:
        if twin.place is tensor.place.parent and is_same():
            return _original(tracer, twin)
    return tensor


def source(tracer: Tracer, tensor: Any) -> Value:
    """The value at which the gradient of a tensor arrives."""
    history, tensor = history_of(tracer), _original(tracer, tensor)
    _refuse_undone(tracer, tensor.place)
    return history.identity(tracer.read(tensor))


def may_require_grad(tracer: Tracer, value: Value) -> bool:
    history = history_of(tracer)
    return value in history.leaves or not history.ancestors([value]).isdisjoint(history.leaves)


def _is_plain(tracer: Tracer, tensor: Any) -> bool:
    """Whether a question can be answered without a history, since no recorded call can have made the tensor."""
    state = tracer.autograd
    if state.history is not None:
        return False
    if not hasattr(tensor, "place"):
        return isinstance(tensor, torch.nn.Parameter) or not (state.has_enabled_grad or state.batched)
    base = tensor.place
    while base.parent:
        base = base.parent
    is_view = base is not tensor.place and base.value in state.declared
    return not state.declared or not (state.has_enabled_grad or is_view)


def get_requires_grad(tracer: Tracer, tensor: Any) -> bool:
    if _is_plain(tracer, tensor):
        return bool(
            tensor.requires_grad or (hasattr(tensor, "place") and tensor.place.value in tracer.autograd.declared)
        )
    history, origin = history_of(tracer), tracer.here()
    tensor = _original(tracer, tensor)
    _refuse_undone(tracer, tensor.place)
    value, leaves = tracer.read(tensor), frozenset(history.leaves)
    _refuse_doubted(tracer, value)
    answer = history.reaches([value], leaves, _JOINS)
    if answer is False and (base := _base_without_grad_mode(tracer, tensor.place)):
        return get_requires_grad(tracer, tracer.wrap(base))

    def check(_: Any = None) -> None:
        if answer is None or history.reaches([value], leaves, _JOINS) is not answer:
            problem = "whether this tensor requires a gradient depends on a branch or on the round of a loop."
            raise refusal(tracer, problem, _SETTLE, origin)

    check()
    history.after_loops(check)
    return bool(answer)


def _base_without_grad_mode(tracer: Tracer, place: Place) -> Place | None:
    """A view that was taken under `no_grad` still says that it requires a gradient if its base does."""
    view = place.parent
    if view is None or place not in tracer.autograd.stopped or not view.step or view.step.operator.family == "detach":
        return None
    return view.parent if view.parent and layouts.shares_memory(tracer, view) else None


def is_leaf(tracer: Tracer, tensor: Any) -> bool:
    if _is_plain(tracer, tensor):
        return bool(tensor.is_leaf)
    if not hasattr(tensor, "place") and not tensor.is_leaf:
        return False
    history, value = history_of(tracer), source(tracer, tensor)
    _refuse_doubted(tracer, value)
    if value in history.leaves or not may_require_grad(tracer, value) or not get_requires_grad(tracer, tensor):
        return True
    if history.records[value].join:
        raise refusal(tracer, "whether this tensor is a leaf is not known after a branch or a loop.", _SETTLE)
    return False


class _GradFunction:
    """Stands for a `grad_fn`, of which only the presence is known."""

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer

    def __getattr__(self, name: str) -> NoReturn:
        raise refusal(
            self._tracer,
            "this looks into autograd's graph or hooks into it, as a module's backward hook does.",
            "Use `torch.autograd.grad`, or a `torch.autograd.Function`.",
        )

    def __repr__(self) -> str:
        self.__getattr__("__repr__")


def grad_fn(tracer: Tracer, tensor: Any) -> Any:
    return None if is_leaf(tracer, tensor) else _GradFunction(tracer)


def accumulator(tracer: Tracer, tensor: Any) -> Accumulator:
    history_of(tracer)
    tensor = _original(tracer, tensor)
    return tracer.autograd.accumulators.setdefault(id(tensor), Accumulator(tensor, tensor.place.scope))


def set_requires_grad(tracer: Tracer, tensor: Any, requires_grad: bool = True) -> Any:
    state = tracer.autograd
    if _is_plain(tracer, tensor) and requires_grad == get_requires_grad(tracer, tensor):
        return tensor
    history, original = history_of(tracer), _original(tracer, tensor)
    value = tracer.read(original)
    if requires_grad and value.dtype.category < FLOAT:
        raise RuntimeError("only Tensors of floating point and complex dtype can require gradients")
    if history.reaches([value], history.leaves, _JOINS) is bool(requires_grad):
        # A carried tensor may require a gradient in the first round only, but then it is a leaf in the others.
        if requires_grad and history.records[value].join:
            history.leaves.add(value)
        return tensor
    own = accumulator(tracer, original)
    if state.is_outer and own.persists:
        raise refusal(
            tracer,
            "this changes whether a parameter has a gradient, which the graph cannot follow.",
            "Set `requires_grad` before the export, or use `detach()` or `torch.no_grad()`.",
        )
    if requires_grad:
        if own.grad is None and not own.is_unknown:
            own.scope = tracer.scope
        own.persists |= not hasattr(tensor, "place")
        unchanged = own.before_freezing and own.before_freezing[1] is value
        new = own.before_freezing[0] if own.before_freezing and unchanged else history.marked(value, [value])
        history.leaves.add(history.identity(new))
    else:
        new = tracer.compute("detach", value)
        own.before_freezing = value, new
    for place in {original.place, tracer.place(tensor)}:
        _exchange(tracer, place, new)
    return tensor


def _exchange(tracer: Tracer, place: Place, value: Value) -> None:
    """Give a place an equal value with another history. This is no write, so views and inputs do not notice it."""
    tracer.trail.note(place)
    if place.scope is not tracer.scope:
        tracer.autograd.doubted[history_of(tracer).record(place.value, [])] = tracer.scope
    place.value, tracer.autograd.exchanged[place] = value, tracer.scope


def _refuse_undone(tracer: Tracer, place: Place) -> None:
    """What a subgraph exchanges for a tensor from outside ends with that subgraph."""
    _refuse_if_ended(tracer, tracer.autograd.exchanged.get(place), "this tensor")


def _refuse_doubted(tracer: Tracer, value: Value) -> None:
    """Whether a result requires a gradient is not known either, if such a tensor went into it."""
    doubted, history = tracer.autograd.doubted, history_of(tracer)
    for one in doubted.keys() & history.ancestors([value]) if doubted and value not in history.leaves else ():
        _refuse_if_ended(tracer, doubted[one], "a tensor that this one is computed from")


def _refuse_if_ended(tracer: Tracer, scope: Any, subject: str) -> None:
    while scope and not scope.open:
        if (scope := scope.outer) is tracer.scope:
            problem = f"an earlier branch or loop has changed `requires_grad` of {subject}."
            raise refusal(tracer, problem, "Change it before the branch or the loop.")


def change(tracer: Tracer, own: Accumulator, **fields: Any) -> None:
    """Change an accumulator so that code which is traced again finds it as it was."""
    if own.scope is not tracer.scope:
        own.is_unknown = True
    else:
        tracer.trail.append(Entry(own, {name: getattr(own, name) for name in fields}))
        vars(own).update(fields)


def detach_in_place(tracer: Tracer, tensor: Any) -> Any:
    if tracer.autograd.history is None and not get_requires_grad(tracer, tensor):
        return NotImplemented
    history, place = history_of(tracer), _original(tracer, tensor).place
    if (value := aliasing.read(tracer, place)) in history.records or tracer.autograd.is_outer:
        detached = tracer.compute("detach", value)
        aliasing.spoil_rivals(tracer, place.memory)
        if place.scope is tracer.scope and not place.memory.roots:
            _exchange(tracer, place, detached)
        else:  # Only a write outlasts a subgraph, or shows a loop that an earlier round has kept the tensor.
            tracer.trail.note(place, is_top=True)
            place.value = detached
            if place.scope is not tracer.scope:
                tracer.autograd.detached.setdefault(place, place.changes)
    return tensor


def get_grad(tracer: Tracer, tensor: Any) -> Any:
    state = tracer.autograd
    if state.history is None:
        return NotImplemented
    history, own = history_of(tracer), state.accumulators.get(id(_original(tracer, tensor)))
    record = history.records.get(source(tracer, tensor))
    if own.is_unknown if own else record and record.join:
        raise refusal(
            tracer,
            "this reads a `.grad` that depends on earlier calls of the model, on a branch or on a loop.",
            "Use `torch.autograd.grad`, or set `.grad = None` just before `backward`.",
        )
    return own.grad if own else tensor.grad


def set_grad(tracer: Tracer, tensor: Any, grad: Any) -> None:
    if tracer.autograd.history is None and grad is None and tensor.grad is None:
        return
    change(tracer, accumulator(tracer, tensor), grad=grad, persists=False, is_unknown=False)


def retain_grad(tracer: Tracer, tensor: Any) -> None:
    if not may_require_grad(tracer, source(tracer, tensor)):
        needs = tracer.autograd.needs
        if not needs.grad_mode:
            needs.grad_mode = True
            restart(tracer)
        raise RuntimeError("can't retain_grad on Tensor that has requires_grad=False")
    accumulator(tracer, tensor)


def retains_grad(tracer: Tracer, tensor: Any) -> bool:
    return not is_leaf(tracer, tensor) and id(_original(tracer, tensor)) in tracer.autograd.accumulators


def register_hook(tracer: Tracer, tensor: Any, hook: Any) -> Any:
    """A hook does nothing until a gradient reaches it, which is then refused."""
    if tracer.autograd.is_outer:
        raise refusal(
            tracer, "this puts a hook on a gradient, which a graph cannot run.", "Use a `torch.autograd.Function`."
        )
    tracer.autograd.hooked.add(source(tracer, tensor))
    return torch.utils.hooks.RemovableHandle(OrderedDict())
