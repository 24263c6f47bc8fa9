"""Builds a `transformers` architecture small, with weights that make any mistake show in its outputs."""

import torch
import transformers
from transformers.pytorch_utils import Conv1D

VOCABULARY = 99

_KEYS = {
    32: "hidden_size d_model n_embd dim embedding_size emb_dim word_embed_proj_dim input_embedding_size lru_width "
    "attention_hidden_size encoder_hidden_size output_hidden_size pooler_hidden_size",
    48: "intermediate_size ffn_dim d_ff d_inner dff hidden_dim encoder_ffn_dim decoder_ffn_dim moe_intermediate_size "
    "shared_expert_intermediate_size shared_intermediate_size intermediate_size_mlp mlp_dim",
    2: "num_hidden_layers num_layers n_layer n_layers encoder_layers decoder_layers num_decoder_layers "
    "num_encoder_layers num_experts_per_tok attn_layer_period n_group linear_num_key_heads moe_k",
    4: "num_attention_heads n_head n_heads num_heads encoder_attention_heads decoder_attention_heads num_experts "
    "num_local_experts n_routed_experts moe_num_experts rotary_dim num_conv_pos_embedding_groups "
    "linear_num_value_heads num_encoder_attention_heads num_decoder_attention_heads",
    8: "head_dim d_kv d_head sliding_window attention_window state_size chunk_size qk_rope_head_dim qk_nope_head_dim "
    "v_head_dim linear_key_head_dim linear_value_head_dim mamba_d_state mamba_chunk_size attention_chunk_size "
    "kv_channels num_queries",
    16: "kv_lora_rank q_lora_rank projection_dim num_conv_pos_embeddings",
    VOCABULARY: "vocab_size",
    1: "pad_token_id bos_token_id decoder_start_token_id attn_layer_offset first_k_dense_replace topk_group",
}
SMALL = {key: size for size, keys in _KEYS.items() for key in keys.split()} | {"eos_token_id": 2}


def small_settings(config):
    """The settings that shrink a default configuration, and the ones nested in it."""
    default = config.to_dict()
    settings = {key: size for key, size in SMALL.items() if type(default.get(key)) is int}
    if "num_key_value_heads" in default:
        settings["num_key_value_heads"] = 2
    if "depths" in default:
        # Such a model derives these two from its stages.
        settings = {key: size for key, size in settings.items() if key not in ("hidden_size", "num_layers")}
    for key, size in {"depths": 1, "conv_dim": 8, "hidden_sizes": 16}.items():
        if isinstance(default.get(key), list | tuple):
            settings[key] = [size] * len(default[key])
    for key in config.sub_configs:
        if nested := getattr(config, key, None):
            settings[key] = small_settings(nested) | {"model_type": nested.model_type}
    return settings


def _merged(settings, changes):
    nested = {key: _merged(settings[key], new) for key, new in changes.items() if _refines(new, settings.get(key))}
    return settings | changes | nested


def _refines(new, old):
    return isinstance(new, dict) and isinstance(old, dict) and "model_type" not in new


def small_config(kind, changes):
    backbone = {key: changes[key] for key in changes.keys() & {"backbone_config"}}
    return kind(**_merged(small_settings(kind(**backbone)), changes))


def small_model(architecture, changes):
    kind = getattr(transformers, architecture)
    config = small_config(kind.config_class, changes)
    config.use_cache = False
    return kind(config).eval()


def shallow(model):
    """Keeps the first two of each run of blocks that have one class and the same shapes of weights."""

    def form(block):
        return type(block), [weight.shape for weight in block.parameters()]

    for blocks in list(model.modules()):
        if type(blocks) is torch.nn.Sequential:
            forms = [form(block) for block in blocks]
            for index, name in enumerate(list(blocks._modules)):
                if index > 1 and forms[index][1] and forms[index - 2] == forms[index - 1] == forms[index]:
                    delattr(blocks, name)
    return model


@torch.no_grad()
def randomise(task, example):
    """Fresh weights are tiny, 0 or 1, which hides whole branches. These keep activations near 1."""
    for module in task.modules():
        if isinstance(module, torch.nn.modules.batchnorm._BatchNorm):
            # The run below sets the statistics. A bias of 1 keeps a deep stack from amplifying rounding errors.
            module.train().momentum = 1.0
            for weight in module.parameters(recurse=False):
                weight.fill_(1.0)
        for weight in module.parameters(recurse=False):
            if not weight.is_floating_point() or not weight.numel():
                continue
            if weight.squeeze().dim() < 2:
                weight.add_(0.1 * torch.randn_like(weight))
            elif isinstance(module, torch.nn.modules.conv._ConvNd):
                weight.normal_(std=weight[0].numel() ** -0.5)
            else:
                weight.normal_(std=weight.shape[0 if isinstance(module, Conv1D) else -1] ** -0.5)
    task(*example)
    task.eval()
