"""Lists of dynamic length: `range(n)`, the rows of a tensor, and what a loop or a branch has appended to."""

from __future__ import annotations

import ctypes
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

from popgen.pytorch.private import pytree
from popgen.trace.errors import Fix
from popgen.trace.flow import values
from popgen.trace.flow.packing import Layout, Packed, Run
from popgen.trace.flow.unjoined import Mismatch
from popgen.trace.sizes.numbers import is_dynamic
from popgen.trace.sizes.unsized import Unsized
from popgen.trace.tracer import Tracer, thread

ACTS_FOR_THE_MODEL = True


def segments(items: list[Any]) -> list[Any]:
    """What a list really holds: plain items, and runs."""
    return list(list.__iter__(items))


def set_segments(items: list[Any], held: Iterable[Any]) -> None:
    list.__setitem__(items, slice(None), list(held))
    classify(items)


def classify(items: Any) -> None:
    """Make a list a `Series` if it holds a run, and a plain list again if it holds none.

    The model may refer to the list from anywhere, so it must stay the same object. Python lets no list change its
    class by assignment, but the two classes lay out their objects alike.
    """
    if type(items) not in (list, Series):
        return
    wanted = Series if any(isinstance(item, Run) for item in list.__iter__(items)) else list
    if type(items) is not wanted:
        if wanted is Series:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(Series))  # An instance owns a reference to its class.
        address = id(items) + object.__basicsize__ - ctypes.sizeof(ctypes.c_void_p)
        ctypes.c_void_p.from_address(address).value = id(wanted)


def series_of(tracer: Tracer, count: Any, at: Callable[[Any], Any], fixed: Callable[[], Any] | None = None) -> Any:
    if not is_dynamic(count):
        return [at(index) for index in range(count)]
    return Series([Run(tracer, count, at, fixed)])


def as_series(value: Any) -> Series | None:
    """What iterating over a value gives, if the number of items is dynamic."""
    if type(value) is Series:
        classify(value)
        return value if type(value) is Series else None
    if thread.tracer and isinstance(value, torch.Tensor) and value.dim() and is_dynamic(value.shape[0]):
        return Series([Run(thread.tracer, value.shape[0], value.__getitem__)])
    return None


def position(tracer: Tracer, index: Any, count: Any) -> Any:
    """An index counted from the start, which must lie in the list."""
    index = index.item() if isinstance(index, torch.Tensor) else index
    index = index if is_dynamic(index) else operator.index(index)
    inside = (index >= -count) & (index < count)
    if not (tracer.guards.expect(inside.node, IndexError) if is_dynamic(inside) else inside):
        raise IndexError("list index out of range")
    return index + (index < 0) * count


def pick(tracer: Tracer, index: Any, count: int) -> int:
    """A position among `count` items as a plain integer, with a branch for each."""
    if not is_dynamic(index):
        return int(index)
    size = index.node.size
    picked: int = tracer.guards.narrow(size, max(size.low, 0), min(size.high, count - 1))
    return picked


class Series(Unsized):
    """Its storage has runs among its plain items. Whatever it cannot work out needs the items themselves."""

    __slots__ = ()

    @property
    def tracer(self) -> Tracer:
        return next(one.tracer for one in segments(self) if isinstance(one, Run))

    def length(self) -> Any:
        return sum(one.count if isinstance(one, Run) else 1 for one in segments(self))

    def at(self, index: Any) -> Any:
        """The item at a position that lies in the list."""
        held = segments(self)
        return (held[0] if len(held) == 1 else self.packed()).at(index)

    def packed(self) -> Packed:
        tracer = self.tracer
        try:
            held = [one.packed() if isinstance(one, Run) else one for one in segments(self)]
            if len(held) == 1:
                return held[0]
            layout = Layout.of(tracer, held, values.next_symbol(tracer))
        except Mismatch as error:
            raise self.refusal(f"this needs the items of {error.args[0]} in one tensor.") from None
        give_ups = [one.give_up for one in held if isinstance(one, Packed) and one.give_up]
        return layout.unpack(layout.pack(held), next(iter(give_ups), None))

    def refusal(self, problem: str) -> Exception:
        for one in segments(self):
            if isinstance(one, Packed) and one.give_up:
                one.give_up("a list of dynamic length is used in a way that needs its items one by one")
        return self.tracer.refuse(problem, "Append tensors of one dtype and rank, and stack them.", Fix.LOOP)

    def fixed(self) -> Any:
        held = segments(self)
        if len(held) == 1 and held[0].fixed:
            return held[0].fixed()
        self.tracer.flow.rewrite_caller()
        for one in held:
            if isinstance(one, Packed) and one.give_up:
                one.give_up("a list of dynamic length is used in a way that needs its items one by one")
        return [item for one in held for item in (map(one.at, range(one.count)) if isinstance(one, Run) else [one])]

    def holds_floats(self) -> bool:
        return [column.kind for column in self.packed().layout.columns] == [float]

    def stacked(self) -> Any:
        return Run.handle_call(torch.stack, (self,), {})

    def __len__(self) -> int:
        self.tracer.flow.rewrite_caller()
        return len(self.fixed())

    def __iter__(self) -> Any:
        self.tracer.flow.rewrite_caller()
        return iter(self.fixed())

    def __bool__(self) -> bool:
        return bool(self.length() > 0)

    def __getitem__(self, index: Any) -> Any:
        tracer, held = self.tracer, segments(self)
        if type(index) is slice:
            return self._sliced(index)
        if type(index) is int and -len(held) <= index < len(held):
            nearer = held[: index + 1] if index >= 0 else held[index:]
            if not any(isinstance(one, Run) for one in nearer):
                return held[index]
        return self.at(position(tracer, index, self.length()))

    def _sliced(self, part: slice) -> Any:
        count, step = self.length(), 1 if part.step is None else operator.index(part.step)
        low, high = (0, count) if step > 0 else (-1, count - 1)
        start, stop = (
            default if end is None else torch.sym_min(torch.sym_max(end + (end < 0) * count, low), high)
            for end, default in zip((part.start, part.stop), (low, high)[:: 1 if step > 0 else -1], strict=True)
        )
        at = self.copy().at
        return series_of(self.tracer, torch.sym_max(-((start - stop) // step), 0), lambda i: at(start + i * step))

    def __reversed__(self) -> Any:
        return iter(self[::-1])

    def reverse(self) -> None:
        set_segments(self, segments(self[::-1]))

    def copy(self) -> Series:
        return Series(segments(self))

    def extend(self, items: Any) -> None:
        extend(self, items)

    def __iadd__(self, items: Any) -> Any:
        extend(self, items)
        return self

    def __add__(self, other: Any) -> Any:
        return self.copy().__iadd__(other) if isinstance(other, list | tuple) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        return Series([*other, *segments(self)]) if isinstance(other, list | tuple) else NotImplemented

    def __repr__(self) -> str:
        return f"[{self.length()} items]"

    __copy__ = copy
    append = list.append

    def clear(self) -> None:
        set_segments(self, ())


class Unstarted:
    """`iter` of a series. A loop can take all of it, as long as nothing has taken an item."""

    def __init__(self, items: Series) -> None:
        self._items: Series | None = items
        self._rest: Iterator[Any] = iter(())

    def __iter__(self) -> Unstarted:
        return self

    def __next__(self) -> Any:
        if (items := self.take()) is not None:
            self._rest = iter(items)
        return next(self._rest)

    def __reduce__(self) -> Any:
        """How far it has come, which is how a journal reads an iterator."""
        return iter, (self._items is None, operator.length_hint(self._rest))

    def take(self) -> Series | None:
        items, self._items = self._items, None
        return items


def extend(target: list[Any], items: Any) -> None:
    series = as_series(items)
    list.extend(target, items if series is None else segments(series))
    classify(target)


def _on_the_items(name: str) -> Callable[..., Any]:
    def method(self: Series, *args: Any, **kwargs: Any) -> Any:
        if as_series(self) is not None:
            set_segments(self, self.fixed())
        return getattr(list, name)(self, *args, **kwargs)

    return method


_COMPARISONS = {f"__{name}__" for name in ("eq", "ne", "lt", "le", "gt", "ge", "reduce_ex")}
for _name in (set(dir(list)) - set(dir(object)) | _COMPARISONS) - set(vars(Series)) - {"__class_getitem__"}:
    setattr(Series, _name, _on_the_items(_name))
# PyTorch's pytrees know a list by its exact class.
pytree.register_pytree_node(Series, lambda items: (list(items), None), lambda items, _: list(items))
