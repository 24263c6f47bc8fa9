"""Follows nested arguments and results down to their leaves."""

from __future__ import annotations

import dataclasses
from collections import deque
from collections.abc import Iterator
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy
import torch

from popgen.pytorch.private import pytree
from popgen.trace.model import objects
from popgen.trace.model.objects import Contents, Key
from popgen.trace.sizes.unsized import Unsized

_CONTAINERS = (dict, list, tuple, deque, MappingProxyType)


class Tree(NamedTuple):
    """A level of a structure. `form` is the object itself, a `TreeSpec`, or None for a leaf.

    `keys` name the children, and `places` say where each is held: some classes keep a value both as an item and as an
    attribute. `held` is all that the object held, but for the children.
    """

    form: Any
    keys: list[Any]
    children: list[Tree]
    places: list[list[Key]]
    held: Contents

    def build(self, leaves: Iterator[Any]) -> Any:
        """A copy of the structure, with other leaves."""
        if self.form is None:
            return next(leaves)
        return self._with([child.build(leaves) for child in self.children])

    def fill(self, leaves: Iterator[Any], filled: dict[int, list[Any]]) -> Any:
        """The structure itself, with other leaves stored into it. Only what cannot be changed is copied.

        An object that occurs twice has leaves of its own each time, so it is copied too. `filled` gets each object
        that was changed, followed by such copies.
        """
        if self.form is None:
            return next(leaves)
        parts = [child.fill(leaves, filled) for child in self.children]
        if isinstance(self.form, pytree.TreeSpec):
            return self._with(parts)
        now = objects.contents(self.form)
        new = {key: part for keys, part in zip(self.places, parts, strict=True) for key in keys}
        if all(key in now and now[key] is part for key, part in new.items()):
            return self.form
        if not objects.is_mutable(self.form):
            return self._with(parts)
        if id(self.form) in filled:
            filled[id(self.form)].append(self._with(parts))
            return filled[id(self.form)][-1]
        filled[id(self.form)] = [self.form]
        for key, part in new.items():
            objects.store(self.form, key, part)
        return self.form

    def _with(self, parts: list[Any]) -> Any:
        if isinstance(self.form, pytree.TreeSpec):
            return pytree.tree_unflatten(parts, self.form)
        new = {key: part for keys, part in zip(self.places, parts, strict=True) for key in keys}
        return objects.rebuilt(self.form, self.held | new)

    def paths(self) -> list[tuple[Any, ...]]:
        """The keys that lead to each leaf."""
        if self.form is None:
            return [()]
        return [(key, *path) for key, child in zip(self.keys, self.children, strict=True) for path in child.paths()]

    def forms(self) -> list[Any]:
        return [self.form, *(form for child in self.children for form in child.forms())] if self.children else []


_LEAF = Tree(None, [], [], [], {})


def flatten(value: Any, leaves: list[Any], within: tuple[int, ...] = ()) -> Tree:
    """Append the leaves of `value`, in pytree order. Raises ValueError where a tensor has no such place."""
    if id(value) in within:
        raise ValueError(f"a {type(value).__name__} holds itself")
    if isinstance(value, Unsized):
        value = value.fixed()
    within = (*within, id(value))
    is_record = dataclasses.is_dataclass(type(value))
    if not isinstance(value, _CONTAINERS) and not is_record and not pytree.tree_is_leaf(value):
        return _registered(value, leaves, within)
    _refuse_hidden_tensors(value)
    held = objects.contents(value)
    fields = [field.name for field in dataclasses.fields(value)] if is_record else []
    if not isinstance(value, _CONTAINERS) and not (held and (is_record or objects.holds(value, torch.Tensor))):
        leaves.append(value)
        return _LEAF
    places = [[key] for key in held if key.is_item]
    by_name = {keys[0].name: keys for keys in places}
    named = [key for key in held if not key.is_item and id(held[key]) not in within]
    for key in sorted(named, key=lambda key: fields.index(key.name) if key.name in fields else len(fields)):
        item = held[key]
        if key.name in by_name and held[by_name[key.name][0]] is item:
            by_name[key.name].append(key)
        elif objects.holds(item, torch.Tensor) or (
            not isinstance(value, _CONTAINERS) and (key.name in fields or isinstance(item, list | dict))
        ):
            places.append([key])
    names = [keys[0].name for keys in places]
    if isinstance(value, tuple) and len(getattr(value, "_fields", ())) == len(value):
        names[: len(value)] = getattr(value, "_fields", ())
    children = [flatten(held[keys[0]], leaves, within) for keys in places]
    return Tree(value, names, children, places, held | dict.fromkeys(key for keys in places for key in keys))


def _registered(value: Any, leaves: list[Any], within: tuple[int, ...]) -> Tree:
    """A class that is registered as a pytree says itself how it is taken apart."""
    roots = iter([False])
    parts, form = pytree.tree_flatten(value, is_leaf=lambda _: next(roots, True))
    if objects.holds(form.context, torch.Tensor):
        raise ValueError(
            f"a {type(value).__name__} keeps a tensor in the context of its pytree, not among its children"
        )
    names = list(objects.attributes(value))
    keys: list[Any] = names if len(names) == len(parts) else list(range(len(parts)))
    return Tree(form, keys, [flatten(part, leaves, within) for part in parts], [], {})


def _refuse_hidden_tensors(value: Any) -> None:
    if isinstance(value, set | frozenset | dict) and objects.holds(tuple(value), torch.Tensor):
        raise ValueError(f"a {type(value).__name__} has a tensor as a key, which gives it no name; use a list")
    if isinstance(value, numpy.ndarray) and value.dtype.hasobject and objects.holds(value.tolist(), torch.Tensor):
        raise ValueError("a NumPy array holds a tensor; use a list")
