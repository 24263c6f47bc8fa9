"""The architectures that do not pass, each with its verdict and the line of its code that the verdict must name."""

SHORTFALLS = {
    "CanineModel": ("refused", "for chunk_start in range"),
    "FunnelModel": ("refused", "list(range(seq_len))"),
    "LongformerModel": ("refused", "hidden_states.stride()"),
    "LEDModel": ("refused", "hidden_states.stride()"),
    "FSMTModel": ("refused", "if not padding_mask.any()"),
    "SwitchTransformersModel": ("refused", "for expert_idx in expert_hit"),
    "NllbMoeModel": ("refused", "for expert_idx in expert_hit"),
    "RwkvForCausalLM": ("refused", "in range(seq_length)"),
    "RecurrentGemmaForCausalLM": ("refused", "in range(hidden_states.shape[1])"),
    "MiniMaxForCausalLM": ("refused", "in range(num_blocks)"),
    "Qwen3NextForCausalLM": ("refused", "in range(num_chunks)"),
    "LlavaForConditionalGeneration": ("refused", "list(image_features)"),
    "PLBartModel": ("guarded", "in shift_tokens_right"),
    "FocalNetModel": ("guarded", "in FocalNetPatchEmbeddings.maybe_pad"),
    "MobileNetV1Model": ("guarded", "in apply_tf_padding"),
    "Swinv2Model": ("guarded", "in Swinv2PatchEmbeddings.maybe_pad"),
    "MobileViTModel": ("guarded", "in MobileViTLayer.unfolding"),
    "SEWModel": ("guarded", "in SEWEncoder.forward"),
    "SEWDModel": ("guarded", "in SEWDEncoder.forward"),
    "EncodecModel": ("guarded", "in EncodecModel.decode"),
    "MimiModel": ("guarded", "in MimiDecoderModel.forward"),
}


def is_expected(architecture, verdict):
    kind, cause = SHORTFALLS.get(architecture, ("pass", ""))
    return verdict.kind == kind and cause in verdict.detail
