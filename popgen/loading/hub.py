"""Loads a `transformers` model by its name on the hub, or from a folder."""

from __future__ import annotations

import os
from typing import Any

import torch
import transformers
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from popgen.errors import PopgenError
from popgen.loading import hub_inputs
from popgen.loading.hub_inputs import Input
from popgen.loading.hub_steps import CROSS, ENCODED, PAST, Step, cache_tensors
from popgen.loading.source import Source, blamed


def load(
    name: str, architecture: str = "", dtype: str = "auto", no_cache: bool = False, decoder: bool = False
) -> Source:
    if name.startswith((".", os.sep)) and not os.path.exists(name):  # No name on the hub starts so.
        raise PopgenError(f"there is no folder {name}")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with blamed(f"load hf:{name}"):
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        stored = next((one for one in config.architectures or () if hasattr(transformers, one)), "AutoModel")
        if not hasattr(kind := getattr(transformers, architecture or stored, None), "from_pretrained"):
            raise PopgenError(f"transformers has no architecture `{architecture}`")
        assert kind
        model, report = kind.from_pretrained(name, dtype=dtype, output_loading_info=True, trust_remote_code=False)
    with blamed(f"run {type(model).__name__} on example inputs"), torch.no_grad():
        source = describe(model.eval(), not no_cache, decoder)
    if missing := sorted(report["missing_keys"]):
        others = f" and {len(missing) - 1} more" if missing[1:] else ""
        source.notes.append(f"weights that the checkpoint lacks are random: {missing[0]}{others}")
    return source


def describe(model: Any, cache: bool = True, decoder: bool = False) -> Source:
    """With `cache`, a model that generates takes and returns its keys and values. `decoder` leaves out the encoder."""
    config, notes = model.config, []
    if decoder and not config.is_encoder_decoder:
        raise PopgenError(f"{type(model).__name__} has no encoder to leave out")
    if config.is_encoder_decoder and "decoder_input_ids" in hub_inputs.parameters(model):
        inputs = hub_inputs.main_inputs(model, "source", "source")
        inputs["decoder_input_ids"] = hub_inputs.tokens(config.get_text_config(decoder=True), "sequence")
    else:
        inputs = hub_inputs.main_inputs(model, "sequence", "sequence")
    if cache and model.can_generate():
        if cached := _with_cache(model, inputs, decoder):
            inputs = cached
        else:
            notes.append("the model's state is not a plain key-value cache, so each run reads the whole sequence")
    if decoder and ENCODED not in inputs:
        raise PopgenError("the decoder can be exported alone only with a key-value cache")
    step = Step(model, list(inputs))
    args, *others = (hub_inputs.example(inputs, run, model.dtype) for run in range(3))
    axes = {name: {i: n for i, n in enumerate(one.shape) if isinstance(n, str)} for name, one in inputs.items()}
    options = {"input_names": list(inputs), "output_names": list(step(*args)), "dynamic_axes": axes}
    return Source(step, args, options, others if step.cached else others[:1], notes, "model.")


def _with_cache(model: Any, inputs: dict[str, Input], decoder: bool) -> dict[str, Input] | None:
    """The shapes of a cache differ between architectures, so they are read from a run."""
    if not hub_inputs.cache_keyword(model):
        return None
    output = model(**dict(zip(inputs, hub_inputs.example(inputs, 0, model.dtype), strict=True)), use_cache=True)
    cache: Any = next((one for one in output.values() if isinstance(one, transformers.Cache)), None)
    own = getattr(cache, "self_attention_cache", cache)
    layers = getattr(own, "layers", None)
    if not layers or any(type(one) not in (DynamicLayer, DynamicSlidingWindowLayer) for one in layers):
        return None

    def described(prefix: str, part: Any, length: str) -> dict[str, Input]:
        found = cache_tensors(prefix, part).items()
        return {name: Input("float", ("batch", x.shape[1], length, x.shape[3])) for name, x in found}

    if "decoder_input_ids" not in inputs:
        return hub_inputs.main_inputs(model, "sequence", "total") | described(PAST, own, "past")
    if not decoder:
        return inputs | described(PAST, own, "past")
    kept: dict[str, Input] = {name: inputs[name] for name in ("decoder_input_ids", "attention_mask") if name in inputs}
    kept[ENCODED] = Input("float", ("batch", "source", output[ENCODED].shape[-1]))
    return kept | described(PAST, own, "past") | described(CROSS, cache.cross_attention_cache, "source")
