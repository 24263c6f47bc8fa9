"""The private functions that `torch.func` and `torch.autograd.functional` are built on."""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch
from torch.autograd import functional

from popgen.pytorch import private
from popgen.pytorch.private import pytree

flatten: Callable[[Any], tuple[list[Any], Any]] = pytree.tree_flatten
unflatten: Callable[[Any, Any], Any] = pytree.tree_unflatten
broadcast: Callable[[Any, Any], list[Any] | None] = private.broadcast_tree
MAKE_DUAL = private.make_dual

# PyTorch looks each of these up at every call.
_PLACES = {
    "vmap": private.VMAP,
    "vjp": private.VJP,
    "jvp": private.JVP,
    "grad_and_value": private.GRAD_AND_VALUE,
    "standard_basis": private.STANDARD_BASIS,
    "gradients_if_any": private.GRADIENTS_IF_ANY,
    "zero_grad": (torch.nn.Module, "zero_grad"),
    "variable": (type(torch.autograd.Variable), "__call__"),
}
ORIGINALS: dict[str, Callable[..., Any]] = {name: getattr(*place) for name, place in _PLACES.items()}
ORIGINALS["variable"] = type.__call__
ORIGINALS["jacobian"] = FunctionType(functional.jacobian.__code__, vars(functional))


class _Code:
    """Swaps a function's `__code__`, so that callers which have already imported the function see the patch."""

    def __init__(self, function: Any) -> None:
        vars(self).update(function=function, code=function.__code__)

    def __setattr__(self, name: str, code: Any) -> None:
        vars(self)["code"] = vars(self)["function"].__code__ = code


def _jacobian(func: Any, inputs: Any, create_graph: Any, strict: Any, vectorize: Any, strategy: Any) -> Any:
    """Its code runs among the globals of `torch.autograd.functional`."""
    return globals()["_traced_jacobian"](func, inputs, create_graph, strict, vectorize, strategy)


def patches(replacements: dict[str, Callable[..., Any]]) -> dict[tuple[Any, str], Any]:
    """The attributes to set, as (holder, name), so that PyTorch calls `replacements` in place of `ORIGINALS`."""
    # This one stays, since another thread may be inside `_jacobian` when the patches go.
    vars(functional)["_traced_jacobian"] = replacements["jacobian"]
    found: dict[tuple[Any, str], Any] = {place: replacements[name] for name, place in _PLACES.items()}
    return found | {(_Code(functional.jacobian), "code"): _jacobian.__code__}


def has_saved_tensor_hooks() -> bool:
    return private.saved_tensor_hooks(False) is not None
