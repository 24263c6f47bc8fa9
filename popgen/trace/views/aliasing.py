"""View chains: a write through a view reaches its base, and from there the other views."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch

from popgen.errors import LoweringError
from popgen.ir.dtypes import FLOAT
from popgen.ir.graph import Value
from popgen.pytorch.operators import Operator
from popgen.trace.constants import Recipe
from popgen.trace.errors import Fix
from popgen.trace.locations import place as describe
from popgen.trace.places import Entry, Lost, Memory, Place
from popgen.trace.tracer import Tracer
from popgen.trace.views import layouts

_BROADCASTS = frozenset({"expand", "expand_as", "broadcast_to", "broadcast_tensors", "meshgrid"})
_STRIDED = frozenset({"unfold", "as_strided"})


def read(tracer: Tracer, place: Place) -> Value:
    """The value of a place, after all writes so far."""
    if tracer.weights.borrowed:
        tracer.weights.check_borrowed(place)
    if place.memory.spoiled:
        place.memory.spoiled()
    if tracer.unsettled and tracer.unsettled.get(place.memory, place) is not place:
        is_fresh_view = place.parent is tracer.unsettled[place.memory] and place.checked == place.memory.writes
        if not is_fresh_view:
            settle(tracer, place.memory)
    if place.checked != place.memory.writes:
        _refresh(tracer, place)
    if type(place.value) is Lost:
        raise tracer.refuse(
            f"this reads a tensor that an earlier write may have changed: {place.value.reason}",
            "Write to a `clone()`, or use the operator that returns a new tensor.",
            Fix.MEMORY,
        )
    if not place.scope.open:
        raise tracer.refuse(
            "this reads a tensor that left a branch or a loop body by way of a cache that popgen cannot see into.",
            "Fill that cache before the branch or the loop, or keep the tensor in a variable or an attribute.",
            Fix.STATE,
        )
    value: Value = place.value
    return value


def latest(tracer: Tracer, place: Place) -> Any:
    """The value of a place at which a write has ended. It may be `Lost`."""
    if place.checked != place.memory.writes:
        _refresh(tracer, place)
    return place.value


def _refresh(tracer: Tracer, place: Place) -> None:
    stale: list[Place] = []
    link: Place | None = place
    while link and link.checked != link.memory.writes:
        stale.append(link)
        link = link.parent
    for view in reversed(stale):
        tracer.trail.note(view)
        if view.parent and view.parent.changes != view.seen:
            _replay(tracer, view, view.parent)
        view.checked = view.memory.writes


def _replay(tracer: Tracer, view: Place, base: Place) -> None:
    assert view.step
    was_detached = view.seen <= tracer.autograd.detached.get(base, -1)
    view.seen = base.changes
    shared = layouts.shares_memory(tracer, view)
    if shared is False:
        return
    view.changes += 1
    view.recipe = None
    if shared is None:
        view.value = Lost(f"{_unproven(view)}.")
    elif was_detached:
        view.value = Lost("a branch or a loop has called `detach_()` on its base, and a view keeps its gradient.")
    elif type(base.value) is Lost or layouts.is_identity(view):
        view.value, view.recipe = base.value, base.recipe
    else:
        operator, arguments, position = view.step
        result = tracer.lower(operator, operator.name, [base.value], arguments)
        view.value = result if position is None else result[position]
        if base.recipe and (fixed := tracer.recipes(arguments[1:])) is not None:
            view.recipe = Recipe(_viewed, [operator, position, base.recipe, *fixed])


def _viewed(operator: Operator, position: int | None, *bound: Any) -> Any:
    args, kwargs = operator.unbind(bound)
    result = operator.overload(*args, **kwargs)
    return result if position is None else result[position]


def _written(view: Any, operator: Operator, position: int | None, base: Any, *others: Any) -> Any:
    base = base.clone()
    _viewed(operator, position, base, *others).copy_(view)
    return base


def _unproven(view: Place) -> str:
    assert view.step
    return f"whether `{view.step.operator.family}` gave a view or a copy depends on strides that are not known"


def spoil(tracer: Tracer, memory: Memory, give_up: Any) -> None:
    if memory.spoiled is None:
        tracer.trail.append(Entry(memory, {"spoiled": None}))
        memory.spoiled = give_up


def spoil_rivals(tracer: Tracer, memory: Memory) -> None:
    """A change to a tensor reaches the others that it may be in some runs only."""
    for rival in memory.rivals():
        spoil(tracer, rival, rival.give_up or memory.give_up)


def overwrite(tracer: Tracer, place: Place, value: Any) -> None:
    """Give a place the value that it has after a branch or a loop, whose own writes ended at this place."""
    latest(tracer, place)
    tracer.trail.note(place, is_top=True)
    place.memory.writes += 1
    place.value, place.recipe, place.checked = value, None, place.memory.writes
    place.changes += 1


def write(tracer: Tracer, place: Place, value: Any, recipe: Recipe | None) -> None:
    """Give a place a new value of its own dtype and shape."""
    memory = place.memory
    if memory.roots or memory.sharers:
        spoil_rivals(tracer, memory)
    unsettled = tracer.unsettled.get(memory)
    extends = unsettled is not None and (place is unsettled or place.parent is unsettled) and _is_plain(tracer, place)
    if not extends:
        settle(tracer, memory)
    if place.checked != memory.writes:
        _refresh(tracer, place)
    memory.writes += 1
    if tracer.differentiating and not torch.is_grad_enabled():
        value = unnoticed(tracer, place.value, value)
    if place.parent and not tracer.differentiating and (extends or all(_is_plain(tracer, x) for x in _chain(place))):
        # A model that goes on with the view, or with a view of it, should not pay for the whole chain each time.
        tracer.trail.note(place)
        place.value, place.recipe, place.checked = value, recipe, memory.writes
        place.changes += 1
        tracer.unsettled[memory] = place
    else:
        _write_back(tracer, place, value, recipe)


def settle(tracer: Tracer, memory: Memory) -> None:
    """Carry the last write to a view on to its base."""
    if place := tracer.unsettled.pop(memory, None):
        memory.writes += 1
        _write_back(tracer, place, place.value, place.recipe)


def _chain(place: Place) -> Iterator[Place]:
    while place.parent:
        yield place
        place = place.parent


def _is_plain(tracer: Tracer, view: Place) -> bool:
    """Whether a write to a view reaches its parent, and no other element of its own."""
    return bool(view.parent and layouts.shares_memory(tracer, view) and not _may_overlap(view, view.parent))


def _write_back(tracer: Tracer, place: Place, value: Any, recipe: Recipe | None) -> None:
    written: list[Place] = []
    while True:
        written.append(place)
        base = place.parent
        shared = base is not None and layouts.shares_memory(tracer, place)
        tracer.trail.note(place, is_top=shared is False)
        place.value, place.recipe, place.checked = value, recipe, place.memory.writes
        place.changes += 1
        if base is None or shared is False:
            return
        if shared is None:
            value, recipe = Lost(f"{_unproven(place)}, and {describe(tracer.here())} wrote to its result."), None
        elif type(value) is not Lost and not layouts.is_identity(place):
            value, recipe = _inverted(tracer, place, base)
            if tracer.differentiating and place.step and place.step.operator.family == "detach":
                _require_own_scope(tracer, place)
                value = unnoticed(tracer, base.value, value)
        if type(value) is Lost and _may_overlap(place, base):
            # The write may also have changed other elements of the view itself.
            for view in written:
                view.value, view.recipe = value, None
        place.seen = base.changes + 1
        place = base


def _require_own_scope(tracer: Tracer, detached: Place) -> None:
    """A subgraph hands on only the base of a view, and the gradient of a write through `detach` is not in that."""
    if detached.scope is not tracer.scope and torch.is_grad_enabled() and detached.dtype.category >= FLOAT:
        raise tracer.refuse(
            "this writes to a detached view from outside the branch or the loop, whose gradient would be lost.",
            "Write to a `clone()`, or under `torch.no_grad()`.",
            Fix.GRADIENT,
        )


def _may_overlap(view: Place, base: Place) -> bool:
    """Whether two elements of a view can be one element of its base."""
    family = view.step.operator.family if view.step else ""
    return family in _STRIDED or (family in _BROADCASTS and view.shape != base.shape)


def unnoticed(tracer: Tracer, old: Any, new: Any) -> Any:
    """Autograd does not see a write under `no_grad` or through `detach`, so the gradient goes on to the old value."""
    if type(old) is Lost or type(new) is Lost or old.dtype.category < FLOAT:
        return new
    seeds = tracer.backend.begin_gradient([new])
    return tracer.backend.end_gradient([new], [old], seeds, tracer.origin("no_grad"))[0]


def _inverted(tracer: Tracer, view: Place, base: Place) -> tuple[Any, Recipe | None]:
    assert view.step
    operator, arguments, position = view.step
    if type(base.value) is Lost:
        return base.value, None
    leading = [base.value, view.value, *([] if position is None else [position])]
    try:
        value = tracer.lower(operator, f"inverse:{operator.name}", leading, arguments)
    except LoweringError as error:
        return Lost(f"{describe(tracer.here())} wrote through `{operator.family}`, and {error}."), None
    if view.recipe and base.recipe and (fixed := tracer.recipes(arguments[1:])) is not None:
        return value, Recipe(_written, [view.recipe, operator, position, base.recipe, *fixed])
    return value, None
