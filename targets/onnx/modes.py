"""Modes of operators that ONNX lacks, has only in later opsets, or defines otherwise than PyTorch."""

from math import prod

from popgen.api import Tensor, require, rewrite
from popgen.helpers import clong, loop, opset, provably, tensor_long
from popgen.operatorfactory import op

from ..core.movement import pad_by_gather
from ..core.windows import average_pool, floor_mode_pads


def needs_opset(first: int, feature: str):
    require(opset() >= first, f"{feature} needs opset {first}, not {opset()}. Export with opset_version={first}.")


@rewrite(op.pad, on="legal")
def wraps_late_and_crops_early(x, pads, constant_value, mode):
    crops = mode in ["reflect", "edge"] and not all([provably(size >= 0) for size in pads])
    return pad_by_gather(x, pads, mode) if crops or (mode == "wrap" and opset() < 19) else None


@rewrite(op.scatter_elements, on="legal")
def has_no_extremes_before_opset_18(x, indices, updates, axis, reduction):
    """One slice along `axis` at a time, since no two elements of a slice meet."""
    if opset() >= 18 or reduction not in ["max", "min"]:
        return None
    for i in loop(indices.shape[axis]):
        at = op.unsqueeze(tensor_long(i), [0])
        places, news = op.gather(indices, at, axis), op.gather(updates, at, axis)
        olds = op.gather_elements(x, places, axis)
        x = op.scatter_elements(x, places, op.max(olds, news) if reduction == "max" else op.min(olds, news), axis)
    return x


@rewrite(op.scatter_nd, on="legal")
def has_no_extremes_of_rows_before_opset_18(x, indices, updates, reduction):
    return scatter_by_elements(x, indices, updates, reduction) if opset() < 18 and reduction in ["max", "min"] else None


def scatter_by_elements(x: Tensor, indices: Tensor, updates: Tensor, reduction: str) -> Tensor:
    """`scatter_nd`. The addressed axes become one, and so do the others."""
    depth = clong(indices.shape[-1])
    count, width = prod(indices.shape[:-1]), prod(x.shape[depth:])
    coordinates = op.reshape(indices, [count, depth])
    rows = coordinates
    for axis, size in enumerate(x.shape[:depth]):
        position = op.slice(coordinates, [axis], [axis + 1], [1])
        position = op.where(position < 0, position + size, position)
        rows = rows * size + position if axis else position
    table = op.reshape(x, [prod(x.shape[:depth]), width])
    places = op.expand(rows, [count, width])
    return op.reshape(op.scatter_elements(table, places, op.reshape(updates, [count, width]), 0, reduction), x.shape)


def exact_pads(kernel_shape: list[int], strides: list[int], pads: list[int], dilations: list[int]) -> list[int] | None:
    """The pads of floor mode, if ceil mode could count a window that starts in the padding."""
    count = len(strides)
    exact = floor_mode_pads(kernel_shape, strides, pads, dilations, True)
    return None if exact[count:] == [pad + stride - 1 for pad, stride in zip(pads[count:], strides)] else exact


for pool in (op.max_pool, op.max_pool_with_indices):

    @rewrite(pool, on="legal", priority=2)
    def infers_a_window_too_many(x, kernel_shape, strides, pads, dilations, ceil_mode, pool=pool):
        exact = exact_pads(kernel_shape, strides, pads, dilations) if ceil_mode else None
        return None if exact is None else pool(x, kernel_shape, strides, exact, dilations)


@rewrite(op.average_pool, on="legal", priority=2)
def averages_a_window_too_many(x, kernel_shape, strides, pads, ceil_mode, count_include_pad):
    exact = exact_pads(kernel_shape, strides, pads, [1] * len(strides)) if ceil_mode else None
    if exact is None:
        return None
    if count_include_pad:
        return average_pool(x, kernel_shape, strides, pads, ceil_mode, count_include_pad)
    return op.average_pool(x, kernel_shape, strides, exact)


@rewrite(op.resize, on="legal", priority=1)
def has_no_antialiasing_before_opset_18(*_, antialias, coordinate_transformation_mode):
    if antialias:
        needs_opset(18, "Resizing with antialiasing")
    if coordinate_transformation_mode == "half_pixel_symmetric":
        needs_opset(19, "Resizing around the centre")
    return None


@rewrite(op.grid_sample, on="legal", priority=1)
def samples_only_images_before_opset_20(x, *_):
    if x.rank != 4:
        needs_opset(20, f"Sampling a {x.dtype} tensor of rank {x.rank} on a grid")
    return None
