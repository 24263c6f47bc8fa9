"""Which pixels the bins of a region read, and with which weights.

A region of interest is cut into a grid of bins, and each bin becomes one output pixel. Along each axis, a bin reads
some "taps": a pixel's position with a weight. Taps come as two tensors of the shape [taps, regions, bins]. A bin that
has fewer taps than the others fills up with the weight 0.
"""

from popgen.api import DType, Scalar, Size, Tensor
from popgen.helpers import as_size, constant, loop, tensor_long, wide_type, with_shape
from popgen.operatorfactory import op

from ..aten.floats import truncated
from ..aten.tensors import along, arange, flat, full, take_at, take_span

Y = 1
X = 0


def counting(n: Size, dtype: DType) -> Tensor:
    return op.cast(arange(n), dtype)


def largest_count(counts: Tensor) -> Size:
    return as_size(op.reduce_max(op.pad(tensor_long(flat(counts)), [1, 0]), [0], keepdims=False), natural=True)


def edges(rois: Tensor, axis: int, scale: Tensor) -> tuple[Tensor, Tensor]:
    """Where each region starts and ends along the axis `X` or `Y`, as two columns."""
    return take_span(rois, 1, 1 + axis, 1) * scale, take_span(rois, 1, 3 + axis, 1) * scale


def sampled(
    rois: Tensor, axis: int, scale: Scalar, bins: Size, pixels: Size, ratio: int, aligned: bool
) -> tuple[tuple[Tensor, Tensor], Tensor]:
    """The taps of evenly spaced samples, each between two pixels, and how many samples a bin of each region has."""
    start, end = edges(rois, axis, constant(scale, rois.dtype))
    if aligned:
        start, end = start - 0.5, end - 0.5
    step = (end - start if aligned else op.max(end - start, 1)) / constant(bins, rois.dtype)
    count = full(step.shape, ratio, rois.dtype) if ratio > 0 else op.ceil(step)
    numbers = along(counting(ratio if ratio > 0 else largest_count(count), rois.dtype), 0, 3)
    at = start + counting(bins, rois.dtype) * step + (numbers + 0.5) * step / count
    used = (numbers < count) & (at >= -1) & (at <= constant(pixels, rois.dtype))
    at = op.min(op.max(op.where(used, at, 0), 0), constant(pixels - 1, rois.dtype))
    low = op.floor(at)
    weights = op.concat([op.where(used, 1 - (at - low), 0), at - low], 0)
    return (tensor_long(op.concat([low, op.ceil(at)], 0)), weights), count


def nearest_whole(x: Tensor) -> Tensor:
    """As `round` in C, which takes halves away from zero."""
    whole = truncated(x)
    return tensor_long(whole) + tensor_long((x - whole) * 2)


def rounded(x: Tensor, dtype: DType) -> Tensor:
    """A runtime may keep more bits between steps in float16, and then find other pixels than torchvision."""
    return op.cast(op.cast(x, dtype), x.dtype)


def covered(
    rois: Tensor, axis: int, scale: Scalar, bins: Size, limit: Size, closed: bool
) -> tuple[tuple[Tensor, Tensor], Tensor]:
    """The taps of all whole pixels before `limit` that a bin touches, and how many those are.

    A `closed` region includes the pixel at its end.
    """
    dtype, wide = rois.dtype, wide_type(rois.dtype)
    start, end = edges(op.cast(rois, wide), axis, op.cast(constant(scale, dtype), wide))
    first = nearest_whole(rounded(start, dtype))
    length = op.max(nearest_whole(rounded(end, dtype)) - first + int(closed), 1)
    step = rounded(op.cast(length, wide) / constant(bins, wide), dtype)
    cuts = rounded(counting(bins + 1, wide) * step, dtype)
    low = op.min(op.max(first + tensor_long(op.floor(take_span(cuts, 1, 0, bins))), 0), limit)
    high = op.min(op.max(first + tensor_long(op.ceil(take_span(cuts, 1, 1, bins))), 0), limit)
    at = low + along(arange(largest_count(high - low)), 0, 3)
    return (op.where(at < high, at, 0), op.cast(at < high, rois.dtype)), op.cast(high - low, rois.dtype)


def per_bin(down: Tensor, across: Tensor) -> Tensor:
    """The products of two tensors of the shape [regions, bins], as [regions, rows of bins, columns of bins, 1]."""
    return op.unsqueeze(down, [2, 3]) * op.unsqueeze(across, [1, 3])


def tap(
    rows: tuple[Tensor, Tensor], columns: tuple[Tensor, Tensor], number: Size, width: Size
) -> tuple[Tensor, Tensor]:
    """One of the pairs of taps: each bin's pixel in a flattened image, and its weight, with a last axis of 1."""
    across = max(columns[0].shape[0], 1)
    i, j = number // across, number % across
    pixel = op.unsqueeze(take_at(rows[0], 0, i) * width, [2]) + op.unsqueeze(take_at(columns[0], 0, j), [1])
    return pixel, per_bin(take_at(rows[1], 0, i), take_at(columns[1], 0, j))


def tap_count(rows: tuple[Tensor, Tensor], columns: tuple[Tensor, Tensor]) -> Size:
    return rows[0].shape[0] * columns[0].shape[0]


def image_numbers(rois: Tensor) -> Tensor:
    return tensor_long(take_at(rois, 1, 0))


def pixel_table(x: Tensor, planes: Size) -> Tensor:
    """A row of channels for each image, plane and pixel. Channel `c` belongs to the plane `c % planes`."""
    n, channels, area = x.shape[0], x.shape[1] // planes, x.shape[2] * x.shape[3]
    split = op.reshape(x, [n, channels, planes * area])
    return op.reshape(op.transpose(split, [0, 2, 1]), [n * planes * area, channels])


def first_rows(x: Tensor, rois: Tensor, height: Size, width: Size, planes: Size) -> Tensor:
    """Where each bin's plane starts in the pixel table. There is one plane for all bins, or one for each."""
    plane = op.reshape(op.mod(arange(height * width), planes), [height, width])
    return (along(image_numbers(rois), 0, 3) * planes + plane) * (x.shape[2] * x.shape[3])


def weighted_sums(
    x: Tensor, rois: Tensor, rows: tuple[Tensor, Tensor], columns: tuple[Tensor, Tensor], planes: Size
) -> Tensor:
    """The sum over each bin's taps, with the channels last."""
    height, width = rows[0].shape[2], columns[0].shape[2]
    table, first = pixel_table(x, planes), first_rows(x, rois, height, width, planes)
    total = full([rois.shape[0], height, width, table.shape[1]], 0, x.dtype)
    for number in loop(tap_count(rows, columns)):
        pixel, weight = tap(rows, columns, number, x.shape[3])
        total = with_shape(total + op.where(weight == 0, 0, weight * op.gather(table, first + pixel)), total.shape)
    return total
