"""Reads what PyTorch attaches to modules, tensors and optimizers, for which it has no public accessor."""

from __future__ import annotations

from typing import Any

import torch


def has_gradient_hooks(tensor: torch.Tensor) -> bool:
    return bool(tensor._backward_hooks)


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
