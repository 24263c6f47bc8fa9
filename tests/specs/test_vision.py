"""torchvision's operators. The same tests run against the real ones wherever torchvision is installed."""

import functools
from math import inf, nan

import pytest
import torch

from popgen import PopgenError
from tests import vision_operators
from tests.specs.comparison import Case, check, exported
from tests.vision_operators import boxes, regions, vision

BOXES = [{0: "boxes"}] * 2
REGIONS = [{0: "images", 2: "height", 3: "width"}, {0: "regions"}]
each_dtype = pytest.mark.parametrize("dtype", [torch.float32, torch.float64])


def suppressions(*thresholds):
    return lambda corners, scores: [vision.nms(corners, scores, threshold) for threshold in thresholds]


@each_dtype
def test_nms_keeps_the_same_boxes_in_the_same_order(dtype):
    first, *others = ([boxes(n, dtype), torch.rand(n, dtype=dtype)] for n in (20, 0, 1, 150))
    tied = [boxes(100, dtype), torch.randint(3, (100,)).to(dtype)]
    check(suppressions(0.0, 0.3, 0.7, 1.0, 1.5, -0.1), *first, others=[*others, tied], dynamic=BOXES)


@each_dtype
def test_nms_takes_degenerate_boxes_and_scores(dtype):
    corners, scores = boxes(60, dtype), torch.rand(60, dtype=dtype)
    corners[:10], corners[10:20, 2] = corners[:10].roll(2, 1), corners[10:20, 0]
    corners[20:25], corners[25:30] = corners[20:25, [2, 1, 0, 3]], corners[30]
    corners[31:35], corners[35, 2], corners[36, 0] = corners[31:35].fill_diagonal_(nan), inf, -inf
    scores[::7], scores[1::9], scores[2::11] = nan, inf, -inf
    check(suppressions(0.0, 0.2, -1.0), corners, scores)


@pytest.mark.parametrize("tenths", [1, 3, 5, 7])
def test_nms_compares_an_overlap_with_the_threshold_in_float64(tenths):
    """In float32, 1 / 10 rounds up, so it is above a threshold of 0.1. 7 / 10 rounds down."""
    corners, scores = torch.tensor([[0.0, 0, 10, 1], [0, 0, tenths, 1]]), torch.tensor([2.0, 1])
    (kept,) = exported(suppressions(tenths / 10), corners, scores)(corners, scores)
    assert kept.tolist() == vision.nms(corners, scores, tenths / 10).tolist() == ([0] if tenths < 5 else [0, 1])


def test_nms_of_no_boxes_at_all():
    check(suppressions(0.5), boxes(0), torch.rand(0))


POOLS = {
    "roi_align": lambda x, r: [vision.roi_align(x, r, 0.7, 2, 3, n, a) for n in (-1, 0, 2) for a in (False, True)],
    "roi_pool": lambda x, r: [vision.roi_pool(x, r, scale, 2, 3) for scale in (1.0, 0.7)],
    "ps_roi_align": lambda x, r: [vision.ps_roi_align(x, r, scale, 2, 3, n) for scale, n in ((1.0, -1), (0.7, 3))],
    "ps_roi_pool": lambda x, r: [vision.ps_roi_pool(x, r, scale, 2, 3) for scale in (1.0, 0.7)],
}
each_pool = pytest.mark.parametrize("name", POOLS)


def scene(images, height, width, count, dtype=torch.float32):
    return [torch.randn(images, 12, height, width, dtype=dtype), regions(count, images, dtype)]


@each_dtype
@each_pool
def test_a_pool_serves_every_size(name, dtype):
    first, *others = (scene(*sizes, dtype) for sizes in [(2, 9, 12, 12), (3, 14, 5, 6), (1, 1, 1, 3), (2, 4, 4, 0)])
    check(POOLS[name], *first, others=others, dynamic=REGIONS)


@pytest.mark.parametrize(
    ("name", "settings"), [("roi_align", (2, True)), ("roi_pool", ()), ("ps_roi_align", (2,)), ("ps_roi_pool", ())]
)
def test_a_pool_takes_a_scale_that_is_computed_from_sizes(name, settings):
    """A feature pyramid finds each level's scale from the heights of its features and of the image."""
    first, *others = (scene(*sizes) for sizes in [(2, 9, 12, 12), (3, 14, 5, 6), (1, 4, 4, 3)])
    pool = getattr(vision, name)
    check(lambda x, r: pool(x, r, x.shape[2] / 16, 2, 3, *settings), *first, others=others, dynamic=REGIONS)


@each_pool
def test_a_pool_takes_no_regions_at_all(name):
    check(POOLS[name], *scene(2, 4, 4, 0))


@each_pool
def test_a_pool_takes_degenerate_regions(name):
    corners = [[3, 3, 3, 3], [3, 2, 3, 7], [9, 9, 1, 1], [-50, -50, -40, -40], [-20, -20, 60, 60], [2, 2, 2.1, 2.2]]
    check(POOLS[name], torch.randn(1, 6, 8, 8), torch.nn.functional.pad(torch.tensor(corners), (1, 0)))


@each_dtype
def test_roi_pool_takes_the_first_of_equals_and_skips_nan(dtype):
    x, rois = scene(2, 9, 12, 12, dtype)
    x = x.round()
    x[:, 0], x[:, 1], x[:, 2, ::2], x[:, 3, ::3] = nan, -inf, nan, inf
    check(POOLS["roi_pool"], x, rois)


@pytest.mark.parametrize("name", ["ps_roi_align", "ps_roi_pool"])
def test_a_pixel_outside_every_bin_changes_nothing(name):
    x, rois = torch.randn(1, 6, 16, 16), torch.tensor([[0, 4, 4, 6, 7.0], [0, 3, 3, 15, 15]])
    spoilt = x.clone()
    spoilt[:, :, 0] = nan
    run = exported(POOLS[name], x, rois)
    torch.testing.assert_close(run(spoilt, rois), run(x, rois))


def test_the_number_of_bins_may_be_dynamic():
    def pools(x, rois):
        height, width = x.shape[2] // 2, x.shape[3] // 3
        return vision.roi_align(x, rois, 0.7, height, width, 0, False), vision.roi_pool(x, rois, 0.7, height, width)

    check(pools, *scene(2, 4, 9, 5), others=[scene(1, 7, 3, 4)], dynamic=REGIONS)


@each_pool
def test_a_pool_takes_float16(name):
    """With these numbers, float16 finds the same bins as float32."""
    x, rois = torch.randn(1, 6, 16, 16).half(), torch.tensor([[0, 0, 0, 9, 9], [0, 3, 6, 12, 14]]).half()
    wanted = [y.half() if y.is_floating_point() else y for y in Case(POOLS[name], []).eager([x.float(), rois.float()])]
    torch.testing.assert_close(exported(POOLS[name], x, rois)(x, rois), wanted, rtol=2e-2, atol=2e-2)


def test_float16_rounds_the_edges_of_bins_as_torchvision_does():
    rois = (regions(12, 1) * 20).half()
    check(lambda x, r: vision.roi_pool(x, r, 0.1, 7, 7), torch.randn(1, 1, 40, 40).half(), rois, tolerance=0)


def deformed(x, w, offset, mask, bias, masked=True):
    return vision.deform_conv2d(x, w, offset, mask, bias, 2, 1, 1, 2, 1, 2, 2, 3, masked)


def deformation(images, height, width, dtype=torch.float32):
    output = ((height - 1) // 2 + 1, width + 2)
    shapes = [(images, 6, height, width), (4, 3, 3, 2), (images, 36, *output), (images, 18, *output), (4,)]
    x, w, offset, mask, bias = (torch.randn(shape, dtype=dtype) for shape in shapes)
    # Whole offsets land on pixels, and on the edge of the image.
    return [x, w, torch.where(offset > 0, offset * 3, (offset * 2).round()), mask, bias]


@each_dtype
@pytest.mark.parametrize("masked", [False, True])
def test_deformable_convolution_serves_every_size(masked, dtype):
    first, *others = (deformation(*sizes, dtype) for sizes in [(2, 6, 5), (1, 9, 3), (1, 1, 1), (0, 4, 4)])
    image, output = {0: "images", 2: "height", 3: "width"}, {0: "images", 2: "rows", 3: "columns"}
    check(
        functools.partial(deformed, masked=masked), *first, others=others, dynamic=[image, None, output, output, None]
    )


def test_an_opset_without_the_kernel_takes_the_formula():
    check(POOLS["roi_align"], *scene(1, 4, 4, 2), opset_version=22)
    check(deformed, *deformation(1, 4, 4), opset_version=18)


@pytest.mark.parametrize(
    ("function", "inputs", "opset", "message"),
    [
        (POOLS["ps_roi_pool"], lambda: [torch.ones(1, 5, 4, 4), regions(2)], 20, "multiple of the number of bins"),
        (POOLS["roi_pool"], lambda: [torch.ones(1, 5, 4, 4), boxes(2)], 20, r"\[n, 5\]"),
        (suppressions(0.5), lambda: [boxes(3), torch.ones(2)], 20, r"\[n, 4\] and \[n\]"),
    ],
)
def test_a_refusal_names_its_cause(function, inputs, opset, message):
    with pytest.raises(PopgenError, match=message):
        exported(function, *inputs(), options={"opset_version": opset})


@pytest.mark.skipif(not vision_operators.IS_REAL, reason="torchvision is not installed")
def test_our_definitions_are_those_of_torchvision():
    def results(operators, name, *arguments):
        arguments = [x.clone().requires_grad_(name != "nms") if torch.is_tensor(x) else x for x in arguments]
        outputs = getattr(operators, name)(*arguments)
        first = outputs[0] if isinstance(outputs, tuple) else outputs
        if first.requires_grad:
            first.backward(torch.arange(first.numel()).sin().view_as(first))
        return outputs, [x.grad for x in arguments if torch.is_tensor(x)]

    ours, pool = vision_operators.define("vision_by_definition"), (*scene(2, 9, 12, 30), 0.7, 2, 3)
    calls = [("roi_pool", *pool), ("ps_roi_pool", *pool), ("nms", boxes(99), torch.rand(99).round(decimals=1), 0.3)]
    calls += [("roi_align", *pool, ratio, aligned) for ratio in (0, 2) for aligned in (False, True)]
    calls += [("ps_roi_align", *pool, ratio) for ratio in (0, 2)]
    calls += [("deform_conv2d", *deformation(2, 6, 5), 2, 1, 1, 2, 1, 2, 2, 3, True)]
    for name, *arguments in calls:
        schemas = [str(getattr(one, name).default._schema).partition("::")[2] for one in (ours, vision)]
        assert schemas[0] == schemas[1]
        wanted = results(vision, name, *arguments)
        torch.testing.assert_close(results(ours, name, *arguments), wanted, rtol=1e-4, atol=1e-4)
