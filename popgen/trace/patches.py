"""Changes to objects that all threads share. Each lasts until the last export that holds it lets go.

What a patch puts in place must act as before for the threads that do not trace, as a `Flag` does.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Self

# Makes a change on entry, and undoes it on exit.
Patch = Callable[..., AbstractContextManager[None]]
_Key = tuple[Patch, tuple[int | str, ...]]

_INHERITED = object()
_lock = threading.RLock()  # A patch may run the model's code, which may need another.
_applied: dict[_Key, tuple[AbstractContextManager[None], set[Patches]]] = {}


class Patches:
    """The patches that one part of an export holds, and releases together."""

    def __init__(self) -> None:
        self._keys: dict[_Key, None] = {}

    def hold(self, patch: Patch, *subjects: Any) -> None:
        """Enter `patch(*subjects)`, unless it is in effect already."""
        key = patch, tuple(one if type(one) is str else id(one) for one in subjects)
        with _lock:
            if key not in _applied:
                (change := patch(*subjects)).__enter__()
                _applied[key] = change, set()
            self._take(key)

    def hold_applied(self, *patches: Patch) -> None:
        """Keep these in effect for each subject that other exports have applied them to."""
        with _lock:
            for key in _applied:
                if key[0] in patches:
                    self._take(key)

    def _take(self, key: _Key) -> None:
        self._keys[key] = None
        _applied[key][1].add(self)

    def release(self) -> None:
        with _lock:
            while self._keys:
                key, _ = self._keys.popitem()
                change, holders = _applied[key]
                holders.remove(self)
                if not holders:
                    del _applied[key]
                    change.__exit__(None, None, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


@contextmanager
def replaced(values: Mapping[tuple[Any, str], Any]) -> Iterator[None]:
    """A patch that gives classes and modules other attributes. A key is the holder with the attribute's name."""
    originals = {(holder, name): vars(holder).get(name, _INHERITED) for holder, name in values}
    for (holder, name), value in values.items():
        setattr(holder, name, value)
    yield
    for (holder, name), original in originals.items():
        if original is _INHERITED:
            delattr(holder, name)
        else:
            setattr(holder, name, original)


class Flag:
    """Takes the place of a `bool` that PyTorch keeps in a global, and that must be true only in threads that trace."""

    def __init__(self, test: Callable[[], bool]) -> None:
        self._test = test

    def __bool__(self) -> bool:
        return self._test()

    def __hash__(self) -> int:
        return int(self._test())

    def __repr__(self) -> str:
        return repr(self._test())

    __index__ = __hash__


for _name in ("eq", "ne", *(side + name for name in ("or", "and", "xor", "add", "sub", "mul") for side in ("", "r"))):
    setattr(Flag, f"__{_name}__", lambda self, other, name=_name: getattr(self._test(), f"__{name}__")(other))
