"""Turns the key-value cache of a `transformers` model into named tensors, and back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from transformers import Cache, DynamicCache
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

PAST, PRESENT, CROSS = "past_key_values", "present", "cross_key_values"


def cache_of(output: Any) -> Any:
    return next((one for one in output.values() if isinstance(one, Cache)), None)


def self_attention(cache: Any) -> Any:
    return getattr(cache, "self_attention_cache", cache)


def is_plain(cache: Any) -> bool:
    """Whether each layer holds keys and values, and no other state."""
    kinds = {type(layer) for layer in cache.layers} if type(cache) is DynamicCache else set()
    return bool(kinds) and kinds <= {DynamicLayer, DynamicSlidingWindowLayer}


def cache_tensors(prefix: str, cache: Any) -> dict[str, torch.Tensor]:
    pairs = [{"key": layer.keys, "value": layer.values} for layer in cache.layers]
    return {f"{prefix}.{index}.{name}": tensor for index, pair in enumerate(pairs) for name, tensor in pair.items()}


def take_cache(prefix: str, inputs: dict[str, Any], windows: Sequence[int | None], seen: int = 0) -> DynamicCache:
    """Move a layer out of `inputs` for each of `windows`. `seen` counts the tokens of all earlier steps."""
    cache = DynamicCache()
    for index, window in enumerate(windows):
        keys, values = inputs.pop(f"{prefix}.{index}.key"), inputs.pop(f"{prefix}.{index}.value")
        cache.layers.append(_Layer(keys, values) if window is None else _WindowLayer(keys, values, window, seen))
    return cache


class _Layer(DynamicLayer):
    """Its base asks whether it is empty, which would make the graph assume that it never is."""

    keys: torch.Tensor
    values: torch.Tensor

    def __init__(self, keys: torch.Tensor, values: torch.Tensor) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.keys, self.values, self.is_initialized = keys, values, True
        self.dtype, self.device = keys.dtype, keys.device

    def get_seq_length(self) -> int:
        return self.keys.shape[-2]


class _WindowLayer(_Layer):
    """Keeps the last `window - 1` tokens, which is all that the next token can attend to besides itself."""

    is_sliding = True

    def __init__(self, keys: torch.Tensor, values: torch.Tensor, window: int, seen: int) -> None:
        if keys.shape[-2] != torch.sym_min(seen, window - 1):
            raise ValueError(f"the cache of a sliding-window layer must hold the last {window - 1} tokens")
        super().__init__(keys, values)
        self.sliding_window, self.cumulative_length = window, seen

    def get_seq_length(self) -> int:
        return self.cumulative_length

    def get_mask_sizes(self, query: int | torch.Tensor) -> tuple[int, int]:
        """How many keys attention reads, and the position of the first. Older releases pass the queries' positions."""
        kept = self.keys.shape[-2]
        return kept + (query.shape[0] if isinstance(query, torch.Tensor) else query), self.cumulative_length - kept

    def update(
        self, key_states: torch.Tensor, value_states: torch.Tensor, *args: Any, **kwargs: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        keys, values = super().update(key_states, value_states, *args, **kwargs)
        self.cumulative_length = self.cumulative_length + key_states.shape[-2]
        self.keys, self.values = keys[:, :, 1 - self.sliding_window :], values[:, :, 1 - self.sliding_window :]
        return keys, values
