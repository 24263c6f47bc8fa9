"""Describes the inputs of a `transformers` model, and makes examples of them."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch

from popgen.errors import PopgenError

# Each dynamic size in the example, then in two more runs: a prompt with an empty cache, and a step of generation.
_SIZES = {
    "batch": (2, 3, 1),
    "sequence": (7, 12, 1),
    "past": (3, 0, 9),
    "total": (10, 12, 10),
    "source": (11, 6, 17),
    "samples": (16000, 12345, 8000),
    "frames": (200, 317, 120),
}


class Input(NamedTuple):
    """`kind` is float, mask, or the number of different integers. Names in `shape` are dynamic sizes."""

    kind: str | int
    shape: tuple[int | str, ...]


def parameters(model: torch.nn.Module) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(model.forward).parameters


def cache_keyword(model: torch.nn.Module) -> str | None:
    """Releases of `transformers` differ in what they call the cache."""
    return next((name for name in ("cache", "past_key_values") if name in parameters(model)), None)


def tokens(config: Any, length: str) -> Input:
    return Input(getattr(config, "vocab_size", 256), ("batch", length))


def context_length(model: Any) -> int:
    """A model that states no limit gets one that is long enough for most uses."""
    length: int | None = getattr(model.config.get_text_config(decoder=True), "max_position_embeddings", None)
    return length if length and length > 0 else 8192


def main_inputs(model: Any, length: str, mask_length: str) -> dict[str, Input]:
    """What the model, or its encoder, reads."""
    taken, config, main = parameters(model), model.config, model.main_input_name
    wanted = {main} if isinstance(main, str) else set(main)
    if {"input_ids", "pixel_values"} <= set(taken) and hasattr(config, "vision_config") and not model.can_generate():
        wanted |= {"input_ids", "pixel_values"}
    inputs: dict[str, Input] = {}
    if "input_ids" in wanted:
        text = config.get_text_config()
        inputs["input_ids"] = tokens(text, length)
        inputs["attention_mask"] = Input("mask", ("batch", mask_length))
        if getattr(text, "type_vocab_size", 0) > 1:
            inputs["token_type_ids"] = Input(2, ("batch", length))
    if "pixel_values" in wanted:
        inputs["pixel_values"] = _image(getattr(config, "vision_config", None) or getattr(config, "encoder", config))
    if "input_values" in wanted:
        inputs |= _waves(config)
    if "input_features" in wanted:
        inputs["input_features"] = _features(config)
    if unknown := wanted - set(inputs):
        raise PopgenError(
            f"{type(model).__name__} reads `{min(unknown)}`, of which popgen cannot make an example: "
            "give the model and its inputs as `file.py:function`"
        )
    return {name: one for name, one in inputs.items() if name in taken}


def _image(config: Any) -> Input:
    size = getattr(config, "image_size", None) or 224
    sides = (size, size) if isinstance(size, int) else tuple(size)
    frames = (config.num_frames,) if hasattr(config, "num_frames") else ()
    return Input("float", ("batch", *frames, getattr(config, "num_channels", 3), *sides))


def _waves(config: Any) -> dict[str, Input]:
    if hasattr(config, "num_mel_bins"):  # The model reads a spectrogram under this name.
        return {"input_values": Input("float", ("batch", config.max_length, config.num_mel_bins))}
    inputs = {"input_values": Input("float", ("batch", "samples"))}
    if getattr(config, "feat_extract_norm", "") == "layer":  # The others were trained without a mask.
        inputs["attention_mask"] = Input("mask", ("batch", "samples"))
    return inputs


def _features(config: Any) -> Input:
    if hasattr(config, "num_mel_bins") and hasattr(config, "max_source_positions"):
        return Input("float", ("batch", config.num_mel_bins, 2 * config.max_source_positions))
    for name in ("input_feat_per_channel", "feature_projection_input_dim"):
        if hasattr(config, name):
            return Input("float", ("batch", "frames", getattr(config, name)))
    raise PopgenError("the model's config does not give the shape of `input_features`: use `file.py:function`")


def sizes(run: int) -> dict[str, int]:
    return {name: values[run] for name, values in _SIZES.items()}


def example(inputs: Mapping[str, Input], sizes: Mapping[str, int], dtype: torch.dtype) -> dict[str, torch.Tensor]:
    """Random tensors. In a mask, the second row ends in padding."""
    random = torch.Generator().manual_seed(0)
    made = {}
    for name, (kind, axes) in inputs.items():
        shape = [sizes[size] if isinstance(size, str) else size for size in axes]
        if isinstance(kind, int):
            made[name] = torch.randint(kind, shape, generator=random)
        elif kind == "float":
            made[name] = torch.randn(shape, generator=random).to(dtype)
        else:
            made[name] = torch.ones(shape, dtype=torch.int64)
            made[name][1:2, shape[1] - shape[1] // 4 :] = 0
    return made
