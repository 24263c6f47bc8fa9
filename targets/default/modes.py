"""Workarounds for the kernels that lack a mode which ONNX has, or get it wrong."""

from popgen.api import DType, rewrite
from popgen.helpers import computed_in, identical, kept
from popgen.operatorfactory import op

from ..core import windows
from ..onnx.floats import floored_remainder
from ..onnx.modes import scatter_by_elements

LOWEST_FLOAT16 = (-65504.0, -65472.0)
LOWEST_FLOAT32 = (-(2 - 2**-23) * 2.0**127, -(2 - 2**-22) * 2.0**127)


@rewrite(op.mod, on="legal", dtypes="float")
def takes_floats_only_with_fmod(a, b, fmod):
    return None if fmod else floored_remainder(a, b)


@rewrite(op.scatter_nd, on="legal")
def races_on_repeated_indices(x, indices, updates, reduction):
    return None if reduction == "none" else scatter_by_elements(x, indices, updates, reduction)


@rewrite(op.scatter_elements, on="legal", dtypes="halves")
def cannot_reduce_16_bit_floats(*_, reduction):
    return None if reduction == "none" else computed_in(DType.float32)


@rewrite(op.scatter_elements, on="legal", dtypes="bool")
def cannot_order_bools(*_, reduction):
    return computed_in(DType.uint8) if reduction in ["max", "min"] else None


def has_wide_pads(kernel_shape: list[int], pads: list[int]) -> bool:
    return any([pad >= size for pad, size in zip(pads, kernel_shape * 2)])


for pool, formula in ((op.max_pool, windows.max_pool), (op.max_pool_with_indices, windows.max_pool_with_indices)):

    @rewrite(pool, on="legal")
    def rejects_pads_as_wide_as_the_kernel(x, kernel_shape, strides, pads, dilations, ceil_mode, formula=formula):
        return (
            formula(x, kernel_shape, strides, pads, dilations, ceil_mode) if has_wide_pads(kernel_shape, pads) else None
        )


@rewrite(op.average_pool, on="legal", priority=1)
def cannot_average_pads_as_wide_as_the_kernel(x, kernel_shape, strides, pads, ceil_mode, count_include_pad):
    if not has_wide_pads(kernel_shape, pads):
        return None
    return windows.average_pool(x, kernel_shape, strides, pads, ceil_mode, count_include_pad)


@rewrite(op.conv_transpose, on="legal")
def rejects_output_padding_as_wide_as_the_stride(x, w, b, strides, pads, dilations, group, output_padding):
    if output_padding is None or all([added < stride for added, stride in zip(output_padding, strides)]):
        return None
    y = op.conv_transpose(x, w, None, strides, [0] * len(pads), dilations, group)
    return windows.trimmed(y, b, pads, output_padding)


@rewrite(op.attention, on="legal")
def closes_a_row_of_the_lowest_number(q, k, v, mask, *_):
    """Only minus infinity closes a row in PyTorch. The next number above the lowest hides a key just as well."""
    if mask is None or mask.dtype == DType.bool:
        return None
    lowest, above = LOWEST_FLOAT16 if q.dtype == DType.float16 else LOWEST_FLOAT32
    mask = op.cast(mask, q.dtype)
    return kept([q, k, v, op.expand(op.where(mask == lowest, above, mask), [q.shape[2], k.shape[2]])])


@rewrite(op.attention, on="legal")
def does_not_broadcast_the_last_axes_of_a_mask(q, k, v, mask, *_):
    shape = [q.shape[2], k.shape[2]]
    return None if mask is None or identical(mask.shape[-2:], shape) else kept([q, k, v, op.expand(mask, shape)])
