"""Exports small `transformers` architectures with dynamic sizes, and verifies each.

All of them take some minutes: python -m tests.export.architectures [NAME…]
"""

import sys
import warnings

import torch
import transformers

import popgen

TEXT = """albert bert big_bird biogpt bloom camembert canine codegen cohere convbert ctrl data2vec-text deberta
deberta-v2 distilbert electra ernie esm exaone4 falcon falcon_mamba flaubert fnet funnel gemma gemma2 gemma3_text
glm4 gpt2 gpt_bigcode gpt_neo gpt_neox gpt_oss gptj granite granitemoe jamba layoutlm lfm2 llama longformer mamba
mamba2 megatron-bert mistral mixtral mobilebert modernbert mpnet mpt nystromformer olmo2 olmoe opt persimmon phi
phi3 qwen2 qwen2_moe qwen3 qwen3_moe rembert roberta roformer smollm3 squeezebert stablelm starcoder2 xglm xlm
xlnet"""
PAIRED = "bart blenderbot m2m_100 marian mbart mt5 pegasus t5 umt5 longt5"
VISION = """beit bit convnext convnextv2 cvt deit dinov2 dpt focalnet glpn levit mobilenet_v1 mobilenet_v2 mobilevit
poolformer pvt_v2 regnet resnet segformer swin swinv2 vit yolos detr"""
SPEECH = "data2vec-audio hubert sew unispeech wav2vec2 wav2vec2-conformer wavlm"
KINDS = {name: kind for kind in (TEXT, PAIRED, VISION, SPEECH) for name in kind.split()}

SMALL = {
    32: "hidden_size d_model n_embd dim embedding_size emb_dim word_embed_proj_dim input_embedding_size",
    48: "intermediate_size ffn_dim d_ff d_inner dff hidden_dim encoder_ffn_dim decoder_ffn_dim moe_intermediate_size "
    "shared_expert_intermediate_size",
    2: "num_hidden_layers num_layers n_layer n_layers encoder_layers decoder_layers num_decoder_layers "
    "num_key_value_heads num_experts_per_tok attn_layer_period",
    4: "num_attention_heads n_head n_heads num_heads encoder_attention_heads decoder_attention_heads num_experts "
    "num_local_experts rotary_dim num_conv_pos_embedding_groups",
    8: "head_dim d_kv d_head sliding_window attention_window state_size chunk_size",
    99: "vocab_size",
    1: "pad_token_id attn_layer_offset",
}
OWN = {
    "big_bird": {"attention_type": "original_full"},
    "gpt_neo": {"attention_types": [[["global", "local"], 1]], "window_size": 8},
    "mamba2": {"num_heads": 8, "n_groups": 2},
    "jamba": {"use_mamba_kernels": False},
    "esm": {"vocab_size": 99, "pad_token_id": 1, "mask_token_id": 2},
    "mobilebert": {"intra_bottleneck_size": 16},
    "funnel": {"block_sizes": [1, 1], "architectures": ["FunnelModel"]},
    "dpt": {"backbone_out_indices": [0, 1]},
    "detr": {"backbone_config": transformers.ResNetConfig(hidden_sizes=[8, 8], depths=[1, 1], embedding_size=8)},
}


def small_model(name):
    default = transformers.AutoConfig.for_model(name).to_dict()
    sizes = {key: size for size, keys in SMALL.items() for key in keys.split() if type(default.get(key)) is int}
    sizes |= {"depths": [1 + (name in ("swin", "swinv2"))] * len(default["depths"])} if "depths" in default else {}
    sizes |= {"conv_dim": [8] * len(default["conv_dim"])} if "conv_dim" in default else {}
    sizes |= {"num_key_value_heads": 2} if "num_key_value_heads" in default else {}
    if "depths" in default:
        sizes.pop("hidden_size", None)
        sizes.pop("num_layers", None)
    config = transformers.AutoConfig.for_model(name, **sizes | OWN.get(name, {}))
    config.use_cache = False
    return transformers.AutoModel.from_config(config).eval()


def inputs(name, model):
    """The example arguments, and their dynamic sizes."""
    if KINDS[name] is VISION:
        side = getattr(model.config, "image_size", 64)
        size = (side, side) if isinstance(side, int) else tuple(side)
        fixed = hasattr(model.config, "patch_size") and name not in (
            "convnext",
            "convnextv2",
            "dinov2",
            "swin",
            "swinv2",
        )
        axes = {0: "batch"} if fixed else {0: "batch", 2: "height", 3: "width"}
        return {"pixel_values": torch.randn(2, 3, *size)}, {"pixel_values": axes}
    if KINDS[name] is SPEECH:
        return {"input_values": torch.randn(2, 2400)}, {"input_values": {0: "batch", 1: "samples"}}
    mask = (torch.arange(13) < torch.tensor([[9], [13]])).long()
    kwargs = {"input_ids": torch.randint(3, 99, (2, 13)), "attention_mask": mask}
    shapes = {key: {0: "batch", 1: "sequence"} for key in kwargs}
    if KINDS[name] is PAIRED:
        kwargs["decoder_input_ids"], shapes["decoder_input_ids"] = (
            torch.randint(3, 99, (2, 5)),
            {0: "batch", 1: "target"},
        )
    return kwargs, shapes


def exported(name):
    torch.manual_seed(0)
    model = small_model(name)
    kwargs, shapes = inputs(name, model)
    return popgen.export(model, kwargs=kwargs, dynamic_shapes=shapes, verify=True)


def main(names):
    transformers.logging.set_verbosity_error()
    warnings.simplefilter("ignore")
    passed = 0
    for name in names:
        try:
            print(f"pass {name}", *(one.condition[:60] for one in exported(name).assumptions[:4]), sep="; ")
            passed += 1
        except Exception as error:
            print(f"FAIL {name}: {type(error).__name__}: {error}")
    print(f"{passed} of {len(names)} pass")
    return int(passed < len(names))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or list(KINDS)))
