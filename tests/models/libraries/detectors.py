"""torchvision's detectors, whole: from images of any size, through resizing, to the boxes that are left at the end."""

import torch
from torch import nn
from torchvision import ops
from torchvision.models import detection
from torchvision.models.detection import anchor_utils, faster_rcnn, keypoint_rcnn, mask_rcnn, ssd, ssdlite

from tests.models.configs import randomise
from tests.models.tasks import Built, Positional

WIDTH, CLASSES = 32, 3  # The heads of FCOS and SSDlite need at least this width.
# The images of each run: landscape, portrait, odd, so long that `max_size` limits it, and smaller than a stride.
SIZES = [(60, 84), (60, 84), (131, 70), (33, 47), (24, 150), (5, 7)]


def backbone():
    stages = nn.Sequential(nn.Conv2d(3, 8, 5, 4, 2), nn.Tanh(), nn.Conv2d(8, 8, 3, 2, 1), nn.Conv2d(8, 8, 3, 2, 1))
    return detection.backbone_utils.BackboneWithFPN(stages, {"2": "0", "3": "1"}, [8, 8], WIDTH)


def anchors(ratios=(0.5, 2.0)):
    return anchor_utils.AnchorGenerator([(12,), (24,), (48,)], [ratios] * 3)


def pooling(side):
    return ops.MultiScaleRoIAlign(["0", "1"], side, 2, canonical_scale=24)


def two_stage(kind, **heads):
    return kind(
        backbone(),
        min_size=48,
        max_size=96,
        rpn_anchor_generator=anchors(),
        rpn_pre_nms_top_n_test=10,
        rpn_post_nms_top_n_test=15,
        box_roi_pool=pooling(2),
        box_head=faster_rcnn.TwoMLPHead(4 * WIDTH, 16),
        box_predictor=faster_rcnn.FastRCNNPredictor(16, CLASSES),
        **heads,
    )


def with_masks():
    head, predictor = mask_rcnn.MaskRCNNHeads(WIDTH, [8], 1), mask_rcnn.MaskRCNNPredictor(8, 8, CLASSES)
    return two_stage(detection.MaskRCNN, mask_roi_pool=pooling(3), mask_head=head, mask_predictor=predictor)


def with_keypoints():
    head, predictor = keypoint_rcnn.KeypointRCNNHeads(WIDTH, [8]), keypoint_rcnn.KeypointRCNNPredictor(8, 2)
    heads = {"keypoint_roi_pool": pooling(3), "keypoint_head": head, "keypoint_predictor": predictor}
    return two_stage(detection.KeypointRCNN, **heads)


def single_shot(make_head):
    boxes = anchor_utils.DefaultBoxGenerator([[2]] * 3)
    head = make_head([WIDTH] * 3, boxes.num_anchors_per_location(), CLASSES)
    return ssd.SSD(backbone(), boxes, (48, 48), CLASSES, head=head, topk_candidates=20)


# Each has the number of images that it gets in one call.
DETECTORS = {
    "FasterRCNN": (lambda: two_stage(detection.FasterRCNN), 1),
    "FasterRCNN-batch": (lambda: two_stage(detection.FasterRCNN), 2),
    "MaskRCNN": (with_masks, 1),
    "MaskRCNN-batch": (with_masks, 2),
    "KeypointRCNN": (with_keypoints, 1),
    "KeypointRCNN-batch": (with_keypoints, 2),
    "RetinaNet": (lambda: detection.RetinaNet(backbone(), CLASSES, 48, 96, anchor_generator=anchors()), 1),
    "FCOS": (lambda: detection.FCOS(backbone(), CLASSES, 48, 96, anchor_generator=anchors((1.0,))), 1),
    "SSD": (lambda: single_shot(ssd.SSDHead), 1),
    "SSDlite": (lambda: single_shot(lambda *sizes: ssdlite.SSDLiteHead(*sizes, nn.BatchNorm2d)), 2),
}
SLICE = ["FasterRCNN", "SSD"]


def detect(model, **images):
    return model(list(images.values()))


def picture(height, width):
    """Patches of colour. Resizing would turn plain noise into an even grey."""
    return nn.functional.interpolate(torch.rand(1, 3, 9, 9), (height, width), mode="bilinear")[0]


def is_stable(model, images):
    """Whether the same boxes are found in spite of noise. Near a tie, rounding alone could change them."""
    expected = model(*images)
    for _ in range(3):
        found = model(*(image + 1e-5 * torch.randn_like(image) for image in images))
        if not all(
            a.shape == b.shape and torch.allclose(a, b, 1e-2, 1e-2) for a, b in zip(found, expected, strict=True)
        ):
            return False
    return True


@torch.no_grad()
def build(name):
    """The example is an image with some boxes. Of the runs, the last has none, and the others have at least one."""
    torch.manual_seed(0)
    make, count = DETECTORS[name]
    inner = make().eval()
    model = Positional(inner, [f"image{index}" for index in range(count)], detect)

    def pictures(size):
        return tuple(picture(*size[:: -1 if index else 1]) for index in range(count))

    randomise(model, pictures(SIZES[0]))
    # Without biases the mean colour gives no features, so a threshold just above its scores leaves it no boxes.
    for layer in inner.modules():
        for name in ("bias", "running_mean"):
            if getattr(layer, name, None) is not None:
                getattr(layer, name).zero_()
    mean = torch.tensor(inner.transform.image_mean)[:, None, None]
    blank = tuple(mean.repeat(1, 48, 48) for _ in range(count))
    chooser = getattr(inner, "roi_heads", inner)
    chooser.score_thresh = 0.0
    chooser.score_thresh = max(found["scores"].max().item() for found in inner(list(blank))) + 0.02

    def usable(size):
        for images in (pictures(size) for _ in range(100)):
            if len(model(*images)[0]) and is_stable(model, images):
                return images
        raise ValueError(f"no picture of the size {size} gives boxes that are stable")

    example, *runs = map(usable, SIZES)
    # In a batch, one image may also have no boxes beside one that has some.
    runs += [(blank[0], *example[1:])] if count > 1 else []
    assert not len(model(*blank)[0])
    # A pooler keeps the scales that it finds in its first call. A model that has just been loaded has none yet.
    for layer in inner.modules():
        if isinstance(layer, ops.MultiScaleRoIAlign):
            layer.scales = layer.map_levels = None
    axes = tuple({1: f"height{index}", 2: f"width{index}"} for index in range(count))
    return Built(model, example, (axes,), [*runs, blank])
