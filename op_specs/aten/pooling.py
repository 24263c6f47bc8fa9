"""Pooling: sliding, adaptive and fractional, and its reverse."""

from math import prod

from popgen.api import DType, Size, Tensor, expand, require, spec
from popgen.helpers import assume, clong, clong_list, constant, is_constant, is_floating, provably, wide_type
from popgen.operatorfactory import op

from .patches import batched, batched_like, in_plane, per_axis, planes, sliding
from .tensors import arange, full, take_at


def geometry(
    count: int, kernel: list[Size], stride: list[Size], padding: list[int], dilation: list[int], ceil_mode: bool
) -> tuple[list[Size], list[Size], list[Size]]:
    """The kernel, the stride, and the pads before and then after each axis.

    Ceil mode is more padding at the end, but not so much that a window could start in it.
    """
    kernel = per_axis(kernel, count)
    stride = per_axis(stride, count) if stride else kernel
    ends = kernel[:0]
    for k, s, p, d in zip(kernel, stride, per_axis(padding, count), per_axis(dilation, count)):
        assume(0 <= 2 * p <= k, "the padding must be at most half of the kernel")
        ends.append(min(p + s - 1, d * (k - 1)) if ceil_mode else p)
    return kernel, stride, per_axis(padding, count) + ends


def are_fixed(sizes: list[Size]) -> bool:
    return all([is_constant(n) for n in sizes])


def is_global(x: Tensor, kernel: list[Size], pads: list[Size]) -> bool:
    """Whether the only window is the whole image."""
    return provably(x.shape[-len(kernel) :] == kernel and sum(pads[: len(kernel)]) == 0)


def sliding_tables(
    x: Tensor, kernel: list[Size], stride: list[Size], pads: list[Size], dilation: list[int]
) -> list[Tensor]:
    count = len(kernel)
    padded = [n + pads[i] + pads[count + i] for i, n in enumerate(x.shape[-count:])]
    return [sliding(padded[i], kernel[i], stride[i], dilation[i]) - pads[i] for i in range(count)]


def adaptive_bounds(n: Size, windows: Size) -> tuple[Tensor, Tensor]:
    """Where each window starts and ends, as columns."""
    scaled = op.unsqueeze(arange(windows), [1]) * n
    return scaled / windows, (scaled + (n + windows - 1)) / windows


def adaptive_taps(n: Size, windows: Size) -> Tensor:
    """Enough taps for the widest window."""
    return arange(n // max(windows, 1) + min(n % max(windows, 1), 2))


def dividing_kernel(sizes: list[Size], windows: list[Size]) -> list[int]:
    """The fixed kernel that cuts `sizes` into `windows`, or an empty list."""
    kernel = [n // max(m, 1) for n, m in zip(sizes, windows)]
    divides = all([is_constant(k) and provably(k * m == n) for k, m, n in zip(kernel, windows, sizes)])
    return clong_list(kernel) if divides else []


# Maxima


def greatest_tap(taps: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
    """The maximum of each window, and its entry of `table`: that of the last NaN, else of the first of equals."""
    best = op.arg_max(taps, axis=-1)
    if is_floating(taps):
        last_nan = op.reduce_max(op.where(op.is_nan(taps), arange(taps.shape[-1]), -1), [-1])
        best = op.max(best, last_nan)
    values = op.gather_elements(taps, best, axis=-1)
    return op.squeeze(values, [-1]), op.squeeze(op.gather_elements(op.expand(table, taps.shape), best, axis=-1), [-1])


def greatest_in(x: Tensor, tables: list[Tensor]) -> tuple[Tensor, Tensor]:
    table = in_plane(tables, x.shape[-len(tables) :])
    return greatest_tap(op.gather(planes(x, len(tables)), table, axis=-1), table)


def inside(table: Tensor, n: Size, dilation: int) -> Tensor:
    """Move each tap that is in the padding to the nearest tap of its window that is not."""
    if dilation > 1:
        first = op.mod(table, dilation)
        return op.min(op.max(table, first), (n - 1) - op.mod((n - 1) - first, dilation))
    return op.clip(table, 0, n - 1)


def greatest_of_sliding(x, count, kernel, stride, padding, dilation, ceil_mode):
    kernel, stride, pads = geometry(count, kernel, stride, padding, dilation, ceil_mode)
    dilation = per_axis(dilation, count)
    tables = sliding_tables(x, kernel, stride, pads, dilation)
    return greatest_in(x, [inside(table, n, d) for table, n, d in zip(tables, x.shape[-count:], dilation)])


def global_max(x: Tensor, count: int) -> Tensor:
    return op.reduce_max(x, list(range(x.rank - count, x.rank)))


def max_pool(x, count, kernel, stride, padding, dilation, ceil_mode):
    kernel, stride, pads = geometry(count, kernel, stride, padding, dilation, ceil_mode)
    if is_global(x, kernel, pads) and max(dilation) == 1:
        return global_max(x, count)
    if are_fixed(kernel + stride):
        return batched_like(op.max_pool(batched(x, count), kernel, stride, pads, per_axis(dilation, count)), x)
    return greatest_of_sliding(x, count, kernel, stride, padding, dilation, ceil_mode)[0]


def adaptive_table(n: Size, windows: Size) -> Tensor:
    """Narrow windows repeat their last tap."""
    start, end = adaptive_bounds(n, windows)
    return op.min(start + adaptive_taps(n, windows), end - 1)


def adaptive_max_pool(x: Tensor, windows: list[Size]) -> tuple[Tensor, Tensor]:
    count = len(windows)
    values, indices = greatest_in(x, [adaptive_table(n, m) for n, m in zip(x.shape[-count:], windows)])
    if all([provably(m == 1) for m in windows]):
        values = global_max(x, count)
    return values, indices


def fractional_table(n: Size, kernel: int, windows: Size, sample: Tensor) -> Tensor:
    """A table for each plane, whose `sample` shifts its windows. The last window always ends with the axis."""
    step = constant(n - kernel, sample.dtype) / max(windows - 1, 1)
    sample = op.unsqueeze(sample, [-1])
    index = arange(windows)
    starts = op.cast((op.cast(index, sample.dtype) + sample) * step, DType.int64) - op.cast(sample * step, DType.int64)
    return op.unsqueeze(op.where(index == windows - 1, n - kernel, starts), [-1]) + arange(kernel)


@spec("fractional_max_pool2d", "fractional_max_pool3d")
def fractional_max_pool(x, kernel, windows: list[Size], samples):
    count = len(windows)
    kernel, image = per_axis(kernel, count), batched(x, count)
    # In two dimensions, the first sample is that of the width.
    order = [1, 0] if count == 2 else [0, 1, 2]
    samples = op.slice(samples, [0], [image.shape[0]], [0])
    sizes = image.shape[2:]
    tables = [fractional_table(sizes[i], kernel[i], windows[i], take_at(samples, 2, order[i])) for i in range(count)]
    table = in_plane(tables, sizes)
    taps = op.gather_elements(planes(image, count), planes(table, count + 1), axis=-1)
    values, indices = greatest_tap(op.reshape(taps, table.shape), table)
    return batched_like(values, x), batched_like(indices, x)


def max_unpool(x: Tensor, indices: Tensor, size: list[Size], reduction: str = "none") -> Tensor:
    count = len(size)
    zeros = full(x.shape[:-count] + [prod(size)], 0, x.dtype)
    placed = op.scatter_elements(zeros, planes(indices, count), planes(x, count), axis=-1, reduction=reduction)
    return op.reshape(placed, x.shape[:-count] + size)


expand("max_unpool2d", lambda x, indices, size: max_unpool(x, indices, size))
expand("max_unpool3d", lambda x, indices, size, stride, padding: max_unpool(x, indices, size))


@spec("max_pool2d_with_indices_backward")
def max_pool_backward(gradient, x, kernel, stride, padding, dilation, ceil_mode, indices):
    return max_unpool(gradient, indices, x.shape[-2:], "add")


# Averages


def window_sums(x: Tensor, axis: int, table: Tensor, counted: Tensor) -> Tensor:
    """Along `axis`, the sum of the `counted` taps of each window."""
    taps = op.gather(x, op.clip(table, 0, x.shape[axis] - 1), axis=axis)
    counted = op.unsqueeze(counted, list(range(2, x.rank - axis + 1)))
    return op.reduce_sum(op.where(counted, taps, 0), [axis + 1], keepdims=False)


def summed_average(
    x: Tensor, kernel: list[Size], stride: list[Size], pads: list[Size], count_padding: bool, divisor: int | None
) -> Tensor:
    """For what the IR's operator does not take: integers, and a kernel or a stride that is dynamic."""
    count = len(kernel)
    total, taps = op.cast(x, wide_type(x.dtype)), constant(1, DType.int64)
    for i, table in enumerate(sliding_tables(x, kernel, stride, pads, [1] * count)):
        axis = x.rank - count + i
        within = (table >= 0) & (table < x.shape[axis])
        total = window_sums(total, axis, table, within)
        counted = op.cast(table < x.shape[axis] + pads[i] if count_padding else within, DType.int64)
        taps = op.unsqueeze(taps, [-1]) * op.reduce_sum(counted, [1], keepdims=False)
    return op.cast(total / op.cast(taps, total.dtype) if divisor is None else total / divisor, x.dtype)


def avg_pool(x, count, kernel, stride, padding, ceil_mode, count_padding, divisor):
    require(divisor is None or divisor != 0, "the divisor cannot be zero")
    kernel, stride, pads = geometry(count, kernel, stride, padding, [1], ceil_mode)
    image, before = batched(x, count), pads[:count]
    if is_floating(x) and is_global(x, kernel, pads) and divisor is None:
        return batched_like(op.global_average_pool(image), x)
    if not is_floating(x) or not are_fixed(kernel + stride):
        return summed_average(x, kernel, stride, pads, count_padding, divisor)
    if divisor is not None:
        mean = op.average_pool(image, kernel, stride, pads, count_include_pad=True)
        return batched_like(mean * (clong(prod(kernel)) / divisor), x)
    if count_padding and not provably(pads[count:] == before):
        # The padding counts, and what ceil mode adds to it does not.
        image = op.pad(image, ([0, 0] + before) * 2)
        pads, count_padding = [0] * count + [end - pad for end, pad in zip(pads[count:], before)], False
    return batched_like(op.average_pool(image, kernel, stride, pads, count_include_pad=count_padding), x)


def adaptive_avg_pool(x: Tensor, windows: list[Size]) -> Tensor:
    count = len(windows)
    if all([provably(m == 1) for m in windows]):
        return batched_like(op.global_average_pool(batched(x, count)), x)
    kernel = dividing_kernel(x.shape[-count:], windows)
    if kernel:
        return batched_like(op.average_pool(batched(x, count), kernel, kernel, [0, 0] * count), x)
    y = op.cast(x, wide_type(x.dtype))
    for i, m in enumerate(windows):
        axis = x.rank - count + i
        if not provably(x.shape[axis] == m):
            start, end = adaptive_bounds(x.shape[axis], m)
            table = start + adaptive_taps(x.shape[axis], m)
            widths = op.reshape(end - start, [m] + [1] * (count - i - 1))
            y = window_sums(y, axis, table, table < end) / op.cast(widths, y.dtype)
    return op.cast(y, x.dtype)


@spec("avg_pool1d")
def avg_pool1d(x, kernel: list[Size], stride: list[Size], padding, ceil_mode, count_padding):
    return avg_pool(x, 1, kernel, stride, padding, ceil_mode, count_padding, None)


@spec(
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d", "_adaptive_avg_pool2d", "_adaptive_avg_pool3d"
)
def adaptive_average(x, windows: list[Size]):
    return adaptive_avg_pool(x, windows)


for count in (2, 3):

    @spec(f"avg_pool{count}d")
    def average(x, kernel: list[Size], stride: list[Size], padding, ceil_mode, count_padding, divisor):
        return avg_pool(x, count, kernel, stride, padding, ceil_mode, count_padding, divisor)


for count in (1, 2, 3):

    @spec(f"max_pool{count}d")
    def maximum(x, kernel: list[Size], stride: list[Size], padding, dilation, ceil_mode):
        return max_pool(x, count, kernel, stride, padding, dilation, ceil_mode)

    @spec(f"max_pool{count}d_with_indices")
    def maximum_with_indices(x, kernel: list[Size], stride: list[Size], padding, dilation, ceil_mode):
        values = max_pool(x, count, kernel, stride, padding, dilation, ceil_mode)
        return values, greatest_of_sliding(x, count, kernel, stride, padding, dilation, ceil_mode)[1]

    @spec(f"adaptive_max_pool{count}d")
    def adaptive_maximum(x, windows: list[Size]):
        return adaptive_max_pool(x, per_axis(windows, count))
