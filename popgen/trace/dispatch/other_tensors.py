"""Finds the calls on sparse and quantised tensors. Few models have any, so the code that traces them loads late."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from popgen.pytorch import private
from popgen.trace.dispatch.quantised import routes as quantised
from popgen.trace.dispatch.sparse import routes as sparse
from popgen.trace.tensor import Traced, is_quantised, is_sparse

_ORDINARY = frozenset({Traced, int, float, bool, str, tuple, list, type(None)})


def route_for(function: Any, args: Any, kwargs: dict[str, Any]) -> Callable[..., Any] | None:
    """The function that traces this call, if it is not an ordinary one."""
    given = (*args, *kwargs.values()) if kwargs else args
    for argument in (*given, *args[0]) if args and type(args[0]) in (list, tuple) else given:
        if type(argument) not in _ORDINARY:
            if is_sparse(argument):
                return sparse.call
            if is_quantised(argument):
                return quantised.call
    name = getattr(function, "__name__", "")
    # These may make such a tensor from plain ones. The routes know which of them do.
    if "sparse" in name or "quantize" in name or type(function) in (private.OpOverloadPacket, private.OpOverload):
        return sparse.call if sparse.is_maker(function) else quantised.call if quantised.is_maker(function) else None
    return None
