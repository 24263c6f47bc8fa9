"""Finds the calls on sparse and quantised tensors. Few models have any, so the code that traces them loads late."""

from __future__ import annotations

from types import ModuleType
from typing import Any

import torch

from popgen.pytorch import private
from popgen.trace.dispatch.quantised.tensor import is_quantised
from popgen.trace.dispatch.sparse.tensor import is_sparse
from popgen.trace.tensor import Traced

# All that may make such a tensor from plain ones. The routes know which of them do.
_MAKERS = frozenset(
    function
    for holder in (torch, private.TensorBase)
    for name, function in vars(holder).items()
    if ("sparse" in name or "quantize" in name) and callable(function)
)
_ORDINARY = frozenset({Traced, int, float, bool, str, tuple, list, type(None)})


def routes_for(function: Any, args: Any, kwargs: dict[str, Any]) -> ModuleType | None:
    """The module whose `call` traces this call, if it is not an ordinary one."""
    if function not in _MAKERS and type(function) not in (private.OpOverloadPacket, private.OpOverload):
        given = (*args, *kwargs.values()) if kwargs else args
        given = (*given, *args[0]) if args and type(args[0]) in (list, tuple) else given
        for argument in given:
            if type(argument) not in _ORDINARY and (is_sparse(argument) or is_quantised(argument)):
                break
        else:
            return None
    from popgen.trace.dispatch.quantised import routes as quantised
    from popgen.trace.dispatch.sparse import routes as sparse

    return next((routes for routes in (sparse, quantised) if routes.is_involved(function, args, kwargs)), None)


def legacy_sparse_tensor(*args: Any) -> Any:
    from popgen.trace.dispatch.sparse import routes

    return routes.legacy_tensor(*args)
