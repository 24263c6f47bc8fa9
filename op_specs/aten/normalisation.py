"""Normalisation layers. Statistics of 16-bit floats are computed in float32."""

from math import prod

from popgen.api import DType, Size, Tensor, expand, forward, require, spec, write
from popgen.helpers import assume, constant, dimension, possibly, provably, refuse, wide_type
from popgen.operatorfactory import op

from .tensors import epsilon, flat, full, numel


def widened(x: Tensor) -> Tensor:
    return op.cast(x, wide_type(x.dtype))


def parameter(given: Tensor | None, shape: list[Size], neutral: float, dtype: DType) -> Tensor:
    return full(shape, neutral, dtype) if given is None else op.cast(given, dtype)


def parameter_type(x: Tensor, parameters: list[Tensor | None]) -> DType:
    """A 16-bit input may come with float32 parameters."""
    dtype = x.dtype
    for given in parameters:
        if given is not None:
            dtype = given.dtype
    return dtype


def moments(x: Tensor, axes: list[int]) -> tuple[Tensor, Tensor]:
    """The mean and the biased variance."""
    x = widened(x)
    mean = op.reduce_mean(x, axes)
    centred = x - mean
    return mean, op.reduce_mean(centred * centred, axes)


def inverse_deviation(variance: Tensor, eps: float) -> Tensor:
    return op.reciprocal(op.sqrt(variance + eps))


def saved(statistic: Tensor, dtype: DType) -> Tensor:
    """An output that serves PyTorch's own backward pass, and has no gradient."""
    return op.stop_gradient(op.cast(statistic, dtype))


def per_channel(values: Tensor, x: Tensor) -> Tensor:
    return op.unsqueeze(op.cast(values, x.dtype), list(range(1, x.rank - 1)))


# Over the batch, or over each image


def update_running(running: Tensor, value: Tensor, momentum: float) -> Tensor:
    """Statistics are outside differentiation."""
    return op.stop_gradient(
        op.cast(widened(running) * (1 - momentum) + op.reshape(value, running.shape) * momentum, running.dtype)
    )


def unbiased(variance: Tensor, count: Size) -> Tensor:
    return variance * count / (count - 1)


def of_channels(given: Tensor, x: Tensor) -> Tensor:
    """PyTorch reads a parameter of any shape as a vector."""
    require(possibly(numel(given) == x.shape[1]), "a parameter must have one number for each channel")
    return flat(given)


def by_running_statistics(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, mean: Tensor | None, variance: Tensor | None, eps: float
) -> Tensor:
    if mean is None or variance is None:
        refuse("outside training, the running mean and variance are needed")
    mean, variance, dtype = of_channels(mean, x), of_channels(variance, x), mean.dtype
    scale = of_channels(parameter(weight, mean.shape, 1, dtype), x)
    shift = of_channels(parameter(bias, mean.shape, 0, dtype), x)
    return op.cast(op.batch_normalization(op.cast(x, dtype), scale, shift, mean, variance, eps), x.dtype)


def batch_moments(x: Tensor) -> tuple[Tensor, Tensor]:
    return moments(x, [0] + list(range(2, x.rank)))


def by_batch_statistics(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    """The output, and each channel's mean and inverse deviation."""
    mean, variance = batch_moments(x)
    scale = inverse_deviation(variance, eps)
    y = (widened(x) - mean) * (scale if weight is None else scale * per_channel(of_channels(weight, x), scale))
    if bias is not None:
        y = y + per_channel(of_channels(bias, x), y)
    return op.cast(y, x.dtype), op.reshape(mean, [x.shape[1]]), op.reshape(scale, [x.shape[1]])


def running_after(x: Tensor, mean: Tensor, variance: Tensor, momentum: float) -> tuple[Tensor, Tensor]:
    batch_mean, batch_variance = batch_moments(x)
    count = x.shape[0] * prod(x.shape[2:])
    return update_running(mean, batch_mean, momentum), update_running(
        variance, unbiased(batch_variance, count), momentum
    )


def batch_norm_outputs(x, weight, bias, mean, variance, training, eps):
    dtype = parameter_type(x, [weight, bias, mean, variance])
    if not training:
        return by_running_statistics(x, weight, bias, mean, variance, eps), full([0], 0, dtype), full([0], 0, dtype)
    y, saved_mean, saved_scale = by_batch_statistics(x, weight, bias, eps)
    return y, saved(saved_mean, dtype), saved(saved_scale, dtype)


@spec("batch_norm")
def batch_norm(x, weight, bias, mean, variance, training, momentum, eps, cudnn):
    if provably(prod(x.shape) == 0):
        return x
    if not training:
        return by_running_statistics(x, weight, bias, mean, variance, eps)
    if mean is not None and variance is not None:
        new_mean, new_variance = running_after(x, mean, variance, momentum)
        # An empty batch leaves the statistics alone.
        empty = constant(x.shape[0] * prod(x.shape[2:]) == 0, DType.bool)
        write(mean, op.where(empty, mean, new_mean))
        write(variance, op.where(empty, variance, new_variance))
    return by_batch_statistics(x, weight, bias, eps)[0]


@spec("native_batch_norm")
def native_batch_norm(x, weight, bias, mean, variance, training, momentum, eps):
    if training and mean is not None and variance is not None:
        new_mean, new_variance = running_after(x, mean, variance, momentum)
        write(mean, new_mean)
        write(variance, new_variance)
    return batch_norm_outputs(x, weight, bias, mean, variance, training, eps)


forward("_native_batch_norm_legit.default", "native_batch_norm")
expand(
    "_native_batch_norm_legit.no_stats",
    lambda x, weight, bias, training, momentum, eps: batch_norm_outputs(x, weight, bias, None, None, training, eps),
)
expand(
    "_native_batch_norm_legit_no_training",
    lambda x, weight, bias, mean, variance, momentum, eps: batch_norm_outputs(
        x, weight, bias, mean, variance, False, eps
    ),
)


@spec("_native_batch_norm_legit_functional")
def batch_norm_functional(x, weight, bias, mean, variance, training, momentum, eps):
    y, saved_mean, saved_scale = batch_norm_outputs(x, weight, bias, mean, variance, training, eps)
    if training:
        mean, variance = running_after(x, mean, variance, momentum)
    return y, saved_mean, saved_scale, mean, variance


@spec("_batch_norm_with_update")
def batch_norm_with_update(x, weight, bias, mean, variance, momentum, eps):
    y, saved_mean, saved_scale = batch_norm_outputs(x, weight, bias, mean, variance, True, eps)
    new_mean, new_variance = running_after(x, mean, variance, momentum)
    write(mean, new_mean)
    write(variance, new_variance)
    return y, saved_mean, saved_scale, full([0], 0, DType.uint8)


@spec("instance_norm")
def instance_norm(x, weight, bias, mean, variance, use_input, momentum, eps, cudnn):
    if not use_input:
        return by_running_statistics(x, weight, bias, mean, variance, eps)
    if mean is not None and variance is not None:
        means, variances = moments(x, list(range(2, x.rank)))
        write(mean, update_running(mean, op.reduce_mean(means, [0]), momentum))
        write(variance, update_running(variance, op.reduce_mean(unbiased(variances, prod(x.shape[2:])), [0]), momentum))
    dtype = parameter_type(x, [weight, bias])
    scale, shift = parameter(weight, [x.shape[1]], 1, dtype), parameter(bias, [x.shape[1]], 0, dtype)
    return op.cast(op.instance_normalization(op.cast(x, dtype), scale, shift, eps), x.dtype)


# Over groups of channels


def by_groups(x: Tensor, groups: int, weight: Tensor | None, bias: Tensor | None, eps: float) -> Tensor:
    assume(x.shape[1] % groups == 0, "the groups must divide the channels")
    dtype = parameter_type(x, [weight, bias])
    scale, shift = parameter(weight, [x.shape[1]], 1, dtype), parameter(bias, [x.shape[1]], 0, dtype)
    return op.cast(op.group_normalization(op.cast(x, dtype), scale, shift, groups, eps), x.dtype)


expand("group_norm", lambda x, groups, weight, bias, eps, cudnn: by_groups(x, groups, weight, bias, eps))


def native_group_norm_handler(x, weight, bias, batch, channels, area, groups, eps):
    mean, variance = moments(op.reshape(x, [batch, groups, channels // groups * area]), [2])
    dtype = parameter_type(x, [weight, bias])
    y = op.reshape(by_groups(op.reshape(x, [batch, channels, area]), groups, weight, bias, eps), x.shape)
    return y, op.cast(op.squeeze(mean, [2]), dtype), op.cast(op.squeeze(inverse_deviation(variance, eps), [2]), dtype)


# Over the last axes


def first_normalised(x: Tensor, shape: list[Size]) -> int:
    require(0 < len(shape) <= x.rank, "the normalised shape must have at least one axis, and no more than the input")
    assume(x.shape[-len(shape) :] == shape, "the input must end in the normalised shape")
    return x.rank - len(shape)


def by_layer(x: Tensor, shape: list[Size], weight: Tensor | None, bias: Tensor | None, eps: float) -> Tensor:
    dtype = parameter_type(x, [weight, bias])
    axis = first_normalised(x, shape) - x.rank
    return op.cast(
        op.layer_normalization(op.cast(x, dtype), parameter(weight, shape, 1, dtype), bias, axis, eps), x.dtype
    )


expand("layer_norm", lambda x, shape, weight, bias, eps, cudnn: by_layer(x, shape, weight, bias, eps))


def native_layer_norm_handler(x, shape, weight, bias, eps):
    mean, variance = moments(x, list(range(first_normalised(x, shape), x.rank)))
    dtype = parameter_type(x, [weight, bias])
    # PyTorch gives an empty row the mean 0.
    mean = op.where(constant(prod(shape) == 0, DType.bool), 0, mean)
    return by_layer(x, shape, weight, bias, eps), saved(mean, dtype), saved(inverse_deviation(variance, eps), dtype)


def rms_norm_handler(x, shape, weight, eps):
    wide = widened(x)
    scale = parameter(weight, shape, 1, wide.dtype)
    axis = first_normalised(x, shape) - x.rank
    return op.cast(op.rms_normalization(wide, scale, axis, epsilon(wide.dtype) if eps is None else eps), x.dtype)


# Of weights


def norm_except(v: Tensor, dim: int) -> Tensor:
    """The axis -1 asks for the norm of the whole tensor."""
    axes = [axis for axis in range(v.rank) if dim == -1 or axis != dimension(dim, v)]
    return op.sqrt(op.reduce_sum(widened(v) * widened(v), axes))


def weight_norm(v: Tensor, g: Tensor, dim: int) -> Tensor:
    norms = norm_except(v, dim)
    if dim in [0, v.rank - 1] and v.dtype != DType.float16:  # PyTorch's fused kernel does not broadcast `g`.
        g = op.reshape(g, norms.shape)
    return op.cast(widened(v) * (widened(g) / norms), v.dtype)


expand("_weight_norm", lambda v, g, dim: weight_norm(v, g, dim))
expand(
    "_weight_norm_interface",
    lambda v, g, dim: (weight_norm(v, g, dim), op.stop_gradient(op.reshape(norm_except(v, dim), g.shape))),
)
