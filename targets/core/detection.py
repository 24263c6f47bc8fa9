"""The operators of object detectors."""

from popgen.api import DType, Tensor, rewrite
from popgen.helpers import constant, loop, node_output, tensor_long, with_shape
from popgen.operatorfactory import op

from ...op_specs.aten.matrices import column, row
from ...op_specs.aten.tensors import arange, broadcast_to, full, take_at, take_span
from ...op_specs.gradients.deformable import coordinates, neighbour
from ...op_specs.vision.bins import X, Y, per_bin, sampled, weighted_sums
from ...op_specs.vision.regions import channels_first, largest_pixels


@rewrite(op.roi_align, widen=True)
def roi_align(x, boxes, images, height, width, ratio, scale, transformation, mode):
    """No lowering from PyTorch takes the maximum."""
    if mode != "avg":
        return None
    aligned = transformation == "half_pixel"
    rois = op.concat([op.unsqueeze(op.cast(images, x.dtype), [1]), boxes], 1)
    rows, down = sampled(rois, Y, scale, height, x.shape[2], ratio, aligned)
    columns, across = sampled(rois, X, scale, width, x.shape[3], ratio, aligned)
    means = weighted_sums(x, rois, rows, columns, 1) / op.max(per_bin(down, across), 1)
    return channels_first(means)


@rewrite(op.max_roi_pool, widen=True)
def max_roi_pool(x, rois, pooled_shape, scale):
    return largest_pixels(x, rois, scale, pooled_shape[0], pooled_shape[1])[0]


@rewrite(op.deform_conv, widen=True)
def deform_conv(x, w, offset, b, mask, strides, pads, dilations, group, offset_group):
    n, channels, height, width = x.shape
    space = node_output().shape[2:]
    kernel, pixels = w.shape[2] * w.shape[3], space[0] * space[1]
    shape = [n, offset_group, channels // offset_group, kernel * pixels]
    offsets = op.reshape(offset, shape[:2] + w.shape[2:] + [2] + space)
    down = coordinates(offsets, 0, strides[0], pads[0], dilations[0])
    across = coordinates(offsets, 1, strides[1], pads[1], dilations[1])
    images = op.reshape(x, shape[:3] + [height * width])
    samples = constant(0, images.dtype)
    for corner in range(4):
        i, i_weight, i_slope = neighbour(down, corner // 2, height)
        j, j_weight, j_slope = neighbour(across, corner % 2, width)
        values = op.gather_elements(images, broadcast_to(i * width + j, shape), axis=3)
        samples = samples + op.where(i_slope * j_slope == 0, 0, values * (i_weight * j_weight))
    if mask is not None:
        samples = samples * op.reshape(mask, down.shape)
    filters = op.reshape(w, [group, w.shape[0] // group, w.shape[1] * kernel])
    y = op.reshape(filters @ op.reshape(samples, [n, group, w.shape[1] * kernel, pixels]), node_output().shape)
    return y if b is None else y + op.unsqueeze(b, [1, 2])


def area(sides: Tensor) -> Tensor:
    return take_at(sides, -1, 0) * take_at(sides, -1, 1)


def corners(boxes: Tensor, centred: bool) -> tuple[Tensor, Tensor]:
    a, b = take_span(boxes, -1, 0, 2), take_span(boxes, -1, 2, 2)
    return (a - b / 2, a + b / 2) if centred else (op.min(a, b), op.max(a, b))


def only_element(x: Tensor | None, default: int, dtype: DType) -> Tensor:
    return constant(default, dtype) if x is None else op.reshape(x, [])


@rewrite(op.non_max_suppression)
def non_max_suppression(boxes, scores, most, overlap_limit, score_limit, centred):
    """All images and classes take their boxes side by side, from the best score down."""
    n = scores.shape[2]
    ranked, order = op.top_k(scores, n)
    images = op.unsqueeze(arange(scores.shape[0]), [1, 2, 3])
    places = op.concat([broadcast_to(images, scores.shape + [1]), op.unsqueeze(order, [3])], 3)
    starts, ends = corners(op.gather_nd(boxes, places), centred)
    areas, limit = area(ends - starts), only_element(overlap_limit, 0, DType.float32)
    kept = full(scores.shape, True, DType.bool) if score_limit is None else ranked > op.reshape(score_limit, [])
    for i in loop(n):
        shared = area(op.max(op.min(ends, row(ends, i)) - op.max(starts, row(starts, i)), 0))
        overlaps = (shared > 0) & (shared / (column(areas, i) + areas - shared) > limit)
        kept = with_shape(kept & ~(column(kept, i) & (arange(n) > i) & overlaps), scores.shape)
    kept = kept & (op.cum_sum(tensor_long(kept), 2) <= only_element(most, 0, DType.int64))
    found = op.transpose(op.non_zero(kept), [1, 0])
    return op.concat([take_span(found, 1, 0, 2), op.unsqueeze(op.gather_nd(order, found), [1])], 1)
