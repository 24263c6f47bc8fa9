"""Workarounds for the kernels that lose NaN or an infinity. `assume_finite` leaves them all out."""

from math import inf, nan

from popgen.api import DType, Tensor, rewrite
from popgen.helpers import (
    constant,
    fact,
    identical,
    kept,
    node_output,
    note,
    opset,
    option,
    with_shape,
)
from popgen.operatorfactory import op

from ..core.activations import log_softmax
from ..core.building import flat, padded
from ..core.windows import max_pool_with_indices

# No filter reaches the image from here, however few pixels it has.
FAR = 16
POOL_NOTE = "MaxPool after a convolution may skip a NaN, and make -inf finite"


def only_nans(x: Tensor) -> Tensor:
    return op.where(op.is_nan(x), x, 0)


@rewrite(op.reduce_max, op.reduce_min, on="legal", dtypes="float")
def loses_nan(x, axes, keepdims):
    return None if option("assume_finite") else kept() - op.reduce_sum(only_nans(x), axes, keepdims)


@rewrite(op.arg_max, op.arg_min, on="legal", dtypes="float")
def skips_nan(x, axis, keepdims):
    if option("assume_finite"):
        return None
    nans = op.cast(op.is_nan(x), DType.uint8)
    has_nan = op.cast(op.reduce_max(nans, [axis], keepdims), DType.bool)
    return op.where(has_nan, op.arg_max(nans, axis, keepdims), kept())


def unique_by_sorting(x: Tensor) -> list[Tensor]:
    """The outputs of `unique` over all elements, where each NaN differs from all others."""
    items = flat(x)
    count = items.shape[0]
    ordered, order = op.top_k(items, count, largest=False)
    before = with_shape(op.slice(padded(ordered, 0, 1, 0, nan), [0], [count], [0]), [count])
    is_first = ordered != before
    starts = op.compress(op.range(0, count), is_first, 0)
    groups = op.scatter_elements(order, order, op.cum_sum(op.cast(is_first, DType.int64), 0) - 1)
    ends = with_shape(op.slice(op.pad(starts, [0, 1], count), [1], [2**63 - 1], [0]), starts.shape)
    return [op.gather(ordered, starts), op.gather(order, starts), groups, ends - starts]


@rewrite(op.unique, on="legal", dtypes="float")
def merges_nan_with_a_number(x, axis, in_order):
    """Along an axis, the outputs follow from each element's rank among the distinct ones."""
    if option("assume_finite"):
        return None
    if axis is None:
        return unique_by_sorting(x) if in_order else None
    _, first, groups, counts = op.unique(op.reshape(unique_by_sorting(x)[2], x.shape), axis, in_order)
    return [op.gather(x, first, axis), first, groups, counts]


@rewrite(op.log_softmax, on="legal", dtypes="float64")
def hides_infinity(x, axis):
    return None if option("assume_finite") else log_softmax(x, axis)


@rewrite(op.scatter_elements, on="legal", dtypes=["float32", "float64"])
def overwrites_nan(x, indices, updates, axis, reduction):
    if reduction not in ["max", "min"] or opset() < 18 or option("assume_finite"):
        return None
    return kept() - op.scatter_elements(only_nans(x), indices, only_nans(updates), axis, "add")


def needs_exact_pool(x: Tensor) -> bool:
    """The workaround would take a convolutional network off its fast path, so there the kernel stays as it is."""
    if option("assume_finite"):
        return False
    if fact("convolved", x):
        note(POOL_NOTE)
        return False
    return True


@rewrite(op.max_pool, on="legal", dtypes="float")
def loses_nan_and_minus_infinity(x, *_):
    if not needs_exact_pool(x):
        return None
    # 0 where a window holds only -inf, 2 where it holds a NaN, and the lowest float where it is all padding.
    kinds = kept([op.where(op.is_nan(x), 2, op.cast(x > -inf, DType.float32))])
    return op.where(kinds == 1, kept(), op.where(kinds == 2, nan, constant(-inf, x.dtype)))


@rewrite(op.max_pool_with_indices, on="legal", dtypes="float")
def points_past_nan(x, kernel_shape, strides, pads, dilations, ceil_mode):
    return max_pool_with_indices(x, kernel_shape, strides, pads, dilations, ceil_mode) if needs_exact_pool(x) else None


@rewrite(op.resize, on="legal", dtypes="float")
def spreads_nan_to_other_channels(x, roi, scales, sizes, mode, coordinates, nearest, cubic, exclude_outside, antialias):
    """Three axes are interpolated as a volume, where the next channel counts with the weight 0."""
    shape = node_output().shape
    if x.rank != 3 or mode != "linear" or roi is not None or option("assume_finite"):
        return None
    if not identical(shape[:2], x.shape[:2]):
        return None
    scales = None if scales is None else scales[:2] + [1.0, scales[2]]
    sizes = None if sizes is None else sizes[:2] + [1, sizes[2]]
    image = op.unsqueeze(x, [2])
    image = op.resize(image, None, scales, sizes, mode, coordinates, nearest, cubic, exclude_outside, antialias)
    return with_shape(op.squeeze(image, [2]), shape)


@rewrite(op.grid_sample, on="legal")
def brings_far_points_into_the_image(x, grid, mode, padding, align_corners):
    """The kernel takes a coordinate that is infinite, NaN or very large for -1, whatever the padding."""
    near = grid if padding == "reflection" else op.clip(grid, -FAR, FAR)
    if option("assume_finite"):
        return kept([x, near])
    # PyTorch's kernel for images lets such a coordinate into its weights, unless the padding has replaced it.
    if x.rank == 4 and (mode == "cubic" or (mode == "linear" and padding == "zeros")):
        nans = op.unsqueeze(op.reduce_sum(grid - grid, [3], False), [1])
        return kept([x, near]) - nans
    return kept([x, op.where(op.is_nan(near), FAR, near) if padding == "zeros" else near])
