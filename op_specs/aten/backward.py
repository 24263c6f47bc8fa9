"""The backward operators of Core ATen, which a graph holds if PyTorch has differentiated it."""

from popgen.api import DType, Size, Tensor, require, spec
from popgen.helpers import assume, clong
from popgen.operatorfactory import aten, op

from ..gradients.embedding import embedding_gradient
from ..gradients.normalisation import by_channel
from ..gradients.windows import conv_gradient, conv_transpose_gradient
from .convolution import along_space
from .normalisation import first_normalised, parameter_type, per_channel, widened
from .patches import planes
from .pooling import adaptive_bounds, adaptive_taps, geometry, sliding_tables
from .tensors import flat, full, move_axis

MISFIT = "the gradient must have the shape of the output"


def asked_for(mask: list[bool], to_x: Tensor, to_weight: Tensor, to_bias: Tensor, x: Tensor, dtype: DType):
    """`dtype` is that of the parameters."""
    return (
        op.cast(to_x, x.dtype) if mask[0] else None,
        op.cast(to_weight, dtype) if mask[1] else None,
        op.cast(to_bias, dtype) if mask[2] else None,
    )


@spec("convolution_backward")
def convolution_backward(grad, x, weight, bias_sizes, stride, padding, dilation, transposed, overhang, groups, mask):
    require(x.rank == weight.rank, "the input needs a batch axis")
    image, kernel = widened(x), widened(weight)
    y = aten.convolution(image, kernel, None, stride, padding, dilation, transposed, overhang, groups)
    assume(grad.shape == y.shape, MISFIT)
    strides, dilations = along_space(stride, weight), along_space(dilation, weight)
    pads = along_space(padding, weight) * 2
    if transposed:
        found = conv_transpose_gradient(widened(grad), y, image, kernel, None, strides, pads, dilations, clong(groups))
    else:
        found = conv_gradient(widened(grad), y, image, kernel, None, strides, pads, dilations, clong(groups))
    return asked_for(mask, found[0], found[1], found[2], x, weight.dtype)


@spec("embedding_dense_backward", widen=True)
def embedding_backward(grad, indices, count, padding, by_frequency):
    weight = full([count, grad.shape[-1]], 0, grad.dtype)
    return embedding_gradient(grad, None, weight, indices, padding, by_frequency)[0]


# Normalisations


def through_statistics(grad: Tensor, x: Tensor, mean: Tensor, rstd: Tensor, axes: list[int]) -> tuple[Tensor, Tensor]:
    """The gradient of `x`, given that of `x` standardised over its last `axes`; and `x` so standardised."""
    shape = x.shape[: -len(axes)] + [1] * len(axes)
    inverse = op.reshape(op.cast(rstd, x.dtype), shape)
    unit = (x - op.reshape(op.cast(mean, x.dtype), shape)) * inverse
    return (grad - op.reduce_mean(grad, axes) - unit * op.reduce_mean(grad * unit, axes)) * inverse, unit


@spec("native_layer_norm_backward")
def layer_norm_backward(grad, x, shape, mean, rstd, weight, bias, mask):
    assume(grad.shape == x.shape, MISFIT)
    first, grad = first_normalised(x, shape), widened(grad)
    scaled = grad if weight is None else grad * op.cast(weight, grad.dtype)
    to_x, unit = through_statistics(scaled, widened(x), mean, rstd, list(range(first, x.rank)))
    to_weight = op.reduce_sum(grad * unit, list(range(first)), keepdims=False)
    to_bias = op.reduce_sum(grad, list(range(first)), keepdims=False)
    return asked_for(mask, to_x, to_weight, to_bias, x, parameter_type(x, [weight, bias]))


@spec("native_group_norm_backward")
def group_norm_backward(grad, x, mean, rstd, weight, batch, channels, area, groups, mask):
    grad = op.reshape(widened(grad), [batch, channels, area])
    scaled = grad if weight is None else grad * per_channel(weight, grad)
    shape = [batch, groups, channels // groups * area]
    to_x, unit = through_statistics(op.reshape(scaled, shape), op.reshape(widened(x), shape), mean, rstd, [2])
    to_weight = by_channel(grad * op.reshape(unit, grad.shape))
    return asked_for(mask, op.reshape(to_x, x.shape), to_weight, by_channel(grad), x, parameter_type(x, [weight]))


# Pools


def spread(grad: Tensor, axis: int, table: Tensor, counted: Tensor, divisors: Tensor, n: Size) -> Tensor:
    """Along `axis`, add each window's share of the gradient to its `counted` taps, among `n` places."""
    assume(grad.shape[axis] == table.shape[0], MISFIT)
    rows = op.unsqueeze(move_axis(grad, axis, -1), [-1]) / op.cast(divisors, grad.dtype)
    shares = planes(op.where(counted, rows, 0), 2)
    places = op.expand(flat(op.clip(table, 0, n - 1)), shares.shape)
    sums = op.scatter_elements(full(shares.shape[:-1] + [n], 0, grad.dtype), places, shares, -1, "add")
    return move_axis(sums, -1, axis)


@spec("avg_pool2d_backward", promote="float", widen=True)
def avg_pool_backward(grad, x, kernel: list[Size], stride: list[Size], padding, ceil_mode, count_padding, divisor):
    require(divisor is None or divisor != 0, "the divisor cannot be zero")
    kernel, stride, pads = geometry(2, kernel, stride, padding, [1], ceil_mode)
    for i, table in enumerate(sliding_tables(x, kernel, stride, pads, [1, 1])):
        n = x.shape[i - 2]
        within = (table >= 0) & (table < n)
        taps = op.reduce_sum(op.cast(table < n + pads[i] if count_padding else within, DType.int64), [1])
        divisors = taps if divisor is None else full([], divisor if i == 0 else 1, DType.int64)
        grad = spread(grad, i - 2, table, within, divisors, n)
    return grad


@spec("_adaptive_avg_pool2d_backward", promote="same", widen=True)
def adaptive_avg_pool_backward(grad, x):
    for axis in [-2, -1]:
        start, end = adaptive_bounds(x.shape[axis], grad.shape[axis])
        table = start + adaptive_taps(x.shape[axis], grad.shape[axis])
        grad = spread(grad, axis, table, table < end, end - start, x.shape[axis])
    return grad
