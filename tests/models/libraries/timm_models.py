"""The smallest model of each of timm's families, with fewer or narrower blocks."""

import timm
import torch

from tests.models import tasks
from tests.models.configs import shallow
from tests.models.tasks import taking


def features_and_classes(model, x):
    """The features are an output too, because pooling them would average a mistake away."""
    features = model.forward_features(x)
    return features, model.forward_head(features)


def image(height="height", width="width"):
    return taking(features_and_classes, x=(torch.randn, "batch", 3, height, width))


def each(task, names, **changes):
    return dict.fromkeys(names.split(), (task, changes))


def square(side, names, **changes):
    """For models that are built for one size of image. Only the batch is dynamic."""
    return each(image(side, side), names, img_size=side, **changes)


IMAGE = image()
# Some models need it. Batch norms whose statistics come from very few pixels amplify rounding errors.
LARGE = IMAGE.at(height=(128, 96, 160), width=(96, 128, 128))
VIT = {"embed_dim": 32, "depth": 2, "num_heads": 2}
ANY_SIZE = {"img_size": 64, "dynamic_img_size": True}
ONES = (1, 1, 1, 1)

FAMILIES = {
    "convolutional": {
        **each(IMAGE, "test_byobnet test_convnext test_nfnet test_resnet test_efficientnet_evos test_mambaout"),
        **each(IMAGE, "cs3darknet_focus_s cspnext_tiny dla46x_c dpn48b ese_vovnet19b_slim_dw hrnet_w18_small"),
        **each(IMAGE, "legacy_seresnet18 legacy_xception rdnet_tiny regnety_002 resnest14d selecsls42 skresnet18"),
        **each(IMAGE, "hgnetv2_b0 inception_next_atto tresnet_m xception41"),
        **each(IMAGE, "convmixer_768_32"),
        **each(IMAGE, "densenetblur121d", growth_rate=4, block_config=(2, 2, 2, 2)),
        **each(IMAGE, "focalnet_tiny_srf"),
        **each(IMAGE, "res2net50_26w_4s", layers=ONES, channels=(8, 16, 16, 32)),
        **each(IMAGE, "resnetv2_50x1_bit", channels=(128, 128, 128, 128)),
        **each(LARGE, "inception_v3 inception_v4 inception_resnet_v2"),
    },
    "mobile": {
        **each(IMAGE, "cpubone_nano fasternet_t0 ghostnetv2_100 hardcorenas_a lcnetv2_small mobileone_s0"),
        **each(IMAGE, "tf_mixnet_s tf_mobilenetv3_small_075 mobilenetv4_conv_small_035 repghostnet_050"),
        **each(IMAGE, "repvit_m0_9 starnet_s050 tinynext_t"),
        **each(LARGE, "rexnet_100"),
    },
    "hybrids": {
        **each(IMAGE, "edgenext_xx_small efficientvit_b0 emo_1m fastvit_sa12 iformer_t lowformer_b0 mobilevitv2_050"),
        **each(IMAGE, "efficientvim_m1 shvit_s1 swiftformer_xs tiny_vit_5m_224 lambda_resnet26t"),
        **each(IMAGE, "caformer_s18"),
        **each(IMAGE, "nextvit_small", depths=(1, 2, 5, 1)),
        **square(64, "efficientformerv2_s0 efficientvit_m0 visformer_tiny"),
        **square(64, "test_maxvit test_coatnet"),
        **square(64, "vit_tiny_r_s16_p8_224", **VIT),
        **square(128, "eca_botnext26ts_256 levit_128s"),
        **each(image(224, 224), "efficientformer_l1", embed_dims=(8, 8, 16, 16)),
        **each(IMAGE.at(batch=(2, 1, 1), height=(256, 512, 256), width=(256, 256, 512)), "eca_halonext26ts"),
    },
    "transformers": {
        **each(IMAGE, "test_vit3", **ANY_SIZE),
        **each(IMAGE, "deit_tiny_distilled_patch16_224 vit_small_patch16_dinov3", **VIT, **ANY_SIZE),
        **each(IMAGE, "naflexvit_base_patch16_gap gemma4_vit_167m qwen3_vit_88m", **VIT),
        **each(IMAGE.at(height=(42, 84, 126), width=(84, 42, 42)), "deepseek_vit_412m", **VIT),
        **each(IMAGE, "davit_tiny", embed_dims=(24, 24, 24, 24), depths=ONES),
        **each(IMAGE, "pvt_v2_b0", embed_dims=(8, 16, 40, 32)),
        **each(IMAGE, "twins_svt_small", embed_dims=(16, 16, 16, 16), depths=(2, 2, 2, 2)),
        **each(IMAGE, "xcit_nano_12_p16_224", **VIT),
        **each(IMAGE, "swin_tiny_patch4_window7_224", embed_dim=12, strict_img_size=False),
        **each(IMAGE, "swinv2_tiny_window8_256", embed_dim=12, depths=(2, 2, 2, 2), strict_img_size=False),
        **each(IMAGE, "sam2_hiera_tiny", embed_dim=8),
        **each(IMAGE, "samvit_base_patch16", **VIT, img_size=64, global_attn_indexes=[1], window_size=3),
        **square(64, "beit_base_patch16_224 cait_xxs24_224 test_vit_relpos", **VIT),
        **square(64, "convit_tiny", depth=3, local_up_to_layer=2),
        **square(64, "coat_tiny", embed_dims=(16, 16, 16, 16), parallel_depth=1),
        **square(64, "mvitv2_tiny"),
        **square(64, "hiera_tiny_224", embed_dim=8),
        **square(64, "nest_tiny"),
        **square(64, "pit_ti_224", depth=(1, 1, 1)),
        **square(64, "swinv2_cr_tiny_224", embed_dim=12, depths=(2, 2, 2, 2)),
        **square(64, "tnt_s_patch16_224", embed_dim=24, depth=2),
        **square(64, "volo_d1_224"),
        **square(128, "gcvit_xxtiny", embed_dim=16),
        **square(240, "crossvit_tiny_240", embed_dim=(12, 24)),
    },
    "other mixers": {
        **square(64, "mixer_s16_224 gmlp_ti16_224 resmlp_12_224"),
        **each(IMAGE, "sequencer2d_s", layers=ONES, embed_dims=(16, 16, 16, 16), hidden_sizes=(8, 8, 8, 8)),
    },
}
ARCHITECTURES = {name: entry for family in FAMILIES.values() for name, entry in family.items()}
SLICE = ["test_nfnet", "test_vit3"]


def build(name):
    task, changes = ARCHITECTURES[name]
    return tasks.build(lambda: shallow(timm.create_model(name, num_classes=5, **changes)), task)
