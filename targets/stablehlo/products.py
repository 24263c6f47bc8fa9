"""Matrix products, convolutions and pools."""

from math import prod

from popgen.api import Size, Tensor, rewrite
from popgen.helpers import broadcast_shapes, clong_list, constant, node_output
from popgen.operatorfactory import op

from .building import all_fixed, broadcast, extreme, lowest


@rewrite(op.matmul)
def matmul(a, b):
    shape = node_output().shape
    if a.rank == 1 or b.rank <= 2:
        return op.hlo_dot_general(a, b, shape, 0, a.rank - 1, max(b.rank - 2, 0))
    batch = broadcast_shapes([a.shape[:-2], b.shape[:-2]])
    a, b = broadcast(a, batch + a.shape[-2:]), broadcast(b, batch + b.shape[-2:])
    return op.hlo_dot_general(a, b, shape, len(batch), len(batch) + 1, len(batch))


def paired(pads: list[int]) -> list[int]:
    """The IR lists all low pads first, and StableHLO the two pads of each axis together."""
    return [pads[i // 2 + i % 2 * (len(pads) // 2)] for i in range(len(pads))]


def with_bias(y: Tensor, b: Tensor | None) -> Tensor:
    return y if b is None else y + op.hlo_broadcast_in_dim(b, y.shape, [1])


@rewrite(op.conv)
def conv(x, w, b, strides, pads, dilations, group):
    ones = [1] * len(strides)
    return with_bias(op.hlo_convolution(x, w, node_output().shape, strides, paired(pads), ones, dilations, group), b)


@rewrite(op.conv_transpose)
def conv_transpose(x, w, b, strides, pads, dilations, group, output_padding):
    """A convolution of the input, spread out by the strides, with the mirrored kernel."""
    count, kernel = len(strides), w.shape[2:]
    if not all_fixed(kernel):
        return None
    reach = [(size - 1) * dilation for size, dilation in zip(clong_list(kernel), dilations)]
    more = [0] * count + ([0] * count if output_padding is None else output_padding)
    padding = paired([reach[i % count] - pads[i] + more[i] for i in range(2 * count)])
    grouped = op.reshape(w, [group, w.shape[0] // group] + w.shape[1:])
    swapped = op.transpose(grouped, [0, 2, 1] + list(range(3, 3 + count)))
    filters = op.reshape(swapped, [group * w.shape[1], w.shape[0] // group] + kernel)
    filters = op.hlo_reverse(filters, list(range(2, 2 + count)))
    y = op.hlo_convolution(x, filters, node_output().shape, [1] * count, padding, strides, dilations, group)
    return with_bias(y, b)


def outer_pads(kernel: list[int], strides: list[int], pads: list[int], dilations: list[int], ceil: bool) -> list[int]:
    """With `ceil`, a last window that overhangs counts if it starts before the padding. More padding gives that."""
    count = len(kernel)
    ends = [min(pads[count + i] + strides[i] - 1, (kernel[i] - 1) * dilations[i]) for i in range(count)]
    return pads[:count] + ends if ceil else pads


def pooled(
    x: Tensor, first: Tensor, body: str, kernel: list[int], strides: list[int], pads: list[int], dilations: list[int]
) -> Tensor:
    shape: list[Size] = x.shape[:2] + node_output().shape[2:]
    padding = [0, 0, 0, 0] + paired(pads)
    return op.hlo_reduce_window(x, first, shape, body, [1, 1] + kernel, [1, 1] + strides, [1, 1] + dilations, padding)


@rewrite(op.max_pool)
def max_pool(x, kernel, strides, pads, dilations, ceil_mode):
    outer = outer_pads(kernel, strides, pads, dilations, ceil_mode)
    return pooled(x, lowest(x.dtype), extreme(x.dtype, True), kernel, strides, outer, dilations)


@rewrite(op.average_pool, widen=True)
def average_pool(x, kernel, strides, pads, ceil_mode, count_include_pad):
    ones, zero = [1] * len(kernel), constant(0, x.dtype)
    outer = outer_pads(kernel, strides, pads, ones, ceil_mode)
    sums = pooled(x, zero, "add", kernel, strides, outer, ones)
    counted = pads if count_include_pad else [0] * len(pads)
    if outer == counted:
        return sums / prod(kernel)
    area = [size + counted[i] + counted[len(kernel) + i] for i, size in enumerate(x.shape[2:])]
    margin = [whole - part for whole, part in zip(outer, counted)]
    return sums / pooled(broadcast(constant(1, x.dtype), [1, 1] + area), zero, "add", kernel, strides, margin, ones)
