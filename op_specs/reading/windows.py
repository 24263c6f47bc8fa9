"""How `ir.load` reads ONNX's operators on images, which may leave their padding or their sizes to be worked out."""

import math

from popgen._registry import reading
from popgen.api import Scalar, Size, Tensor, require
from popgen.helpers import clong, constant, is_constant, is_floating, is_signed, provably, wide_type
from popgen.operatorfactory import op

from .operators import spread, unless_empty

SAME = ("SAME_UPPER", "SAME_LOWER")


def per_axis(given: list[int] | None, usual: int, count: int) -> list[int]:
    if given is None:
        return [usual] * count
    require(len(given) == count, f"expected a list of {count}, not of {len(given)}")
    return given


def window(x: Tensor, mode: str, strides: list[int] | None, dilations: list[int] | None, pads: list[int] | None):
    """The three lists, filled in."""
    count = max(x.rank - 2, 0)
    steps, sides = per_axis(strides, 1, count), per_axis(pads, 0, 2 * count)
    require(mode in ("NOTSET", "VALID", *SAME), f"`auto_pad` cannot be '{mode}'")
    require(mode == "NOTSET" or all(pad == 0 for pad in sides), "it has both `pads` and `auto_pad`")
    require(count > 0 and min(steps) > 0, "it needs an image, and a positive stride for each of its axes")
    return steps, per_axis(dilations, 1, count), sides


def missing(x: Tensor, kernel: list[Size], strides: list[int], dilations: list[int]) -> list[Size]:
    """How much each axis lacks for the `ceil(size / stride)` windows of `SAME`. It may have some to spare."""
    axes = zip(x.shape[2:], kernel, strides, dilations, strict=True)
    return [(width - 1) * gap - (size - 1) % stride for size, width, stride, gap in axes]


def shared(totals: list[Size], mode: str) -> list[Size]:
    """Each total as a pad before and one after. The odd element goes after only for `SAME_UPPER`."""
    less, more = [max(total, 0) // 2 for total in totals], [(max(total, 0) + 1) // 2 for total in totals]
    return less + more if mode == "SAME_UPPER" else more + less


def are_fixed(pads: list[Size]) -> bool:
    return all(is_constant(pad) for pad in pads)


def padded(x: Tensor, pads: list[Size], number: Scalar) -> Tensor:
    return op.pad(x, [0, 0, *pads[: x.rank - 2], 0, 0, *pads[x.rank - 2 :]], constant(number, x.dtype))


@reading("Conv")
def conv(
    x: Tensor,
    w: Tensor,
    b: Tensor | None,
    *,
    auto_pad: str,
    kernel_shape: list[int] | None,
    strides: list[int] | None,
    dilations: list[int] | None,
    pads: list[int] | None,
    group: int,
):
    steps, gaps, given = window(x, auto_pad, strides, dilations, pads)
    sides = shared(missing(x, w.shape[2:], steps, gaps), auto_pad) if auto_pad in SAME else given
    if are_fixed(sides):
        return op.conv(x, w, b, steps, sides, gaps, group)
    return op.conv(padded(x, sides, 0), w, b, steps, given, gaps, group)


@reading("ConvTranspose")
def conv_transpose(
    x: Tensor,
    w: Tensor,
    b: Tensor | None,
    *,
    auto_pad: str,
    kernel_shape: list[int] | None,
    strides: list[int] | None,
    dilations: list[int] | None,
    pads: list[int] | None,
    group: int,
    output_padding: list[int] | None,
    output_shape: list[int] | None,
):
    steps, gaps, sides = window(x, auto_pad, strides, dilations, pads)
    more = per_axis(output_padding, 0, len(steps))
    if output_shape is not None or auto_pad in SAME:
        image = x.shape[2:]
        kept = (
            [n * s for n, s in zip(image, steps, strict=True)] if output_shape is None else output_shape[-len(steps) :]
        )
        axes = zip(image, w.shape[2:], steps, gaps, more, kept, strict=True)
        totals = [clong((n - 1) * s + (k - 1) * d + 1 + extra - wanted) for n, k, s, d, extra, wanted in axes]
        is_agreed = output_shape is not None or min(totals) >= 0
        require(is_agreed, "with `auto_pad` and a stride wider than the kernel, runtimes disagree on its size")
        sides = shared(totals, auto_pad)
        more = [extra + max(-total, 0) for extra, total in zip(more, totals, strict=True)]
    return op.conv_transpose(x, w, b, steps, sides, gaps, group, more if any(n != 0 for n in more) else None)


def pool_pads(
    x: Tensor, kernel: list[int], mode: str, strides: list[int], dilations: list[int], pads: list[int], ceil_mode: bool
) -> list[Size]:
    if mode not in SAME:
        is_agreed = mode == "NOTSET" or not ceil_mode or max(strides) == 1
        require(is_agreed, "with both `ceil_mode` and `auto_pad`, ONNX and ONNX Runtime disagree on its size")
        return pads
    totals = missing(x, kernel, strides, dilations)
    is_dense = all(gap == 1 or width == 1 for gap, width in zip(dilations, kernel, strict=True))
    is_agreed = is_dense and all(provably(total >= -1) for total in totals)
    require(is_agreed, "with `auto_pad` and gaps in or between its windows, ONNX and ONNX Runtime pad differently")
    return shared(totals, mode)


@reading("MaxPool")
def max_pool(
    x: Tensor,
    *,
    auto_pad: str,
    kernel_shape: list[int],
    strides: list[int] | None,
    dilations: list[int] | None,
    pads: list[int] | None,
    ceil_mode: bool,
    storage_order: bool,
    outputs: int,
) -> list[Tensor]:
    steps, gaps, given = window(x, auto_pad, strides, dilations, pads)
    sides = pool_pads(x, kernel_shape, auto_pad, steps, gaps, given, ceil_mode)
    rounds_up = ceil_mode and auto_pad == "NOTSET"
    if outputs > 1:
        require(not storage_order, "the IR's operator has no attribute `storage_order`")
        require(are_fixed(sides), "its indices cannot be found where `auto_pad` depends on a dynamic size")
        return op.max_pool_with_indices(x, kernel_shape, steps, sides, gaps, rounds_up)
    if are_fixed(sides):
        return [op.max_pool(x, kernel_shape, steps, sides, gaps, rounds_up)]
    if is_floating(x):
        return [op.max_pool(padded(x, sides, -math.inf), kernel_shape, steps, given, gaps)]
    lowest = -(2 ** (x.dtype.bits - 2)) * 2 if is_signed(x) else 0
    return [op.max_pool(padded(x, sides, lowest), kernel_shape, steps, given, gaps)]


@reading("AveragePool")
def average_pool(
    x: Tensor,
    *,
    auto_pad: str,
    kernel_shape: list[int],
    strides: list[int] | None,
    dilations: list[int] | None,
    pads: list[int] | None,
    ceil_mode: bool,
    count_include_pad: bool,
):
    steps, gaps, given = window(x, auto_pad, strides, dilations, pads)
    sides = pool_pads(x, kernel_shape, auto_pad, steps, gaps, given, ceil_mode)
    require(all(gap == 1 for gap in gaps), "the IR's operator has no attribute `dilations`")
    if are_fixed(sides):
        return op.average_pool(x, kernel_shape, steps, sides, ceil_mode and auto_pad == "NOTSET", count_include_pad)
    mean = op.average_pool(padded(x, sides, 0), kernel_shape, steps, given)
    if count_include_pad:
        return mean
    inside = op.expand(constant(1, x.dtype), [1, 1, *x.shape[2:]])
    return mean / op.average_pool(padded(inside, sides, 0), kernel_shape, steps, given)


@reading("ConvInteger")
def conv_integer(
    x: Tensor,
    w: Tensor,
    x_zero_point: Tensor | None,
    w_zero_point: Tensor | None,
    *,
    strides: list[int] | None,
    dilations: list[int] | None,
    pads: list[int] | None,
    group: int,
):
    steps, gaps, sides = window(x, "NOTSET", strides, dilations, pads)
    return op.conv_integer(x, w, x_zero_point, w_zero_point, steps, sides, gaps, group)


@reading("DeformConv")
def deform_conv(
    x: Tensor,
    w: Tensor,
    offset: Tensor,
    b: Tensor | None,
    mask: Tensor | None,
    *,
    kernel_shape: list[int] | None,
    strides: list[int] | None,
    dilations: list[int] | None,
    pads: list[int] | None,
    group: int,
    offset_group: int,
):
    steps, gaps, sides = window(x, "NOTSET", strides, dilations, pads)
    return op.deform_conv(x, w, offset, b, mask, steps, sides, gaps, group, offset_group)


@reading("Col2Im")
def col2im(
    x: Tensor,
    image_shape: list[Size],
    block_shape: list[int],
    *,
    strides: list[int] | None,
    dilations: list[int] | None,
    pads: list[int] | None,
):
    count = len(image_shape)
    steps, sides, gaps = per_axis(strides, 1, count), per_axis(pads, 0, 2 * count), per_axis(dilations, 1, count)
    return op.col2im(x, image_shape, block_shape, steps, sides, gaps)


@reading("GridSample")
def grid_sample(x: Tensor, grid: Tensor, *, mode: str, padding_mode: str, align_corners: bool):
    """Two modes had other names before opset 20."""
    mode = "linear" if mode == "bilinear" else "cubic" if mode == "bicubic" else mode
    return op.grid_sample(x, grid, mode, padding_mode, align_corners)


@reading("RoiAlign")
def roi_align(
    x: Tensor,
    rois: Tensor,
    batch_indices: Tensor,
    *,
    output_height: int,
    output_width: int,
    sampling_ratio: int,
    spatial_scale: float,
    coordinate_transformation_mode: str | None,
    mode: str,
):
    """Before opset 16 it had no choice of coordinates."""
    shift = "output_half_pixel" if coordinate_transformation_mode is None else coordinate_transformation_mode
    return op.roi_align(x, rois, batch_indices, output_height, output_width, sampling_ratio, spatial_scale, shift, mode)


@reading("GlobalMaxPool")
def global_max_pool(x: Tensor):
    return op.reduce_max(x, range(2, x.rank))


@reading("LRN")
def local_response_norm(x: Tensor, *, size: int, alpha: float, beta: float, bias: float):
    require(x.rank >= 2 and size >= 1, "it needs channels, and a positive `size`")
    none, wide = [0] * (x.rank - 2), op.cast(x, wide_type(x.dtype))  # A square soon overflows float16.
    squares = op.pad(wide * wide, [0, (size - 1) // 2, *none, 0, size // 2, *none], constant(0, wide.dtype))
    total = op.slice(squares, [0], [x.shape[1]], [1])
    for start in range(1, size):
        total = total + op.slice(squares, [start], [start + x.shape[1]], [1])
    return op.cast(wide / (total * (alpha / size) + bias) ** beta, x.dtype)


@reading("Resize")
def resize(
    x: Tensor,
    roi: list[float] | None,
    scales: list[float] | None,
    sizes: list[Size] | None,
    *,
    axes: list[int] | None,
    mode: str,
    coordinate_transformation_mode: str,
    nearest_mode: str,
    cubic_coeff_a: float,
    exclude_outside: bool,
    antialias: bool,
    opset: int,
):
    roi, scales, sizes = unless_empty(roi), unless_empty(scales), unless_empty(sizes)
    given = range(x.rank) if axes is None else axes
    zeros, ones, coordinates = [0.0] * x.rank, [1.0] * x.rank, coordinate_transformation_mode
    region = None if roi is None else spread(roi[: len(given)], given, zeros) + spread(roi[len(given) :], given, ones)
    factors = None if scales is None else spread(scales, given, ones)
    if opset < 11:  # ONNX's converter leaves the later defaults, which mean something else.
        is_said = mode != "nearest" or factors is None or all(factor >= 1 for factor in factors)
        require(is_said, "before opset 11, ONNX does not say which element is nearest when an image shrinks")
        coordinates, nearest_mode = "asymmetric", "floor"
    shape = None if sizes is None else spread(sizes, given, x.shape)
    return op.resize(
        x, region, factors, shape, mode, coordinates, nearest_mode, cubic_coeff_a, exclude_outside, antialias
    )
