"""Workarounds for the kernels that fail on a tensor with no elements."""

from popgen.api import DType, Size, Tensor, rewrite
from popgen.helpers import (
    computed_in,
    fact,
    identical,
    kept,
    node_output,
    node_outputs,
    numbers,
    with_shape,
)
from popgen.operatorfactory import op

from ..core import layers
from ..core.building import filled, never_empty, padded
from ..core.movement import pad_by_gather
from ..core.reductions import mean_by_sum


def is_empty(x: Tensor) -> bool:
    return any([identical(size, 0) for size in x.shape])


@rewrite(op.reduce_mean, on="legal", priority=1)
def gives_0_for_no_elements(x, axes, keepdims):
    if never_empty([x.shape[axis] for axis in axes]):
        return None
    return computed_in(DType.float32)[0] if x.dtype == DType.float16 else mean_by_sum(x, axes, keepdims)


@rewrite(op.matmul, on="legal", dtypes="unsigned")
def fails_on_an_empty_sum(*_):
    return computed_in(DType.int64)


@rewrite(op.div, op.mod, on="legal", dtypes="integer")
def rejects_a_zero_that_divides_nothing(a, b, *_):
    shape, divisors = node_output().shape, numbers(b)
    if (len(divisors) > 0 and 0.0 not in divisors) or never_empty(shape) or identical(b.shape, shape):
        return None
    return kept([a, op.expand(b, shape)])


@rewrite(op.pad, on="legal")
def cannot_wrap_nothing(x, pads, constant_value, mode):
    return pad_by_gather(x, pads, mode) if mode == "wrap" and not never_empty(x.shape) else None


@rewrite(op.layer_normalization, on="legal")
def layer_norm_fails_on_no_elements(x, scale, bias, axis, epsilon):
    if never_empty(x.shape[axis:]):
        return None
    if x.dtype.bits == 16:
        return computed_in(DType.float32)[0]
    return layers.layer_normalization(x, scale, bias, axis, epsilon)


@rewrite(op.rms_normalization, on="legal")
def rms_norm_fails_on_no_elements(x, scale, axis, epsilon):
    if never_empty(x.shape[axis:]):
        return None
    return computed_in(DType.float32)[0] if x.dtype.bits == 16 else layers.rms_normalization(x, scale, axis, epsilon)


@rewrite(op.rnn, op.gru, op.lstm, op.resize, op.top_k, on="legal", priority=2)
def fails_on_empty_outputs(*_):
    outputs = node_outputs()
    return [filled(0, y.dtype, y.shape) for y in outputs] if all([is_empty(y) for y in outputs]) else None


@rewrite(op.global_average_pool, on="legal")
def fails_on_no_pixels(x):
    """A convolution has rejected an empty image before."""
    return None if never_empty(x.shape[2:]) or fact("convolved", x) else op.reduce_mean(x, list(range(2, x.rank)))


def planes(x: Tensor) -> Tensor:
    """Only the batch of a pool may be empty, so the channels become part of it."""
    return op.reshape(x, [x.shape[0] * x.shape[1], 1] + x.shape[2:])


@rewrite(op.global_average_pool, on="legal")
def global_pool_fails_on_no_channels(x):
    return None if never_empty(x.shape[1:2]) else op.reshape(op.global_average_pool(planes(x)), node_output().shape)


@rewrite(op.average_pool, on="legal")
def fails_on_no_channels(x, kernel_shape, strides, pads, ceil_mode, count_include_pad):
    if never_empty(x.shape[1:2]):
        return None
    pooled = op.average_pool(planes(x), kernel_shape, strides, pads, ceil_mode, count_include_pad)
    return op.reshape(pooled, node_output().shape)


def with_a_sequence(x: Tensor, batch: Size) -> Tensor:
    """The batch is the second axis of the input and the states, and the only one of the lengths."""
    axis, some = min(1, x.rank - 1), max(batch, 1)
    return with_shape(padded(x, axis, 0, some - batch, 0), x.shape[:axis] + [some] + x.shape[axis + 1 :])


def if_given(x: Tensor | None, batch: Size) -> Tensor | None:
    return None if x is None else with_a_sequence(x, batch)


def without_added_sequence(outputs: list[Tensor], batch: Size) -> list[Tensor]:
    return [with_shape(op.slice(y, [0], [batch], [-2]), old.shape) for y, old in zip(outputs, node_outputs())]


@rewrite(op.gru, on="legal")
def gru_ends_the_process_on_an_empty_batch(x, w, r, b, lengths, h, hidden_size, direction, linear_before_reset):
    batch = x.shape[1]
    if never_empty([batch]):
        return None
    x, lengths, h = with_a_sequence(x, batch), if_given(lengths, batch), if_given(h, batch)
    y, last = op.gru(x, w, r, b, lengths, h, hidden_size, direction, linear_before_reset)
    return without_added_sequence([y, last], batch)


@rewrite(op.lstm, on="legal")
def lstm_ends_the_process_on_an_empty_batch(x, w, r, b, lengths, h, c, hidden_size, direction):
    batch = x.shape[1]
    if never_empty([batch]):
        return None
    x, lengths, h, c = with_a_sequence(x, batch), if_given(lengths, batch), if_given(h, batch), if_given(c, batch)
    y, last, memory = op.lstm(x, w, r, b, lengths, h, c, hidden_size, direction)
    return without_added_sequence([y, last, memory], batch)


@rewrite(op.attention, on="legal")
def attention_fails_on_no_elements(q, k, v, mask, is_causal, scale):
    """A guard against an empty input would cost every model its single node, or a copy of its keys and values."""
    if any([is_empty(x) or fact("emptied_by_data", x) for x in [q, k, v]]):
        return layers.attention(q, k, v, mask, is_causal, scale)
    return None
