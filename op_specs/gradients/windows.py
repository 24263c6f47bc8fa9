"""Gradients of the IR's convolutions and pools."""

from math import prod

from popgen.api import DType, Size, Tensor, gradient
from popgen.helpers import clong_list, is_constant, provably, with_shape
from popgen.operatorfactory import op

from ..aten.patches import in_plane, planes, sliding
from ..aten.tensors import arange, full, swap_axes, take_span
from .elementwise import conjugate
from .movement import summed_at
from .normalisation import by_channel


def image_gradient(
    grad: Tensor, w: Tensor, image: list[Size], strides: list[int], pads: list[int], dilations: list[int], group: int
) -> Tensor:
    """The adjoint of a convolution of an image with the spatial sizes `image`."""
    count = len(image)
    spans = [(grad.shape[2 + i] - 1) * strides[i] + (w.shape[2 + i] - 1) * dilations[i] + 1 for i in range(count)]
    unread = [image[i] + pads[i] + pads[count + i] - spans[i] for i in range(count)]
    if all([is_constant(n) and provably(n >= 0) for n in unread]):
        spread = op.conv_transpose(grad, w, None, strides, pads, dilations, group, clong_list(unread))
    else:
        spread = op.conv_transpose(grad, w, None, strides, [0, 0] * count, dilations, group)
        ends = [image[i] + pads[i] - spans[i] for i in range(count)]
        spread = op.pad(op.pad(spread, [0] * (count + 4) + ends), [0, 0] + [-p for p in pads[:count]] + [0] * w.rank)
    return with_shape(spread, spread.shape[:2] + image)


def cropped(x: Tensor, like: Tensor) -> Tensor:
    for axis in range(2, x.rank):
        x = take_span(x, axis, 0, like.shape[axis])
    return with_shape(x, like.shape)


def kernel_gradient(
    grad: Tensor, x: Tensor, w: Tensor, strides: list[int], pads: list[int], dilations: list[int], group: int
) -> Tensor:
    """A convolution whose channels are the batch, and whose kernel is `grad`."""
    groups = op.reshape(x, [x.shape[0], group, w.shape[1]] + x.shape[2:])
    image = op.reshape(swap_axes(groups, 0, 2), [w.shape[1], group * x.shape[0]] + x.shape[2:])
    return cropped(swap_axes(op.conv(image, swap_axes(grad, 0, 1), None, dilations, pads, strides, group), 0, 1), w)


@gradient(op.conv)
def conv_gradient(grad, y, x, w, b, strides, pads, dilations, group):
    to_x = image_gradient(grad, conjugate(w), x.shape[2:], strides, pads, dilations, group)
    return to_x, kernel_gradient(grad, conjugate(x), w, strides, pads, dilations, group), by_channel(grad)


@gradient(op.conv_transpose)
def conv_transpose_gradient(grad, y, x, w, b, strides, pads, dilations, group):
    to_x = cropped(op.conv(grad, conjugate(w), None, strides, pads, dilations, group), x)
    return to_x, kernel_gradient(conjugate(x), grad, w, strides, pads, dilations, group), by_channel(grad)


@gradient(op.max_pool)
def max_pool_gradient(grad, y, x, kernel, strides, pads, dilations, ceil_mode):
    return summed_at(grad, op.max_pool_with_indices(x, kernel, strides, pads, dilations, ceil_mode)[1], x)


gradient(op.max_pool_with_indices)(lambda grads, outputs, x: summed_at(grads[0], outputs[1], x))


@gradient(op.average_pool)
def average_pool_gradient(grad, y, x, kernel, strides, pads, ceil_mode, count_include_pad):
    count = len(kernel)
    taps = full([], 1, DType.int64)
    for i, n in enumerate(x.shape[2:]):
        starts = arange(y.shape[2 + i]) * strides[i] - pads[i]
        low, high = (-pads[i], n + pads[count + i]) if count_include_pad else (0, n)
        taps = op.unsqueeze(taps, [-1]) * (op.min(starts + kernel[i], high) - op.max(starts, low))
    shares = op.reshape(grad / op.cast(taps, grad.dtype), [prod(x.shape[:2]), 1] + y.shape[2:])
    spread = image_gradient(shares, full([1, 1] + kernel, 1, grad.dtype), x.shape[2:], strides, pads, [1] * count, 1)
    return op.reshape(spread, x.shape)


@gradient(op.col2im)
def col2im_gradient(grad, y, x, image, block, strides, pads, dilations):
    count = len(block)
    padded = op.pad(grad, [0, 0] + pads[:count] + [0, 0] + pads[count:])
    tables = [sliding(padded.shape[2 + i], block[i], strides[i], dilations[i]) for i in range(count)]
    table = op.transpose(in_plane(tables, padded.shape[2:]), [count] + list(range(count)))
    return op.reshape(op.gather(planes(padded, count), table, axis=2), x.shape)
