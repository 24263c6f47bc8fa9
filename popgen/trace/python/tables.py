"""Dicts, sets and lists that are searched with a dynamic key. A hash would miss, so keys are compared one by one."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Iterable, Mapping, Set
from functools import reduce
from typing import Any

import torch

from popgen.trace.errors import Fix
from popgen.trace.flow import series
from popgen.trace.locations import USER, owner
from popgen.trace.python.truths import truth_of
from popgen.trace.sizes import text
from popgen.trace.sizes.numbers import is_dynamic, plain
from popgen.trace.tracer import Tracer, thread

ACTS_FOR_THE_MODEL = True

MISSING: Any = object()
_KEYED = (dict, Mapping, torch.nn.ModuleDict, torch.nn.ParameterDict)
_ORDERED = (list, tuple, deque, range, str, torch.nn.ModuleList, torch.nn.ParameterList, torch.nn.Sequential)


def is_dynamic_key(key: Any) -> bool:
    if isinstance(key, tuple | frozenset):
        return any(map(is_dynamic_key, key))
    return is_dynamic(key) or type(text.marked(key)) is text.Text


def _must_compare(tracer: Tracer | None, keys: Iterable[Any], key: Any) -> bool:
    if tracer is None:
        return False
    return is_dynamic_key(key) or (tracer.flow.has_dynamic_keys and any(map(is_dynamic_key, keys)))


def _equal(a: Any, b: Any) -> Any:
    """Whether two keys are one. Other objects than numbers, strings and tuples never equal a dynamic key."""
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and reduce(operator.and_, map(_equal, a, b), True)
    if a is b or isinstance(a, torch.Tensor) or isinstance(b, torch.Tensor):
        return a is b
    return truth_of(text.marked(a) == text.marked(b))


def _matches(keys: Iterable[Any], key: Any) -> list[tuple[Any, Any]]:
    found = [(stored, truth) for stored in list(keys) if (truth := truth_of(_equal(stored, key))) is not False]
    return [pair for pair in found if pair[1] is True][:1] or found


def _either(truths: list[Any]) -> Any:
    half = len(truths) // 2
    return _either(truths[:half]) | _either(truths[half:]) if half else truths[0] if truths else False


def find(keys: Iterable[Any], key: Any) -> Any:
    """The stored key that equals `key`, with a branch for each that may; or MISSING."""
    found = _matches(keys, key)
    if not _either([truth for _, truth in found]):
        return MISSING
    while len(found) > 1:
        half = found[: len(found) // 2]
        truth = _either([truth for _, truth in half])
        is_in_half = truth.node.tracer.guards.picks(truth.node) if is_dynamic(truth) else truth
        found = half if is_in_half else found[len(half) :]
    stored = found[0][0]
    # Code that is not rewritten, such as that of `Counter`, has stored a dynamic key by the hash of its plain value.
    is_plain = isinstance(keys, dict | set | frozenset) and is_dynamic_key(stored) and _Probe(stored) not in keys
    return plain_key if is_plain and (plain_key := _plain_key(stored)) in keys else stored


class _Probe:
    """Finds a key only under its present hash. The key itself is also found under another, if their slots collide."""

    def __init__(self, key: Any) -> None:
        self._key = key

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return other is self._key


def _plain_key(key: Any) -> Any:
    if isinstance(key, tuple | frozenset):
        return (tuple if isinstance(key, tuple) else frozenset)(map(_plain_key, key))
    return plain(key) if is_dynamic(key) else key


def resolved(keys: Iterable[Any], key: Any, may_store: bool = True) -> Any:
    """A key that hashes to where `key` is among `keys`, or to nothing."""
    if not _must_compare(thread.tracer, keys, key):
        return key
    found = find(keys, key)
    if found is MISSING and may_store and is_dynamic_key(key):
        assert thread.tracer
        thread.tracer.flow.note_dynamic_key()
    return key if found is MISSING else found


def is_in(key: Any, container: Any) -> Any:
    tracer = thread.tracer
    if tracer is None:
        return key in container
    if isinstance(container, (*_KEYED, Set)):
        if _must_compare(tracer, container, key):
            return _either([truth for _, truth in _matches(container, key)])
    elif type(container) is series.DynamicRange and type(container.step) is int and isinstance(key, int):
        place, rest = divmod(key - container.start, container.step)
        return (rest == 0) & (place >= 0) & (place < container.length())
    elif type(container) is range and is_dynamic(key):
        ends = sorted((container.start, container[-1])) if container else [1, 0]
        return (ends[0] <= key) & (key <= ends[1]) & ((key - container.start) % container.step == 0)
    elif isinstance(container, series.Series) and isinstance(key, int | float):
        return (container.stacked() == key).any().item()
    elif isinstance(container, list | tuple) and any(map(is_dynamic_key, (key, *container))):
        if not any(isinstance(item, torch.Tensor) for item in (key, *container)):
            return _either([truth for _, truth in _matches(container, key)])
    elif isinstance(container, str) and is_dynamic_key((key, container)):
        raise text.refusal(tracer, key if is_dynamic_key(key) else container)
    elif isinstance(container, torch.Tensor) and isinstance(key, torch.Tensor | int | float):
        return (container == key).any().item()
    return key in container


def indexed(holder: Any) -> Any:
    """What to subscript in place of `holder`."""
    if thread.tracer is None or not isinstance(holder, _KEYED + _ORDERED) or isinstance(holder, series.Series):
        return holder
    own = getattr(type(holder).__getitem__, "__code__", None)
    if own and owner(own.co_filename) == USER:  # It says itself what a key means.
        return holder
    return _Keyed(holder) if isinstance(holder, _KEYED) else _Ordered(holder)


class _Keyed:
    def __init__(self, holder: Any) -> None:
        self._holder = holder

    def _key(self, key: Any, may_store: bool) -> Any:
        return resolved(self._holder, key, may_store)

    def __getitem__(self, key: Any) -> Any:
        holder = self._holder
        if isinstance(holder, dict) and hasattr(holder, "__missing__"):
            factory = getattr(holder, "default_factory", None)
            key = self._key(key, factory is not None)
            if factory and not dict.__contains__(holder, key):
                holder[key] = factory()
            return holder[key]
        if _must_compare(thread.tracer, holder, key) and (key := find(holder, wanted := key)) is MISSING:
            raise KeyError(wanted)
        return holder[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._holder[self._key(key, True)] = value

    def __delitem__(self, key: Any) -> None:
        del self._holder[self._key(key, False)]


class _Ordered(_Keyed):
    def _key(self, key: Any, may_store: bool) -> Any:
        holder, tracer = self._holder, thread.tracer
        assert tracer
        if type(holder) is text.Text:
            return key
        if type(key) is slice:
            return slice(self._end(tracer, key.start), self._end(tracer, key.stop), key.step)
        if is_dynamic(key) or isinstance(key, torch.Tensor):
            return series.pick(tracer, series.position(tracer, key, len(holder)), len(holder))
        return key

    def _end(self, tracer: Tracer, end: Any) -> Any:
        end = end.item() if isinstance(end, torch.Tensor) else end
        if not is_dynamic(end):
            return end
        size, reach = end.node.size, len(self._holder) + 1
        return tracer.guards.narrow(size, min(max(size.low, -reach), reach), max(min(size.high, reach), -reach))

    def __getitem__(self, key: Any) -> Any:
        holder = self._holder
        if type(holder) is range and is_dynamic(key):
            assert thread.tracer
            return holder.start + series.position(thread.tracer, key, len(holder)) * holder.step
        return holder[self._key(key, False)]


def entries(mapping: Any) -> list[tuple[Any, Any]]:
    return list(mapping.items()) if isinstance(mapping, dict) else [(key, mapping[key]) for key in mapping.keys()]  # noqa: SIM118


def make_dict(pairs: Iterable[Any]) -> dict[Any, Any]:
    made: dict[Any, Any] = {}
    for key, value in pairs:
        made[resolved(made, key)] = value
    return made


def make_set(items: Iterable[Any]) -> set[Any]:
    made: set[Any] = set()
    for item in items:
        made.add(resolved(made, item))
    return made


KEYED_METHODS = frozenset({"get", "pop", "setdefault", "add", "remove", "discard", "move_to_end"})


def call_keyed(method: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A method of a dict or a set whose first argument is a key."""
    table = method.__self__
    if not args:
        require_order(table)  # For `set.pop`.
    keys = [resolved(table, key, method.__name__ in ("setdefault", "add")) for key in args[:1]]
    return method(*keys, *args[1:], **kwargs)


def require_order(items: Any) -> None:
    if thread.tracer and isinstance(items, set | frozenset) and len(items) > 1 and any(map(is_dynamic_key, items)):
        raise thread.tracer.refuse("the order of this set depends on its dynamic numbers.", "Use `sorted`.", Fix.VALUE)
