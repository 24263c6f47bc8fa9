"""The state of one object, saved so that it can be compared and put back."""

from __future__ import annotations

import array
import functools
import gc
import random
from collections import deque
from collections.abc import Callable
from operator import is_
from types import AsyncGeneratorType, CellType, CoroutineType, GeneratorType
from typing import Any

import numpy

from popgen.trace.model import objects

ABSENT: Any = type("Absent", (), {"__repr__": lambda self: "no value"})()


class Record:
    """A state is a dict where values have names, and a list where they have positions. Any other cannot be joined."""

    __slots__ = ("holder", "saved")

    def __init__(self, holder: Any) -> None:
        self.holder = holder
        self.saved = self.read()

    def read(self) -> Any:
        raise NotImplementedError

    def write(self, state: Any) -> None:
        raise NotImplementedError

    def is_same(self, a: Any, b: Any) -> bool:
        if len(a) != len(b) or not all(map(is_, a, b)):
            return False
        return type(a) is not dict or all(map(is_, a.values(), b.values()))

    def has_changed(self) -> bool:
        return not self.is_same(self.read(), self.saved)


class Mapping(Record):
    __slots__ = ()

    def read(self) -> Any:
        return objects.items_of(self.holder)

    def has_changed(self) -> bool:
        return not self.is_same(self.holder if type(self.holder) is dict else self.read(), self.saved)

    def write(self, state: Any) -> None:
        """Entries that stay are never taken out, since another thread may be reading them."""
        holder, base = self.holder, objects.base_of(self.holder)
        kept = list(self.read())
        ordered = len(kept) if kept[: len(state)] == list(state)[: len(kept)] else 0
        for key in kept[min(ordered, len(state)) :]:
            base.__delitem__(holder, key)
        for key, value in state.items():
            base.__setitem__(holder, key, value)


class Sequence(Record):
    __slots__ = ()

    def read(self) -> Any:
        return objects.members(objects.base_of(self.holder), self.holder)

    def write(self, state: Any) -> None:
        base = deque if isinstance(self.holder, deque) else list
        base.clear(self.holder)
        base.extend(self.holder, state)


class Members(Record):
    __slots__ = ()

    def read(self) -> Any:
        return tuple(objects.members(set, self.holder))

    def write(self, state: Any) -> None:
        set.clear(self.holder)
        set.update(self.holder, state)

    def is_same(self, a: Any, b: Any) -> bool:
        return set(map(id, a)) == set(map(id, b))


class Cell(Record):
    """A variable."""

    __slots__ = ()

    def read(self) -> Any:
        return {"": content(self.holder)}

    def write(self, state: Any) -> None:
        self.holder.cell_contents = state[""]
        if state[""] is ABSENT:
            del self.holder.cell_contents


def content(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return ABSENT


class Slots(Record):
    __slots__ = ()

    def read(self) -> Any:
        return objects.slot_values(self.holder)

    def write(self, state: Any) -> None:
        slots = objects.slots_of(type(self.holder))
        for name in self.read().keys() - state.keys():
            slots[name].__delete__(self.holder)
        for name, value in state.items():
            slots[name].__set__(self.holder, value)


def _kinds_for(kind: type) -> list[type[Record]]:
    """The records that save the items and the slots of an instance of a class."""
    containers = ((dict, Mapping), (list | deque, Sequence), (set, Members))
    found: list[type[Record]] = [record for base, record in containers if issubclass(kind, base)]
    return [*found, Slots] if objects.slots_of(kind) else found


kinds_for: Callable[[type], list[type[Record]]] = functools.lru_cache(maxsize=4096)(_kinds_for)


def of_container(holder: Any) -> list[Record]:
    """The records of one object's items and attributes, without those of what they lead to."""
    own = objects.namespace(holder)
    return [record(holder) for record in kinds_for(type(holder))] + ([] if own is None else [Mapping(own)])


class Name(Record):
    """One global, or one attribute of a class. `holder` is the namespace or the class, with the name."""

    __slots__ = ()

    def read(self) -> Any:
        owner, name = self.holder
        return {name: (vars(owner) if isinstance(owner, type) else owner).get(name, ABSENT)}

    def write(self, state: Any) -> None:
        owner, name = self.holder
        is_class = isinstance(owner, type)
        (type.__setattr__ if is_class else dict.__setitem__)(owner, name, state[name])
        if state[name] is ABSENT:
            (type.__delattr__ if is_class else dict.__delitem__)(owner, name)


class Context(Record):
    """A `ContextVar`. Python has no way to take its value away again."""

    __slots__ = ()

    def read(self) -> Any:
        try:
            return {"": self.holder.get()}
        except LookupError:
            return {"": ABSENT}

    def write(self, state: Any) -> None:
        if state[""] is not ABSENT:
            self.holder.set(state[""])


class Array(Record):
    """An array of NumPy's or of Python's, or a `bytearray`."""

    __slots__ = ()

    def read(self) -> Any:
        return self.holder.tobytes() if isinstance(self.holder, numpy.ndarray) else bytes(self.holder)

    def write(self, state: Any) -> None:
        holder = self.holder
        if isinstance(holder, numpy.ndarray):
            holder[...] = numpy.frombuffer(state, holder.dtype).reshape(holder.shape)
        else:
            holder[:] = array.array(holder.typecode, state) if isinstance(holder, array.array) else state

    def is_same(self, a: Any, b: Any) -> bool:
        return bool(a == b)


class Objects(Record):
    """A NumPy array of objects."""

    __slots__ = ()

    def read(self) -> Any:
        return dict(enumerate(self.holder.flat))

    def write(self, state: Any) -> None:
        for place, item in zip(numpy.ndindex(self.holder.shape), state.values(), strict=True):
            self.holder[place] = item


class Accessed(Record):
    """State that only functions reach. `holder` has, for each part of it, one that reads it and one that sets it."""

    __slots__ = ()

    def read(self) -> Any:
        return tuple(get() for get, _ in self.holder)

    def write(self, state: Any) -> None:
        for (get, put), value in zip(self.holder, state, strict=True):
            if get() != value:
                put(value)

    def is_same(self, a: Any, b: Any) -> bool:
        return bool(a == b)


class Waiting(Record):
    """A `SimpleQueue`, which shows its items only as they are taken out."""

    __slots__ = ()

    def _taken(self) -> list[Any]:
        return [self.holder.get_nowait() for _ in range(self.holder.qsize())]

    def read(self) -> Any:
        self.write(state := self._taken())
        return state

    def write(self, state: Any) -> None:
        self._taken()
        for item in state:
            self.holder.put(item)


class Generator(Record):
    """A source of random numbers: Python's, or one of NumPy's two kinds."""

    __slots__ = ()

    def read(self) -> Any:
        holder = self.holder
        if isinstance(holder, random.Random):
            return (holder.getstate(),)
        return (holder.get_state(legacy=False) if hasattr(holder, "get_state") else holder.bit_generator.state,)

    def write(self, state: Any) -> None:
        holder = self.holder
        if isinstance(holder, random.Random):
            holder.setstate(*state)
        elif hasattr(holder, "set_state"):
            holder.set_state(*state)
        else:
            (holder.bit_generator.state,) = state

    def is_same(self, a: Any, b: Any) -> bool:
        return bool(a == b if isinstance(self.holder, random.Random) else _numbers(a[0]) == _numbers(b[0]))


def _numbers(state: Any) -> Any:
    if isinstance(state, dict):
        return list(map(_numbers, state.values()))
    return state.tobytes() if isinstance(state, numpy.ndarray) else state


# The functions that can stop halfway, each with the prefix of its attributes.
SUSPENDED: dict[type, str] = {GeneratorType: "gi", CoroutineType: "cr", AsyncGeneratorType: "ag"}


class Position(Record):
    """How far an iterator or a coroutine has come. It cannot be put back."""

    __slots__ = ()

    def read(self) -> Any:
        iterator = self.holder
        if prefix := SUSPENDED.get(type(iterator)):
            frame = getattr(iterator, f"{prefix}_frame")
            if frame is None:
                return ()
            # The iterators of its `for`, `yield from` and `await` are in no variable.
            inner = [x for x in gc.get_referents(iterator) if hasattr(type(x), "__next__") or type(x) in SUSPENDED]
            return frame.f_lasti, *frame.f_locals.values(), *inner
        try:
            _, arguments, *state = iterator.__reduce__()
        except TypeError:
            return (repr(iterator),)
        # The iterators of dicts and sets describe themselves by a new list of what is left.
        return (*(len(x) if type(x) is list else x for x in arguments), *state)

    def write(self, state: Any) -> None:
        pass

    def is_same(self, a: Any, b: Any) -> bool:
        return len(a) == len(b) and all(
            x is y or (type(x) is type(y) and type(x) in objects.ATOMS and x == y) for x, y in zip(a, b, strict=True)
        )
