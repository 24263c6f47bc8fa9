"""Rules of the operators on images."""

from math import floor, prod

from popgen.api import Size, Tensor, require, shape_rule
from popgen.helpers import clong, is_constant, possibly, unknown_size

from .checks import require_rank, require_shape, require_sizes


def require_window(count: int, strides: list[int], pads: list[int], dilations: list[int]):
    require(count > 0, "`x` must have a batch, channels and an axis of space")
    require(len(strides) == count and min(strides) > 0, f"`strides` is {strides}, not {count} positive steps")
    require(len(dilations) == count and min(dilations) > 0, f"`dilations` is {dilations}, not {count} positive steps")
    require(len(pads) == 2 * count and min(pads) >= 0, f"`pads` is {pads}, not {2 * count} sizes")


def positions(
    image: list[Size], kernel: list[Size], strides: list[int], pads: list[int], dilations: list[int], ceil_mode: bool
) -> list[Size]:
    """How many windows fit along each axis. In ceil mode the last may stick out, but starts before the image ends."""
    count = len(image)
    require_window(count, strides, pads, dilations)
    require(len(kernel) == count, f"the kernel {kernel} does not have {count} axes")
    result = image
    for i in range(count):
        slack = pads[count + i] - (kernel[i] - 1) * dilations[i] - 1
        if ceil_mode:
            slack = min(slack + strides[i] - 1, -1)
        result[i] = (image[i] + pads[i] + slack) // strides[i] + 1
        require(possibly(result[i] > 0), f"the kernel {kernel} does not fit into the padded image {image}")
    return result


def require_channels(x: Tensor, channels: Size, b: Tensor | None, outputs: Size):
    require(possibly(x.shape[1] == channels), f"`x` has {x.shape[1]} channels, but `w` takes {channels}")
    if b is not None:
        require_shape(b, [outputs], "b")


@shape_rule("conv")
def conv_shape(x, w, b, strides, pads, dilations, group):
    space = positions(x.shape[2:], w.shape[2:], strides, pads, dilations, False)
    require_channels(x, w.shape[1] * group, b, w.shape[0])
    return [x.shape[0], w.shape[0]] + space


@shape_rule("conv_transpose")
def conv_transpose_shape(x, w, b, strides, pads, dilations, group, output_padding):
    count = x.rank - 2
    require_window(count, strides, pads, dilations)
    require_rank(w, x.rank, "w")
    require_channels(x, w.shape[0], b, w.shape[1] * group)
    more = [0] * count if output_padding is None else output_padding
    shape = [x.shape[0], w.shape[1] * group]
    for i in range(count):
        span = (x.shape[2 + i] - 1) * strides[i] + (w.shape[2 + i] - 1) * dilations[i] + 1
        shape.append(span + more[i] - pads[i] - pads[count + i])
    require_sizes(shape, "the output's shape")
    return shape


@shape_rule("max_pool")
def max_pool_shape(x, kernel_shape, strides, pads, dilations, ceil_mode):
    return x.shape[:2] + positions(x.shape[2:], kernel_shape, strides, pads, dilations, ceil_mode)


@shape_rule("max_pool_with_indices")
def max_pool_shapes(x, kernel_shape, strides, pads, dilations, ceil_mode):
    shape = max_pool_shape(x, kernel_shape, strides, pads, dilations, ceil_mode)
    return shape, shape


@shape_rule("average_pool")
def average_pool_shape(x, kernel_shape, strides, pads, ceil_mode):
    return max_pool_shape(x, kernel_shape, strides, pads, [1] * len(strides), ceil_mode)


@shape_rule("global_average_pool")
def global_pool_shape(x):
    require(x.rank > 2, "`x` must have a batch, channels and an axis of space")
    return [size if axis < 2 else 1 for axis, size in enumerate(x.shape)]


def scaled(size: Size, scale: float) -> Size:
    """The product is rounded down in float32, so it is known only where that rounding cannot matter."""
    if floor(scale * 64) == scale * 64:
        return size * floor(scale * 64) // 64
    if is_constant(size) and floor(clong(size) * scale * 0.999999) == floor(clong(size) * scale * 1.000001):
        return floor(clong(size) * scale)
    return unknown_size()


CENTRED = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel"]
COORDINATES = [*CENTRED, "align_corners", "asymmetric", "tf_crop_and_resize", "tf_half_pixel_for_nn"]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


@shape_rule("resize")
def resize_shape(x, roi, scales, sizes, mode, coordinates, rounding):
    require(mode in ["linear", "nearest", "cubic"], f"`mode` is {mode}, but must be linear, nearest or cubic")
    require(coordinates in COORDINATES, f"there are no coordinates {coordinates}")
    require(rounding in ROUNDINGS, f"there is no `nearest_mode` {rounding}")
    require((scales is None) != (sizes is None), "give either `scales` or `sizes`")
    shape = x.shape
    if sizes is not None:
        require(len(sizes) == x.rank, f"`sizes` has {len(sizes)} items, but `x` has rank {x.rank}")
        shape = sizes
    if scales is not None:
        require(len(scales) == x.rank, f"`scales` has {len(scales)} items, but `x` has rank {x.rank}")
        shape = [scaled(size, scale) for size, scale in zip(x.shape, scales)]
    return shape


@shape_rule("grid_sample")
def grid_sample_shape(x, grid, mode, padding):
    require(padding in ["zeros", "border", "reflection"], f"there is no `padding_mode` {padding}")
    require(mode in ["linear", "nearest", "cubic"], f"`mode` is {mode}, but must be linear, nearest or cubic")
    require_rank(grid, x.rank, "grid")
    require_shape(grid, x.shape[:1] + grid.shape[1:-1] + [x.rank - 2], "grid")
    return x.shape[:2] + grid.shape[1:-1]


@shape_rule("col2im")
def col2im_shape(x, image_shape, block_shape, strides, pads, dilations):
    require_rank(x, 3, "x")
    channels = x.shape[1] // prod(block_shape)
    blocks = prod(positions(image_shape, block_shape, strides, pads, dilations, False))
    require_shape(x, [x.shape[0], channels * prod(block_shape), blocks], "x")
    return [x.shape[0], channels] + image_shape
