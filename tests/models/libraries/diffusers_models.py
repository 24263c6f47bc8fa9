"""The denoisers, autoencoders and adapters of diffusers, for images, video and sound."""

import diffusers
import torch
from torch import randn

from tests.models import tasks
from tests.models.tasks import padding, taking


def steps(*shape):
    return torch.randint(50, shape)


def grid(name, channels, *more):
    """An input with dynamic rows and columns, which come after the axes `more`."""
    return taking(**{name: (randn, "batch", channels, *more, "rows", "columns")})


def tokens_of_a_video(model, hidden_states, **inputs):
    frames, height, width = hidden_states.shape[2:]
    return model(hidden_states.flatten(2).mT, num_frames=frames, height=height, width=width, **inputs)


def tokens_of_an_image(model, hidden_states, **inputs):
    return model(hidden_states.flatten(2).mT, img_shapes=[(1, *hidden_states.shape[2:])], **inputs)


def with_added_conditions(model, text_embeds, time_ids, **inputs):
    return model(**inputs, added_cond_kwargs={"text_embeds": text_embeds, "time_ids": time_ids})


def controlled(model, sample, hint, **inputs):
    """The hint has twice the rows and columns of the sample."""
    return model(sample, controlnet_cond=hint.repeat_interleave(2, 2).repeat_interleave(2, 3), **inputs)


TIME = taking(timestep=(steps, "batch"))
PROMPTED = TIME | taking(encoder_hidden_states=(randn, "batch", "sequence", 16))
MASKED = PROMPTED | taking(encoder_attention_mask=(padding, "batch", "sequence"))
POOLED = taking(pooled_projections=(randn, "batch", 8))
SAMPLE, STATES, VIDEO = grid("sample", 4), grid("hidden_states", 4), grid("hidden_states", 4, "pictures")
PICTURE = grid("sample", 3)
FILM = grid("sample", 3, 5)  # With a dynamic number of frames, Wan's loop over them takes too long to trace.
SOUND = taking(sample=(randn, "batch", 2, "samples")).at(samples=(64, 32, 96))

WIDTHS = {"block_out_channels": (8, 16), "layers_per_block": 1, "norm_num_groups": 4}
CROSS = WIDTHS | {"cross_attention_dim": 16}
# These blocks have 32 groups in their norms, whatever the settings.
WIDE = {"block_out_channels": (32, 32), "layers_per_block": 1}
HEADS = {"in_channels": 4, "out_channels": 4, "num_attention_heads": 2, "attention_head_dim": 16}
LAYER = HEADS | {"num_layers": 2}


def blocks(kind):
    """The block types of a U-Net with cross-attention at its first level."""
    return {
        "down_block_types": (f"CrossAttnDownBlock{kind}", f"DownBlock{kind}"),
        "up_block_types": (f"UpBlock{kind}", f"CrossAttnUpBlock{kind}"),
    }


CODER = WIDTHS | {"down_block_types": ("DownEncoderBlock2D",) * 2, "up_block_types": ("UpDecoderBlock2D",) * 2}


def entry(task, **settings):
    return task, settings


FAMILIES = {
    "U-Nets": {
        "UNet1DModel": entry(SOUND | TIME, block_out_channels=(32, 32, 32), extra_in_channels=64),
        "UNet2DModel": entry(
            PICTURE | TIME,
            **WIDTHS,
            down_block_types=("DownBlock2D", "AttnDownBlock2D"),
            up_block_types=("AttnUpBlock2D", "UpBlock2D"),
        ),
        "UNet2DConditionModel": entry(
            taking(with_added_conditions, text_embeds=(randn, "batch", 8), time_ids=(steps, "batch", 6))
            | SAMPLE
            | MASKED,
            **CROSS,
            **blocks("2D"),
            attention_head_dim=2,
            addition_embed_type="text_time",
            addition_time_embed_dim=4,
            projection_class_embeddings_input_dim=32,
        ),
        "UNet3DConditionModel": entry(
            grid("sample", 4, "pictures") | PROMPTED,
            **WIDE,
            **blocks("3D"),
            cross_attention_dim=16,
            attention_head_dim=8,
        ),
        "UNetSpatioTemporalConditionModel": entry(
            grid("sample", "pictures", 8)
            | TIME
            | taking(encoder_hidden_states=(randn, "batch", 1, 16), added_time_ids=(steps, "batch", 3)),
            **WIDE,
            **blocks("SpatioTemporal"),
            cross_attention_dim=16,
            num_attention_heads=2,
            addition_time_embed_dim=4,
            projection_class_embeddings_input_dim=12,
        ),
    },
    "adapters": {
        "ControlNetModel": entry(
            taking(controlled, hint=(randn, "batch", 3, "rows", "columns")) | SAMPLE | PROMPTED,
            **CROSS,
            down_block_types=blocks("2D")["down_block_types"],
            attention_head_dim=2,
            conditioning_embedding_out_channels=(4, 8),
        ),
        "T2IAdapter": entry(grid("x", 3), channels=[8, 8, 16], downscale_factor=2),
    },
    "autoencoders": {
        "AutoencoderKL": entry(PICTURE, **CODER),
        "VQModel": entry(PICTURE, **CODER, num_vq_embeddings=8),
        "AutoencoderTiny": entry(
            PICTURE,
            encoder_block_out_channels=(8, 8),
            decoder_block_out_channels=(8, 8),
            num_encoder_blocks=(1, 1),
            num_decoder_blocks=(1, 1),
        ),
        "AutoencoderDC": entry(
            PICTURE,
            latent_channels=4,
            attention_head_dim=4,
            **{
                f"{half}_{key}": value
                for half in ("encoder", "decoder")
                for key, value in {
                    "block_types": ("ResBlock", "EfficientViTBlock"),
                    "block_out_channels": (8, 8),
                    "layers_per_block": (1, 1),
                    "qkv_multiscales": ((), (5,)),
                }.items()
            },
        ),
        "AutoencoderKLTemporalDecoder": entry(PICTURE, **WIDE, down_block_types=CODER["down_block_types"]),
        "AutoencoderKLWan": entry(
            FILM, base_dim=4, z_dim=4, dim_mult=[1, 1, 1], num_res_blocks=1, temperal_downsample=[True, True]
        ),
        "AutoencoderOobleck": entry(
            SOUND,
            encoder_hidden_size=8,
            downsampling_ratios=[2, 4],
            channel_multiples=[1, 2],
            decoder_channels=8,
            decoder_input_channels=4,
        ),
    },
    "image transformers": {
        "DiTTransformer2DModel": entry(
            taking(hidden_states=(randn, "batch", 4, "rows", "rows"), class_labels=(steps, "batch")) | TIME,
            **LAYER,
            sample_size=8,
        ),
        "PixArtTransformer2DModel": entry(
            STATES | MASKED, **LAYER, sample_size=8, cross_attention_dim=32, caption_channels=16
        ),
        "SD3Transformer2DModel": entry(
            STATES | PROMPTED | POOLED,
            **LAYER,
            joint_attention_dim=16,
            caption_projection_dim=32,
            pooled_projection_dim=8,
            pos_embed_max_size=16,
        ),
        "FluxTransformer2DModel": entry(
            taking(
                hidden_states=(randn, "batch", "target", 4),
                img_ids=(torch.rand, "target", 3),
                txt_ids=(torch.rand, "sequence", 3),
            )
            | PROMPTED
            | POOLED
            | taking(timestep=(lambda n: steps(n) / 1000, "batch")),
            **LAYER,
            num_single_layers=1,
            joint_attention_dim=16,
            pooled_projection_dim=8,
            axes_dims_rope=(4, 4, 8),
        ),
        "SanaTransformer2DModel": entry(
            STATES | MASKED,
            **LAYER,
            num_cross_attention_heads=2,
            cross_attention_head_dim=16,
            cross_attention_dim=32,
            caption_channels=16,
        ),
        "AuraFlowTransformer2DModel": entry(
            STATES | PROMPTED | taking(timestep=(lambda n: steps(n) / 1000, "batch")),
            **HEADS,
            num_mmdit_layers=1,
            num_single_dit_layers=1,
            joint_attention_dim=16,
            caption_projection_dim=32,
            pos_embed_max_size=256,
        ),
        "CogView4Transformer2DModel": entry(
            STATES
            | PROMPTED
            | taking(**dict.fromkeys(("original_size", "target_size", "crop_coords"), (steps, "batch", 2))),
            **LAYER,
            text_embed_dim=16,
            time_embed_dim=8,
            condition_dim=4,
        ),
        "QwenImageTransformer2DModel": entry(
            taking(tokens_of_an_image) | STATES | PROMPTED | taking(timestep=(lambda n: steps(n) / 1000, "batch")),
            **LAYER,
            joint_attention_dim=16,
            axes_dims_rope=(4, 4, 8),
        ),
        "PriorTransformer": entry(
            taking(
                hidden_states=(randn, "batch", 8),
                proj_embedding=(randn, "batch", 8),
                encoder_hidden_states=(randn, "batch", 7, 8),
                attention_mask=(padding, "batch", 7),
            )
            | TIME,
            num_attention_heads=2,
            attention_head_dim=8,
            num_layers=2,
            embedding_dim=8,
            num_embeddings=7,
        ),
    },
    "video transformers": {
        "CogVideoXTransformer3DModel": entry(
            grid("hidden_states", "pictures", 4) | TIME | taking(encoder_hidden_states=(randn, "batch", 6, 16)),
            **LAYER,
            time_embed_dim=8,
            text_embed_dim=16,
            sample_width=8,
            sample_height=8,
            sample_frames=9,
            max_text_seq_length=6,
        ),
        "WanTransformer3DModel": entry(
            VIDEO | PROMPTED, **LAYER, text_dim=16, freq_dim=8, ffn_dim=32, rope_max_seq_len=32
        ),
        "LTXVideoTransformer3DModel": entry(
            taking(tokens_of_a_video) | VIDEO | MASKED, **LAYER, cross_attention_dim=32, caption_channels=16
        ),
        "HunyuanVideoTransformer3DModel": entry(
            VIDEO | MASKED | POOLED,
            **LAYER,
            num_single_layers=1,
            num_refiner_layers=1,
            guidance_embeds=False,
            text_embed_dim=16,
            pooled_projection_dim=8,
            rope_axes_dim=(4, 4, 8),
        ),
        "MochiTransformer3DModel": entry(
            VIDEO | MASKED, **LAYER, pooled_projection_dim=16, text_embed_dim=16, time_embed_dim=8
        ),
    },
}
ARCHITECTURES = {name: entry for family in FAMILIES.values() for name, entry in family.items()}
SLICE = ["UNet2DModel", "SD3Transformer2DModel"]


def build(name):
    task, settings = ARCHITECTURES[name]
    return tasks.build(lambda: getattr(diffusers, name)(**settings), task)
