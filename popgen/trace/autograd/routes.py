"""Sends each of PyTorch's entries into autograd to the function that traces it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import torch

from popgen._deferred import WhenCalled
from popgen.pytorch import transforms as pytorch
from popgen.trace.autograd import backward, batching, tensors, transforms
from popgen.trace.tracer import Tracer, thread


def _refuse_duals(tracer: Tracer, *args: Any, **kwargs: Any) -> NoReturn:
    raise tensors.refusal(
        tracer, "the dual tensors of `torch.autograd.forward_ad` cannot be traced.", "Use `torch.func.jvp`."
    )


def _set_requires_grad(tracer: Tracer, tensor: Any, flag: bool) -> None:
    tensors.set_requires_grad(tracer, tensor, flag)


def _variable(tracer: Tracer, kind: type, data: Any = None, requires_grad: bool = False, **rest: Any) -> Any:
    """The old `Variable(data, requires_grad=True)` sets that flag where no mode sees it."""
    return tensors.set_requires_grad(tracer, pytorch.ORIGINALS["variable"](kind, data, **rest), requires_grad)


def _zero_grad(tracer: Tracer, module: torch.nn.Module, set_to_none: bool = True) -> None:
    """PyTorch's own skips a gradient that is None in this call, but would not be in the next."""
    pytorch.ORIGINALS["zero_grad"](module, set_to_none)
    for parameter in module.parameters() if set_to_none else ():
        parameter.grad = None


_backward, _batching, _tensors, _transforms = map(WhenCalled, (backward, batching, tensors, transforms))
_Tensor: Any = torch.Tensor
# What reaches a function mode. A handler that returns NotImplemented leaves the call to PyTorch.
HANDLERS: dict[Any, Callable[..., Any]] = {
    torch.autograd.grad: _backward.grad,
    torch.autograd.backward: _backward.backward,
    _Tensor.backward: _backward.backward,
    _Tensor.requires_grad.__get__: _tensors.get_requires_grad,
    _Tensor.requires_grad.__set__: _set_requires_grad,
    _Tensor.requires_grad_: _tensors.set_requires_grad,
    _Tensor.is_leaf.__get__: _tensors.is_leaf,
    _Tensor.grad_fn.__get__: _tensors.grad_fn,
    _Tensor.grad.__get__: _tensors.get_grad,
    _Tensor.grad.__set__: _tensors.set_grad,
    _Tensor.grad.__delete__: lambda tracer, tensor: _tensors.set_grad(tracer, tensor, None),
    _Tensor.retain_grad: _tensors.retain_grad,
    _Tensor.retains_grad.__get__: _tensors.retains_grad,
    _Tensor.detach_: _tensors.detach_in_place,
    torch.detach_: _tensors.detach_in_place,
    _Tensor.register_hook: _tensors.register_hook,
    _Tensor.register_post_accumulate_grad_hook: _tensors.register_hook,
    pytorch.MAKE_DUAL: _refuse_duals,
}
_TRANSFORMS: dict[str, Callable[..., Any]] = {
    "vmap": _batching.vmap,
    "vjp": _transforms.vjp,
    "jvp": _transforms.jvp,
    "grad_and_value": _transforms.grad_and_value,
    "standard_basis": _transforms.standard_basis,
    "gradients_if_any": _transforms.gradients_if_any,
    "variable": _variable,
    "zero_grad": _zero_grad,
    "jacobian": _transforms.jacobian,
}


def patches() -> dict[tuple[Any, str], Any]:
    """Replacements for the functions that no mode sees."""

    def routed(name: str) -> Callable[..., Any]:
        def function(*args: Any, **kwargs: Any) -> Any:
            tracer = thread.tracer
            if tracer is None or tracer.active:
                return pytorch.ORIGINALS[name](*args, **kwargs)
            return _TRANSFORMS[name](tracer, *args, **kwargs)

        return function

    return pytorch.patches({name: routed(name) for name in _TRANSFORMS})
