"""Convolutions and pools in terms of gathers, scatters and matrix products."""

from __future__ import annotations

import math

from popgen.ir.dtypes import FLOAT, UNSIGNED, DType
from popgen.ir.legalise.terms import Term, known_as, product
from popgen.ir.sizes import Size


def _extent(kernel: Size, dilation: int) -> Size:
    return (kernel - 1) * dilation + 1


def floor_mode_pads(
    kernel_shape: list[int], strides: list[int], pads: list[int], dilations: list[int], ceil_mode: bool
) -> list[int]:
    """Pads with which floor mode has the same windows, whatever the image's size."""
    count = len(strides)
    if not ceil_mode:
        return pads
    rows = zip(pads[count:], strides, kernel_shape, dilations, strict=True)
    return pads[:count] + [min(pad + stride - 1, (kernel - 1) * dilation) for pad, stride, kernel, dilation in rows]


def _padded(x: Term, pads: list[int], number: float = 0) -> Term:
    count = len(pads) // 2
    return x.pad([0, 0, *pads[:count], 0, 0, *pads[count:]], x.filled(number))


def _windows(x: Term, kernel: list[Size], strides: list[int], dilations: list[int]) -> Term:
    """All windows that fit. The axes are batch, channels, place in the window, then those of the positions."""
    count = len(kernel)
    for i in reversed(range(count)):
        positions = (x.shape[2 + i] - _extent(kernel[i], dilations[i])) // strides[i] + 1
        taps = x.counting(0, kernel[i]).unsqueeze([1]) * dilations[i]
        x = x.gather(known_as(taps + x.counting(0, positions) * strides[i], [kernel[i], positions]), 2 + i)
    x = x.transpose([0, 1, *range(2, x.rank, 2), *range(3, x.rank, 2)])
    return x.reshape([*x.shape[:2], product(kernel), *x.shape[2 + count :]])


def _numbered(like: Term, shape: list[Size]) -> Term:
    return like.counting(0, product(shape)).reshape(shape)


def _with_bias(y: Term, b: Term | None) -> Term:
    return y if b is None else y + b.unsqueeze(list(range(1, y.rank - 1)))


def conv(
    x: Term, w: Term, b: Term | None, strides: list[int], pads: list[int], dilations: list[int], group: int
) -> Term:
    windows = _windows(_padded(x, pads), w.shape[2:], strides, dilations)
    batch, space, inner = x.shape[0], windows.shape[3:], product(w.shape[1:])
    y = w.reshape([group, w.shape[0] // group, inner]) @ windows.reshape([batch, group, inner, product(space)])
    return _with_bias(y.reshape([batch, w.shape[0], *space]), b)


def col2im(
    x: Term, image_shape: list[Size], block_shape: list[Size], strides: list[int], pads: list[int], dilations: list[int]
) -> Term:
    count = len(image_shape)
    before, after = pads[:count], pads[count:]
    whole = [size + first + last for size, first, last in zip(image_shape, before, after, strict=True)]
    places = _windows(_numbered(x, [1, 1, *whole]), block_shape, strides, dilations).flat()
    lead = [x.shape[0], x.shape[1] // product(block_shape)]
    shape = [*lead, *places.shape]
    sums = x.filled(0, [*lead, product(whole)]).scatter_elements(places.expand(shape), x.reshape(shape), 2, "add")
    ends = [size + first for size, first in zip(image_shape, before, strict=True)]
    return known_as(sums.reshape(lead + whole).slice(before, ends, list(range(2, 2 + count))), lead + image_shape)


def conv_transpose(
    x: Term,
    w: Term,
    b: Term | None,
    strides: list[int],
    pads: list[int],
    dilations: list[int],
    group: int,
    output_padding: list[int] | None,
) -> Term:
    count, batch, kernel = x.rank - 2, x.shape[0], w.shape[2:]
    depth, rows, columns = w.shape[0] // group, product(w.shape[1:]), product(x.shape[2:])
    blocks = w.reshape([group, depth, rows]).transpose([0, 2, 1]) @ x.reshape([batch, group, depth, columns])
    span = [(x.shape[2 + i] - 1) * strides[i] + _extent(kernel[i], dilations[i]) for i in range(count)]
    y = col2im(blocks.reshape([batch, group * rows, columns]), span, kernel, strides, [0] * 2 * count, dilations)
    return trimmed(y, b, pads, output_padding or [0] * count)


def trimmed(y: Term, b: Term | None, pads: list[int], output_padding: list[int]) -> Term:
    """Finish a transposed convolution that was computed without pads or bias."""
    more = [0] * len(output_padding) + output_padding
    return _with_bias(_padded(y, [added - cut for added, cut in zip(more, pads, strict=True)]), b)


def average_pool(
    x: Term, kernel_shape: list[int], strides: list[int], pads: list[int], ceil_mode: bool, count_include_pad: bool
) -> Term:
    dilations = [1] * len(strides)
    outer = floor_mode_pads(kernel_shape, strides, pads, dilations, ceil_mode)

    def sums(image: Term, margin: list[int]) -> Term:
        return _windows(_padded(image, margin), list(kernel_shape), strides, dilations).reduce_sum([2], False)

    ones = x.filled(1, [1, 1, *x.shape[2:]])
    if count_include_pad:
        return sums(x, outer) / sums(_padded(ones, pads, 1), [a - b for a, b in zip(outer, pads, strict=True)])
    return sums(x, outer) / sums(ones, outer)


def global_average_pool(x: Term) -> Term:
    return x.reduce_mean(list(range(2, x.rank)))


def max_pool_with_indices(
    x: Term, kernel_shape: list[int], strides: list[int], pads: list[int], dilations: list[int], ceil_mode: bool
) -> list[Term]:
    """As in PyTorch, the index is that of the last NaN, or else of the first maximum."""
    pads = floor_mode_pads(kernel_shape, strides, pads, dilations, ceil_mode)
    lowest = -math.inf if x.dtype.category == FLOAT else 0 if x.dtype in UNSIGNED else -(2 ** (x.dtype.bits - 1))
    windows = _windows(_padded(x, pads, lowest), list(kernel_shape), strides, dilations)
    places = _windows(_padded(_numbered(x, x.shape), pads, -1), list(kernel_shape), strides, dilations)
    values = windows.reduce_max([2])
    scores = windows.is_nan().where(places + 2, (windows.equal(values) & (places >= 0)).cast(DType.int64))
    return [values.squeeze([2]), places.gather_elements(scores.arg_max(2), 2).squeeze([2])]


def max_pool(
    x: Term, kernel_shape: list[int], strides: list[int], pads: list[int], dilations: list[int], ceil_mode: bool
) -> Term:
    return max_pool_with_indices(x, kernel_shape, strides, pads, dilations, ceil_mode)[0]
