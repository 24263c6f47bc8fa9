"""The gradient of a deformable convolution, which is a matrix product with samples that lie between four pixels.

Samples have the axes: image, offset group, channel within that group, then kernel position and output pixel as one.
"""

from popgen.api import DType, Size, Tensor, gradient
from popgen.helpers import constant, tensor_long
from popgen.operatorfactory import op

from ..aten.matrices import transposed
from ..aten.tensors import along, arange, broadcast_to, full, take_at


def coordinates(offsets: Tensor, axis: int, stride: int, pad: int, dilation: int) -> Tensor:
    """Of each sample along one axis. `offsets` has the axes image, group, kernel (2), direction, output (2)."""
    moves = take_at(offsets, 4, axis)
    in_kernel = along(arange(moves.shape[2 + axis]) * dilation, 2 + axis, 6)
    windows = along(arange(moves.shape[4 + axis]) * stride - pad, 4 + axis, 6)
    n, groups, height, width, rows, columns = moves.shape
    return op.reshape(
        op.cast(in_kernel + windows, moves.dtype) + moves, [n, groups, 1, height * width * rows * columns]
    )


def neighbour(at: Tensor, side: int, size: Size) -> tuple[Tensor, Tensor, Tensor]:
    """The pixel before `at` for side 0, and after it for side 1; its weight; and the slope of that weight."""
    low = op.floor(at)
    inside = (low + side >= 0) & (low + side < constant(size, at.dtype))
    weight = op.where(inside, at - low if side else 1 - (at - low), 0)
    return tensor_long(op.where(inside, low + side, 0)), weight, op.cast(inside, at.dtype) * (2 * side - 1)


@gradient(op.deform_conv)
def deform_conv_gradient(grad, y, x, w, offset, b, mask, strides, pads, dilations, group, offset_group):
    dtype = DType.float64 if x.dtype == DType.float64 else DType.float32
    n, channels, height, width = x.shape
    kernel, pixels = w.shape[2] * w.shape[3], y.shape[2] * y.shape[3]
    shape = [n, offset_group, channels // offset_group, kernel * pixels]
    offsets = op.reshape(op.cast(offset, dtype), shape[:2] + w.shape[2:] + [2] + y.shape[2:])
    down = coordinates(offsets, 0, strides[0], pads[0], dilations[0])
    across = coordinates(offsets, 1, strides[1], pads[1], dilations[1])
    scales = constant(1, dtype) if mask is None else op.reshape(op.cast(mask, dtype), down.shape)
    filters = op.reshape(op.cast(w, dtype), [group, w.shape[0] // group, w.shape[1] * kernel])
    to_product = op.reshape(op.cast(grad, dtype), [n, group, w.shape[0] // group, pixels])
    to_masked = op.reshape(transposed(filters) @ to_product, shape)
    to_samples = to_masked * scales

    images = op.reshape(op.cast(x, dtype), shape[:3] + [height * width])
    to_images = full(images.shape, 0, dtype)
    samples, to_down, to_across = constant(0, dtype), constant(0, dtype), constant(0, dtype)
    for corner in range(4):
        row, row_weight, row_slope = neighbour(down, corner // 2, height)
        column, column_weight, column_slope = neighbour(across, corner % 2, width)
        places = broadcast_to(row * width + column, shape)
        values = op.gather_elements(images, places, axis=3)
        weight = row_weight * column_weight
        samples = samples + values * weight
        to_images = op.scatter_elements(to_images, places, to_samples * weight, 3, "add")
        to_weight = op.reduce_sum(to_samples * values, [2])
        to_down = to_down + to_weight * row_slope * column_weight
        to_across = to_across + to_weight * row_weight * column_slope

    masked = op.reshape(samples * scales, [n, group, w.shape[1] * kernel, pixels])
    to_w = op.reshape(op.reduce_sum(to_product @ transposed(masked), [0]), w.shape)
    directions = [op.reshape(part, [n, offset_group * kernel, 1, pixels]) for part in [to_down, to_across]]
    to_offset = op.reshape(op.concat(directions, 2), offset.shape)
    to_b = None if b is None else op.reduce_sum(grad, [0, 2, 3], keepdims=False)
    to_mask = None if mask is None else op.reshape(op.reduce_sum(to_masked * samples, [2]), mask.shape)
    return op.reshape(to_images, x.shape), to_w, to_offset, to_b, to_mask
