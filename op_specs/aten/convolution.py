"""Convolutions, plain and transposed."""

from popgen.api import Size, Tensor, require, spec
from popgen.helpers import assume, clong, clong_list, is_constant, provably, wide_type
from popgen.operatorfactory import op

from .patches import batched, batched_like, per_axis


def along_space(values: list[Size], weight: Tensor) -> list[int]:
    return per_axis(clong_list(values), weight.rank - 2)


def convolved(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: list[Size],
    pads: list[int],
    dilation: list[Size],
    groups: Size,
) -> Tensor:
    strides, dilations = along_space(stride, weight), along_space(dilation, weight)
    assume(weight.shape[1] > 0, "the input needs a channel: without one, PyTorch's output has none either")
    return batched_like(op.conv(batched(x, weight.rank - 2), weight, bias, strides, pads, dilations, clong(groups)), x)


def transposed(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: list[Size],
    padding: list[Size],
    output_padding: list[Size],
    groups: Size,
    dilation: list[Size],
) -> Tensor:
    strides, dilations = along_space(stride, weight), along_space(dilation, weight)
    pads, overhang = along_space(padding, weight) * 2, along_space(output_padding, weight)
    apart = all([provably(d * (k - 1) < s) for k, s, d in zip(weight.shape[2:], strides, dilations)])
    require(
        apart or wide_type(x.dtype) == x.dtype,
        "PyTorch rounds to 16 bits after each window that overlaps, and ONNX does not; run this layer in float32",
    )
    y = op.conv_transpose(batched(x, weight.rank - 2), weight, bias, strides, pads, dilations, clong(groups), overhang)
    return batched_like(y, x)


@spec("conv1d.default", "conv2d.default", "conv3d.default")
def conv(x, weight, bias, stride, padding, dilation, groups):
    return convolved(x, weight, bias, stride, along_space(padding, weight) * 2, dilation, groups)


@spec("conv1d.padding", "conv2d.padding", "conv3d.padding")
def conv_named_padding(x, weight, bias, stride, padding, dilation, groups):
    pads = [0, 0] * (weight.rank - 2)
    if padding != "valid":
        require(padding == "same", f"the padding `{padding}` is neither `same` nor `valid`")
        require(all([s == 1 for s in clong_list(stride)]), "the padding `same` needs a stride of 1")
        reach = [d * (k - 1) for d, k in zip(along_space(dilation, weight), weight.shape[2:])]
        before, after = [n // 2 for n in reach], [n - n // 2 for n in reach]
        if all([is_constant(n) for n in reach]):
            pads = clong_list(before + after)
        else:
            lead = [0] * (x.rank - len(reach))
            x = op.pad(x, lead + before + lead + after)
    return convolved(x, weight, bias, stride, pads, dilation, groups)


@spec("conv_transpose1d", "conv_transpose2d.input", "conv_transpose3d.input")
def conv_transpose(x, weight, bias, stride, padding, output_padding, groups, dilation):
    return transposed(x, weight, bias, stride, padding, output_padding, groups, dilation)


@spec("convolution")
def convolution(x, weight, bias, stride, padding, dilation, is_transposed, output_padding, groups):
    if is_transposed:
        return transposed(x, weight, bias, stride, padding, output_padding, groups, dilation)
    return convolved(x, weight, bias, stride, along_space(padding, weight) * 2, dilation, groups)


@spec("conv_tbc")
def conv_time_batch_channel(x, weight, bias, pad):
    y = op.conv(op.transpose(x, [1, 2, 0]), op.transpose(weight, [2, 1, 0]), bias, [1], [pad, pad], [1])
    return op.transpose(y, [2, 0, 1])
