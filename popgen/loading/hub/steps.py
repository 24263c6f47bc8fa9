"""Gives a `transformers` model a signature of plain tensors, its key-value cache included."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from transformers import Cache, DynamicCache, EncoderDecoderCache
from transformers.modeling_outputs import BaseModelOutput

from popgen.loading.hub import rope
from popgen.loading.hub.cache import CROSS, PAST, PRESENT, cache_tensors, take_cache
from popgen.loading.hub.signature import cache_keyword, parameters

ENCODED = "encoder_last_hidden_state"


class Step(torch.nn.Module):
    """Takes a tensor for each of `names`, and returns the model's outputs by name.

    `windows` has an entry for each layer of the cache: its sliding window, or None if it keeps every token. With
    `positions`, the model is given `position_ids`.
    """

    def __init__(
        self, model: Any, names: Sequence[str], windows: Sequence[int | None] = (), positions: bool = False
    ) -> None:
        super().__init__()
        self.model, self.names, self.windows, self.positions = model, list(names), list(windows), positions
        self.training = False
        self.takes, self.keyword = set(parameters(model)), cache_keyword(model) or PAST

    def forward(self, *tensors: torch.Tensor) -> dict[str, torch.Tensor]:
        with rope.without_state(self.model):
            return self._outputs(dict(zip(self.names, tensors, strict=True)))

    def _outputs(self, inputs: dict[str, Any]) -> dict[str, torch.Tensor]:
        if "use_cache" in self.takes:
            inputs["use_cache"] = bool(self.windows)
        if decoder_only := ENCODED in inputs:
            inputs["encoder_outputs"] = BaseModelOutput(last_hidden_state=inputs.pop(ENCODED))
        if not self.windows:
            return named(self.model(**inputs, return_dict=True))
        seen = self._seen(inputs)
        past = take_cache(PAST, inputs, self.windows, seen)
        if not self.model.config.is_encoder_decoder:
            if "attention_mask" in inputs:
                inputs |= self._placed(inputs["attention_mask"], seen, inputs["input_ids"].shape[1])
            inputs[self.keyword] = past
            return named(self.model(**inputs, return_dict=True)) | cache_tensors(PRESENT, past)
        cross = take_cache(CROSS, inputs, [None for name in inputs if name.startswith(CROSS) and name.endswith("key")])
        # The constructor would ask whether `cross` is empty, and the graph would then hold both answers.
        cache = inputs[self.keyword] = EncoderDecoderCache(past, DynamicCache())
        cache.cross_attention_cache, cache.is_updated = cross, dict.fromkeys(range(len(cross.layers)), True)
        is_given = bool(cross.layers)
        outputs = named(self.model(**inputs, return_dict=True)) | cache_tensors(PRESENT, past)
        if decoder_only:
            outputs.pop(ENCODED, None)
        return outputs if is_given else outputs | cache_tensors(CROSS, cross)

    def _seen(self, inputs: dict[str, torch.Tensor]) -> int:
        """The number of earlier tokens. If every layer drops some, only the mask tells."""
        if None in self.windows:
            return inputs[f"{PAST}.{self.windows.index(None)}.key"].shape[-2]
        return inputs["attention_mask"].shape[1] - inputs["input_ids"].shape[1]

    def _placed(self, mask: torch.Tensor, past: int, length: int) -> dict[str, torch.Tensor]:
        """The mask at a size that the model can reason about, and positions that skip padding, as in `generate`."""
        if mask.shape[1] != past + length:
            raise ValueError("attention_mask must cover the past and the new tokens")
        mask = mask.view(mask.shape[0], past + length)
        positions = (mask.cumsum(1) - 1).clamp(min=0)[:, past:].view(mask.shape[0], length)
        placed = {"position_ids": positions} if self.positions else {}
        if any(self.windows):
            # transformers branches on whether the mask is longer than a layer's keys, which changes as a window
            # fills. With a column that nothing attends to, it always is.
            mask = torch.nn.functional.pad(mask, (0, 1))
        return placed | {"attention_mask": mask}


def named(output: Any) -> dict[str, torch.Tensor]:
    return {name: tensor for key, part in output.items() for name, tensor in _tensors(key, part)}


def _tensors(name: str, value: Any) -> Iterator[tuple[str, torch.Tensor]]:
    """A cache is no plain container, so its tensors are left out."""
    if isinstance(value, torch.Tensor):
        yield name, value
    elif isinstance(value, Mapping | list | tuple) and not isinstance(value, Cache):
        keys = value if isinstance(value, Mapping) else getattr(value, "_fields", range(len(value)))
        for key, part in zip(keys, value.values() if isinstance(value, Mapping) else value, strict=True):
            yield from _tensors(f"{name}.{key}", part)
