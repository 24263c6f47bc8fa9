"""The architectures that are tried, by family. Each has a task, and the settings that shrinking alone gets wrong."""

import torch

from tests.models import tasks
from tests.models.configs import small_model
from tests.models.tasks import (
    OWN_CACHE,
    STEP,
    TARGET,
    WAVE,
    boxes,
    image,
    padding,
    prompt,
    resized,
    taking,
    text,
    tokens,
)

TEXT, IMAGE = text(), image()
PAIR = TEXT | TARGET
UNMASKED = taking(input_ids=(tokens, "batch", "sequence"))
SQUARE = image(32, 32)
ANY_SIZE = image(call=resized)
BOXES = taking(bbox=(boxes, "batch", "sequence", 4))
FEATURES = taking(input_features=(torch.randn, "batch", "frames", 16), attention_mask=(padding, "batch", "frames"))
SOUND = taking(input_values=(torch.randn, "batch", 1, "samples"))
PROMPT = (taking(input_ids=(prompt, "batch", "sequence")) | SQUARE).at(sequence=(21, 18, 37))
VIDEO = taking(pixel_values=(torch.randn, "batch", 4, 3, 32, 32))
SERIES = taking(past_values=(torch.randn, "batch", 32, 2))

LONG_ROPE = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [2.0] * 4}
PATCHES = {"image_size": 32, "patch_size": 8}
TOWERS = {"vision_config": PATCHES}
LATENT = {"num_key_value_heads": 4}
MAMBA = {"mamba_n_heads": 8, "mamba_d_head": 8}
HYBRID = {"layer_types": ["linear_attention", "full_attention"]}
LOCAL = {"layer_types": ["sliding_attention", "full_attention"]}
WINDOWS = {"embed_dim": 16, "depths": [2, 2], "num_heads": [2, 4], "window_size": 4, "image_size": 64}
STAGES = {"model_type": "resnet", "embedding_size": 8, "hidden_sizes": [16] * 4, "depths": [1] * 4}
LAST_STAGE = {"backbone_config": STAGES | {"out_indices": [4]}}
PYRAMID = {"backbone_config": STAGES | {"out_indices": [2, 3, 4]}}
ALL_STAGES = {"backbone_config": STAGES | {"out_indices": [1, 2, 3, 4]}}
REAL_TIME = {"encoder_in_channels": [16] * 3, "encoder_hidden_dim": 32, "decoder_in_channels": [32] * 3}
REAL_TIME |= {"backbone_config": PYRAMID["backbone_config"] | {"model_type": "rt_detr_resnet"}}
POINTS = taking(input_points=(torch.rand, "batch", 2, "target", 2))
SEGMENTING = {
    "vision_config": PATCHES
    | {"output_channels": 32, "num_pos_feats": 16, "window_size": 3, "global_attn_indexes": [1]},
    "prompt_encoder_config": PATCHES,
}
DEPTH = {"neck_hidden_sizes": [8] * 4, "fusion_hidden_size": 16}
CODEC = {"num_filters": 4, "upsampling_ratios": [4, 2], "codebook_size": 16, "codebook_dim": 32}


def each(task, architectures, **changes):
    return dict.fromkeys(architectures.split(), (task, changes))


FAMILIES = {
    "encoders": {
        **each(TEXT, "AlbertForMaskedLM ConvBertModel DebertaModel DistilBertForQuestionAnswering ElectraModel"),
        **each(TEXT, "EuroBertModel FlaubertModel IBertModel MPNetModel NomicBertModel NystromformerModel"),
        **each(TEXT, "RobertaForTokenClassification RoFormerModel SqueezeBertModel XLMModel XLNetModel"),
        **each(TEXT, "CanineModel LongformerModel"),
        **each(TEXT, "BigBirdModel", attention_type="original_full"),
        **each(TEXT, "EsmModel", vocab_size=99, pad_token_id=1, mask_token_id=4, position_embedding_type="rotary"),
        **each(TEXT, "FunnelModel", block_sizes=[1, 1]),
        **each(TEXT, "MobileBertModel", intra_bottleneck_size=16, num_feedforward_networks=1),
        **each(TEXT, "TapasModel"),
        **each(TEXT | BOXES, "LayoutLMModel"),
        **each(TEXT | BOXES, "LiltModel", hidden_size=48, channel_shrink_ratio=2),
        **each(UNMASKED, "FNetModel"),
    },
    "decoders": {
        **each(STEP, "BioGptForCausalLM BloomForCausalLM CodeGenForCausalLM CohereForCausalLM CTRLLMHeadModel"),
        **each(STEP, "DiffLlamaForCausalLM FalconForCausalLM Gemma2ForCausalLM GlmForCausalLM GPTJForCausalLM"),
        **each(STEP, "GPTBigCodeForCausalLM MistralForCausalLM MptForCausalLM Olmo2ForCausalLM OPTForCausalLM"),
        **each(STEP, "PhiForCausalLM Phi3ForCausalLM Qwen3ForCausalLM StableLmForCausalLM XGLMForCausalLM"),
        **each(STEP, "GPTNeoForCausalLM", attention_types=[[["global", "local"], 1]], window_size=8),
        **each(OWN_CACHE, "Gemma3ForCausalLM Cohere2ForCausalLM", **LOCAL),
        **each(
            TEXT,
            "Gemma4UnifiedForCausalLM Qwen2ForSequenceClassification OpenAIGPTLMHeadModel DogeForCausalLM",
            pad_token_id=1,
        ),
        **each(UNMASKED, "GraniteForCausalLM Starcoder2ForCausalLM"),
        **each(TEXT, "NemotronForCausalLM", rope_parameters={"rope_type": "dynamic", "factor": 2.0}),
        **each(TEXT, "ArceeForCausalLM", rope_parameters=LONG_ROPE | {"original_max_position_embeddings": 64}),
    },
    "encoder-decoders": {
        **each(PAIR, "MarianMTModel M2M100Model MBartModel PegasusModel UMT5Model T5GemmaModel LEDModel"),
        **each(PAIR, "LongT5Model", local_radius=3, encoder_attention_type="transient-global", global_block_size=4),
        **each(PAIR, "PegasusXModel", block_size=8, num_global_tokens=4),
        **each(PAIR, "ProphetNetModel"),
        **each(TEXT, "PLBartModel"),
        **each(PAIR, "FSMTModel T5Gemma2Model"),
    },
    "mixtures of experts": {
        **each(STEP, "Qwen3MoeForCausalLM GptOssForCausalLM"),
        **each(STEP, "DeepseekV3ForCausalLM", **LATENT),
        **each(TEXT, "DeepseekV2ForCausalLM", **LATENT, num_experts_per_tok=2),
        **each(TEXT, "Qwen2MoeForCausalLM OlmoeForCausalLM GraniteMoeForCausalLM PhimoeForCausalLM"),
        **each(TEXT, "Glm4MoeForCausalLM Ernie4_5_MoeForCausalLM Llama4ForCausalLM JetMoeForCausalLM"),
        **each(TEXT, "AriaTextForCausalLM MiniMaxM2ForCausalLM"),
        **each(PAIR, "SwitchTransformersModel", num_sparse_encoder_layers=1, num_sparse_decoder_layers=1),
        **each(PAIR, "NllbMoeModel", encoder_sparse_step=2, decoder_sparse_step=2),
    },
    "state-space models": {
        **each(OWN_CACHE, "MambaForCausalLM"),
        **each(OWN_CACHE, "Mamba2ForCausalLM", num_heads=8, n_groups=2),
        **each(OWN_CACHE, "Lfm2ForCausalLM", layer_types=["conv", "full_attention"]),
        **each(TEXT, "FalconMambaForCausalLM RwkvForCausalLM MiniMaxForCausalLM"),
        **each(TEXT, "JambaForCausalLM", use_mamba_kernels=False),
        **each(TEXT, "BambaForCausalLM", **MAMBA, attn_layer_indices=[1]),
        **each(TEXT, "FalconH1ForCausalLM", **MAMBA, mamba_d_ssm=64),
        **each(TEXT, "Qwen3NextForCausalLM", **HYBRID),
        **each(TEXT, "RecurrentGemmaForCausalLM", block_types=["recurrent", "attention"], attention_window_size=8),
    },
    "vision": {
        **each(ANY_SIZE, "DeiTModel IJepaModel SiglipVisionModel", **PATCHES),
        **each(ANY_SIZE, "BeitModel", **PATCHES, use_relative_position_bias=True),
        **each(IMAGE, "Dinov2Model DINOv3ViTModel", **PATCHES),
        **each(IMAGE, "ConvNextV2Model PoolFormerModel PvtV2Model", hidden_sizes=[40] * 4),
        **each(IMAGE, "BitModel", hidden_sizes=[32] * 4, embedding_size=32, num_groups=4),
        **each(IMAGE, "CvtModel", embed_dim=[8, 12, 24], depth=[1, 2, 3]),
        **each(IMAGE, "EfficientNetModel", width_coefficient=0.1, depth_coefficient=0.1, hidden_dim=128),
        **each(IMAGE, "FocalNetModel", embed_dim=8),
        **each(IMAGE, "GLPNForDepthEstimation", hidden_sizes=[40] * 4),
        **each(IMAGE, "MobileNetV1Model", depth_multiplier=0.25),
        **each(IMAGE, "MobileViTModel", neck_hidden_sizes=[8] * 7),
        **each(IMAGE, "MobileViTV2Model", width_multiplier=0.25),
        **each(IMAGE, "RegNetModel", groups_width=8),
        **each(IMAGE, "SwiftFormerModel", embed_dims=[8] * 4),
        **each(IMAGE, "Swinv2Model", **WINDOWS),
        **each(IMAGE.at(height=(16, 24, 32), width=(24, 8, 16)), "Swin2SRForImageSuperResolution", **WINDOWS),
        **each(IMAGE, "UperNetForSemanticSegmentation", **ALL_STAGES, use_auxiliary_head=False),
        **each(IMAGE, "VitDetModel", **PATCHES, use_relative_position_embeddings=True, pretrain_image_size=32),
        **each(
            SQUARE, "DPTForDepthEstimation", **PATCHES, **DEPTH, num_hidden_layers=4, backbone_out_indices=[0, 1, 2, 3]
        ),
        **each(image(64, 64), "LevitModel", image_size=64, hidden_sizes=[32, 48, 64]),
        **each(image(64, 64), "HieraModel", embed_dim=8, image_size=[64, 64]),
        **each(VIDEO, "VideoMAEModel TimesformerModel", **PATCHES, num_frames=4),
    },
    "detection": {
        **each(IMAGE, "DetrForObjectDetection ConditionalDetrForObjectDetection", **LAST_STAGE),
        **each(IMAGE, "DabDetrForObjectDetection TableTransformerForObjectDetection", **LAST_STAGE),
        **each(IMAGE, "DeformableDetrForObjectDetection", **PYRAMID),
        **each(IMAGE, "RTDetrForObjectDetection RTDetrV2ForObjectDetection", **REAL_TIME),
        **each(IMAGE, "YolosForObjectDetection", image_size=[32, 48], patch_size=8, num_detection_tokens=5),
        **each(IMAGE, "DFineForObjectDetection", **REAL_TIME),
        **each(SQUARE | POINTS, "SamModel", **SEGMENTING),
        **each(SQUARE | TEXT.at(sequence=(13, 6, 16)), "OwlViTForObjectDetection", **TOWERS, projection_dim=32),
    },
    "speech": {
        **each(WAVE, "HubertForCTC WavLMModel Data2VecAudioModel Wav2Vec2ConformerModel SEWModel SEWDModel"),
        **each(WAVE, "UniSpeechSatForSequenceClassification"),
        **each(WAVE | TARGET, "MoonshineModel", encoder_num_hidden_layers=2, decoder_num_hidden_layers=2),
        **each(WAVE | TARGET, "SpeechT5ForSpeechToText"),
        **each(FEATURES, "Wav2Vec2BertModel", feature_projection_input_dim=16),
        **each(FEATURES, "ParakeetEncoder", num_mel_bins=16, subsampling_conv_channels=8, num_key_value_heads=4),
        **each(FEATURES | TARGET, "Speech2TextModel", input_feat_per_channel=16, conv_channels=16),
        **each(taking(input_values=(torch.randn, "batch", 40, 32)), "ASTModel", max_length=40, num_mel_bins=32),
        **each(SOUND, "EncodecModel", **CODEC, target_bandwidths=[24.0]),
        **each(
            SOUND, "MimiModel", **CODEC, vector_quantization_hidden_dimension=32, num_quantizers=2, upsample_groups=32
        ),
        **each(
            SOUND, "DacModel", encoder_hidden_size=4, decoder_hidden_size=16, downsampling_ratios=[2, 4], n_codebooks=2
        ),
        **each(
            taking(spectrogram=(torch.randn, "batch", "frames", 80)), "SpeechT5HifiGan", upsample_initial_channel=16
        ),
    },
    "several modalities": {
        **each(TEXT | SQUARE, "SiglipModel BlipForImageTextRetrieval ChineseCLIPModel GitForCausalLM", **TOWERS),
        **each(TEXT | SQUARE, "Aimv2Model AltCLIPModel", **TOWERS),
        **each(TEXT | SQUARE, "CLIPSegForImageSegmentation", **TOWERS, extract_layers=[0, 1]),
        **each(PROMPT, "LlavaForConditionalGeneration", **TOWERS, image_token_index=0),
        **each(TEXT | PROMPT, "PaliGemmaForConditionalGeneration", **TOWERS, image_token_index=0, projection_dim=32),
        **each(PROMPT, "Gemma3ForConditionalGeneration", **TOWERS, image_token_index=0, mm_tokens_per_image=16),
        **each(PROMPT, "Blip2ForConditionalGeneration", **TOWERS, image_token_index=0, num_query_tokens=16),
    },
    "time series": {
        **each(SERIES, "PatchTSMixerForPrediction", num_input_channels=2),
    },
}
ARCHITECTURES = {name: entry for family in FAMILIES.values() for name, entry in family.items()}
# What the tests run, of each family.
SLICE = [
    *("DebertaModel", "XLNetModel", "MistralForCausalLM", "Gemma3ForCausalLM", "GraniteForCausalLM", "LongT5Model"),
    *("Qwen3MoeForCausalLM", "DeepseekV3ForCausalLM", "MambaForCausalLM", "Mamba2ForCausalLM", "BeitModel"),
    *("Swinv2Model", "EfficientNetModel", "DetrForObjectDetection", "RTDetrV2ForObjectDetection", "WavLMModel"),
    *("MoonshineModel", "SiglipModel", "Gemma3ForConditionalGeneration"),
]


def build(architecture):
    task, changes = ARCHITECTURES[architecture]
    return tasks.build(lambda: small_model(architecture, changes), task)
