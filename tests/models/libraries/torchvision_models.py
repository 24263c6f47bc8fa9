"""Every family of `torchvision.models`, but for the quantised ones."""

from functools import partial

import torch
from torch import nn
from torchvision import models
from torchvision.models import segmentation, video
from torchvision.models.video.mvit import MSBlockConfig

from tests.models import tasks
from tests.models.configs import shallow
from tests.models.libraries import detectors
from tests.models.tasks import in_order, taking


def image(height="height", width="width"):
    return taking(in_order, x=(torch.randn, "batch", 3, height, width))


def clip(*sizes):
    return taking(in_order, x=(torch.randn, "batch", 3, *sizes))


def flow(model, first, second):
    return model(first, second, num_flow_updates=2)


def narrow_head(model):
    """Nearly all the weights of these models lie in their last three linear layers."""
    first = next(layer for layer in model.classifier if isinstance(layer, nn.Linear))
    model.classifier = nn.Linear(first.in_features, 5)
    return model


def small_vgg():
    return narrow_head(models.VGG(models.vgg.make_layers([8, "M", 8, "M", 512, "M"], True), init_weights=False))


def resnet(**settings):
    return models.ResNet(models.resnet.Bottleneck, [1, 1, 1, 1], 5, width_per_group=4, **settings)


def segmenter(make):
    return make(resnet(replace_stride_with_dilation=[False, True, True]), 3, True)


def small_mvit():
    pooled = MSBlockConfig(1, 8, 16, [3, 3, 3], [3, 3, 3], [1, 2, 2], [1, 4, 4])
    blocks = [pooled, MSBlockConfig(2, 16, 16, [3, 3, 3], [3, 3, 3], [1, 1, 1], [1, 2, 2])]
    return video.MViT((32, 32), 4, blocks, True, False, True, True, num_classes=5)


IMAGE, CLIP = image(), clip("pictures", "height", "width").at(height=(32, 48, 40), width=(48, 32, 24))
LARGE = IMAGE.at(height=(128, 75, 161), width=(96, 128, 83))
PAIR = taking(flow, **dict.fromkeys(("first", "second"), (torch.randn, "batch", 3, "height", "width")))
SWIN = {"embed_dim": 8, "depths": [2, 2], "num_heads": [2, 2], "num_classes": 5}
SECOND_SWIN = {
    "block": models.swin_transformer.SwinTransformerBlockV2,
    "downsample_layer": models.swin_transformer.PatchMergingV2,
}

CLASSIFIERS = {
    "AlexNet": (lambda: narrow_head(models.alexnet()), LARGE),
    "ConvNeXt": (
        lambda: models.ConvNeXt([models.convnext.CNBlockConfig(8, n, 1) for n in (8, 8, None)], num_classes=5),
        IMAGE,
    ),
    "DenseNet": (partial(models.DenseNet, 4, (2, 2, 2), 8), IMAGE),
    "EfficientNet": (models.efficientnet_b0, IMAGE),
    "EfficientNetV2": (models.efficientnet_v2_s, IMAGE),
    "GoogLeNet": (partial(models.googlenet, init_weights=False, aux_logits=False, transform_input=True), IMAGE),
    "Inception3": (partial(models.inception_v3, init_weights=False, aux_logits=False), LARGE),
    "MaxVit": (partial(models.MaxVit, (64, 64), 8, 4, [8, 16], [1, 1], 8, 0.0), image(64, 64)),
    "MNASNet": (models.mnasnet0_5, IMAGE),
    "MobileNetV2": (partial(models.mobilenet_v2, width_mult=0.25), IMAGE),
    "MobileNetV3": (models.mobilenet_v3_small, IMAGE),
    "RegNet": (models.regnet_y_400mf, IMAGE),
    "ResNet": (resnet, IMAGE),
    "ResNeXt": (partial(resnet, groups=4), IMAGE),
    "ShuffleNetV2": (models.shufflenet_v2_x0_5, IMAGE),
    "SqueezeNet": (models.squeezenet1_1, IMAGE),
    "SwinTransformer": (partial(models.SwinTransformer, [4, 4], window_size=[4, 4], **SWIN), IMAGE),
    "SwinTransformerV2": (partial(models.SwinTransformer, [4, 4], window_size=[4, 4], **SWIN, **SECOND_SWIN), IMAGE),
    "VGG": (small_vgg, IMAGE),
    "VisionTransformer": (partial(models.VisionTransformer, 32, 8, 2, 2, 16, 32), image(32, 32)),
}
FAMILIES = {
    "classification": CLASSIFIERS,
    "segmentation": {
        "DeepLabV3": (partial(segmentation.deeplabv3_mobilenet_v3_large, weights_backbone=None, aux_loss=True), IMAGE),
        "FCN": (partial(segmenter, segmentation.fcn._fcn_resnet), IMAGE),
        "LRASPP": (partial(segmentation.lraspp_mobilenet_v3_large, weights_backbone=None), IMAGE),
    },
    "video": {
        "R3D": (
            lambda: video.VideoResNet(
                video.resnet.BasicBlock, [video.resnet.Conv3DSimple] * 4, [1] * 4, video.resnet.BasicStem
            ),
            CLIP,
        ),
        "R2Plus1D": (
            lambda: video.VideoResNet(
                video.resnet.BasicBlock,
                [video.resnet.Conv2Plus1D, video.resnet.Conv3DNoTemporal] * 2,
                [1] * 4,
                video.resnet.R2Plus1dStem,
            ),
            CLIP,
        ),
        "S3D": (
            video.s3d,
            clip("pictures", "height", "width").at(
                batch=(2, 1, 1), pictures=(13, 16, 14), height=(224, 230, 224), width=(232, 224, 225)
            ),
        ),
        "MViT": (small_mvit, clip(4, 32, 32)),
        "SwinTransformer3d": (partial(video.SwinTransformer3d, [2, 4, 4], window_size=[2, 4, 4], **SWIN), CLIP),
    },
    "optical flow": {
        "RAFT": (
            models.optical_flow.raft_small,
            PAIR.at(batch=(2, 1, 1), height=(128, 136, 160), width=(144, 128, 128)),
        ),
    },
    "detection": detectors.DETECTORS,
}
ARCHITECTURES = {name: entry for family in FAMILIES.values() for name, entry in family.items()}
SLICE = ["ShuffleNetV2", *detectors.SLICE]


def build(name):
    if name in detectors.DETECTORS:
        return detectors.build(name)
    make, task = ARCHITECTURES[name]
    return tasks.build(lambda: shallow(make()), task)
