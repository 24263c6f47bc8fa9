"""Reads what PyTorch attaches to modules, tensors and optimizers, for which it has no public accessor."""

from __future__ import annotations

from functools import cache, partial
from typing import Any

import torch

from popgen.pytorch import torchscript


def has_gradient_hooks(tensor: torch.Tensor) -> bool:
    return bool(tensor._backward_hooks)


def write_count(tensor: torch.Tensor) -> int:
    """How often a tensor has been written in place. One that was made in inference mode does not count."""
    return 0 if tensor.is_inference() else tensor._version


def has_accumulation_hooks(tensor: torch.Tensor) -> bool:
    return bool(tensor._post_accumulate_grad_hooks)


def has_step_hooks(optimizer: torch.optim.Optimizer) -> bool:
    return bool(optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks)


def remove_pre_hooks(module: torch.nn.Module) -> None:
    module._forward_pre_hooks.clear()
    module._forward_pre_hooks_with_kwargs.clear()


def uncompiled(model: Any) -> Any:
    """The module that `torch.compile` has wrapped; any other model as it is."""
    return getattr(model, "_orig_mod", model)


def has_backward_hooks(module: torch.nn.Module) -> bool:
    return bool(module._backward_hooks or module._backward_pre_hooks)


def has_forward_hooks(module: torch.nn.Module) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks)


def parameters_of(module: torch.nn.Module) -> dict[str, Any]:
    """The table of a module's own parameters, in which some may be None."""
    return module._parameters


def buffers_of(module: torch.nn.Module) -> Any:
    return torchscript.Buffers(module) if isinstance(module, torch.jit.ScriptModule) else module._buffers


def call_uncompiled(module: torch.nn.Module, args: Any, kwargs: Any) -> Any:
    """Call a module with its hooks, past what `module.compile()` has put in front of them."""
    return module._call_impl(*args, **kwargs)


def kernel_for(overload: Any, key: Any) -> Any:
    """The kernel that an overload has for one dispatch key."""
    return partial(overload._op_dk, key)


@cache
def is_wrapper(kind: Any) -> bool:
    """Whether a subclass computes on other tensors that it holds, as those of torchao do."""
    return hasattr(kind, "__tensor_flatten__") and kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__


def wrapped_by(tensor: Any) -> dict[str, torch.Tensor]:
    """The tensors that a wrapper subclass holds, by name."""
    kind: Any = type(tensor)
    names = tensor.__tensor_flatten__()[0] if is_wrapper(kind) else ()
    return {name: getattr(tensor, name) for name in names}
