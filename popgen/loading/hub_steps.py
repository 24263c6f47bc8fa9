"""Gives a `transformers` model a signature of plain tensors, its key-value cache included."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from transformers import Cache, DynamicCache, EncoderDecoderCache
from transformers.cache_utils import DynamicLayer
from transformers.modeling_outputs import BaseModelOutput

from popgen.loading.hub_inputs import cache_keyword, parameters

PAST, CROSS, ENCODED = "past_key_values", "cross_key_values", "encoder_last_hidden_state"


def cache_tensors(prefix: str, cache: Any) -> dict[str, torch.Tensor]:
    pairs = [{"key": layer.keys, "value": layer.values} for layer in cache.layers]
    return {f"{prefix}.{index}.{name}": tensor for index, pair in enumerate(pairs) for name, tensor in pair.items()}


class _Layer(DynamicLayer):
    """Its base asks whether it is empty, which would make the graph assume that it never is."""

    def get_seq_length(self) -> int:
        return self.keys.shape[-2] if self.keys is not None else 0


def _take_cache(prefix: str, inputs: dict[str, Any]) -> DynamicCache:
    cache, index = DynamicCache(), 0
    while f"{prefix}.{index}.key" in inputs:
        cache.layers.append(_Layer())  # type: ignore[no-untyped-call]
        cache.update(inputs.pop(f"{prefix}.{index}.key"), inputs.pop(f"{prefix}.{index}.value"), index)
        index += 1
    return cache


class Step(torch.nn.Module):
    """Takes a tensor for each of `names`, and returns the model's outputs by name."""

    def __init__(self, model: Any, names: Sequence[str]) -> None:
        super().__init__()
        self.model, self.names = model, list(names)
        self.training = False
        self.cached = f"{PAST}.0.key" in names
        self.takes, self.keyword = set(parameters(model)), cache_keyword(model) or PAST

    def forward(self, *tensors: torch.Tensor) -> dict[str, torch.Tensor]:
        inputs: dict[str, Any] = dict(zip(self.names, tensors, strict=True))
        if "use_cache" in self.takes:
            inputs["use_cache"] = self.cached
        if decoder_only := ENCODED in inputs:
            inputs["encoder_outputs"] = BaseModelOutput(last_hidden_state=inputs.pop(ENCODED))
        if not self.cached:
            return _named(self.model(**inputs, return_dict=True))
        past = _take_cache(PAST, inputs)
        if not self.model.config.is_encoder_decoder:
            if "attention_mask" in inputs:
                inputs |= self._placed(inputs["attention_mask"], past.get_seq_length(), inputs["input_ids"].shape[1])
            return _named(self.model(**inputs, **{self.keyword: past}, return_dict=True)) | cache_tensors(
                "present", past
            )
        cross = _take_cache(CROSS, inputs)
        inputs[self.keyword] = EncoderDecoderCache(past, cross)
        outputs = _named(self.model(**inputs, return_dict=True)) | cache_tensors("present", past)
        if decoder_only:
            outputs.pop(ENCODED, None)
            return outputs
        return outputs | cache_tensors(CROSS, cross)

    def _placed(self, mask: torch.Tensor, past: int, length: int) -> dict[str, torch.Tensor]:
        """The mask at a size that the model can reason about, and positions that skip padding, as in `generate`."""
        if mask.shape[1] != past + length:
            raise ValueError("attention_mask must cover the past and the new tokens")
        mask = mask.view(mask.shape[0], past + length)
        positions = {"position_ids": (mask.cumsum(1) - 1).clamp(min=0)[:, past:]}
        return {"attention_mask": mask} | (positions if "position_ids" in self.takes else {})


def _named(output: Any) -> dict[str, torch.Tensor]:
    return {name: tensor for key, part in output.items() for name, tensor in _tensors(key, part)}


def _tensors(name: str, value: Any) -> Iterator[tuple[str, torch.Tensor]]:
    """A cache is no plain container, so its tensors are left out."""
    if isinstance(value, torch.Tensor):
        yield name, value
    elif isinstance(value, Mapping | list | tuple) and not isinstance(value, Cache):
        keys = value if isinstance(value, Mapping) else getattr(value, "_fields", range(len(value)))
        for key, part in zip(keys, value.values() if isinstance(value, Mapping) else value, strict=True):
            yield from _tensors(f"{name}.{key}", part)
