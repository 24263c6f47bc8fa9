"""Remembers all that some code can reach, to find out what it has stored there and to undo that."""

from __future__ import annotations

import array
import builtins
import contextlib
import dis
import functools
import gc
import io
import os
import queue
import random
import sys
import threading
import weakref
from argparse import Namespace
from collections import ChainMap, OrderedDict, UserDict, UserList, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from types import (
    BuiltinMethodType,
    CellType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy
import torch

from popgen.pytorch import private, torchscript
from popgen.trace.locations import USER, owner
from popgen.trace.model import accessors, objects, records
from popgen.trace.model.records import Record
from popgen.trace.sizes.unsized import Stretch

_LARGEST_ARRAY = 2**24  # Bytes. A larger NumPy array is taken to be a table that nothing writes.
_PLAIN_HOLDERS = (
    *(SimpleNamespace, Namespace, UserDict, UserList, ChainMap, BaseException),
    *(weakref.WeakKeyDictionary, weakref.WeakValueDictionary, weakref.WeakSet),
    *(contextlib.ExitStack, contextlib.ContextDecorator),
    torch.autograd.function.FunctionCtx,  # The model stores in the `ctx` that popgen hands to a custom function.
)
_VIEWS: Any = (type({}.keys()), type({}.values()), type({}.items()))
_IGNORED = objects.ATOMS | {CodeType, ModuleType}
_STORE_GLOBAL, _DELETE_GLOBAL, _STORE_ATTR = (dis.opmap[x] for x in ("STORE_GLOBAL", "DELETE_GLOBAL", "STORE_ATTR"))
_STORE_DEREF = dis.opmap["STORE_DEREF"]
_REPLACEABLE = objects.ATOMS | {FunctionType}
_TABLES = frozenset({OrderedDict, dict, set})
_BUILTINS = vars(builtins)
_Follow = Callable[["Journal", Any], Iterable[Any]]


class Journal:
    """`on_found` is called with each tensor and each module, when it is first reached."""

    def __init__(self, on_found: Callable[[Any], None] | None = None) -> None:
        self._on_found = on_found
        self.seen: dict[int, Any] = {}
        self.records: list[Record] = []
        self.instances: dict[int, Any] = {}  # By the `id` of their `__dict__`.
        self._classes: list[type] = []
        self._shared: set[int] = set()
        self._names: set[tuple[int, str]] = set()
        self._empty: list[Any] = []  # Most of a module's dicts are empty tables of hooks.

    def watch(self, *roots: Any, are_owned: bool = True) -> None:
        """The roots own what they hold, and so does any module. What a closure or a global leads to is shared."""
        owned, shared = (list(roots), []) if are_owned else ([], list(roots))
        seen = self.seen
        while owned or shared:
            pending = owned or shared
            value = pending.pop()
            kind = type(value)
            if kind in _IGNORED or id(value) in seen:
                continue
            seen[id(value)] = value
            if pending is shared or kind is CellType or issubclass(kind, type):
                pending = owned if issubclass(kind, torch.nn.Module) else shared
            if pending is shared:
                self._shared.add(id(value))
            if kind in _TABLES and not value:
                self._empty.append(value)
                continue
            for held in _follower(kind)(self, value):
                if type(held) in _TABLES and not held and pending is owned and id(held) not in seen:
                    seen[id(held)] = held  # As above, but sooner: these are most of what a model holds.
                    self._empty.append(held)
                elif type(held) not in _IGNORED:
                    pending.append(held)

    def watch_globals(self, namespace: dict[str, Any], code: CodeType) -> None:
        """What some code can reach through its globals, and through the modules and the classes that it names."""
        names = [name for name in code.co_names if name != "type"]  # The tracer shadows `type`.
        stores = _STORE_GLOBAL in code.co_code[::2] or _DELETE_GLOBAL in code.co_code[::2]
        if _STORE_ATTR in code.co_code[::2] or "setattr" in names:
            self._watch_classes(code.co_names)
            if "__class__" in names and _assigns_class(code):
                self._watch_kinds()
        if "environ" in names:
            self.watch(os.environ, are_owned=False)
        owners: list[Any] = [namespace]
        for holder in owners:
            table = vars(holder) if isinstance(holder, type) else holder
            for name in names if stores and holder is namespace else table.keys() & names:
                if (id(holder), name) not in self._names:
                    self._names.add((id(holder), name))
                    self.watch(*self._record(records.Name((holder, name))), are_owned=False)
                value = table.get(name)
                if issubclass(type(value), type | ModuleType) and _is_users(value):
                    inner = value if isinstance(value, type) else vars(value)
                    owners += [inner] * all(inner is not other for other in owners)

    def _watch_classes(self, names: tuple[str, ...]) -> None:
        """Code may assign an attribute of a class that it has no name for, as `type(self).count += 1` does."""
        for kind in self._classes:
            for name in vars(kind).keys() & names:
                if type(vars(kind)[name]) in _REPLACEABLE and (id(kind), name) not in self._names:
                    self._names.add((id(kind), name))
                    self._record(records.Name((kind, name)))

    def _watch_kinds(self) -> None:
        for instance in self.instances.values():
            if (id(instance), "__class__") not in self._names:
                self._names.add((id(instance), "__class__"))
                setter = functools.partial(object.__setattr__, instance, "__class__")
                self._record(records.Accessed([(functools.partial(type, instance), setter)]))

    def watch_pytorch(self) -> None:
        """Its settings, the hooks that it calls for every module, and the weights of an open `parametrize.cached()`."""
        self._record_parts(accessors.SETTINGS)
        self.watch(*private.GLOBAL_HOOKS, are_owned=False)
        if getattr(*private.PARAMETRIZATION_CACHE_DEPTH):
            self.watch(getattr(*private.PARAMETRIZATION_CACHE), are_owned=False)

    def may_reach(self, record: Record) -> bool:
        """Whether the state that another journal has recorded is watched here too."""
        if isinstance(record, records.Name):
            return (id(record.holder[0]), record.holder[1]) in self._names
        return isinstance(record, records.Accessed) or id(record.holder) in self.seen

    def changes(self) -> list[Record]:
        """The records whose objects are no longer as they were saved."""
        if any(self._empty):
            for holder in filter(None, self._empty):
                self.records.append(records.Members(holder) if type(holder) is set else records.Mapping(holder))
                self.records[-1].saved = () if type(holder) is set else {}
            self._empty = [holder for holder in self._empty if not holder]
        return [record for record in self.records if record.has_changed()]

    def restore(self, changed: list[Record] | None = None) -> dict[Record, Any]:
        """Put back some changed objects, or all. Returns the state that each was in."""
        states = {record: record.read() for record in (self.changes() if changed is None else changed)}
        for record in states:
            record.write(record.saved)
        return states

    def own_changes(self, or_holding: Any, among: list[Record]) -> list[Record]:
        """The changes to what the roots own, and those that have put some kinds of value into a shared object.

        A shared object, such as a log or a counter, may also change for reasons of its own, in another thread.
        """

        def is_own(record: Record) -> bool:
            if isinstance(record, records.Generator):
                return threading.active_count() == 1
            is_shared = id(record.holder) in self._shared or isinstance(record, records.Name)
            state = record.read()
            return not is_shared or objects.holds([state, list(state) if type(state) is dict else ()], or_holding)

        return list(filter(is_own, among))

    def _record_parts(self, parts: accessors.Parts) -> Iterable[Any]:
        if parts:
            self._shared.add(id(parts))
            self.records.append(records.Accessed(parts))
        return ()

    def _record(self, record: Record) -> Iterable[Any]:
        self.records.append(record)
        saved = record.saved
        return saved.values() if type(saved) is dict else saved if type(saved) in (list, tuple) else ()


def generators() -> list[Any]:
    """The sources of random numbers behind the functions of `random` and `numpy.random`."""
    functions = [random.random, *([sys.modules["numpy.random"].rand] if "numpy.random" in sys.modules else [])]
    return [function.__self__ for function in functions if hasattr(function, "__self__")]


def _is_users(holder: Any) -> bool:
    module = sys.modules.get(holder.__module__) if isinstance(holder, type) else holder
    if module is None or (isinstance(holder, type) and "<locals>" in holder.__qualname__):
        return True
    file = vars(module).get("__file__")
    return owner(file) == USER if isinstance(file, str) else vars(module).get("__name__") not in sys.stdlib_module_names


def _instance(journal: Journal, value: Any) -> Iterator[Any]:
    kind = type(value)
    if journal._on_found and issubclass(kind, torch.nn.Module):
        journal._on_found(value)
    for record in records.kinds_for(kind):
        yield from journal._record(record(value))
    if issubclass(kind, dict):
        yield from objects.members(dict, value)
        yield from [value.default_factory] if kind is defaultdict else ()
    elif issubclass(kind, tuple | frozenset):
        yield from (tuple if issubclass(kind, tuple) else frozenset).__iter__(value)
    if kind is not OrderedDict and (own := objects.namespace(value)) is not None:
        journal.instances[id(own)] = value
        yield own
    yield kind


def _dict(journal: Journal, table: dict[Any, Any]) -> Iterable[Any]:
    """As `_instance`, for the commonest holder. An import is never undone: a second would make its classes anew.

    The builtins, to which every namespace leads, hold the stand-ins of functions without source.
    """
    return () if table is sys.modules or table is _BUILTINS else (*journal._record(records.Mapping(table)), *table)


def _class(journal: Journal, kind: type) -> Iterator[Any]:
    """Its data, which all instances share."""
    for name in _data_of(kind, len(vars(kind))):
        if (id(kind), name) not in journal._names:
            journal._names.add((id(kind), name))
            yield from journal._record(records.Name((kind, name)))
    if _is_users(kind):
        journal._classes.append(kind)
        yield from kind.__bases__


@functools.lru_cache(maxsize=4096)
def _data_of(kind: Any, count: int) -> list[str]:
    """The names of what a class of the user's holds that can be changed in place. `count` shows a new attribute."""
    held = vars(kind).items() if _is_users(kind) else ()
    mutable = [(name, x) for name, x in held if type(x) not in objects.ATOMS and not isinstance(x, type)]
    return [name for name, x in mutable if _has_state(x) or not (name.startswith("__") or hasattr(type(x), "__get__"))]


def _has_state(method: Any, outer: tuple[Any, ...] = ()) -> bool:
    """Whether a method may keep something between calls, in its closure or in a default argument."""
    function = method.fget if type(method) is property else method
    if type(function) is not FunctionType:
        return False
    code, cells = function.__code__, function.__closure__ or ()
    if function in outer or (cells and _assigns(code, code.co_freevars)):
        return True
    held = [x for x in (*map(records.content, cells), *(function.__defaults__ or ())) if type(x) not in _IGNORED]
    return any(_has_state(x, (*outer, function)) if type(x) is FunctionType else not isinstance(x, type) for x in held)


def _assigns(code: CodeType, names: tuple[str, ...]) -> bool:
    steps = dis.get_instructions(code) if _STORE_DEREF in code.co_code[::2] else ()
    inner = (one for one in code.co_consts if type(one) is CodeType)
    return any(x.opcode == _STORE_DEREF and x.argval in names for x in steps) or any(_assigns(x, names) for x in inner)


def _assigns_class(code: CodeType) -> bool:
    return any(step.opcode == _STORE_ATTR and step.argval == "__class__" for step in dis.get_instructions(code))


def _tensor(journal: Journal, tensor: Any) -> Iterable[Any]:
    if journal._on_found and not hasattr(type(tensor), "outlived"):
        journal._on_found(tensor)
    return (vars(tensor),)


def _script(journal: Journal, module: Any) -> Iterable[Any]:
    """TorchScript keeps a module's attributes in C++, where only the caller can save them."""
    if journal._on_found:
        journal._on_found(module)
    return ()


def _function(journal: Journal, function: Any) -> Iterable[Any]:
    if owner(function.__code__.co_filename) != USER:
        return [*vars(function).values(), *map(records.content, function.__closure__ or ())]
    return [*(function.__closure__ or ()), function.__defaults__, function.__kwdefaults__, vars(function)]


def _cache(journal: Journal, cached: Any) -> Iterable[Any]:
    """The results in a cache of the user's can be changed in place. That it fills up is no change."""
    function = cached.__wrapped__
    if type(function) is not FunctionType or owner(function.__code__.co_filename) != USER:
        return (function,)
    # A cache with a size limit shows the collector its results, and then its table. One without shows only the table.
    held = [one for one in gc.get_referents(cached) if one is not vars(cached) and not callable(one)]
    table = next((one for one in reversed(held) if type(one) is dict), {})
    return [function, *table.values(), *(one for one in held if one is not table)]


def _proxy(journal: Journal, proxy: Any) -> Iterable[Any]:
    try:
        return (proxy.__sizeof__.__self__,)
    except (ReferenceError, AttributeError):  # Its object is gone, or is a class.
        return ()


def _array(journal: Journal, table: Any) -> Iterable[Any]:
    if table.dtype.hasobject:
        return (
            journal._record(records.Objects(table))
            if table.flags.writeable and table.dtype == object
            else list(table.flat)
        )
    return journal._record(records.Array(table)) if table.flags.writeable and table.nbytes <= _LARGEST_ARRAY else ()


def _stream(journal: Journal, stream: Any) -> Iterable[Any]:
    return journal._record_parts(accessors.of_stream(stream))


def _unless_shared(follow: _Follow) -> _Follow:
    """While other threads run, the state of what serves to talk to them is theirs as well."""
    return lambda journal, holder: follow(journal, holder) if threading.active_count() == 1 else ()


def _generator(journal: Journal, generator: Any) -> Iterable[Any]:
    journal._record(records.Generator(generator))
    return ()


def _iterator(journal: Journal, iterator: Any) -> Iterable[Any]:
    if (prefix := records.SUSPENDED.get(type(iterator))) and getattr(iterator, f"{prefix}_running"):
        return ()
    return journal._record(records.Position(iterator))


_FOLLOWERS: list[tuple[Any, _Follow]] = [
    (torch.Tensor, _tensor),
    (torchscript.Module, _script),
    (torchscript.Method, lambda journal, method: (method.owner,)),
    (type, _class),
    (FunctionType, _function),
    (CellType, lambda journal, cell: journal._record(records.Cell(cell))),
    (MethodType, lambda journal, method: (method.__self__, method.__func__)),
    (BuiltinMethodType | MethodWrapperType, lambda journal, method: (method.__self__,)),
    (_VIEWS, lambda journal, view: gc.get_referents(view)),
    (type(_data_of), _cache),
    (property, lambda journal, attribute: (attribute.fget,)),
    (Stretch, lambda journal, run: run.sources()),
    (functools.partial, lambda journal, call: (call.func, call.args, call.keywords)),
    (weakref.ref, lambda journal, reference: (reference(),)),
    (weakref.ProxyType | weakref.CallableProxyType, _proxy),
    (MappingProxyType, lambda journal, mapping: list(mapping.values())),
    (numpy.ndarray, _array),
    (bytearray | array.array, lambda journal, holder: journal._record(records.Array(holder))),
    (ContextVar, lambda journal, variable: journal._record(records.Context(variable))),
    (threading.local, lambda journal, local: (local.__dict__,)),
    (queue.Queue, _unless_shared(lambda journal, holder: (holder.queue,))),
    (queue.SimpleQueue, _unless_shared(lambda journal, holder: journal._record(records.Waiting(holder)))),
    (threading.Event, _unless_shared(lambda journal, event: journal._record_parts(accessors.of_event(event)))),
    (io.StringIO | io.BytesIO | io.TextIOWrapper | io.BufferedReader, _stream),
    (type(os.environ), lambda journal, variables: journal._record_parts(accessors.of_environment(variables))),
    (random.SystemRandom | torch.SymInt | torch.SymFloat | torch.SymBool | str | ModuleType, lambda journal, _: ()),
    (random.Random, _generator),
    (tuple(records.SUSPENDED), _iterator),
    (dict | list | deque | set | tuple | frozenset | torch.nn.Module, _instance),
]


def _find_follower(kind: type) -> _Follow:
    """How to save a value of one class, and find what it leads to."""
    if kind is dict:
        return _dict
    package = str(kind.__module__).partition(".")[0]
    for base, follow in () if package == "popgen" and issubclass(kind, threading.local) else _FOLLOWERS:
        if issubclass(kind, base):
            return follow
    if package == "numpy" and (hasattr(kind, "get_state") or hasattr(kind, "bit_generator")):
        return _generator
    if package in ("builtins", "itertools", "_collections", "popgen") and hasattr(kind, "__next__"):
        return _iterator
    # Loggers and locks have state that belongs to other threads as well.
    is_standard = (
        package in sys.stdlib_module_names and getattr(sys.modules.get(kind.__module__), kind.__name__, 0) is kind
    )
    is_machinery = (package == "popgen" or is_standard) and not issubclass(kind, _PLAIN_HOLDERS)
    return (lambda journal, _: ()) if is_machinery else _instance


_follower: Callable[[type], _Follow] = functools.lru_cache(maxsize=4096)(_find_follower)
