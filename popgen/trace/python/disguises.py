"""A stand-in for `type` that gives the types of an eager run, so that `type(x) is torch.Tensor` holds in a trace."""

from __future__ import annotations

import linecache
import re
import sys
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

import torch

from popgen.trace.sizes.numbers import EAGER_TYPES
from popgen.trace.tensor import Traced

_CALL = re.compile(r"type\((?<![\w.]type\()")
_LIBRARIES = sys.stdlib_module_names | {"numpy", "torch", "popgen"}


class _Passing(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, type) if cls is Type else super().__instancecheck__(instance)

    def __subclasscheck__(cls, other: type) -> bool:
        return issubclass(other, type) if cls is Type else super().__subclasscheck__(other)


class Type(type, metaclass=_Passing):
    """For anything but a traced tensor or size it acts as the original, so other threads may call it meanwhile."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls is not Type:
            return type.__new__(cls, *args, **kwargs)
        kind = type(*args, **kwargs)
        if kind is Traced:
            return torch.nn.Parameter if isinstance(args[0], torch.nn.Parameter) else torch.Tensor
        return Type if kind is type else EAGER_TYPES.get(kind, kind)

    def __class_getitem__(cls, item: Any) -> Any:
        return type[item]


def namespaces_that_ask(namespace: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Of a model's module and those that it imports from, the ones whose source calls `type`."""
    if not _is_users(namespace):
        return
    found = {id(namespace): namespace}
    for value in list(namespace.values()):
        if type(value) in (FunctionType, ModuleType):
            other = value.__globals__ if type(value) is FunctionType else vars(value)
            found[id(other)] = other
    for other in filter(_is_users, found.values()):
        source = "".join(linecache.getlines(other.get("__file__") or ""))
        may_ask = _CALL.search(source) if source else other is namespace
        if may_ask and other.get("type", Type) is Type:
            yield other


def _is_users(namespace: dict[str, Any]) -> bool:
    return str(namespace.get("__name__")).partition(".")[0] not in _LIBRARIES
