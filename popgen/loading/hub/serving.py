"""Gives a causal language model the inputs and outputs that onnxruntime-genai feeds and reads.

That runtime pads a batch of prompts on the right, and appends later tokens behind the padding in its mask.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from transformers import DynamicCache

from popgen.errors import PopgenError
from popgen.exporting import ExportResult
from popgen.exporting.verifying.precision import Judge
from popgen.loading.hub import rope, signature
from popgen.loading.hub.cache import PAST, PRESENT, cache_tensors, take_cache
from popgen.loading.hub.reference import unchanged
from popgen.loading.hub.steps import Step
from popgen.loading.source import Source, blamed
from popgen.pytorch import private

_OPSET = 23  # The first that has RMSNormalization.
_PROMPT, _STEPS = 12, 2
# A longer prompt, which would fill a wider window, takes too long to verify.
_LONGEST_PROMPT = 1030


class NextToken(Step):
    """Returns the logits of each row's last token only.

    With `is_shared`, the model sees no padding: the target gives each row of a cache its own length, from the mask.
    Otherwise the prompt's padding moves to its left, where `generate` has it.
    """

    def __init__(self, step: Step, is_shared: bool) -> None:
        super().__init__(step.model, step.names, step.windows, step.positions)
        self.is_shared = is_shared

    def _outputs(self, inputs: dict[str, Any]) -> dict[str, torch.Tensor]:
        mask, (batch, length) = inputs.pop("attention_mask"), inputs["input_ids"].shape
        seen, total, order = self._seen(inputs), mask.shape[1], torch.arange(length)
        new = mask[:, total - length :].view(batch, length)
        tokens, fresh = mask.sum(1, keepdim=True), new.sum(1, keepdim=True)
        if self.is_shared:
            inputs |= {"position_ids": tokens - fresh + order} if self.positions else {}
            last = fresh[:, 0] - 1
        else:
            private.assert_in_graph((new == 1).all() | (tokens == fresh).all(), "only the first tokens are padded")
            inputs["input_ids"] = inputs["input_ids"].gather(1, (new * length + order).argsort(1))
            inputs |= self._placed((torch.arange(total) >= total - tokens).long(), seen, length)
            last = torch.full((batch,), -1)

        def at_last(x: torch.Tensor) -> torch.Tensor:
            return x[torch.arange(batch), last][:, None]

        cache, head = take_cache(PAST, inputs, self.windows, seen), self.model.get_output_embeddings()
        hook = head and head.register_forward_pre_hook(lambda _, given: (at_last(given[0]), *given[1:]))
        try:
            logits = self.model(**inputs, **{self.keyword: cache}, use_cache=True, return_dict=True).logits
        finally:
            if hook:
                hook.remove()
        return {"logits": logits if logits.shape[1] == 1 else at_last(logits)} | cache_tensors(PRESENT, cache)


def _narrowest_window(model: Any) -> int:
    """0 if no layer has a sliding window."""
    layers: list[Any] = DynamicCache(config=model.config).layers
    return min((layer.sliding_window for layer in layers if getattr(layer, "is_sliding", False)), default=0)


def served(source: Source) -> Source:
    """`source` is that of a causal model whose cache keeps every token."""
    step, name = source.model, type(source.model.model).__name__
    caches = source.args[2:]
    if step.names[:2] != ["input_ids", "attention_mask"] or len(caches) != 2 * len(step.windows) or not caches:
        raise PopgenError(
            f"onnxruntime-genai feeds tokens, a mask and a plain key-value cache, but {name} takes "
            f"{', '.join(one for one in step.names if not one.startswith(PAST))} and {'a' if step.windows else 'no'} "
            "such cache. Export it with --output, or to a folder without --target."
        )
    if len({cache.shape for cache in caches}) > 1:
        raise PopgenError(
            f"onnxruntime-genai gives all keys and values one shape, but those of {name} differ. "
            "Export it with --output, or to a folder without --target."
        )
    args = (source.args[0], torch.ones_like(source.args[1]), *caches)
    notes = source.notes + [
        f"rotary embeddings change after {length} tokens, but the keys in the cache are not computed again"
        for length in rope.thresholds(step.model)
    ]

    def form(is_shared: bool, notes: list[str]) -> Source:
        served_step = NextToken(step, is_shared)
        options = source.options | {"output_names": ["logits", *(one.replace(PAST, PRESENT) for one in step.names[2:])]}
        options |= {"opset_version": _OPSET}
        reference = partial(_verify, served_step, caches)
        return replace(source, model=served_step, args=args, options=options, notes=notes, reference=reference)

    def unshared(why: str) -> Source:
        return form(False, [*notes, f"the cache is copied in each step, and not shared, since {why}"])

    return replace(form(True, notes), unshared=unshared)


@torch.no_grad()
def _verify(step: NextToken, examples: Sequence[torch.Tensor], result: ExportResult, _: bool) -> float:
    """Feeds a padded batch as onnxruntime-genai does. The model reads each row alone, with no cache."""
    model, window = step.model, _narrowest_window(step.model)
    prompt = max(_PROMPT, window + 2) if window + 2 <= _LONGEST_PROMPT else _PROMPT
    prompt = min(prompt, *(length - _STEPS for length in [signature.context_length(model), *rope.thresholds(model)]))
    lengths = [prompt, prompt // 2 if step.is_shared or step.positions else prompt]
    tokens = signature.tokens(model.config.get_text_config(decoder=True), "sequence")
    rows = signature.example({"": tokens}, {"batch": 2, "sequence": prompt + _STEPS}, model.dtype)[""]

    def eager() -> list[torch.Tensor]:
        with unchanged(model), blamed(f"run {type(model).__name__} on example inputs"):
            alone = [model(row[None, : n + _STEPS]).logits[0, n - 1 :] for row, n in zip(rows, lengths, strict=True)]
        return [torch.stack(alone)]

    heads, features = examples[0].shape[1::2]
    caches = [x.new_zeros(2, heads, (prompt + _STEPS + 3) * step.is_shared, features) for x in examples]
    ends, found = torch.tensor(lengths)[:, None], []
    mask = (torch.arange(prompt) < ends).long()
    for ids in [rows[:, :prompt], *(rows.gather(1, ends + index) for index in range(_STEPS))]:
        logits, *caches = result(ids, mask, *caches).values()
        found.append(logits)
        mask = torch.nn.functional.pad(mask, (0, 1), value=1)
    error, problem = Judge(eager).compare(0, torch.cat(found, 1), eager()[0])
    if problem:
        raise PopgenError(
            f"The logits differ from those of {type(model).__name__} as transformers calls it, for a prompt of "
            f"{prompt} tokens and {_STEPS} more: {problem}.\nExport it with --output and --verify to find the cause."
        )
    return error
