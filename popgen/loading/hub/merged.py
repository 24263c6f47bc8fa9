"""Gives a decoder the signature of `decoder_model_merged.onnx`, which Optimum and transformers.js feed."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import torch
from transformers.modeling_outputs import BaseModelOutput

from popgen.errors import PopgenError
from popgen.exporting import ExportResult
from popgen.exporting.verifying.precision import Judge
from popgen.loading.hub import rope
from popgen.loading.hub.cache import CROSS, PAST, PRESENT
from popgen.loading.hub.reference import unchanged
from popgen.loading.hub.steps import ENCODED, Step
from popgen.loading.source import Source, blamed

_NAMES = {
    "decoder_input_ids": "input_ids",
    "attention_mask": "encoder_attention_mask",
    ENCODED: "encoder_hidden_states",
}
_FLAG = "use_cache_branch"


class MergedDecoder(torch.nn.Module):
    """Reads the keys and values of cross-attention where the flag is true. Else it computes and returns them."""

    def __init__(self, step: Step) -> None:
        super().__init__()
        self.model, self.training = step.model, False
        layers = [f"{index}.{part}" for index in range(len(step.windows)) for part in ("key", "value")]
        # Optimum feeds the caches by position: for each layer its own two, and then those of cross-attention.
        caches = [
            f"{kind}.{name}" for i in range(0, len(layers), 2) for kind in (PAST, CROSS) for name in layers[i : i + 2]
        ]
        self.names = [name for name in step.names if name in _NAMES] + caches
        self.outputs = ["logits", *(name.replace(PAST, PRESENT) for name in caches)]
        self._run = step._outputs  # The step itself would be a second path to the model's weights.

    def forward(self, *tensors: torch.Tensor) -> dict[str, torch.Tensor]:
        with rope.without_state(self.model):
            return self._outputs(dict(zip(self.names, tensors[:-1], strict=True)), tensors[-1])

    def _outputs(self, inputs: dict[str, torch.Tensor], flag: torch.Tensor) -> dict[str, torch.Tensor]:
        cross = {name: inputs.pop(name) for name in self.names if name.startswith(CROSS)}
        if flag:
            source = inputs[ENCODED].shape[1]
            read = {name: x.view(*x.shape[:2], source, x.shape[3]) for name, x in cross.items()}
            outputs = self._run(dict(inputs) | read) | {name: x[:, :, :0] for name, x in read.items()}
        else:
            outputs = self._run(dict(inputs))
        return {_renamed(name): outputs[name] for name in self.outputs}


def _renamed(name: str, cross: str = PRESENT) -> str:
    if name.count(".") != 2:
        return _NAMES.get(name, name)
    kind, index, part = name.split(".")
    return f"{cross}.{index}.encoder.{part}" if kind == CROSS else f"{kind}.{index}.decoder.{part}"


def merged(source: Source) -> Source:
    """`source` is that of the decoder alone."""
    decoder, axes = MergedDecoder(source.model), source.options["dynamic_axes"]
    examples = dict(zip(source.model.names, source.args, strict=True))
    args = (*map(examples.__getitem__, decoder.names), torch.tensor([True]))
    options = {
        "input_names": [*(_renamed(name, PAST) for name in decoder.names), _FLAG],
        "output_names": list(map(_renamed, decoder.outputs)),
        "dynamic_axes": {
            _renamed(name, PAST): axes[name] | ({2: "cached_source"} if name.startswith(CROSS) else {})
            for name in decoder.names
        },
    }
    return replace(source, model=decoder, args=args, options=options, reference=partial(_verify, decoder, examples))


@torch.no_grad()
def _verify(decoder: MergedDecoder, examples: dict[str, torch.Tensor], result: ExportResult, _: bool) -> float:
    """Feeds all tokens but the last, and then the last. The model reads them at once, with no cache."""
    model, tokens = decoder.model, examples["decoder_input_ids"]
    context = {name: examples[name] for name in ("attention_mask", ENCODED) if name in examples}

    def eager() -> list[torch.Tensor]:
        given: dict[str, Any] = dict(context)
        encoded = BaseModelOutput(last_hidden_state=given.pop(ENCODED))
        with unchanged(model), blamed(f"run {type(model).__name__} on example inputs"):
            return [model(decoder_input_ids=tokens, encoder_outputs=encoded, use_cache=False, **given).logits]

    empty = [examples[name][:, :, :0] for name in decoder.names[1 + len(context) :]]
    first, *caches = result(tokens[:, :-1], *context.values(), *empty, torch.tensor([False])).values()
    last = result(tokens[:, -1:], *context.values(), *caches, torch.tensor([True]))["logits"]
    error, problem = Judge(eager).compare(0, torch.cat([first, last], 1), eager()[0])
    if problem:
        raise PopgenError(
            f"The logits differ from those of {type(model).__name__} as transformers calls it: {problem}.\n"
            "Export it with --output, --decoder and --verify to find the cause."
        )
    return error
