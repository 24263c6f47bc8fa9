"""Convolutions and pools, as gathers, scatters and matrix products."""

from math import inf, prod

from popgen.api import DType, Scalar, Size, Tensor, rewrite
from popgen.helpers import constant, is_floating, is_signed, with_shape
from popgen.operatorfactory import op

from .building import filled, flat, per_channel


def extent(kernel: Size, dilation: int) -> Size:
    return (kernel - 1) * dilation + 1


def floor_mode_pads(
    kernel_shape: list[int], strides: list[int], pads: list[int], dilations: list[int], ceil_mode: bool
) -> list[int]:
    """Pads with which floor mode has the same windows, whatever the image's size."""
    count = len(strides)
    if not ceil_mode:
        return pads
    ends = [min(pads[count + i] + strides[i] - 1, (kernel_shape[i] - 1) * dilations[i]) for i in range(count)]
    return pads[:count] + ends


def framed(x: Tensor, pads: list[int], number: Scalar) -> Tensor:
    count = len(pads) // 2
    return op.pad(x, [0, 0] + pads[:count] + [0, 0] + pads[count:], constant(number, x.dtype))


def windows(x: Tensor, kernel: list[Size], strides: list[int], dilations: list[int]) -> Tensor:
    """All windows that fit. The axes are batch, channels, place in the window, then those of the positions."""
    for i in reversed(range(len(kernel))):
        positions = (x.shape[2 + i] - extent(kernel[i], dilations[i])) // strides[i] + 1
        taps = op.unsqueeze(op.range(0, kernel[i]), [1]) * dilations[i]
        x = op.gather(x, with_shape(taps + op.range(0, positions) * strides[i], [kernel[i], positions]), 2 + i)
    x = op.transpose(x, [0, 1] + list(range(2, x.rank, 2)) + list(range(3, x.rank, 2)))
    return op.reshape(x, x.shape[:2] + [prod(kernel)] + x.shape[2 + len(kernel) :])


def numbered(shape: list[Size]) -> Tensor:
    return op.reshape(op.range(0, prod(shape)), shape)


def with_bias(y: Tensor, b: Tensor | None) -> Tensor:
    return y if b is None else y + per_channel(b, y)


@rewrite(op.conv, widen=True)
def conv(x, w, b, strides, pads, dilations, group):
    taken = windows(framed(x, pads, 0), w.shape[2:], strides, dilations)
    batch, space, inner = x.shape[0], taken.shape[3:], prod(w.shape[1:])
    y = op.reshape(w, [group, w.shape[0] // group, inner]) @ op.reshape(taken, [batch, group, inner, prod(space)])
    return with_bias(op.reshape(y, [batch, w.shape[0]] + space), b)


def folded(
    x: Tensor, image: list[Size], block: list[Size], strides: list[int], pads: list[int], dilations: list[int]
) -> Tensor:
    count = len(image)
    whole = [image[i] + pads[i] + pads[count + i] for i in range(count)]
    places = flat(windows(numbered([1, 1] + whole), block, strides, dilations))
    lead = [x.shape[0], x.shape[1] // prod(block)]
    shape = lead + places.shape
    zeros = filled(0, x.dtype, lead + [prod(whole)])
    sums = op.scatter_elements(zeros, op.expand(places, shape), op.reshape(x, shape), 2, "add")
    ends = [image[i] + pads[i] for i in range(count)]
    return with_shape(op.slice(op.reshape(sums, lead + whole), pads[:count], ends, range(2, 2 + count)), lead + image)


@rewrite(op.col2im, widen=True)
def col2im(x, image_shape, block_shape, strides, pads, dilations):
    return folded(x, image_shape, block_shape, strides, pads, dilations)


def trimmed(y: Tensor, b: Tensor | None, pads: list[int], output_padding: list[int]) -> Tensor:
    """Finishes a transposed convolution that was computed without pads or bias."""
    more = [0] * len(output_padding) + output_padding
    return with_bias(framed(y, [added - cut for added, cut in zip(more, pads)], 0), b)


@rewrite(op.conv_transpose, widen=True)
def conv_transpose(x, w, b, strides, pads, dilations, group, output_padding):
    count, batch, kernel = x.rank - 2, x.shape[0], w.shape[2:]
    depth, rows, columns = w.shape[0] // group, prod(w.shape[1:]), prod(x.shape[2:])
    weights = op.transpose(op.reshape(w, [group, depth, rows]), [0, 2, 1])
    blocks = weights @ op.reshape(x, [batch, group, depth, columns])
    span = [(x.shape[2 + i] - 1) * strides[i] + extent(kernel[i], dilations[i]) for i in range(count)]
    y = folded(op.reshape(blocks, [batch, group * rows, columns]), span, kernel, strides, [0] * 2 * count, dilations)
    return trimmed(y, b, pads, [0] * count if output_padding is None else output_padding)


def window_sums(x: Tensor, kernel_shape: list[int], strides: list[int], pads: list[int]) -> Tensor:
    return op.reduce_sum(windows(framed(x, pads, 0), kernel_shape, strides, [1] * len(strides)), [2], False)


@rewrite(op.average_pool, widen=True)
def average_pool(x, kernel_shape, strides, pads, ceil_mode, count_include_pad):
    outer = floor_mode_pads(kernel_shape, strides, pads, [1] * len(strides), ceil_mode)
    ones = filled(1, x.dtype, [1, 1] + x.shape[2:])
    sums = window_sums(x, kernel_shape, strides, outer)
    if count_include_pad:
        return sums / window_sums(framed(ones, pads, 1), kernel_shape, strides, [a - b for a, b in zip(outer, pads)])
    return sums / window_sums(ones, kernel_shape, strides, outer)


@rewrite(op.global_average_pool)
def global_average_pool(x):
    return op.reduce_mean(x, list(range(2, x.rank)))


def lowest(dtype: DType) -> Scalar:
    if is_floating(dtype):
        return -inf
    return -(2 ** (dtype.bits - 2)) * 2 if is_signed(dtype) else 0


@rewrite(op.max_pool_with_indices)
def max_pool_with_indices(x, kernel_shape, strides, pads, dilations, ceil_mode):
    """As in PyTorch, the index is that of the last NaN, or else of the first maximum."""
    pads = floor_mode_pads(kernel_shape, strides, pads, dilations, ceil_mode)
    taken = windows(framed(x, pads, lowest(x.dtype)), kernel_shape, strides, dilations)
    places = windows(framed(numbered(x.shape), pads, -1), kernel_shape, strides, dilations)
    values = op.reduce_max(taken, [2])
    scores = op.where(op.is_nan(taken), places + 2, op.cast((taken == values) & (places >= 0), DType.int64))
    return op.squeeze(values, [2]), op.squeeze(op.gather_elements(places, op.arg_max(scores, 2), 2), [2])


@rewrite(op.max_pool)
def max_pool(x, kernel_shape, strides, pads, dilations, ceil_mode):
    pads = floor_mode_pads(kernel_shape, strides, pads, dilations, ceil_mode)
    taken = windows(framed(x, pads, lowest(x.dtype)), kernel_shape, strides, dilations)
    return op.squeeze(op.reduce_max(taken, [2]), [2])
