"""torchvision's pools over regions of interest. In the position-sensitive ones, each bin has channels of its own."""

from popgen.api import DType, Scalar, Size, Tensor, require, spec
from popgen.helpers import assume, cfloat, clong, constant, is_constant, loop, possibly, with_shape
from popgen.operatorfactory import op

from ..aten.floats import largest_float
from ..aten.tensors import arange, broadcast_to, full, take_span
from .bins import X, Y, covered, first_rows, image_numbers, per_bin, pixel_table, sampled, tap, tap_count, weighted_sums

POOL = "Tensor input, Tensor rois, float spatial_scale, SymInt pooled_height, SymInt pooled_width"


def require_regions(x: Tensor, rois: Tensor, height: Size, width: Size) -> None:
    require(x.rank == 4, f"the input must have the shape [images, channels, height, width], not {x.shape}")
    require(rois.rank == 2 and possibly(rois.shape[1] == 5), f"the boxes must have the shape [n, 5], not {rois.shape}")
    require(x.dtype == rois.dtype, f"the input is {x.dtype}, so the boxes cannot be {rois.dtype}")
    assume(height > 0 and width > 0, "the output's height and width are positive")


def channels_first(bins: Tensor) -> Tensor:
    return op.transpose(bins, [0, 3, 1, 2])


@spec("torchvision::roi_align", schema=f"({POOL}, int sampling_ratio, bool aligned) -> Tensor")
def roi_align(x, rois, scale: Scalar, height, width, ratio, aligned):
    require_regions(x, rois, height, width)
    if not is_constant(height) or not is_constant(width):
        rows, down = sampled(rois, Y, scale, height, x.shape[2], ratio, aligned)
        columns, across = sampled(rois, X, scale, width, x.shape[3], ratio, aligned)
        return channels_first(weighted_sums(x, rois, rows, columns, 1) / op.max(per_bin(down, across), 1))
    boxes = take_span(rois, 1, 1, 4)
    fixed = 1.0
    if is_constant(scale) and x.dtype != DType.float64:  # An attribute has the precision of float32.
        fixed = cfloat(scale)
    else:
        boxes = boxes * constant(scale, boxes.dtype)
    coordinates = "half_pixel" if aligned else "output_half_pixel"
    return op.roi_align(x, boxes, image_numbers(rois), height, width, max(ratio, 0), fixed, coordinates)


def largest_pixels(x: Tensor, rois: Tensor, scale: Scalar, height: Size, width: Size) -> tuple[Tensor, Tensor]:
    """Each bin's first maximum, and its place in the flattened image. An empty bin gives 0 and -1. NaN is skipped."""
    rows, down = covered(rois, Y, scale, height, x.shape[2], True)
    columns, across = covered(rois, X, scale, width, x.shape[3], True)
    table, first = pixel_table(x, 1), first_rows(x, rois, height, width, 1)
    shape = [rois.shape[0], height, width, x.shape[1]]
    # torchvision starts at the lowest float32, whatever the dtype.
    best = op.cast(full(shape, -largest_float(DType.float32), DType.float32), x.dtype)
    place = full(shape, -1, DType.int32)
    for number in loop(tap_count(rows, columns)):
        pixel, weight = tap(rows, columns, number, x.shape[3])
        values = op.gather(table, first + pixel)
        better = with_shape((weight != 0) & (values > best), shape)
        best = with_shape(op.where(better, values, best), shape)
        place = with_shape(op.where(better, op.cast(op.unsqueeze(pixel, [3]), DType.int32), place), shape)
    return channels_first(op.where(per_bin(down, across) == 0, 0, best)), channels_first(place)


@spec("torchvision::roi_pool", schema=f"({POOL}) -> (Tensor, Tensor)")
def roi_pool(x, rois, scale: Scalar, height, width):
    require_regions(x, rois, height, width)
    values, places = largest_pixels(x, rois, scale, height, width)
    # ONNX's operator is faster, but gives no places, and finds the bins in float32. Only a gradient needs the places.
    if x.dtype == DType.float32 and is_constant(scale) and is_constant(height) and is_constant(width):
        numbers = op.where(op.is_nan(x), -largest_float(x.dtype), x)
        values = op.max_roi_pool(numbers, rois, [clong(height), clong(width)], cfloat(scale))
    return values, places


def with_channel_numbers(bins: Tensor) -> tuple[Tensor, Tensor]:
    """The results of a position-sensitive pool: its values, and the input channel that each comes from."""
    values = channels_first(bins)
    numbers = op.reshape(arange(values.shape[1] * values.shape[2] * values.shape[3]), values.shape[1:])
    return values, broadcast_to(op.cast(numbers, DType.int32), values.shape)


def require_planes(x: Tensor, rois: Tensor, height: Size, width: Size) -> None:
    require_regions(x, rois, height, width)
    assume(x.shape[1] % (height * width) == 0, "the number of channels is a multiple of the number of bins")


@spec("torchvision::ps_roi_align", schema=f"({POOL}, int sampling_ratio) -> (Tensor, Tensor)")
def ps_roi_align(x, rois, scale: Scalar, height, width, ratio):
    require_planes(x, rois, height, width)
    rows, down = sampled(rois, Y, scale, height, x.shape[2], ratio, True)
    columns, across = sampled(rois, X, scale, width, x.shape[3], ratio, True)
    return with_channel_numbers(weighted_sums(x, rois, rows, columns, height * width) / per_bin(down, across))


@spec("torchvision::ps_roi_pool", schema=f"({POOL}) -> (Tensor, Tensor)")
def ps_roi_pool(x, rois, scale: Scalar, height, width):
    require_planes(x, rois, height, width)
    # torchvision never reads the last row or column of the image here.
    rows, down = covered(rois, Y, scale, height, x.shape[2] - 1, False)
    columns, across = covered(rois, X, scale, width, x.shape[3] - 1, False)
    areas = op.max(per_bin(down, across), 1)
    return with_channel_numbers(weighted_sums(x, rois, rows, columns, height * width) / areas)
