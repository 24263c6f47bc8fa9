"""View chains: a write through a view reaches its base, and from there the other views."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from popgen.errors import LoweringError
from popgen.ir.dtypes import FLOAT
from popgen.pytorch.operators import Operator
from popgen.trace.constants import Recipe
from popgen.trace.locations import place as describe
from popgen.trace.views import layouts

if TYPE_CHECKING:
    from popgen.trace.tracer import Scope, Tracer

_BROADCASTS = frozenset({"expand", "expand_as", "broadcast_to", "broadcast_tensors", "meshgrid"})
_STRIDED = frozenset({"unfold", "as_strided"})


class Step(NamedTuple):
    """The call that made a tensor. `position` picks it from a list of results."""

    operator: Operator
    arguments: list[Any]
    position: int | None


class Lost(NamedTuple):
    """Stands for a value after a write whose effect on it is not known. Only reading it is an error."""

    reason: str


class Place:
    """The elements that one tensor covers, with their present value.

    A view, or what may be one, has a `parent`. All places that may share memory share `family`, which counts their
    writes, so a place that is up to date knows it at once. `sources` and `order` serve `layouts`.
    """

    __slots__ = (
        "changes", "checked", "dtype", "family", "order", "parent", "recipe", "scope", "seen", "shape", "sources",
        "step", "value",
    )  # fmt: skip

    def __init__(self, value: Any, scope: Scope, step: Step | None = None, parent: Place | None = None) -> None:
        self.value, self.scope, self.step, self.parent = value, scope, step, parent
        self.dtype, self.shape = value.dtype, tuple(value.shape)
        self.recipe: Recipe | None = None
        self.family: list[int] = parent.family if parent else [0]
        self.checked = self.family[0]
        self.changes = 0
        self.seen = parent.changes if parent else 0
        self.sources: list[Place] | None = None
        self.order: tuple[int, ...] | None = None


def read(tracer: Tracer, place: Place) -> Any:
    """The value of a place, after all writes so far."""
    if tracer.weights.borrowed:
        tracer.weights.check_borrowed(place)
    if place.checked != place.family[0]:
        _refresh(tracer, place)
    if type(place.value) is Lost:
        raise tracer.refuse(
            f"this reads a tensor that an earlier write may have changed: {place.value.reason}",
            "Write to a `clone()`, or use the operator that returns a new tensor.",
        )
    if not place.scope.open:
        raise tracer.refuse("this reads a tensor that left a branch or a loop body other than as its result.")
    return place.value


def _refresh(tracer: Tracer, place: Place) -> None:
    stale: list[Place] = []
    link: Place | None = place
    while link and link.checked != link.family[0]:
        stale.append(link)
        link = link.parent
    for view in reversed(stale):
        if view.scope is not tracer.scope:
            # What is replayed inside a subgraph does not exist outside it.
            tracer.scope.undo.append((view, view.value, view.recipe, view.checked, view.seen, view.changes))
        if view.parent and view.parent.changes != view.seen:
            _replay(tracer, view, view.parent)
        view.checked = view.family[0]


def _replay(tracer: Tracer, view: Place, base: Place) -> None:
    assert view.step
    view.seen = base.changes
    shared = layouts.shares_memory(tracer, view)
    if shared is False:
        return
    view.changes += 1
    view.recipe = None
    if shared is None:
        view.value = Lost(f"{_unproven(view)}.")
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


def write(tracer: Tracer, place: Place, value: Any, recipe: Recipe | None) -> None:
    """Give a place a new value of its own dtype and shape."""
    if place.checked != place.family[0]:
        _refresh(tracer, place)
    place.family[0] += 1
    if tracer.differentiating and not torch.is_grad_enabled():
        value = _unnoticed(tracer, place.value, value)
    written: list[Place] = []
    while True:
        written.append(place)
        if place.scope is not tracer.scope:
            raise tracer.refuse(
                "this writes to a tensor from outside the branch or the loop body.", "Write to a `clone()` of it."
            )
        place.value, place.recipe, place.checked = value, recipe, place.family[0]
        place.changes += 1
        base = place.parent
        if base is None or (shared := layouts.shares_memory(tracer, place)) is False:
            return
        if shared is None:
            value, recipe = Lost(f"{_unproven(place)}, and {describe(tracer.here())} wrote to its result."), None
        elif type(value) is not Lost and not layouts.is_identity(place):
            value, recipe = _inverted(tracer, place, base)
            if tracer.differentiating and place.step and place.step.operator.family == "detach":
                value = _unnoticed(tracer, base.value, value)
        if type(value) is Lost and _may_overlap(place, base):
            # The write may also have changed other elements of the view itself.
            for view in written:
                view.value, view.recipe = value, None
        place.seen = base.changes + 1
        place = base


def _may_overlap(view: Place, base: Place) -> bool:
    """Whether two elements of a view can be one element of its base."""
    family = view.step.operator.family if view.step else ""
    return family in _STRIDED or (family in _BROADCASTS and view.shape != base.shape)


def _unnoticed(tracer: Tracer, old: Any, new: Any) -> Any:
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
