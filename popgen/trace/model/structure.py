"""Flattens nested inputs and outputs: PyTorch's pytrees, dataclasses, and any other object that holds tensors."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
from collections.abc import Iterator, Mapping
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import torch
from torch.utils import _pytree as pytree

_OPAQUE = (
    torch.Tensor,
    torch.nn.Module,
    type,
    ModuleType,
    FunctionType,
    MethodType,
    torch.SymInt,
    torch.SymFloat,
    torch.SymBool,
)


def is_plain_object(value: Any) -> bool:
    return hasattr(value, "__dict__") and not isinstance(value, _OPAQUE)


def shallow_copy(value: Any) -> Any:
    new = copy.copy(value)
    # A `__setstate__` may take over the very dict that it is given.
    if new is not value and hasattr(new, "__dict__") and vars(new) is vars(value):
        object.__setattr__(new, "__dict__", dict(vars(value)))
    return new


def attributes(holder: Any) -> dict[str, Any]:
    if isinstance(holder, _OPAQUE):
        return {}
    if dataclasses.is_dataclass(holder):
        # What is stored: a field may be unset, and a class's own `__getattribute__` may raise for it.
        stored = {}
        for field in dataclasses.fields(holder):
            with contextlib.suppress(AttributeError):
                stored[field.name] = object.__getattribute__(holder, field.name)
        return stored
    return dict(getattr(holder, "__dict__", {}))


def holds(value: Any, kinds: Any, seen: set[int] | None = None) -> bool:
    """Whether an instance of `kinds` can be reached through containers and attributes."""
    if isinstance(value, kinds):
        return True
    seen = set() if seen is None else seen
    if isinstance(value, str | int | float) or id(value) in seen:
        return False
    seen.add(id(value))
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return any(holds(item, kinds, seen) for item in (*items, *attributes(value).values()))


class Tree(NamedTuple):
    """A level of a structure. `form` is a `TreeSpec`, an object to copy, or None for a leaf."""

    form: Any
    keys: list[Any]
    children: list[Tree]

    def build(self, leaves: Iterator[Any]) -> Any:
        if self.form is None:
            return next(leaves)
        parts = [child.build(leaves) for child in self.children]
        if isinstance(self.form, pytree.TreeSpec):
            return pytree.tree_unflatten(parts, self.form)
        if isinstance(self.form, list | tuple):
            return type(self.form)(parts)
        built = shallow_copy(self.form)
        for key, part in zip(self.keys, parts, strict=True):
            if isinstance(built, dict):
                built[key] = part
            else:
                object.__setattr__(built, key, part)
        return built

    def paths(self) -> list[tuple[Any, ...]]:
        """The keys that lead to each leaf."""
        if self.form is None:
            return [()]
        return [(key, *path) for key, child in zip(self.keys, self.children, strict=True) for path in child.paths()]


_LEAF = Tree(None, [], [])


def flatten(value: Any, leaves: list[Any], within: tuple[int, ...] = ()) -> Tree:
    """Append the leaves of `value`, in pytree order."""
    if id(value) in within:
        raise ValueError(f"a {type(value).__name__} holds itself")
    form: Any = value
    if not pytree.tree_is_leaf(value) and not isinstance(value, torch.Size):
        roots = iter([False])
        parts, form = pytree.tree_flatten(value, is_leaf=lambda _: next(roots, True))
        keys = _keys(value, len(parts))
    elif isinstance(value, list | tuple):
        parts, keys = list(value), list(range(len(value)))
        form = () if isinstance(value, torch.Size) else value
    elif isinstance(value, dict):
        parts, keys = list(value.values()), list(value)
    elif (named := attributes(value)) and (dataclasses.is_dataclass(value) or holds(value, torch.Tensor)):
        if not dataclasses.is_dataclass(value):
            named = {
                key: part for key, part in named.items() if holds(part, torch.Tensor) or isinstance(part, list | dict)
            }
        parts, keys = list(named.values()), list(named)
    else:
        leaves.append(value)
        return _LEAF
    return Tree(form, keys, [flatten(part, leaves, (*within, id(value))) for part in parts])


def _keys(container: Any, count: int) -> list[Any]:
    names = (
        container if isinstance(container, Mapping) else getattr(container, "_fields", None) or attributes(container)
    )
    return list(names) if len(names) == count else list(range(count))
