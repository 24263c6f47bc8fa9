"""The architectures that do not pass, each with its verdict and the line of its code that the verdict must name."""

SHORTFALLS = {
    "LongformerModel": ("refused", "hidden_states.stride()"),
    "LEDModel": ("refused", "hidden_states.stride()"),
    # It returns a list with a tensor for each image, and a graph has a fixed number of outputs.
    "LlavaForConditionalGeneration": ("refused", "pins the dynamic size `batch`"),
    # Built small, these have fewer key heads than query heads without `enable_gqa`. Only the CPU's kernel allows it.
    "Nemotron3DiarizationAudioModel": ("refused", "do not broadcast"),
    "Nemotron3_5TranscribeAsrAudioModel": ("refused", "do not broadcast"),
}


def is_expected(architecture, verdict):
    kind, cause = SHORTFALLS.get(architecture, ("pass", ""))
    return verdict.kind == kind and cause in verdict.detail
