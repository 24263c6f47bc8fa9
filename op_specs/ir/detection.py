"""Rules of the operators of object detectors."""

from popgen.api import require, shape_rule
from popgen.helpers import unknown_size

from .checks import require_rank, require_shape
from .windows import conv_shape


@shape_rule("non_max_suppression")
def selection_shape(boxes, scores):
    require_rank(boxes, 3, "boxes")
    require_rank(scores, 3, "scores")
    require_shape(boxes, [scores.shape[0], scores.shape[2], 4], "boxes")
    return [unknown_size(), 3]


@shape_rule("roi_align")
def roi_align_shape(x, rois, batch_indices, output_height, output_width, sampling_ratio, scale, coordinates, mode):
    require_rank(x, 4, "x")
    require_rank(batch_indices, 1, "batch_indices")
    require_shape(rois, [batch_indices.shape[0], 4], "rois")
    require(output_height > 0 and output_width > 0, "the output's height and width must be positive")
    require(sampling_ratio >= 0, f"`sampling_ratio` is {sampling_ratio}, but cannot be negative")
    require(coordinates in ["half_pixel", "output_half_pixel"], f"there are no coordinates {coordinates}")
    require(mode in ["avg", "max"], f"`mode` is {mode}, but must be avg or max")
    return [rois.shape[0], x.shape[1], output_height, output_width]


@shape_rule("max_roi_pool")
def roi_pool_shape(x, rois, pooled_shape):
    require_rank(x, 4, "x")
    require_shape(rois, rois.shape[:1] + [5], "rois")
    require(len(pooled_shape) == 2 and min(pooled_shape) > 0, f"`pooled_shape` is {pooled_shape}, not 2 positive sizes")
    return [rois.shape[0], x.shape[1], pooled_shape[0], pooled_shape[1]]


@shape_rule("deform_conv")
def deform_conv_shape(x, w, offset, b, mask, strides, pads, dilations, group, offset_group):
    require_rank(x, 4, "x")
    shape = conv_shape(x, w, b, strides, pads, dilations, group)
    samples = offset_group * w.shape[2] * w.shape[3]
    require_shape(offset, [shape[0], 2 * samples] + shape[2:], "offset")
    if mask is not None:
        require_shape(mask, [shape[0], samples] + shape[2:], "mask")
    return shape
