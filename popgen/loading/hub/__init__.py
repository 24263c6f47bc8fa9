"""Works out the inputs and outputs with which a `transformers` model is exported."""

from __future__ import annotations

from typing import Any

import torch

from popgen.errors import PopgenError
from popgen.loading.hub import checkpoint, merged, rope, serving, signature
from popgen.loading.hub.cache import CROSS, PAST, cache_of, cache_tensors, is_plain, self_attention
from popgen.loading.hub.folder import SERVED, Folder
from popgen.loading.hub.reference import Reference
from popgen.loading.hub.signature import Input
from popgen.loading.hub.steps import ENCODED, Step
from popgen.loading.source import Source, blamed


def load(
    name: str,
    architecture: str = "",
    dtype: str = "auto",
    no_cache: bool = False,
    decoder: bool = False,
    revision: str = "",
    subfolder: str = "",
) -> Source:
    model, notes = checkpoint.load(name, architecture, dtype, revision, subfolder)
    with blamed(f"run {type(model).__name__} on example inputs"), torch.no_grad():
        source = describe(model, not no_cache, decoder)
    source.notes += notes
    return source


def load_for_folder(
    name: str,
    serves: bool,
    architecture: str = "",
    dtype: str = "float32",
    no_cache: bool = False,
    decoder: bool = False,
    revision: str = "",
    subfolder: str = "",
) -> tuple[dict[str, Source], Folder]:
    """The default is float32, since the runtimes that load a folder have few 16-bit kernels on a CPU."""
    if decoder:
        raise PopgenError("a folder holds the whole model, so --decoder needs --output")
    model, notes = checkpoint.load(name, architecture, dtype, revision, subfolder)
    folder, generates = Folder.of(model, name, revision, subfolder), model.can_generate()
    with blamed(f"run {type(model).__name__} on example inputs"), torch.no_grad():
        if generates and model.config.is_encoder_decoder:
            decoder_source = merged.merged(describe(model, not no_cache, decoder=True, slides=False))
            parts = {"onnx/encoder_model.onnx": describe(model.get_encoder(), cache=False)}
            parts["onnx/decoder_model_merged.onnx"] = decoder_source
        elif generates and serves:
            parts = {SERVED: serving.served(describe(model, not no_cache, slides=False))}
        else:
            parts = {"onnx/model.onnx": describe(model, not no_cache, slides=False)}
    for source in parts.values():
        for axes in source.options["dynamic_axes"].values():
            axes[0] = "batch_size"  # transformers.js sizes an empty cache by this name.
    folder.notes[:0] = notes
    return parts, folder


def describe(model: Any, cache: bool = True, decoder: bool = False, slides: bool = True) -> Source:
    """With `cache`, a model that generates takes and returns its keys and values. `decoder` leaves out the encoder.

    Without `slides`, a layer with a sliding window keeps all its tokens too.
    """
    config, notes = model.config, []
    if decoder and not config.is_encoder_decoder:
        raise PopgenError(f"{type(model).__name__} has no encoder to leave out")
    if config.is_encoder_decoder and "decoder_input_ids" in signature.parameters(model):
        whole = signature.main_inputs(model, "source", "source")
        whole["decoder_input_ids"] = signature.tokens(config.get_text_config(decoder=True), "sequence")
    else:
        whole = signature.main_inputs(model, "sequence", "sequence")
    inputs, step, sizes = whole, Step(model, list(whole)), signature.sizes(0)
    if cache and model.can_generate():
        with rope.without_state(model):
            cached = _with_cache(model, whole, decoder, slides)
        if cached:
            inputs, step = cached
            notes += _cache_notes(step)
        else:
            notes.append("the model's state is not a plain key-value cache, so each run reads the whole sequence")
    if decoder and ENCODED not in inputs:
        raise PopgenError("the decoder can be exported alone only with a key-value cache")
    sizes |= {_length(window): min(sizes["past"], window - 1) for window in step.windows if window}
    args = tuple(signature.example(inputs, sizes, model.dtype).values())
    axes = {name: {i: n for i, n in enumerate(one.shape) if isinstance(n, str)} for name, one in inputs.items()}
    options = {"input_names": list(inputs), "output_names": list(step(*args)), "dynamic_axes": axes}
    return Source(step, args, options, notes, "model.", reference=Reference(model, whole, step).verify)


def _with_cache(
    model: Any, whole: dict[str, Input], decoder: bool, slides: bool
) -> tuple[dict[str, Input], Step] | None:
    """The shapes of a cache differ between architectures, so they are read from a run."""
    if not signature.cache_keyword(model):
        return None
    example = signature.example(whole, signature.sizes(0), model.dtype)
    output = model(**example, use_cache=True, return_dict=True)
    cache = cache_of(output)
    if not is_plain(own := self_attention(cache)):
        return None
    is_causal = "decoder_input_ids" not in whole
    has_mask = is_causal and "attention_mask" in whole
    windows = [layer.sliding_window if layer.is_sliding and layer.sliding_window > 1 else None for layer in own.layers]
    if not slides or (not has_mask and None not in windows):  # Nothing else would tell how many tokens came before.
        windows = [None] * len(windows)
    past = _described(PAST, own, list(map(_length, windows)))
    if is_causal:
        inputs = signature.main_inputs(model, "sequence", "total") | past
    elif not decoder:
        inputs = whole | past
    else:
        inputs = {name: whole[name] for name in ("decoder_input_ids", "attention_mask") if name in whole}
        inputs[ENCODED] = Input("float", ("batch", "source", output[ENCODED].shape[-1]))
        cross = cache.cross_attention_cache
        inputs |= past | _described(CROSS, cross, ["source"] * len(cross.layers))
    return inputs, Step(model, list(inputs), windows, has_mask and _counts_from_zero(model, example))


def _described(prefix: str, cache: Any, lengths: list[str]) -> dict[str, Input]:
    tensors = enumerate(cache_tensors(prefix, cache).items())
    return {
        name: Input("float", ("batch", x.shape[1], lengths[index // 2], x.shape[3])) for index, (name, x) in tensors
    }


def _length(window: int | None) -> str:
    """The name of the size of a layer's cache."""
    return "past" if window is None else f"last_{window - 1}"


def _counts_from_zero(model: Any, example: dict[str, torch.Tensor]) -> bool:
    """Whether the model takes `position_ids`, and makes 0, 1, 2... of them itself. RoBERTa, for one, starts at 2."""
    if "position_ids" not in signature.parameters(model):
        return False
    first = {name: tensor[:1] for name, tensor in example.items()}  # This row has no padding.
    positions = torch.arange(first["input_ids"].shape[1])[None]
    own, given = (model(**first, position_ids=ids, return_dict=True)[0] for ids in (None, positions))
    return torch.allclose(own, given, atol=1e-6, equal_nan=True)


def _cache_notes(step: Step) -> list[str]:
    notes = [
        f"a layer with a sliding window of {window} takes and returns the last {window - 1} tokens of its cache"
        for window in sorted(set(filter(None, step.windows)))
    ]
    if "position_ids" in step.takes and not step.positions and not step.model.config.is_encoder_decoder:
        notes.append("the model counts positions in its own way, so padding in the cache may shift them")
    return notes
