"""Reads, writes and copies what any Python object holds, without running code of its class."""

import copy
import enum
import functools
import io
import itertools
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from types import (
    BuiltinFunctionType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NamedTuple

import torch

from popgen.trace.sizes.int_or_tensor import IntOrTensor

ATOMS = frozenset({int, float, bool, complex, str, bytes, type(None), range, torch.dtype, torch.device})
_OPAQUE = (
    *(torch.Tensor, torch.nn.Module, torch.SymInt, torch.SymFloat, torch.SymBool, IntOrTensor, str, enum.Enum),
    *(type, ModuleType, FunctionType, BuiltinFunctionType, MethodType, functools.partial, io.IOBase),
)
_BASES: tuple[Any, ...] = (OrderedDict, defaultdict, dict, list, deque, SimpleNamespace, object)


class Key(NamedTuple):
    """The place of an item or an attribute in its holder."""

    name: Any
    is_item: bool


Contents = dict[Key, Any]


def _is_opaque(value: Any) -> bool:
    """Whether a value counts as a whole, whatever it holds."""
    return type(value) in ATOMS or issubclass(type(value), _OPAQUE)


def _slots_of(kind: type) -> dict[str, MemberDescriptorType]:
    """In the order in which they are declared, which a class itself does not keep."""
    found: dict[str, MemberDescriptorType] = {}
    for base in (base for base in kind.__mro__[::-1] if "__slots__" in vars(base)):
        slots = {name: slot for name, slot in vars(base).items() if type(slot) is MemberDescriptorType}
        found |= {name: slots[name] for name in vars(base)["__slots__"] if name in slots} | slots
    return found


slots_of: Callable[[type], dict[str, MemberDescriptorType]] = functools.lru_cache(maxsize=4096)(_slots_of)


def namespace(value: Any) -> dict[str, Any] | None:
    """An object's own `__dict__`."""
    if not type(value).__dictoffset__:
        return None
    try:
        found = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return None
    return found if issubclass(type(found), dict) else None


def slot_values(value: Any) -> dict[str, Any]:
    found = {}
    for name, slot in slots_of(type(value)).items():
        try:
            found[name] = slot.__get__(value)
        except AttributeError:
            continue
    return found


def attributes(value: Any) -> dict[str, Any]:
    if _is_opaque(value):
        return {}
    own = namespace(value)
    return slot_values(value) | ({} if own is None or own is value else items_of(own))


def base_of(value: Any) -> Any:
    """The built-in class whose methods reach the items of a container directly."""
    return next(base for base in _BASES if issubclass(type(value), base))


def members(base: Any, container: Any) -> list[Any]:
    """What a built-in class iterates over. No Python runs between its steps, so no other thread can change it."""
    return list(itertools.chain.from_iterable(map(base.__iter__, (container,))))


def items_of(mapping: Any) -> dict[Any, Any]:
    return mapping.copy() if type(mapping) is dict else dict(base_of(mapping).items(mapping))


def contents(value: Any) -> Contents:
    """The items of a value, and then its attributes."""
    if _is_opaque(value):
        return {}
    kind, items = type(value), {}
    if issubclass(kind, dict):
        items = items_of(value)
    elif kind is MappingProxyType:
        items = dict(value)
    elif issubclass(kind, tuple | list | deque):
        items = dict(enumerate(members(tuple if issubclass(kind, tuple) else base_of(value), value)))
    return {Key(name, True): item for name, item in items.items()} | {
        Key(name, False): item for name, item in attributes(value).items()
    }


def differ_within(a: Any, b: Any) -> bool:
    """Whether two objects of one class may differ in more than their `contents`, as numbers and exceptions do."""
    if a is b or issubclass(type(a), tuple | MappingProxyType):
        return False
    maker = next(base for base in type(a).__mro__ if type(vars(base).get("__new__")) is BuiltinFunctionType)
    if base_of(a) is defaultdict:
        return a.default_factory is not b.default_factory
    return maker not in _BASES or (maker is deque and a.maxlen != b.maxlen)


def is_mutable(value: Any) -> bool:
    return not issubclass(type(value), tuple | MappingProxyType)


def store(holder: Any, key: Key, item: Any) -> None:
    if key.is_item:
        base_of(holder).__setitem__(holder, key.name, item)
    elif slot := slots_of(type(holder)).get(key.name):
        slot.__set__(holder, item)
    else:
        own = namespace(holder)
        base_of(own).__setitem__(own, key.name, item)


def rebuilt(like: Any, held: Contents) -> Any:
    """A new object of the class of `like`, which holds `held`."""
    kind, items = type(like), {key.name: item for key, item in held.items() if key.is_item}
    new: Any
    if kind is MappingProxyType:
        return MappingProxyType(items)
    if isinstance(like, torch.Size):
        return torch.Size(items.values()) if all(type(n) is int for n in items.values()) else tuple(items.values())
    if issubclass(kind, tuple):
        new = kind(items.values()) if hasattr(kind, "n_fields") else tuple.__new__(kind, items.values())
    else:
        new = _empty(like)
        if issubclass(kind, list | deque):
            base_of(new).extend(new, items.values())
    for key, item in held.items():
        if not key.is_item or issubclass(kind, dict):
            store(new, key, item)
    return new


def _empty(like: Any) -> Any:
    base = base_of(like)
    try:
        new = base.__new__(type(like))
    except TypeError:  # The class is written in C, and has state of its own.
        return copy.copy(like)
    if base is defaultdict:
        new.default_factory = like.default_factory
    elif base is deque:
        deque.__init__(new, (), like.maxlen)
    if namespace(like) is like:
        object.__setattr__(new, "__dict__", new)
    return new


def holds(value: Any, kinds: Any) -> bool:
    """Whether an instance of `kinds` can be reached through containers and attributes."""
    pending, seen = [value], set()
    while pending:
        value = pending.pop()
        if type(value) in ATOMS or id(value) in seen:
            continue
        if issubclass(type(value), kinds):
            return True
        seen.add(id(value))
        pending += value if type(value) in (set, frozenset) else contents(value).values()
    return False
