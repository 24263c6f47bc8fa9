"""Joins what the two sides of a branch have left behind, into the outputs of one `If`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import torch

from popgen.ir.dtypes import DType
from popgen.ir.graph import Origin
from popgen.ir.sizes import Size, Sym, terms_of
from popgen.trace.flow import blind_spots, eithers, series, values
from popgen.trace.flow.packing import Layout, Run, with_runs_packed
from popgen.trace.flow.regions import Fork
from popgen.trace.flow.stores import Stores
from popgen.trace.flow.unjoined import GiveUp, Mismatch
from popgen.trace.model import objects
from popgen.trace.model.journal import Journal
from popgen.trace.model.records import ABSENT, Record
from popgen.trace.places import Entry, Lost, Memory, Place, Scope
from popgen.trace.sizes.int_or_tensor import IntOrTensor, is_whole_tensor
from popgen.trace.sizes.numbers import is_dynamic, number, opposite
from popgen.trace.sizes.symbols import Truth
from popgen.trace.tracer import Tracer
from popgen.trace.views import aliasing

Later = Callable[[], Any]  # Gives a joined value once the `If` exists.
_MOST_TERMS = 12


@dataclass(eq=False, repr=False)
class Side:
    """`states` has each object that the side changed, as it left it. `trail` has the same for tensors."""

    scope: Scope
    graph: Any = None  # None where the side was traced into the graph around it.
    result: Any = None
    states: dict[Record, Any] = field(default_factory=dict)
    trail: list[Entry] = field(default_factory=list)
    outputs: list[Any] = field(default_factory=list)


class Joiner:
    """`sides` has the one where the truth of `fork` holds first. Symbols from `limit` on belong to the sides.

    A joiner that `may_not_select` joins only what is the same on both sides.
    """

    def __init__(
        self,
        tracer: Tracer,
        fork: Fork,
        sides: tuple[Side, Side],
        journal: Journal,
        limit: int,
        give_up: GiveUp,
        may_not_select: bool,
    ) -> None:
        self._tracer, self._truth, self._sides, self._journal = tracer, fork.truth, sides, journal
        self._key = fork.key
        self._limit, self._give_up, self._may_not_select = limit, give_up, may_not_select
        self._stores = Stores(tracer, journal, give_up, "{} is {} on one side, and {} on the other")
        self._results: list[Any] = []
        self._joined: dict[tuple[int, int], Later] = {}
        self._partners: dict[tuple[int, int], Any] = {}
        self._kept: list[Any] = []
        self._containers: list[tuple[Any, Any]] = []

    def join(self, origin: Origin, has_nodes: bool, keeps_stores: bool) -> Any:
        """Leave the objects and tensors as they are after the branch, and return its result."""
        tracer, (then, otherwise) = self._tracer, self._sides
        try:
            result = self._value(then.result, otherwise.result)
        except Mismatch as error:
            self._stores.fail("the result", error)
        changed = dict.fromkeys([*then.states, *otherwise.states]) if keeps_stores else {}
        states = {record: self._state(record) for record in changed}
        written = self._writes()
        if (has_nodes or then.outputs) and then.graph is not None:
            self._emit(origin)
        for place, value in written.items():
            aliasing.overwrite(tracer, place, value())
        for entry in (*then.trail, *otherwise.trail):
            if type(entry.holder) is Memory:
                aliasing.spoil(tracer, entry.holder, entry.state["spoiled"])
        for record, state in states.items():
            self._stores.write(record, state())
        joined = result()
        self._note_copies()
        self._joined.clear()  # These refer back to the joiner, and would keep all values alive.
        return joined

    def _emit(self, origin: Origin) -> None:
        tracer, backend, truth = self._tracer, self._tracer.backend, self._truth
        for side in self._sides:
            backend.reopen_graph(side.graph)
            side.graph = backend.close_graph(side.outputs)
        flag, taken = backend.tensor(truth.size, DType.bool), None if truth.example is None else bool(truth.example)
        graphs = [side.graph for side in self._sides]
        tracer.origins.append(origin)
        results = backend.join_branches(flag, graphs[0], graphs[1], len(tracer.origins) - 1, taken)
        self._results = tracer.once(results, [(value.dtype, len(value.shape)) for value in results])

    @contextmanager
    def _on(self, side: Side) -> Iterator[None]:
        """Go back to the end of a side."""
        tracer = self._tracer
        if side.graph is not None:
            tracer.backend.reopen_graph(side.graph)
        try:
            with tracer.inside(side.scope), tracer.flow.uncaught():
                length = len(tracer.trail)
                tracer.trail.redo(side.trail)
                try:
                    yield
                finally:
                    side.trail = tracer.trail.rewind(length)
        finally:
            if side.graph is not None:
                side.graph = tracer.backend.close_graph([])

    def _each(self, function: Callable[[Any], Any], pair: tuple[Any, Any]) -> list[Any]:
        found = []
        for side, one in zip(self._sides, pair, strict=True):
            with self._on(side):
                found.append(function(one))
        return found

    def _output(self, a: Any, b: Any) -> Later:
        """The value that is `a` on one side and `b` on the other."""
        if a == b:
            return lambda: a
        if self._may_not_select:
            raise Mismatch("one tensor", "another")
        index = len(self._sides[0].outputs)
        for side, value in zip(self._sides, (a, b), strict=True):
            side.outputs.append(value)
        return lambda: self._results[index]

    def _writes(self) -> dict[Place, Later]:
        written = {}
        for place in dict.fromkeys(entry.holder for side in self._sides for entry in side.trail if entry.is_top):
            if place.scope.open:
                a, b = self._each(lambda one: aliasing.latest(self._tracer, one), (place, place))
                lost = [value for value in (a, b) if type(value) is Lost]
                try:
                    written[place] = (lambda lost=lost: lost[0]) if lost else self._output(a, b)  # type: ignore[misc]
                except Mismatch:
                    self._give_up("one side writes to a tensor")
        return written

    # Objects

    def _state(self, record: Record) -> Later:
        a, b = (side.states.get(record, record.saved) for side in self._sides)
        if record.is_same(a, b) or self._stores.is_frozen(record):
            return lambda: b if a is record.saved else a
        if type(a) is dict:
            self._stores.require_one_order(record, a, b)
            names = [*a, *(name for name in b if name not in a)]
            held = {name: self._stored(record, name, a.get(name, ABSENT), b.get(name, ABSENT)) for name in names}
            return lambda: {name: later() for name, later in held.items()}
        try:
            if type(a) is not list:
                raise Mismatch("changed", "not, or in another way")
            return self._items(a, b, record.holder)
        except Mismatch as error:
            self._stores.fail(self._stores.subject(record), error)

    def _stored(self, record: Record, name: Any, a: Any, b: Any) -> Later:
        try:
            return self._either(record, name, a, b) or self._value(a, b)
        except Mismatch as error:
            unjoined = self._stores.unjoined(record, name, error)
            return lambda: unjoined

    def _either(self, record: Record, name: Any, a: Any, b: Any) -> Later | None:
        """In a loop, the sides cannot stay apart until the variable is read, since that may be in a later round."""
        is_wanted = (self._tracer.flow.rounds and self._truth.example is None) or any(map(eithers.is_either, (a, b)))
        if a is not b and (a is ABSENT or b is ABSENT):
            is_wanted = self._stores.may_lack_value(record)
        if a is b or not is_wanted or not self._stores.is_named(record) or not (pair := eithers.triples(a, b)):
            return None
        unjoined, triple = self._stores.unjoined(record, name, values.mismatch(a, b)), self._value(*pair)
        return lambda: eithers.either(self._tracer, unjoined, triple())

    def _items(self, a: list[Any], b: list[Any], holder: Any) -> Later:
        """The segments of one list. Where their number differs, those after the common start are packed."""
        if len(a) == len(b) and not any(isinstance(x, Run) and x is not y for x, y in zip(a + b, b + a, strict=True)):
            items = list(map(self._value, a, b))
            return lambda: [later() for later in items]
        if type(holder) not in (list, series.DynamicList) or self._may_not_select:
            raise values.mismatch(a, b)
        common = next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x is not y), min(len(a), len(b)))
        tails = self._each(with_runs_packed, (a[common:], b[common:]))
        layout = Layout.of(self._tracer, tails[0] + tails[1], self._limit)
        first, second = self._each(lambda tail: list(map(self._tracer.read, layout.pack(tail))), (tails[0], tails[1]))
        arrays = list(map(self._output, first, second))

        def joined() -> list[Any]:
            tail = layout.unpack([self._tracer.fresh(later()) for later in arrays], self._give_up)
            tail.is_joined = True
            return [*a[:common], tail]

        return joined

    # Values

    def _value(self, a: Any, b: Any) -> Later:
        if values.is_same(a, b):
            return lambda: a
        key = id(a), id(b)
        if key not in self._joined:
            self._kept += [a, b]
            self._joined[key] = _refuse_cycle
            try:
                self._joined[key] = cache(self._different(a, b))
            except Mismatch:
                del self._joined[key]
                raise
        if self._joined[key] is _refuse_cycle:
            _refuse_cycle()
        return self._joined[key]

    def _different(self, a: Any, b: Any) -> Later:
        if a is values.UNSET or b is values.UNSET:
            with self._on(self._sides[b is values.UNSET]):
                blank = values.blank(self._tracer, b if a is values.UNSET else a, self._limit)
            return self._value(blank, b) if a is values.UNSET else self._value(a, blank)
        if {values.kind_of(a), values.kind_of(b)} == {int, torch.Tensor} and (is_whole_tensor(a) or is_whole_tensor(b)):
            return self._int_or_tensor(a, b)
        if values.kind_of(a) or values.kind_of(b):
            values.require_alike(a, b)
            return self._tensor(a, b) if values.kind_of(a) is torch.Tensor else self._number(a, b)
        for index, (one, other) in enumerate(((a, b), (b, a))):
            has_two_partners = self._partners.setdefault((index, id(one)), other) is not other
            if objects.is_mutable(one) and (has_two_partners or not self._may_copy(one)):
                raise values.mismatch(a, b)
        later = self._container(a, b)
        self._containers.append((a, b))
        return later

    def _may_copy(self, holder: Any) -> bool:
        """The model may also reach an older object in another way, and change it. So a copy is the last resort."""
        plan = self._tracer.flow.plan
        if id(holder) not in self._journal.seen:
            return True
        changed = (record.holder for side in self._sides for record in side.states)
        if not values.is_container(holder) or any(x is holder or x is objects.namespace(holder) for x in changed):
            return False
        plan.sharing.add(self._key)
        return self._key in plan.copying

    def _note_copies(self) -> None:
        give_up = partial(self._give_up, "a container is changed after it, and may have another name")
        for pair in self._containers:
            for one in pair:
                if id(one) in self._journal.seen and objects.is_mutable(one):
                    self._tracer.flow.copies.freeze(one, give_up)
            values.note_originals(self._tracer, self._joined[id(pair[0]), id(pair[1])](), pair, self._give_up)

    def _container(self, a: Any, b: Any) -> Later:
        kinds = {type(a), type(b)}
        if kinds <= {list, series.DynamicList}:
            items = self._items(series.segments(a), series.segments(b), a)
            return lambda: _list_of(items())
        has_grown = kinds == {tuple} and self._tracer.flow.rounds and (series.extends(a, b) or series.extends(b, a))
        if has_grown or (series.DynamicTuple in kinds and kinds <= {tuple, series.DynamicTuple}):
            items = self._items(series.segments(a), series.segments(b), [])
            return lambda: series.as_tuple(items())
        first, second = values.parts(a, b)
        held = {key: self._value(first[key], second[key]) for key in first}
        return lambda: values.remade(a, {key: later() for key, later in held.items()})

    def _tensor(self, a: Any, b: Any) -> Later:
        tracer = self._tracer
        if any(isinstance(one, torch.nn.Parameter) for one in (a, b)):  # An output of an `If` is a plain tensor.
            raise Mismatch("a parameter", "another tensor")
        value = self._output(*self._each(lambda one: values.to_graph(tracer, one), (a, b)))
        is_dense = values.is_dense(tracer, a) and values.is_dense(tracer, b)

        def joined() -> Any:
            tensor = values.tensor_from(tracer, value(), is_dense, (a, b), self._give_up)
            for one in map(tracer.lift, (a, b)):
                if one.place.scope.open:
                    tensor.link(one, tensor.place.doubt)
            return tensor

        return joined

    def _int_or_tensor(self, a: Any, b: Any) -> Later:
        tracer, give_up = self._tracer, self._give_up
        value = self._output(*self._each(lambda one: values.to_graph(tracer, one), (a, b)))
        tensors = [one for one in (a, b) if is_whole_tensor(one)]
        reason = f"a value is {values.described(a)} on one side, and {values.described(b)} on the other"
        tracer.flow.note_blind_spot(blind_spots.compares_objects)
        return lambda: IntOrTensor(values.tensor_from(tracer, value(), True, tensors, give_up), lambda: give_up(reason))

    def _number(self, a: Any, b: Any) -> Later:
        tracer, truth, kind = self._tracer, self._truth, values.kind_of(a)
        if kind not in (bool, int, float):
            later = self._number(a.item(), b.item())
            return lambda: values.as_kind(later(), kind)
        if kind is bool:
            a, b = (_under(side.scope, one) for side, one in zip(self._sides, (a, b), strict=True))
            if values.is_same(a, b):
                return lambda: a
        if self._may_not_select and (kind is not bool or self._sides[0].graph is None):
            raise values.mismatch(a, b)
        if kind is not bool and not is_dynamic(a) and not is_dynamic(b):
            if self._key in tracer.flow.plan.constant:
                raise values.mismatch(a, b)
            tracer.flow.choices.append((self._key, truth, kind))
        if all(not is_dynamic(x) or (kind is not float and _is_selectable(x.node.size, self._limit)) for x in (a, b)):
            return lambda: _selected(truth, a, b)
        value = self._output(*self._each(lambda one: values.to_graph(tracer, one), (a, b)))
        taken = None if truth.example is None else a if truth.example else b
        example = taken.node.example if is_dynamic(taken) else taken  # type: ignore[union-attr]

        def joined() -> Any:
            # A size of a joined tensor stays that very size.
            for x, y, result in zip(*(side.outputs for side in self._sides), self._results, strict=False):
                for m, n, size in zip(x.shape, y.shape, result.shape, strict=True) if kind is int else ():
                    if (m, n) == (tracer.convert(a), tracer.convert(b)):
                        return tracer.integer(size)
            return values.number_from(tracer, kind, value(), example)

        return joined


def _under(scope: Scope, flag: Any) -> Any:
    return scope.facts.get(flag.node.size, flag) if is_dynamic(flag) else flag


def _is_selectable(size: Size, limit: int) -> bool:
    """Each selection by a formula may double its terms, so a long one becomes an output of the `If` instead."""
    if not isinstance(size, Sym):
        return True
    parts = [size, *(part for index in size.table.atoms_in(size) for part in size.table.atoms[index].operands)]
    return sum(len(terms_of(part)) for part in parts) <= _MOST_TERMS and values.is_older(size, limit)


def _selected(truth: Truth, a: Any, b: Any) -> Any:
    """`a if truth else b`, for numbers that can be computed on either side."""
    flag = number(truth)
    if values.kind_of(a) is bool:
        if not is_dynamic(b):
            return (opposite(flag) | a) if b else flag & a
        return flag | b if a is True else (flag & a) | (opposite(flag) & b)
    if values.kind_of(a) is float:
        return number(truth.wrap_float(a).where(truth, truth.wrap_float(b)))
    return b + flag * (a - b)


def _list_of(held: list[Any]) -> list[Any]:
    series.classify(held)
    return held


def _refuse_cycle() -> Any:
    raise Mismatch("an object that holds itself", "another")
