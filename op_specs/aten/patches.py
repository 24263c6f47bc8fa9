"""The windows that slide over an image, as tables of positions; `unfold` and `fold` read and write through them."""

from math import prod

from popgen.api import Size, Tensor, require, spec
from popgen.operatorfactory import op


def per_axis(values, count):
    """PyTorch lets one number stand for all spatial axes."""
    require(len(values) == 1 or len(values) == count, f"expected 1 or {count} numbers, not {len(values)}")
    return values * count if len(values) == 1 else values


def batched(x: Tensor, count: int) -> Tensor:
    """An image of `count` spatial axes, with a batch axis."""
    require(x.rank == count + 1 or x.rank == count + 2, f"the input needs {count + 1} or {count + 2} axes")
    return x if x.rank == count + 2 else op.unsqueeze(x, [0])


def batched_like(y: Tensor, x: Tensor) -> Tensor:
    return y if y.rank == x.rank else op.squeeze(y, [0])


def planes(x: Tensor, count: int) -> Tensor:
    """`x` with its last `count` axes merged."""
    return op.reshape(x, x.shape[:-count] + [prod(x.shape[-count:])])


def window_count(padded: Size, kernel: Size, stride: Size, dilation: int) -> Size:
    return (padded - dilation * (kernel - 1) - 1) // stride + 1


def sliding(padded: Size, kernel: Size, stride: Size, dilation: int) -> Tensor:
    """The positions along one axis: a row for each window, a column for each of its taps."""
    starts = op.range(0, window_count(padded, kernel, stride, dilation) * stride, stride)
    return op.unsqueeze(starts, [1]) + op.range(0, kernel * dilation, dilation)


def spread(table: Tensor, axis: int, count: int) -> Tensor:
    """The table of one axis, shaped to broadcast to the windows of all `count` axes, then their taps."""
    lead = table.rank - 2
    return op.unsqueeze(table, [lead + i for i in range(2 * count) if i % count != axis])


def in_plane(tables: list[Tensor], sizes: list[Size]) -> Tensor:
    """The tables of all axes as positions in the flattened plane. The taps of a window are along the last axis."""
    count = len(tables)
    table = spread(tables[0], 0, count)
    for axis in range(1, count):
        table = table * sizes[axis] + spread(tables[axis], axis, count)
    return planes(table, count)


def patch_table(padded: list[Size], kernel: list[int], dilation: list[int], stride: list[int]) -> Tensor:
    """A row for each tap, a column for each window."""
    tables = [sliding(n, k, s, d) for n, k, s, d in zip(padded, kernel, stride, dilation)]
    return planes(op.transpose(in_plane(tables, padded), [2, 0, 1]), 2)


@spec("im2col")
def im2col(x, kernel, dilation, padding, stride):
    pads = [0] * (x.rank - 2) + per_axis(padding, 2)
    image = op.pad(x, pads + pads)
    table = patch_table(image.shape[-2:], per_axis(kernel, 2), per_axis(dilation, 2), per_axis(stride, 2))
    columns = op.gather(planes(image, 2), table, axis=-1)
    return op.reshape(columns, x.shape[:-3] + [x.shape[-3] * table.shape[0], table.shape[1]])


@spec("col2im")
def col2im(x, size, kernel, dilation, padding, stride):
    kernel, pads = per_axis(kernel, 2), per_axis(padding, 2) * 2
    image = op.col2im(batched(x, 1), size, kernel, per_axis(stride, 2), pads, per_axis(dilation, 2))
    return image if x.rank == 3 else op.squeeze(image, [0])
