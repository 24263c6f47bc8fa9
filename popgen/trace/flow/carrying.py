"""Finds what the body of a loop changes, and puts stand-ins for that in place before each trace of it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NoReturn

import torch

from popgen.trace.errors import Signal
from popgen.trace.flow import eithers, series, values
from popgen.trace.flow.packing import Layout, Packed, Run, shared_parts, with_runs_packed
from popgen.trace.flow.sharing import Sharing
from popgen.trace.flow.stores import Stores
from popgen.trace.flow.unjoined import GiveUp, Mismatch, Unjoined
from popgen.trace.model import objects, records
from popgen.trace.model.journal import Journal
from popgen.trace.model.records import ABSENT, Record
from popgen.trace.places import Lost, Place
from popgen.trace.sizes.text import Text
from popgen.trace.tracer import Tracer
from popgen.trace.views import aliasing

Path = tuple[Any, ...]  # A record and a name in it, then the keys that lead into the value there. Or a written place.


class ReadBack(Signal):
    """The body reads the earlier items of the list `args[0]`, to which it appends."""


class _Earlier(Run):
    """What a list holds at the start of a round, where the loop only gathers what each round appends."""

    def __init__(self, tracer: Tracer, record: Record) -> None:
        self.tracer, self._record, self.fixed = tracer, record, None

    def __getattr__(self, name: str) -> NoReturn:
        if name not in ("count", "at"):
            raise AttributeError(name)
        raise self.tracer.flow.send(ReadBack(self._record))


class _Grown(Record):
    """Lets a variable to which each round assigns a longer tuple or list, as in `hs = hs + (h,)`, pass for one list."""

    __slots__ = ("first",)

    def __init__(self, record: Record, name: Any) -> None:
        self.holder, self.first = (record, name), record.saved[name]
        self.saved = series.segments(self.first)

    @property
    def value(self) -> Any:
        return self.holder[0].read().get(self.holder[1])

    def read(self) -> Any:
        return series.segments(self.value) if series.are_alike(self.first, self.value) else []

    def write(self, state: Any) -> None:
        record, name = self.holder
        value = series.as_tuple(state) if isinstance(self.first, tuple) else list(state)
        series.classify(value)
        record.write(record.read() | {name: value})


@dataclass(eq=False, repr=False)
class Carried:
    """A tensor or a number. Axes with the same `history` of sizes grow together, and the others have None."""

    first: Any
    history: list[Any] = field(default_factory=list)
    is_dense: bool = True
    first_value: Any = None
    groups: list[int] = field(default_factory=list)
    inner: Any = None
    last: Any = None
    last_value: Any = None


class Carrier:
    def __init__(self, tracer: Tracer, journal: Journal, give_up: GiveUp) -> None:
        self._tracer, self._journal, self._give_up = tracer, journal, give_up
        self._stores = Stores(tracer, journal, give_up, "{} is {} before a round, and {} after it")
        self._carried: dict[Path, Carried] = {}
        self._starts: dict[Path, Any] = {}  # By record and name, for each value that holds something carried.
        self._unjoined: dict[Path, Unjoined] = {}
        self._gathered: dict[Record, _Earlier] = {}
        self._whole: dict[Record, Layout | None] = {}  # The lists that are carried whole, as the body reads them.
        self._blanks: dict[Path, Any] = {}
        self._grown: dict[Path, _Grown] = {}
        self._eithers: dict[Path, tuple[Unjoined, Any, Any]] = {}  # With the triples before and after a round.
        self._remade: dict[int, Any] = {}  # The containers that the last trace of the body has left in variables.
        self._shared: dict[Record, list[Any]] = {}  # The shared parts of each list, when it was first seen to grow.
        self._unreadable: dict[Record, str] = {}
        self._limit = 0
        self._is_settled = True

    @property
    def carried(self) -> list[Carried]:
        return list(self._carried.values())

    def _variables(self) -> dict[tuple[str, int], Record]:
        """The variables that the body reaches, by their name and their place among those of that name."""
        found, counts, names = {}, Counter[str](), self._tracer.flow.variables
        for record in self._journal.records:
            if id(record.holder) in names:
                counts[name := names[id(record.holder)][1]] += 1
                found[name, counts[name]] = record
        return found

    def names(self) -> list[Any]:
        """What is carried, in order. A written place has only its dtype for a name."""
        return [(self._stores.name_of(*path[:2]), *path[2:]) if path[1:] else path[0].dtype for path in self._carried]

    def summary(self) -> dict[tuple[str, int], tuple[Any, list[int], bool]]:
        """The variables that are carried, with their kinds, for the next time that this loop is met."""
        carried = {name: self._carried.get((record, "")) for name, record in self._variables().items()}
        return {name: (values.kind_of(x.first), x.groups, x.is_dense) for name, x in carried.items() if x}

    def expect(self, summary: dict[tuple[str, int], tuple[Any, list[int], bool]]) -> None:
        """Carry these from the first trace on. Otherwise each loop would multiply the traces of those inside it."""
        for name, record in self._variables().items() if summary else ():
            first, (kind, groups, is_dense) = record.saved[""], summary.get(name, (None, [], False))
            shape = self._tracer.place(first).shape if values.kind_of(first) is kind is torch.Tensor else ()
            if kind and values.kind_of(first) is kind and len(shape) == len(groups):
                history = [None if group < 0 else (size, group) for size, group in zip(shape, groups, strict=True)]
                self._carried[record, ""], self._starts[record, ""] = Carried(first, history, is_dense), first

    # Before a trace of the body

    def prepare(self) -> list[Carried]:
        tracer, groups = self._tracer, dict[Any, int]()
        for slot, like in self._blanks.items():
            self._starts[slot] = values.blank(tracer, like, self._limit)
        self._blanks.clear()
        for slot, (_, first, like) in self._eithers.items():
            if slot not in self._starts:
                self._starts[slot] = eithers.completed(tracer, first, like, self._limit)
        for record, layout in self._whole.items():
            held = with_runs_packed(record.saved)
            layout = self._whole[record] = layout or self.layout_of(record, held, values.next_symbol(tracer))
            layout.unreadable = self._unreadable.get(record, layout.unreadable)
            for index, array in enumerate(layout.pack(held)):
                self._carried.setdefault((record, index), Carried(array, [None] * array.dim()))
        for path, one in self._carried.items():
            try:
                is_place = type(one.first) is Place
                one.first_value = aliasing.read(tracer, one.first) if is_place else values.to_graph(tracer, one.first)
            except Mismatch as error:
                self._stores.fail(self._stores.name_of(*path[:2]), error)
            one.groups = [-1 if sizes is None else groups.setdefault(sizes, len(groups)) for sizes in one.history]
        self._limit = values.next_symbol(tracer)
        return self.carried

    def enter(self, inputs: list[Any]) -> None:
        self._install(inputs, lambda one: [one.first])
        for record, earlier in self._gathered.items():
            self._stores.write(record, [earlier])

    def leave(self, results: list[Any], appended: dict[Record, Packed], sharing: Sharing, is_peeled: bool) -> None:
        for layout in filter(None, self._whole.values()):
            layout.memories = sharing.of_items(layout.memories)
        self._install(results, lambda one: sharing.in_any_round([one.inner.place.memory]))
        # A container that each round makes anew may now be the one from before the loop, or an item of a list.
        for (record, name), first in self._starts.items() if not is_peeled or self._gathered or self._whole else ():
            reason = f"{self._stores.name_of(record, name)} is changed after the loop, and may have another name"
            if (record, name) not in self._eithers:
                values.note_copies(self._tracer, (first, record.read()[name]), self._give_up, reason)
        for record in self._gathered:
            self._stores.write(record, [*record.saved, *([appended[record]] if record in appended else [])])
        for slot, grown in self._grown.items():
            reason = f"{self._stores.name_of(*slot)} is changed after the loop, and may have another name"
            for one in (grown.first, grown.value) if isinstance(grown.first, list) else ():
                self._tracer.flow.copies.freeze(one, partial(self._give_up, reason))

    def _install(self, given: list[Any], may_be: Callable[[Carried], list[Any]]) -> None:
        tracer = self._tracer
        for one, value in zip(self.carried, given, strict=True):
            if type(one.first) is Place:
                aliasing.overwrite(tracer, one.first, value)
            elif (kind := values.kind_of(one.first)) is torch.Tensor:
                one.inner = values.tensor_from(tracer, value, one.is_dense, may_be(one), self._give_up)
            else:
                one.inner = values.number_from(tracer, kind, value)
        states: dict[Record, Any] = {}
        for slot in (*self._starts, *self._unjoined):
            record, name = slot
            state = states.setdefault(record, record.saved.copy())
            state[name] = self._unjoined.get(slot) or self._with_stand_ins(self._starts[slot], slot)
            if slot in self._eithers:
                state[name] = eithers.either(tracer, self._eithers[slot][0], state[name])
        for record, layout in self._whole.items():
            assert layout
            arrays = [one.inner for path, one in self._carried.items() if path[0] is record]
            states[record] = [layout.unpack(arrays, self._give_up)]
        for record, state in states.items():
            self._stores.write(record, state)

    def _with_stand_ins(self, value: Any, path: Path) -> Any:
        if path in self._carried:
            return self._carried[path].inner
        if not self._leads_to_carried(path):
            return value
        held = objects.contents(value)
        copy = values.remade(value, {key: self._with_stand_ins(item, (*path, key)) for key, item in held.items()})
        values.note_originals(self._tracer, copy, [value], self._give_up)
        return copy

    def _leads_to_carried(self, path: Path) -> bool:
        return any(other[: len(path)] == path for other in self._carried if other[0] is path[0])

    # After it

    def compare(self, written: list[Place]) -> bool:
        """Take note of what the body has changed. Returns whether all that was carried already."""
        tracer, self._is_settled = self._tracer, True
        self._remade.clear()
        for place in written:
            if place.scope is not tracer.scope and place.scope.open and (place,) not in self._carried:
                self._carried[place,] = Carried(place, [None] * len(place.shape))
                self._is_settled = False
        changed = [*self._journal.changes(), *(slot[0] for slot in self._starts), *self._whole, *self._gathered]
        for record in dict.fromkeys(changed):
            self._compare_record(record, record.read())
        for one in self.carried:
            if type(one.first) is Place:
                one.last_value = aliasing.latest(tracer, one.first)
                if type(one.last_value) is Lost:
                    self._give_up(one.last_value.reason)
        for record in (*self._gathered, *self._whole):
            self._compare_shared_parts(record)
        if self._is_settled:
            self.sharing().require_own_memory(written)
        return self._is_settled

    def _compare_shared_parts(self, record: Record) -> None:
        """A list may hold one layer or function for all rounds only if each trace has appended that same object."""
        parts = shared_parts(record.read())
        first = self._shared.setdefault(record, parts)
        for part in () if record in self._unreadable else parts:
            is_older = id(part) in self._journal.seen or any(values.is_same(part, one) for one in first)
            if type(part) is Text or not is_older:
                self._unreadable[record] = f"each round appends {values.described(part)} of its own, which is read"
                self._is_settled = False

    def _compare_record(self, record: Record, state: Any) -> None:
        saved, subject = record.saved, self._stores.subject(record)
        if self._stores.is_frozen(record):
            return
        if type(record) is _Grown and not self._still_grows(record, state):
            self._gathered.pop(record, None), self._whole.pop(record, None), self._grown.pop(record.holder)
            self._carried = {path: one for path, one in self._carried.items() if path[0] is not record}
            self._is_settled = False
            self._unjoin(record.holder, values.mismatch(record.first, record.value))
        elif record in self._whole:
            self._compare_whole(record, state)
        elif record in self._gathered:
            if not state or state[0] is not self._gathered[record]:
                self.carry_whole(record)
        elif type(state) is list and (len(state) != len(saved) or any(isinstance(x, Run) for x in state)):
            if type(record.holder) not in (list, series.DynamicList):
                self._give_up(f"it changes the length of {subject}")
            self._gathered[record], self._is_settled = _Earlier(self._tracer, record), False
            for path in [path for path in (*self._carried, *self._starts) if path[0] is record]:
                self._carried.pop(path, None), self._starts.pop(path, None)
        elif type(state) in (list, dict):
            before, after = (dict(enumerate(x)) if type(x) is list else x for x in (saved, state))
            self._stores.require_one_order(record, before, after)
            for name in {**before, **after}:
                self._compare_slot((record, name), before.get(name, ABSENT), after.get(name, ABSENT))
        else:
            self._give_up(f"it changes {subject}")

    def _still_grows(self, grown: _Grown, state: list[Any]) -> bool:
        is_replaced = grown in self._gathered and all(one is not self._gathered[grown] for one in state)
        return series.are_alike(grown.first, grown.value) and not is_replaced

    def _compare_slot(self, slot: Path, before: Any, after: Any) -> None:
        if slot in self._unjoined or slot in self._grown or self._begins_to_vary(slot, before, after):
            return
        before = self._starts.get(slot, before)
        if before is values.UNSET and after is not values.UNSET:
            self._blanks[slot], self._is_settled = after, False
            return
        try:
            self._compare_value(before, self._as_triple(slot, after) if slot in self._eithers else after, slot)
        except Mismatch as error:
            # A variable that had no value cannot have been read, so the body need not be traced again for it.
            self._is_settled &= before is ABSENT and isinstance(slot[0], records.Cell)
            self._unjoin(slot, error)
        else:
            if self._leads_to_carried(slot) or not values.is_same(before, after):
                self._starts[slot] = before

    def _begins_to_vary(self, slot: Path, before: Any, after: Any) -> bool:
        """Whether a round has just shown that a value changes its length or its type."""
        if slot in self._eithers or before is after:
            return False
        if any(map(eithers.is_either, (before, after))) and (pair := eithers.triples(before, after)):
            self._eithers[slot] = self._stores.unjoined(slot[0], slot[1], values.mismatch(before, after)), *pair
        elif type(slot[0].saved) is dict and series.extends(after, before) and not self._is_aliased(before, after):
            grown = self._grown[slot] = _Grown(*slot)
            self._gathered[grown], self._remade[id(after)] = _Earlier(self._tracer, grown), after
        else:
            return False
        self._forget(slot)
        self._is_settled = False
        return True

    def _as_triple(self, slot: Path, value: Any) -> Any:
        start = eithers.either(self._tracer, self._eithers[slot][0], self._starts[slot])
        if not (pair := eithers.triples(start, value)):
            raise values.mismatch(start, value)
        return eithers.completed(self._tracer, pair[1], pair[0], self._limit)

    def _unjoin(self, slot: Path, error: Mismatch) -> None:
        self._unjoined[slot] = self._stores.unjoined(slot[0], slot[1], error)
        self._eithers.pop(slot, None)
        self._forget(slot)

    def _forget(self, slot: Path) -> None:
        self._starts.pop(slot, None)
        self._carried = {path: one for path, one in self._carried.items() if path[:2] != slot}

    def _is_aliased(self, before: Any, after: Any) -> bool:
        """Whether a copy cannot stand for a container, since the model may also change it in another way."""
        is_changed = any(record.holder is before and record.has_changed() for record in self._journal.records)
        is_shared = id(after) in self._remade or (after is not before and id(after) in self._journal.seen)
        return objects.is_mutable(after) and (is_changed or is_shared)

    def _compare_value(self, before: Any, after: Any, path: Path) -> None:
        if path not in self._carried and values.is_same(before, after) and not self._leads_to_carried(path):
            return
        if values.kind_of(before) or values.kind_of(after):
            values.require_alike(before, after)
            self._carry(path, before, after)
            return
        if self._is_aliased(before, after):
            raise values.mismatch(before, after)
        self._remade[id(after)] = after
        first, second = values.parts(before, after)
        for key in first:
            self._compare_value(first[key], second[key], (*path, key))

    def _carry(self, path: Path, first: Any, last: Any) -> None:
        tracer, is_tensor = self._tracer, values.kind_of(first) is torch.Tensor
        is_new = path not in self._carried
        one = self._carried.setdefault(path, Carried(first, [None] * (first.dim() if is_tensor else 0)))
        one.last, one.last_value = last, values.to_graph(tracer, last)
        history, is_dense = list(one.history), one.is_dense
        if is_tensor:
            for axis, (start, end) in enumerate(zip(tracer.place(first).shape, one.last_value.shape, strict=True)):
                if history[axis] is None and start != end:
                    history[axis] = (start, end)
                elif history[axis] is not None and self._has_split(one, axis):
                    history[axis] = (*history[axis], end)
            is_dense = is_dense and values.is_dense(tracer, first) and values.is_dense(tracer, last)
        self._is_settled &= not is_new and (history, is_dense) == (one.history, one.is_dense)
        one.history, one.is_dense = history, is_dense

    def _has_split(self, one: Carried, axis: int) -> bool:
        """Whether an axis has ended with another size than an earlier one of its group."""
        for other in self.carried:
            for index, group in enumerate(other.groups):
                if group == one.groups[axis]:
                    return bool(other.last_value.shape[index] != one.last_value.shape[axis])
        return False

    def _compare_whole(self, record: Record, state: list[Any]) -> None:
        held = with_runs_packed(state)
        layout = self._whole[record]
        assert layout
        wider = self.layout_of(record, [Packed(layout, layout.pack([]), None), *held], self._limit)
        if wider.outline != layout.outline:
            self._whole[record], self._is_settled = wider, False
            self._carried = {path: one for path, one in self._carried.items() if path[0] is not record}
            return
        for index, array in enumerate(layout.pack(held)):
            self._carry((record, index), self._carried[record, index].first, array)
        layout.memories = wider.memories

    def carry_whole(self, record: Record) -> bool:
        """Returns whether the list is one of this loop's."""
        if self._gathered.pop(record, None) is None:
            return False
        self._whole[record], self._is_settled = None, False
        return True

    def appended(self) -> dict[Record, list[Any]]:
        return {record: tail for record in self._gathered if (tail := record.read()[1:])}

    def layout_of(self, record: Record, held: list[Any], limit: int) -> Layout:
        if not held:
            self._give_up("it reads a list that is empty in its first round, and appends to it")
        try:
            layout = Layout.of(self._tracer, held, limit)
        except Mismatch as error:
            self._give_up(f"it makes {error.args[0]}")
        layout.unreadable = self._unreadable.get(record, layout.unreadable)
        return layout

    def sharing(self) -> Sharing:
        """Call this in the body, once it has run."""
        place_of = self._tracer.place
        tensors = {path: one for path, one in self._carried.items() if values.kind_of(one.first) is torch.Tensor}
        return Sharing(
            self._tracer.scope,
            {one.inner.place.memory: place_of(one.last).memory for one in tensors.values()},
            {one.inner.place.memory: layout for path, one in tensors.items() if (layout := self._whole.get(path[0]))},
            self._give_up,
        )
