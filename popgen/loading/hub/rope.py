"""Exports the rotary embeddings whose frequencies depend on the sequence's length: `dynamic` and `longrope`.

`transformers` keeps the frequencies for the longest sequence so far in a buffer. A graph has no memory, so it computes
them in each run, as a model that has just been loaded does.
"""

from __future__ import annotations

import copy
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from transformers import modeling_rope_utils


def thresholds(model: torch.nn.Module) -> set[int]:
    """The lengths past which the frequencies change."""
    return {_threshold(module, layer_type) for module in _embeddings(model) for layer_type in _scalings(module)}


@contextmanager
def without_state(model: torch.nn.Module) -> Iterator[None]:
    """Inside, each call of an embedding computes its frequencies, and stores nothing."""
    embeddings = _embeddings(model)
    for module in embeddings:
        module.forward = partial(_embed, module)
    try:
        yield
    finally:
        for module in embeddings:
            del module.forward


def _embeddings(model: torch.nn.Module) -> list[Any]:
    """The modules that scale by means of the decorator `dynamic_rope_update`. Others are traced as they are."""

    def is_update(function: Any) -> bool:
        return getattr(function, "__globals__", None) is vars(modeling_rope_utils)

    scaled = (module for module in model.modules() if _scalings(module))
    return [module for module in scaled if is_update(inspect.unwrap(type(module).forward, stop=is_update))]


def _scalings(module: Any) -> dict[str | None, str]:
    """The kind of scaling for each type of layer that has one, or under None for all layers."""
    kinds = getattr(module, "rope_type", None)
    pairs = kinds.items() if isinstance(kinds, dict) else [(None, kinds)]
    return {layer_type: kind for layer_type, kind in pairs if kind in ("dynamic", "longrope")}


def _threshold(module: Any, layer_type: str | None) -> int:
    length: int = module.original_max_seq_len
    if _scalings(module)[layer_type] == "longrope":
        settings = getattr(module.config, "rope_parameters", None) or vars(module.config)
        length = settings.get(layer_type, settings).get("original_max_position_embeddings", length)
    return length


def _embed(module: Any, x: torch.Tensor, position_ids: torch.Tensor, layer_type: str | None = None) -> Any:
    chosen = {} if layer_type is None else {"layer_type": layer_type}
    if kind := _scalings(module).get(layer_type):
        name = "inv_freq" if layer_type is None else f"{layer_type}_inv_freq"
        length, threshold = position_ids.max() + 1, _threshold(module, layer_type)
        compute = modeling_rope_utils.ROPE_INIT_FUNCTIONS[kind]
        scaled, _ = compute(module.config, x.device, seq_len=length if kind == "dynamic" else threshold + 1, **chosen)
        frequencies = torch.where(length > threshold, scaled, getattr(module, name))
        # The decorator leaves the frequencies of the kind "default" alone.
        module = copy.copy(module)
        vars(module).update({name: frequencies, "rope_type": {layer_type: "default"} if chosen else "default"})
    return type(module).forward(module, x, position_ids, **chosen)
