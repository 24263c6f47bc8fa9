"""Where the elements of a traced tensor live: in which graph, and in whose memory."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, NoReturn

import torch

from popgen._fields import Fields
from popgen.pytorch.operators import Operator
from popgen.trace.constants import Recipe


class Scope:
    """The main graph or a subgraph, with what holds only inside it."""

    def __init__(self, outer: Scope | None = None, is_reached: bool = True) -> None:
        self.outer, self.open = outer, True
        self.is_reached = is_reached  # Whether a run on the example inputs is known to get here.
        self.facts: dict[Any, bool] = dict(outer.facts) if outer else {}
        self.items: dict[Any, Any] = dict(outer.items) if outer else {}
        # The results of the nodes that the builder never shares, and those that code which runs again gets back.
        self.made: list[Any] = []
        self.replayed: deque[Any] = deque()

    def inner(self, is_reached: bool = False) -> Scope:
        return Scope(self, is_reached and self.is_reached)


class Step(NamedTuple):
    """The call that made a tensor. `position` picks it from a list of results."""

    operator: Operator
    arguments: list[Any]
    position: int | None


class Lost(Fields):
    """Stands for a value after a write whose effect on it is not known. Only reading it is an error."""

    reason: str


class Memory:
    """What a tensor shares with its views. It counts their writes, so a view that is up to date knows it at once.

    A result of a branch or a loop may be the memory of an earlier tensor in one run, and not in another. `roots` has
    all the memories that it may be. A write to one of two memories that have a root in common spoils the other: reading
    that calls `spoiled`, which is the `give_up` of the branch or the loop. The items of a list lie in one memory, which
    `has_repeats` if two of them may be one tensor. It is then its own rival.
    """

    __slots__ = ("give_up", "has_repeats", "roots", "scope", "sharers", "spoiled", "writes")

    def __init__(self, scope: Scope) -> None:
        self.scope, self.writes, self.has_repeats = scope, 0, False
        self.roots: tuple[Memory, ...] = ()
        self.sharers: tuple[Memory, ...] = ()
        self.give_up: Callable[[], NoReturn] | None = None
        self.spoiled: Callable[[], NoReturn] | None = None

    def may_be(self, others: Iterable[Memory], give_up: Callable[[], NoReturn]) -> None:
        self.roots = tuple({root: None for other in others for root in other.candidates()})
        self.give_up = give_up
        for root in self.roots:
            root.sharers += (self,)

    def candidates(self) -> tuple[Memory, ...]:
        return (self, *self.roots)

    def rivals(self) -> list[Memory]:
        """The memories that a write to this one may change unseen."""
        found = {other: None for root in self.candidates() for other in (root, *root.sharers)}
        return [other for other in found if other is not self or self.has_repeats]


class Place:
    """The elements that one tensor covers, with their present value.

    A view, or what may be one, has a `parent`. `sources` and `order` serve `layouts`. Code that asks which object the
    result of a branch or a loop is calls its `doubt`, which gives that branch or loop up.
    """

    __slots__ = (
        "changes", "checked", "doubt", "dtype", "memory", "order", "parent", "recipe", "scope", "seen", "shape",
        "sources", "step", "value",
    )  # fmt: skip

    def __init__(self, value: Any, scope: Scope, step: Step | None = None, parent: Place | None = None) -> None:
        self.value, self.scope, self.step, self.parent = value, scope, step, parent
        self.dtype, self.shape = value.dtype, tuple(value.shape)
        self.recipe: Recipe | None = None
        self.memory: Memory = parent.memory if parent else Memory(scope)
        self.checked = self.memory.writes
        self.changes = 0
        self.seen = parent.changes if parent else 0
        self.sources: list[Place] | None = None
        self.order: tuple[int, ...] | None = None
        self.doubt: Callable[[], NoReturn] | None = None


class Entry(Fields):
    """A line of the trail: some attributes of a place or a memory, as they were. A write ended at an `is_top` place."""

    holder: Any
    state: dict[str, Any]
    is_top: bool = False


class Trail(list[Entry]):
    """Every change to a place or a memory, so that code which is traced again can start from the same values."""

    def note(self, place: Place, is_top: bool = False) -> None:
        state = {name: getattr(place, name) for name in ("value", "recipe", "checked", "seen", "changes")}
        self.append(Entry(place, state, is_top))

    def rewind(self, length: int) -> list[Entry]:
        """Undo the changes after the first `length`. `redo` takes what this returns."""
        undone = [self._swap(self.pop()) for _ in range(len(self) - length)]
        return undone[::-1]

    def redo(self, undone: list[Entry]) -> None:
        self.extend(map(self._swap, undone))

    @staticmethod
    def _swap(entry: Entry) -> Entry:
        present = {name: getattr(entry.holder, name) for name in entry.state}
        for name, value in entry.state.items():
            setattr(entry.holder, name, value)
        return entry.replace(state=present)


def order_of(tensor: torch.Tensor) -> tuple[int, ...] | None:
    """The `order` of a real tensor's place: its axes from the outermost in memory to the innermost, if it is dense."""
    if tensor.is_contiguous():
        return tuple(range(tensor.dim()))
    order = tuple(sorted(range(tensor.dim()), key=lambda axis: -tensor.stride()[axis]))
    return order if tensor.permute(order).is_contiguous() else None
