"""A stand-in for `type` that gives the types of an eager run, so that `type(x) is torch.Tensor` holds in a trace.

No object notices that call, so the name is shadowed in each module whose code uses it, until the trace ends.
"""

from __future__ import annotations

import dis
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import numpy
import torch

from popgen.trace.patches import Patches
from popgen.trace.sizes.int_or_tensor import IntOrTensor
from popgen.trace.sizes.numbers import EAGER_TYPES
from popgen.trace.sizes.text import Text
from popgen.trace.sizes.unsized import Unsized
from popgen.trace.tensor import Traced

_LOAD_GLOBAL = dis.opmap["LOAD_GLOBAL"]


def eager_type(value: Any) -> type:
    kind = type(value)
    if kind is IntOrTensor:
        value.give_up()
    if issubclass(kind, Traced):
        return torch.nn.Parameter if isinstance(value, torch.nn.Parameter) else value.eager_type
    if isinstance(value, numpy.generic | numpy.ndarray) and kind.__module__.startswith("popgen."):
        return value.__class__ if isinstance(value, numpy.generic) else numpy.ndarray
    return str if kind is Text else kind.eager_type if issubclass(kind, Unsized) else EAGER_TYPES.get(kind, kind)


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
        kind = eager_type(args[0]) if len(args) == 1 and not kwargs else type(*args, **kwargs)
        return Type if kind is type else kind

    def __class_getitem__(cls, item: Any) -> Any:
        return type[item]


@contextmanager
def _shadowed(namespace: dict[str, Any]) -> Iterator[None]:
    namespace["type"] = Type
    yield
    namespace.pop("type", None)


def shadow_type(frame: FrameType, patches: Patches) -> None:
    """If the frame's code uses the builtin `type`, give its module the stand-in."""
    code, namespace = frame.f_code, frame.f_globals
    if "type" in code.co_names and namespace.get("type", Type) is Type:
        index = code.co_names.index("type") << 1 & 0xFF
        if any(bytes([_LOAD_GLOBAL, index | bit]) in code.co_code for bit in (0, 1)):
            patches.hold(_shadowed, namespace)
