"""Verifies the file of a `transformers` model against the model's own calls, not against our wrapper.

The model reads a prompt into a cache of its own, and then takes a step. The file takes the same step from that cache,
and must give the same outputs and the same new cache.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from transformers import DynamicCache

from popgen.errors import PopgenError
from popgen.exporting import ExportResult
from popgen.exporting.verifying.precision import Judge
from popgen.loading.hub import rope, signature
from popgen.loading.hub.cache import CROSS, PAST, PRESENT, cache_of, cache_tensors, self_attention
from popgen.loading.hub.signature import Input
from popgen.loading.hub.steps import ENCODED, Step, named
from popgen.loading.source import blamed

Tensors = dict[str, torch.Tensor]

# The model reads at most this many tokens of a prompt. The cache of a longer one repeats their keys and values.
_LONGEST_PROMPT = 16
# A longer cache would take more memory than the export does.
_LONGEST_CACHE = 8192


@dataclass
class Reference:
    """`inputs` are those of the model when it reads a whole sequence. Of `step`, only the settings are used."""

    model: Any
    inputs: Mapping[str, Input]
    step: Step

    def verify(self, result: ExportResult, resized: bool) -> float:
        """The largest difference. `resized` says that the file has all the dynamic sizes that `inputs` have."""
        return max(self._compare(result, sizes, padded) for sizes, padded in self._cases(resized))

    def _cases(self, resized: bool) -> Iterator[tuple[dict[str, int], bool]]:
        example, prefill, step = (signature.sizes(run) for run in range(3))
        yield example, True
        if not self.step.windows:
            yield from [(prefill, True)] * resized
        elif not resized:
            yield example, False
        else:
            yield from [(prefill, False), (step, False)]
            yield from ((step | {"past": past}, False) for past in self._far_lengths() if past > step["past"])

    def _far_lengths(self) -> list[int]:
        """Lengths of the cache at which a window has filled, or rotary embeddings scale."""
        limit = getattr(self.model.config.get_text_config(decoder=True), "max_position_embeddings", _LONGEST_CACHE)
        lengths = {window + 1 for window in self.step.windows if window and window + 1 < limit}
        lengths |= {length + length // 4 for length in rope.thresholds(self.model)}
        return sorted(length for length in lengths if length <= _LONGEST_CACHE)

    def _compare(self, result: ExportResult, sizes: dict[str, int], padded: bool) -> float:
        past = sizes["past"] if self.step.windows else 0
        whole = signature.example(self.inputs, sizes | {"sequence": past + sizes["sequence"]}, self.model.dtype)
        if self._is_causal and "attention_mask" in whole:
            whole["attention_mask"].fill_(1)[1:2, : 2 * padded] = 0  # `generate` pads on the left.
        with blamed(f"run {type(self.model).__name__} on example inputs"):
            feeds, want = self._run(whole, past, padded)
        args = tuple(feeds[name] for name in self.step.names)
        got = result(*args)
        judge = Judge(lambda: list(map(self._run(whole, past, padded)[1].__getitem__, got)), result._exported.nudge)
        largest = 0.0
        for index, name in enumerate(got):
            error, problem = judge.compare(index, got[name], want[name])
            if problem:
                result.verify(args)  # If the graph is at fault, and not the wrapper, this names the operator.
                raise PopgenError(
                    f"The output `{name}` differs from that of {type(self.model).__name__} as transformers calls it, "
                    f"for {sizes['sequence']} new tokens after {past}: {problem}.\n"
                    "Export it with --no-cache, or give the model and its inputs as `file.py:function`."
                )
            largest = max(largest, error)
        return largest

    @property
    def _is_causal(self) -> bool:
        return bool(self.step.windows) and not self.model.config.is_encoder_decoder

    @torch.no_grad()
    def _run(self, whole: Tensors, past: int, padded: bool) -> tuple[Tensors, Tensors]:
        """The inputs and the outputs of the step that follows the first `past` tokens, by the file's names."""
        with unchanged(self.model):
            if not self.step.windows:
                options = {"use_cache": False} if "use_cache" in self.step.takes else {}
                return whole, named(self.model(**whole, **options, return_dict=True))
            cache = self._prefill(whole, past, padded) if past else self._empty_cache()
            before = cache_tensors(PAST, self_attention(cache)) if past else {}
            inputs = self._tokens(whole, slice(past, None), padded)
            output = self.model(**inputs, **{self.step.keyword: cache}, use_cache=True, return_dict=True)
        own = self_attention(cache := cache_of(output))
        before = before or {name: tensor[:, :, :0] for name, tensor in cache_tensors(PAST, own).items()}
        outputs = named(output) | cache_tensors(PRESENT, own)
        if self._is_causal:
            return inputs | before, outputs
        encoded = cache_tensors(CROSS, cache.cross_attention_cache) | {ENCODED: output[ENCODED]}
        return inputs | before | encoded, outputs | encoded

    def _empty_cache(self) -> Any:
        """None lets the model make its own, whose sliding windows drop tokens that the file may keep."""
        return DynamicCache() if self._is_causal and not any(self.step.windows) else None

    def _prefill(self, whole: Tensors, length: int, padded: bool) -> Any:
        read = min(length, _LONGEST_PROMPT)
        inputs = self._tokens(whole, slice(read), padded) | {self.step.keyword: self._empty_cache()}
        cache = cache_of(self.model(**inputs, use_cache=True, return_dict=True))
        for layer in self_attention(cache).layers if length > read else ():
            repeated = torch.arange(length - read) % layer.keys.shape[2]
            layer.update(layer.keys[:, :, repeated], layer.values[:, :, repeated])
        return cache

    def _tokens(self, whole: Tensors, part: slice, padded: bool) -> Tensors:
        """The inputs for a part of the sequence. Without padding, the model counts the positions itself."""
        inputs = {name: x[:, part] if "sequence" in self.inputs[name].shape else x for name, x in whole.items()}
        if self._is_causal and (mask := whole.get("attention_mask")) is not None:
            inputs["attention_mask"] = mask[:, : part.stop]
            if padded and self.step.positions:
                inputs["position_ids"] = (mask.cumsum(1) - 1).masked_fill(mask == 0, 0)[:, part]
        return inputs


@contextmanager
def unchanged(model: torch.nn.Module) -> Iterator[None]:
    """Undo what the model stores in its attributes and buffers. The export views them, and is yet to be saved."""
    saved = [
        (module, dict(vars(module)), dict(module.named_buffers(recurse=False, remove_duplicate=False)))
        for module in model.modules()
    ]
    try:
        for module, _, buffers in saved:
            for name, buffer in buffers.items():
                setattr(module, name, buffer.clone())
        yield
    finally:
        for module, attributes, buffers in saved:
            vars(module).clear()
            vars(module).update(attributes)
            for name, buffer in buffers.items():
                setattr(module, name, buffer)
