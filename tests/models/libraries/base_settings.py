"""The rules that shrink any configuration of `transformers`. No one rule suits all, so there are several to try."""

from functools import partial

from tests.models import catalogue
from tests.models.configs import SMALL, VOCABULARY, small_settings

EXPERTS = {"num_experts_per_tok": 2, "top_k_experts": 2, "n_shared_experts": 1, "moe_intermediate_size": 48}
EXPERTS |= dict.fromkeys(("num_experts", "num_local_experts", "n_routed_experts"), 4)
# The catalogue sets these only where it needs to.
FURTHER = {"depth": 2, "upsample_initial_channel": 16, "vocab_size_per_layer_input": VOCABULARY, "mamba_n_heads": 8}
FURTHER |= {"mamba_d_head": 8, "out_hidden_size": 32, "text_hidden_size": 32, "num_experts_per_token": 2}
HEADS = {key for key in SMALL if key.endswith(("head", "heads"))} | {"num_key_value_heads"}
WIDTHS = {key for key, size in (SMALL | FURTHER).items() if size == 32} | {"embed_dim"}
HEAD_SIZES = {key for key in SMALL if key.endswith("head_dim")} | {"d_kv", "d_head", "kv_channels", "rotary_dim"}
DEPTHS = {key for key in SMALL if key.endswith(("layer", "layers"))} | {"depth"}


def _everywhere(rule, config, settings):
    """Applies a rule to the settings of a configuration, and to those of the ones nested in it."""
    nested = config.sub_configs.keys() & settings.keys()
    return rule(config.to_dict(), settings) | {k: _everywhere(rule, getattr(config, k), settings[k]) for k in nested}


def _without(settings, keys):
    return {key: value for key, value in settings.items() if key not in keys}


def _completed(default, settings):
    """Sixteen patches to an image, and experts where the default leaves their number open."""
    if all(type(default.get(key)) is int for key in catalogue.PATCHES):
        settings = settings | catalogue.PATCHES
    settings = settings | {key: size for key, size in FURTHER.items() if type(default.get(key)) is int}
    if type(default.get("embed_dim")) is int and "depths" not in default:
        settings["embed_dim"] = 32
    return settings | {key: size for key, size in EXPERTS.items() if default.get(key, size) is None}


def _with_every_head(default, settings):
    """As many heads for keys as for queries, which latent attention needs."""
    return settings | dict.fromkeys(settings.keys() & {"num_key_value_heads"}, 4)


def _with_wide_heads(default, settings, divisor=1):
    """Two heads of the default size, or of half that. Rotary sections are made for one of these."""
    width, count = default.get("hidden_size"), default.get("num_attention_heads")
    if not (type(width) is type(count) is int):
        return settings
    size = (default.get("head_dim") or width // count) // divisor
    sizes = dict.fromkeys(settings.keys() & WIDTHS, 2 * size) | dict.fromkeys(default.keys() & {"head_dim"}, size)
    return _without(settings, HEAD_SIZES) | sizes | dict.fromkeys(settings.keys() & HEADS, 2)


def _with_every_layer(default, settings):
    return _without(_with_every_head(default, settings), DEPTHS)


def _with_default_widths(default, settings):
    return _without(settings, WIDTHS | HEADS | HEAD_SIZES | {"hidden_sizes", "projection_dim"})


def _with_default_images(default, settings):
    return _without(settings, catalogue.PATCHES)


def variants(kind):
    """Settings for a class of configuration, with the smallest first."""
    default = kind()
    small = _everywhere(_completed, default, small_settings(default))
    found = [small]
    heads = (_with_every_head, _with_wide_heads, partial(_with_wide_heads, divisor=2))
    for rule in (*heads, _with_every_layer, _with_default_images, _with_default_widths):
        if (settings := _everywhere(rule, default, small)) not in found:
            found.append(settings)
    return found
