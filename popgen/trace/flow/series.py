"""Sequences of dynamic length: `range(n)`, the pieces of a tensor, and what a loop or a branch has appended to."""

from __future__ import annotations

import ctypes
import operator
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch

from popgen.pytorch.private import pytree
from popgen.trace.errors import Fix
from popgen.trace.flow import values
from popgen.trace.flow.lazy_pieces import Pieces
from popgen.trace.flow.packing import Layout, Packed, Run, refuse_copy, with_runs_packed
from popgen.trace.flow.unjoined import Mismatch
from popgen.trace.sizes.numbers import is_dynamic
from popgen.trace.sizes.unsized import Unsized
from popgen.trace.tracer import Tracer, thread

ACTS_FOR_THE_MODEL = True


def segments(items: Any) -> list[Any]:
    """What a sequence really holds: plain items, and runs."""
    if type(items) is DynamicRange:
        return [items.run]
    return list(tuple.__iter__(items) if isinstance(items, tuple) else list.__iter__(items))


def set_segments(items: list[Any], held: Iterable[Any]) -> None:
    list.__setitem__(items, slice(None), list(held))
    classify(items)


def classify(items: Any) -> None:
    """Make a list a `DynamicList` if it holds a run, and a plain list again if it holds none.

    The model may refer to the list from anywhere, so it must stay the same object. Python lets no list change its
    class by assignment, but the two classes lay out their objects alike.
    """
    if type(items) not in (list, DynamicList):
        return
    wanted = DynamicList if any(isinstance(item, Run) for item in list.__iter__(items)) else list
    if type(items) is not wanted:
        if wanted is DynamicList:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(DynamicList))  # An instance owns a reference to its class.
        address = id(items) + object.__basicsize__ - ctypes.sizeof(ctypes.c_void_p)
        pointer = ctypes.c_void_p.from_address(address)
        assert pointer.value == id(type(items)), "this Python keeps an object's class elsewhere"
        pointer.value = id(wanted)


def series_of(tracer: Tracer, count: Any, at: Callable[[Any], Any], fixed: Callable[[], Any] | None = None) -> Any:
    """The list of `at(index)` for each index below `count`, which may be dynamic."""
    if not is_dynamic(count):
        return [at(index) for index in range(count)]
    return DynamicList([Run(tracer, count, at, fixed)])


def rows_of(tracer: Tracer, tensor: Any) -> Any:
    def row(whole: Any, index: Any) -> Any:
        return whole[index].tolist()

    count = tensor.shape[0]
    return series_of(tracer, count, Pieces(tracer, tensor, row) if is_dynamic(count) else partial(row, tensor))


def as_tuple(items: Any) -> Any:
    held = segments(items)
    return (DynamicTuple if any(isinstance(item, Run) for item in held) else tuple)(held)


def are_alike(a: Any, b: Any) -> bool:
    """Whether both are plain tuples or both are plain lists, of any length."""
    return {type(a), type(b)} <= {tuple, DynamicTuple} or {type(a), type(b)} <= {list, DynamicList}


def extends(longer: Any, shorter: Any) -> bool:
    """Whether a tuple or a list is another with more items at one end."""
    if not are_alike(longer, shorter):
        return False
    a, b = segments(longer), segments(shorter)
    return len(a) > len(b) and any(all(map(operator.is_, a[::step], b[::step])) for step in (1, -1))


def as_series(value: Any) -> Series | None:
    """What iterating over a value gives, if the number of items is dynamic."""
    classify(value if type(value) is DynamicList else None)
    if type(value) is DynamicRange and not is_dynamic(value.length()):  # Only its bounds are dynamic.
        return None
    if issubclass(type(value), Series):
        return value  # type: ignore[no-any-return]
    if thread.tracer and isinstance(value, torch.Tensor) and value.dim() and is_dynamic(value.shape[0]):
        return DynamicTuple([Run(thread.tracer, value.shape[0], Pieces(thread.tracer, value, operator.getitem))])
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
    return tracer.guards.narrow(size, max(size.low, 0), min(size.high, count - 1))


class Series(Unsized):
    """Its storage has runs among its plain items. Whatever it cannot work out needs the items themselves."""

    __slots__ = ()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self.eager_type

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
            held = with_runs_packed(segments(self))
            if len(held) == 1:
                only: Packed = held[0]
                return only
            layout = Layout.of(tracer, held, values.next_symbol(tracer))
            arrays = layout.pack(held)
        except Mismatch as error:
            raise self.refusal(f"this needs the items of a list in one tensor, but meets {error.args[0]}.") from None
        give_ups = (one.give_up for one in held if isinstance(one, Packed) and one.give_up)
        return layout.unpack(arrays, next(give_ups, partial(refuse_copy, tracer)))

    def _give_up_packing(self) -> None:
        """If a branch or a loop has packed some of the items, have it traced in another way."""
        for one in segments(self):
            if isinstance(one, Packed) and one.give_up:
                one.give_up("a list of dynamic length is used in a way that needs its items one by one")

    def refusal(self, problem: str) -> Exception:
        self._give_up_packing()
        return self.tracer.refuse(problem, "Append tensors of one dtype and rank, and stack them.", Fix.LOOP)

    def fixed(self) -> Any:
        held = segments(self)
        if len(held) == 1 and held[0].fixed:
            return self.eager_type(held[0].fixed())
        self.tracer.flow.rewrite_caller()
        self._give_up_packing()
        items = [item for one in held for item in (map(one.at, range(one.count)) if isinstance(one, Run) else [one])]
        return self.eager_type(items)

    def can_be_fixed(self) -> bool:
        """Whether `fixed` has a way to the items one by one, which leaves them as they are."""
        held, flow = segments(self), self.tracer.flow
        if (len(held) == 1 and held[0].fixed) or not is_dynamic(length := self.length()):
            return True
        is_joined = not flow.rounds and any(isinstance(one, Packed) and one.is_joined for one in held)
        return is_joined or self.tracer.guards.has_few_values(length.node.size)

    def holds_floats(self) -> bool:
        return [column.kind for column in self.packed().layout.columns] == [float]

    def with_lists_as(self, convert: Callable[[Any], Any]) -> Any:
        packed = self.packed()
        if not isinstance(packed.layout.form, list | tuple):
            return DynamicList([packed])
        return DynamicList([Run(self.tracer, packed.count, lambda index: convert(packed.at(index))).packed()])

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
        return held[index] if self._is_plain_at(index) else self.at(position(tracer, index, self.length()))

    def _is_plain_at(self, index: Any) -> bool:
        """Whether no run lies between an index and the end that it counts from."""
        held = segments(self)
        if type(index) is not int or not -len(held) <= index < len(held):
            return False
        return not any(isinstance(one, Run) for one in (held[: index + 1] if index >= 0 else held[index:]))

    def _sliced(self, part: slice) -> Any:
        count, step = self.length(), 1 if part.step is None else operator.index(part.step)
        low, high = (0, count) if step > 0 else (-1, count - 1)
        start, stop = (
            default if end is None else torch.sym_min(torch.sym_max(end + (end < 0) * count, low), high)
            for end, default in zip((part.start, part.stop), (low, high)[:: 1 if step > 0 else -1], strict=True)
        )
        return self._stepping(start, torch.sym_max(-((start - stop) // step), 0), step)

    def _stepping(self, first: Any, count: Any, step: int) -> Any:
        at = self.as_list().at
        items = series_of(self.tracer, count, lambda index: at(first + index * step))
        return items if self.eager_type is list else as_tuple(items)

    def __reversed__(self) -> Any:
        return iter(self[::-1])

    def as_list(self) -> DynamicList:
        return DynamicList(segments(self))

    def __repr__(self) -> str:
        return f"[{self.length()} items]"


class DynamicList(Series, list[Any]):
    __slots__ = ()

    eager_type = list
    copy = __copy__ = Series.as_list
    append = list.append

    def __setitem__(self, index: Any, item: Any) -> None:
        tracer = self.tracer
        if self._is_plain_at(index):
            return list.__setitem__(self, index, item)
        if type(index) is slice or self.can_be_fixed():
            set_segments(self, self.fixed())
            is_plain = type(index) is slice or type(index) is int
            index = index if is_plain else pick(tracer, position(tracer, index, len(self)), len(self))
            return list.__setitem__(self, index, item)
        index = position(tracer, index, self.length())
        with tracer.flow.uncaught():
            try:
                return set_segments(self, [self.packed().with_item(index, item)])
            except Mismatch as error:
                raise self.refusal(f"this sets an item of a list, and meets {error.args[0]}.") from None

    def reverse(self) -> None:
        set_segments(self, segments(self[::-1]))

    def insert(self, index: Any, item: Any) -> None:
        if type(index) is int and index == 0:
            list.insert(self, 0, item)
        else:
            _on_the_items("insert")(self, index, item)

    def pop(self, index: Any = -1) -> Any:
        if type(index) is not int or index not in (0, -1):
            return _on_the_items("pop")(self, index)
        item = self[index]
        set_segments(self, segments(self[:-1] if index else self[1:]))
        return item

    def clear(self) -> None:
        set_segments(self, ())

    def extend(self, items: Any) -> None:
        extend(self, items)

    def __iadd__(self, items: Any) -> Any:
        extend(self, items)
        return self

    def __add__(self, other: Any) -> Any:
        return DynamicList([*segments(self), *segments(other)]) if isinstance(other, list) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        return DynamicList([*segments(other), *segments(self)]) if isinstance(other, list) else NotImplemented


class DynamicTuple(Series, tuple[Any, ...]):
    __slots__ = ()

    eager_type = tuple

    def __add__(self, other: Any) -> Any:
        return DynamicTuple([*segments(self), *segments(other)]) if isinstance(other, tuple) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        return DynamicTuple([*segments(other), *segments(self)]) if isinstance(other, tuple) else NotImplemented


class DynamicRange(Series):
    __slots__ = ("run", "start", "step", "stop")

    eager_type = range

    def __init__(self, tracer: Tracer, start: Any, stop: Any, step: Any) -> None:
        self.start, self.stop, self.step = start, stop, step
        count = (stop - start + step - 1) // step if type(step) is int and step > 0 else -((start - stop) // step)
        self.run = Run(tracer, torch.sym_max(count, 0), lambda index: start + index * step)

    def fixed(self) -> Any:
        self.tracer.flow.rewrite_caller()
        return [self.at(index) for index in range(self.length())]

    def holds_floats(self) -> bool:
        return False

    def with_lists_as(self, convert: Callable[[Any], Any]) -> Any:
        return self

    def stacked(self) -> Any:
        return torch.arange(self.length()) * self.step + self.start

    def _stepping(self, first: Any, count: Any, step: int) -> Any:
        start, step = self.start + first * self.step, step * self.step
        return DynamicRange(self.tracer, start, start + count * step, step)


def extend(target: list[Any], items: Any) -> None:
    series = consumed(items)
    list.extend(target, items if series is None else segments(series))
    classify(target)


def consumed(value: Any) -> Series | None:
    """As `as_series`, for code that takes all items, and so uses up an iterator."""
    return value.take() if isinstance(value, Takeable) else as_series(value)


class Takeable:
    """An iterator over a series."""

    def take(self) -> Series | None:
        """All that is left, unless that is a fixed number of items."""
        raise NotImplementedError


def _plain(items: Series) -> Any:
    return range(items.start, items.stop, items.step) if isinstance(items, DynamicRange) else items.fixed()


def _on_the_items(name: str) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        args = tuple(_plain(one) if name in _COMPARISONS and isinstance(one, Series) else one for one in args)
        if not isinstance(self, list):
            return getattr(_plain(self), name)(*args, **kwargs)
        if as_series(self) is not None:
            set_segments(self, self.fixed())  # type: ignore[attr-defined]
        return getattr(list, name)(self, *args, **kwargs)

    return method


_COMPARISONS = {f"__{name}__" for name in ("eq", "ne", "lt", "le", "gt", "ge")}
for _kind in (DynamicList, DynamicTuple, DynamicRange):
    _names = set(dir(_kind.eager_type)) - set(dir(object)) | _COMPARISONS | {"__reduce_ex__"}
    _names |= {"__hash__"} if _kind is not DynamicList else set()
    for _name in _names - {*vars(_kind), *vars(Series), "__class_getitem__"}:
        setattr(_kind, _name, _on_the_items(_name))
    # PyTorch's pytrees know a sequence by its exact class.
    if _kind is not DynamicRange:
        pytree.register_pytree_node(_kind, lambda x: (list(x), x.eager_type), lambda items, kind: kind(items))
