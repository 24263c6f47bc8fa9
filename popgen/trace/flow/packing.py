"""Holds the items of a list of dynamic length in a few tensors, which can pass through a subgraph."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn

import torch

from popgen._deferred import Deferred, WhenCalled
from popgen.pytorch.dtypes import TORCH_TYPES
from popgen.trace.errors import Fix
from popgen.trace.flow import blind_spots, values
from popgen.trace.flow.unjoined import GiveUp, Mismatch
from popgen.trace.model import objects
from popgen.trace.places import Memory
from popgen.trace.sizes.int_or_tensor import IntOrTensor
from popgen.trace.sizes.numbers import is_dynamic
from popgen.trace.sizes.unsized import Stretch, Unsized
from popgen.trace.tracer import Tracer

_CHANGED = "an item of a list is changed after it was appended"
WRITTEN = "an item of a list is written in place"


class Run(Stretch):
    """A stretch of a list with `count` items, of which `at` gives one. `fixed` may give all of them, under a check."""

    handle_call = staticmethod(WhenCalled(Deferred("popgen.trace.flow.pieces")).take)

    def __init__(
        self, tracer: Tracer, count: Any, at: Callable[[Any], Any], fixed: Callable[[], Any] | None = None
    ) -> None:
        self.tracer, self.count, self.at, self.fixed = tracer, count, at, fixed
        tracer.origin("list")
        tracer.flow.note_blind_spot(blind_spots.reads_storage)

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """PyTorch reads the storage of a list directly, and finds this among its tensors."""
        return Run.handle_call(function, args, kwargs or {})

    def sources(self) -> tuple[Any, ...]:
        return (vars(self).get("at"),)

    def packed(self) -> Packed:
        """Compute all items, in a loop."""
        tracer, limit = self.tracer, values.next_symbol(self.tracer)
        tracer.settle()
        index, _ = tracer.backend.begin_loop([])
        with tracer.inside(), tracer.flow.uncaught():
            try:
                items = [self.at(tracer.integer(index))]
                layout = Layout.of(tracer, items, limit)
            except BaseException:
                tracer.backend.close_graph([])
                raise
            gathering = Gathering(tracer, layout.pack(items))
            results = gathering.end_loop(tracer.convert(self.count), [], [], [], "")
        return layout.unpack(gathering.arrays(tracer.once(results, gathering.counts)))


class Repeated(Run):
    """`[None] * count`, or the same of a number. A list may go on to hold other items among these."""

    def __init__(self, tracer: Tracer, count: Any, item: Any) -> None:
        super().__init__(tracer, count, lambda index: item)

    def packed(self) -> Packed:
        tracer, item = self.tracer, self.at(0)
        layout = replace(_layout_of_item(tracer, item), repeats=(item,))
        return layout.unpack([tracer.apply("repeat", row, [self.count]) for row in layout.pack([item])])


def refuse_copy(tracer: Tracer, reason: str) -> NoReturn:
    problem = f"popgen has copied the items of a list of dynamic length, and {reason}."
    raise tracer.refuse(problem, "Make new items in place of changing these.", Fix.LOOP)


def with_runs_packed(segments: Sequence[Any]) -> list[Any]:
    return [one.packed() if isinstance(one, Run) else one for one in segments]


@dataclass(frozen=True, repr=False)
class Column:
    """One tensor or number of each item. `shape` has None where the items may differ.

    Where they do not, one array has them as its rows. Otherwise one has all their elements, and another their shapes.
    """

    kind: type
    dtype: torch.dtype
    shape: tuple[Any, ...]

    @property
    def is_ragged(self) -> bool:
        return any(size is None for size in self.shape)


@dataclass(eq=False, repr=False)
class Layout:
    """`form` is an item, with `Ellipsis` for each leaf that has a column. `memories` are those of the `items`."""

    tracer: Tracer
    form: Any
    columns: list[Column]
    memories: list[Memory]
    items: list[Any]
    unreadable: str = ""  # Why `form` does not stand for all items.
    repeats: tuple[Any, ...] = ()  # The constant that each item is, if there is one.
    filler: tuple[Any, ...] = ()  # The constant that stands in the place of each item for which the first array has 1.

    @staticmethod
    def of(tracer: Tracer, segments: Sequence[Any], limit: int) -> Layout:
        """What all of some items and packed runs fit. Symbols from `limit` on do not exist where it is unpacked."""
        layouts = [one.layout if isinstance(one, Packed) else _layout_of_item(tracer, one) for one in segments]
        first = next((one for one in layouts if not one.repeats), layouts[0])
        fillers = [one.repeats if one.is_filler_for(first) else one.filler for one in layouts]
        if len(set(map(repr, filter(None, fillers)))) > 1:
            raise Mismatch("a list that is filled with two constants", "not")
        repeats = first.repeats if len({repr(one.repeats) for one in layouts}) == 1 else ()
        repeats = (None,) if all(one.form is None for one in layouts) else repeats
        layouts, columns = [one for one in layouts if not one.is_filler_for(first)], []
        for layout in layouts:
            _require_one_form(layouts[0].form, layout.form)
        for alike in zip(*(layout.columns for layout in layouts), strict=True):
            if len({(column.kind, column.dtype, len(column.shape)) for column in alike}) > 1:
                raise Mismatch("a list whose items differ in dtype or rank", "not")
            sizes = zip(*(column.shape for column in alike), strict=True)
            shape = [n if set(rest) <= {n} and values.is_older(n, limit) else None for n, *rest in sizes]
            columns.append(Column(alike[0].kind, alike[0].dtype, tuple(shape)))
        memories = [memory for one in layouts for memory in one.memories]
        items, unreadable = [item for one in layouts for item in one.items], max(one.unreadable for one in layouts)
        return Layout(tracer, layouts[0].form, columns, memories, items, unreadable, repeats, max(fillers, key=len))

    @property
    def outline(self) -> Any:
        """What says how the arrays are read."""
        return self.columns, repr(self.repeats), repr(self.filler)

    def is_filler_for(self, other: Layout) -> bool:
        """Whether the items are one constant, which does not fit the columns of another layout."""
        return bool(self.repeats) and (self.form is not other.form or self.columns != other.columns)

    def pack(self, segments: Sequence[Any]) -> list[Any]:
        """The arrays for some items and packed runs. The first has a row for each item."""
        parts = [
            self._arrays(one.layout, one.arrays) if isinstance(one, Packed) else self._one(one) for one in segments
        ]
        if not parts:
            return self._fillers(0)
        return [
            some[0] if len(some) == 1 else self.tracer.apply("cat", list(some)) for some in zip(*parts, strict=True)
        ]

    def unpack(self, arrays: list[Any], give_up: GiveUp | None = None) -> Packed:
        if give_up:
            values.note_copies(self.tracer, tuple(self.items), give_up, _CHANGED)
            roots = [root for memory in self.memories for root in memory.candidates()]
            for memory in (array.place.memory for array in arrays):
                memory.may_be(self.memories, lambda: give_up(WRITTEN))
                memory.has_repeats = len(set(roots)) < len(roots)
        return Packed(self, arrays, give_up)

    def _fillers(self, count: Any) -> list[Any]:
        tracer = self.tracer
        arrays = [tracer.apply("ones", [count], torch.int64)]
        for column in self.columns:
            sizes = (
                [0] if column.is_ragged else [count, *(tracer.integer(tracer.size("max", n, 0)) for n in column.shape)]
            )
            arrays.append(tracer.apply("zeros", sizes, column.dtype))
            arrays += [tracer.apply("zeros", [count, len(column.shape)], torch.int64)] if column.is_ragged else []
        return arrays

    def _one(self, item: Any) -> list[Any]:
        tracer = self.tracer
        leaves = [values.to_graph(tracer, leaf) for leaf in _leaves(item)]
        if history := tracer.autograd.history:
            history.packed.update(leaves)
        rows = [tracer.apply("unsqueeze", tracer.fresh(leaf), 0) for leaf in leaves]
        return self._arrays(_layout_of_item(tracer, item), [tracer.apply("zeros", [1], torch.int64), *rows])

    def _arrays(self, other: Layout, arrays: list[Any]) -> list[Any]:
        """The arrays of another layout, which may know more about the shapes, in this one."""
        if other.is_filler_for(self):
            return self._fillers(arrays[0].shape[0])
        tracer, given = self.tracer, iter(arrays)
        found = [next(given)]
        for column, theirs in zip(self.columns, other.columns, strict=True):
            data = next(given)
            if column.is_ragged and not theirs.is_ragged:
                sizes = tracer.tensor_from([list(data.shape[1:])], torch.int64)
                found += [
                    tracer.apply("reshape", data, [data.numel()]),
                    tracer.apply("expand", sizes, [data.shape[0], -1]),
                ]
            else:
                found += [data, next(given)] if column.is_ragged else [data]
        return found


def _parts(item: Any) -> list[Any]:
    """The values that an item holds at any depth, other than containers."""
    if not values.is_container(item):
        return [item]
    return [part for held in objects.contents(item).values() for part in _parts(held)]


def _leaves(item: Any) -> list[Any]:
    return list(filter(values.kind_of, _parts(item)))


def shared_parts(segments: Sequence[Any]) -> list[Any]:
    """What no column would hold, such as a layer or a function. All items of a packed run have the same."""
    segments = [one for one in segments if not (isinstance(one, Packed) and one.layout.repeats)]
    items = [one.layout.form if isinstance(one, Packed) else one for one in segments]
    parts = (part for item in items for part in _parts(item))
    return [part for part in parts if not (part is ... or values.kind_of(part) or isinstance(part, Stretch | Unsized))]


def _filled(form: Any, leaves: Any) -> Any:
    if form is ... or values.kind_of(form):
        return next(leaves)
    if type(form) is IntOrTensor:
        form.give_up()
    if isinstance(form, Unsized):
        raise Mismatch("a list of lists of dynamic length", "not")
    if not values.is_container(form):
        return form
    return objects.rebuilt(form, {key: _filled(part, leaves) for key, part in objects.contents(form).items()})


def _require_one_form(a: Any, b: Any) -> None:
    if not values.is_same(a, b):
        for one, other in zip(*(held.values() for held in values.parts(a, b)), strict=True):
            _require_one_form(one, other)


def _layout_of_item(tracer: Tracer, item: Any) -> Layout:
    if isinstance(item, Run):
        raise Mismatch("a sequence of dynamic length", "another")
    columns, memories = [], []
    for leaf in _leaves(item):
        kind = values.kind_of(leaf)
        if kind is torch.Tensor:
            values.require_alike(leaf, leaf)
            place = tracer.place(leaf)
            columns.append(Column(kind, TORCH_TYPES[place.dtype], place.shape))
            memories.append(place.memory)
        else:
            columns.append(Column(kind, TORCH_TYPES[values.NUMBER_TYPES[kind]], ()))
    return Layout(tracer, _filled(item, iter([...] * len(columns))), columns, memories, [item])


class Packed(Run):
    is_joined = False  # Whether a branch has made it, whose sides could be kept apart instead.

    def __init__(self, layout: Layout, arrays: list[Any], give_up: GiveUp | None) -> None:
        tracer, given = layout.tracer, iter(arrays[1:])
        self.layout, self.arrays, self.give_up = layout, arrays, give_up
        # For each column: its data, and for a ragged one the shapes and where each item ends.
        self.columns: list[tuple[Any, Any]] = [
            (next(given), next(given) if column.is_ragged else None) for column in layout.columns
        ]
        self._ends = [
            None if shapes is None else tracer.apply("cumsum", tracer.apply("prod.dim_int", shapes, 1), 0)
            for _, shapes in self.columns
        ]
        regular = [data if shapes is None else shapes for data, shapes in self.columns]
        super().__init__(tracer, (regular or arrays)[0].shape[0], self._item)

    def packed(self) -> Packed:
        return self

    def sources(self) -> tuple[Any, ...]:
        return (self.layout.form,)

    def with_item(self, index: Any, item: Any) -> Packed:
        """A copy in which one item is replaced."""
        tracer = self.tracer
        item = Repeated(tracer, 1, None).packed() if item is None else item
        layout = Layout.of(tracer, [self, item], values.next_symbol(tracer))
        old, new = (Packed(layout, layout.pack([one]), None) for one in (self, item))

        def put(array: Any, row: Any) -> Any:
            return tracer.apply("select_scatter", array, row[0], 0, index)

        arrays = [put(old.arrays[0], new.arrays[0])]
        for (data, shapes), (piece, shape), ends in zip(old.columns, new.columns, old._ends, strict=True):
            if shapes is None or ends is None:
                arrays.append(put(data, piece))
            else:
                end = ends[index]
                parts = [data[: end - tracer.apply("prod", shapes[index])], piece, data[end:]]
                arrays += [tracer.apply("cat", parts), put(shapes, shape)]
        return layout.unpack(arrays, self.give_up or partial(refuse_copy, tracer))

    def _is_filled(self, index: Any) -> bool:
        is_filled = self.arrays[0][index].item() == 0
        self.tracer.flow.likely.update([is_filled.node.size] if is_dynamic(is_filled) else [])
        return self.tracer.flow.decide_at(is_filled.node, "filler") if is_dynamic(is_filled) else bool(is_filled)

    def _item(self, index: Any) -> Any:
        tracer, leaves = self.tracer, []
        if self.layout.unreadable and self.give_up:
            self.give_up(self.layout.unreadable)
        if self.layout.filler and not self._is_filled(index):
            return self.layout.filler[0]
        for column, (data, shapes), ends in zip(self.layout.columns, self.columns, self._ends, strict=True):
            if shapes is None or ends is None:
                row = data[index]
            else:
                sizes = [size_from(tracer, shapes[index, axis], n) for axis, n in enumerate(column.shape)]
                count = math.prod(sizes)
                row = tracer.apply("view", tracer.apply("narrow", data, 0, ends[index].item() - count, count), sizes)
            if history := tracer.autograd.history:
                history.note_namesakes(value := tracer.read(row), history.ancestors([value]) & history.packed)
            leaves.append(row if column.kind is torch.Tensor else values.as_kind(row.item(), column.kind))
        item = _filled(self.layout.form, iter(leaves))
        if self.give_up:
            values.note_copies(tracer, item, self.give_up, _CHANGED)
            for leaf in (leaf for leaf in leaves if isinstance(leaf, torch.Tensor)):
                values.doubt_identity(tracer, leaf, partial(self.give_up, "it compares items of a list by identity"))
        return item


def size_from(tracer: Tracer, tensor: Any, known: Any) -> Any:
    return tracer.integer(tracer.item(tracer.read(tensor), low=0) if known is None else known)


class Gathering:
    """Arrays that each round of a loop adds rows to. Those with a fixed number of rows use ONNX's own stacking."""

    def __init__(self, tracer: Tracer, pieces: list[Any]) -> None:
        self._tracer = tracer
        self.counts = [piece.place.shape[0] if type(piece.place.shape[0]) is int else None for piece in pieces]
        self._values = [
            tracer.read(tracer.apply("squeeze.dim", piece, 0) if count == 1 else piece)
            for piece, count in zip(pieces, self.counts, strict=True)
        ]

    def end_loop(self, count: Any, going: list[Any], first: list[Any], last: list[Any], label: str) -> list[Any]:
        pairs = list(zip(self._values, self.counts, strict=True))
        stacked, joined = [x for x, rows in pairs if rows], [(x, 0) for x, rows in pairs if not rows]
        origin = self._tracer.origin(label or "gathering")
        return self._tracer.backend.end_loop(count, going, first, last, stacked, origin, joined)

    def arrays(self, results: list[Any]) -> list[Any]:
        """`results` are those of the loop, after the carried ones."""
        tracer, split = self._tracer, sum(map(bool, self.counts))
        stacked, joined = map(tracer.fresh, results[:split]), map(tracer.fresh, results[split:])
        arrays = [next(stacked if rows else joined) for rows in self.counts]
        return [
            tracer.fresh(tracer.read(tracer.apply("flatten.using_ints", array, 0, 1))) if (rows or 0) > 1 else array
            for array, rows in zip(arrays, self.counts, strict=True)
        ]
