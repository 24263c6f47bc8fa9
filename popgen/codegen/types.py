"""The types of the spec language."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple


class Type(NamedTuple):
    """`never` is the element of the empty list. A `function` is known while checking: `static` is what it names."""

    name: str
    args: tuple[Type, ...] = ()
    static: Any = None

    @property
    def item(self) -> Type:
        """What a list or an optional holds."""
        return self.args[0]

    def __str__(self) -> str:
        if self.name == "optional":
            return f"optional {self.item}"
        if self.name == "list":
            return "empty list" if self.item == NEVER else f"list of {self.item}"
        return f"({', '.join(map(str, self.args))})" if self.name == "tuple" else self.name


TENSOR, SIZE, TRUTH, INT, FLOAT, BOOL = map(Type, ("tensor", "size", "truth", "int", "float", "bool"))
STRING, DTYPE, SCALAR, NONE, NEVER = map(Type, ("string", "dtype", "scalar", "none", "never"))
ANY = Type("T")  # It appears only in the signatures of primitives.

# What each type converts to on its own, nearest first.
_WIDER = {
    BOOL: (TRUTH, INT, SIZE, FLOAT, SCALAR),
    TRUTH: (SIZE, SCALAR),
    INT: (SIZE, FLOAT, SCALAR),
    SIZE: (SCALAR,),
    FLOAT: (SCALAR,),
    TENSOR: (SCALAR,),
}


def list_of(item: Type) -> Type:
    return Type("list", (item,))


def tuple_of(*items: Type) -> Type:
    return Type("tuple", items)


def optional(item: Type) -> Type:
    return item if item.name in ("optional", "none") else Type("optional", (item,))


EMPTY_LIST = list_of(NEVER)


@functools.cache
def parse_type(text: str) -> Type:
    """`tensor?[]` is a list of optional tensors, and `(dtype size[])` a tuple."""
    if text.endswith("?"):
        return optional(parse_type(text[:-1]))
    if text.endswith("[]"):
        return list_of(parse_type(text[:-2]))
    return tuple_of(*map(parse_type, text[1:-1].split())) if text.startswith("(") else Type(text)


def kind_of(type_: Type) -> str:
    """The reverse of `parse_type`, for the types of arguments."""
    suffix = {"optional": "?", "list": "[]"}.get(type_.name)
    return kind_of(type_.item) + suffix if suffix else type_.name


@functools.lru_cache(maxsize=4096)
def converts(source: Type, target: Type) -> bool:
    if source in (target, NEVER) or target in _WIDER.get(source, ()):
        return True
    if target.name == "optional":
        return source == NONE or converts(source.item if source.name == "optional" else source, target.item)
    if target.name == "list":
        return source.name in ("list", "tuple") and all(converts(item, target.item) for item in source.args)
    same_form = source.name == target.name == "tuple" and len(source.args) == len(target.args)
    return same_form and all(map(converts, source.args, target.args))


def join(a: Type, b: Type) -> Type | None:
    """The narrowest type that both convert to."""
    if converts(a, b) or converts(b, a):
        return b if converts(a, b) else a
    if NONE in (a, b):
        other = b if a == NONE else a
        return None if other.name == "function" else optional(other)
    if "optional" in (a.name, b.name):
        inner = join(*(one.item if one.name == "optional" else one for one in (a, b)))
        return inner and optional(inner)
    if a.name == b.name and a.args and len(a.args) == len(b.args):
        items = [item for item in map(join, a.args, b.args) if item]
        return Type(a.name, tuple(items)) if len(items) == len(a.args) else None
    return next((wider for wider in _WIDER.get(a, ()) if converts(b, wider)), None)


def join_all(types: list[Type] | tuple[Type, ...]) -> Type | None:
    result: Type | None = NEVER
    for one in types:
        result = result and join(result, one)
    return result


def is_static(type_: Type) -> bool:
    """Whether the type has one value only, which then needs no variable."""
    return type_.name in ("none", "function") or type_ == EMPTY_LIST
