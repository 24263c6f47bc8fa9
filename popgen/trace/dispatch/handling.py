"""Finds the handler of a call in the tables for sparse and for quantised tensors."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import torch

from popgen.errors import LoweringError


def named(names: str, *holders: Any) -> list[Any]:
    """The functions, the methods and the getters of properties that have these names, also in further `holders`."""
    found = [getattr(holder, name, None) for name in names.split() for holder in (torch, torch.Tensor, *holders)]
    return [
        x.__get__ if inspect.isgetsetdescriptor(x) else x
        for x in found
        if inspect.isroutine(x) or inspect.isgetsetdescriptor(x)
    ]


# Every stand-in answers these itself.
METADATA = frozenset(
    named("shape size dim ndim numel dtype device layout is_floating_point is_complex __len__ __hash__")
    + named("is_sparse is_sparse_csr is_nested is_quantized is_mkldnn is_meta is_cpu is_cuda")
)


def name_of(function: Any) -> str:
    """A getter has the name of its property."""
    return getattr(function.__self__ if function.__name__ == "__get__" else function, "__name__", "")


def handler_for(
    handlers: Mapping[Any, Callable[..., Any]], function: Any, args: Any, kwargs: dict[str, Any]
) -> Callable[..., Any]:
    if function not in handlers:
        raise LoweringError("popgen has no rule for it")
    try:
        inspect.signature(handlers[function]).bind(*args, **kwargs)
    except TypeError as error:
        raise LoweringError(f"it is not supported with these arguments ({error})") from None
    return handlers[function]
