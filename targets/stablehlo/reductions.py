"""Reductions, running sums, sorting and Fourier transforms."""

from popgen.api import DType, Tensor, rewrite
from popgen.helpers import assume, clong, constant, dimension, is_constant, is_floating, node_output
from popgen.operatorfactory import op

from .building import extreme, front, highest, lowest


def reduced(x: Tensor, first: Tensor, body: str, axes: list[int], keepdims: bool) -> Tensor:
    gone = sorted([dimension(axis, x) for axis in axes])
    kept = [size for axis, size in enumerate(x.shape) if axis not in gone]
    y = op.hlo_reduce(x, first, kept, body, gone)
    return op.unsqueeze(y, gone) if keepdims else y


@rewrite(op.reduce_sum, widen=True)
def reduce_sum(x, axes, keepdims):
    return reduced(x, constant(0, x.dtype), "add", axes, keepdims)


@rewrite(op.reduce_prod, widen=True)
def reduce_prod(x, axes, keepdims):
    return reduced(x, constant(1, x.dtype), "multiply", axes, keepdims)


@rewrite(op.reduce_max)
def reduce_max(x, axes, keepdims):
    return reduced(x, lowest(x.dtype), extreme(x.dtype, True), axes, keepdims)


@rewrite(op.reduce_min)
def reduce_min(x, axes, keepdims):
    return reduced(x, highest(x.dtype), extreme(x.dtype, False), axes, keepdims)


@rewrite(op.softmax, widen=True)
def softmax(x, axis):
    """A NaN reaches the sum whatever the maximum is. PyTorch too multiplies by the reciprocal."""
    powers = op.exp(x - reduced(x, lowest(x.dtype), "maximum", [axis], True))
    return powers * (1 / op.reduce_sum(powers, [axis]))


@rewrite(op.cum_sum, widen=True)
def cum_sum(x, axis, exclusive, backwards):
    """A window as long as the axis, which XLA recognises. Its length must be fixed."""
    axis = dimension(axis, x)
    if exclusive or not is_constant(x.shape[axis]):
        return None
    ones, window, padding = [1] * x.rank, [1] * x.rank, [0] * (2 * x.rank)
    window[axis] = max(clong(x.shape[axis]), 1)
    padding[2 * axis + int(backwards)] = window[axis] - 1
    return op.hlo_reduce_window(x, constant(0, x.dtype), x.shape, "add", window, ones, ones, padding)


def sort_keys(x: Tensor) -> Tensor:
    """Integers in PyTorch's order of `x`, where -0.0 equals 0.0 and NaN is above all numbers."""
    if not is_floating(x):
        return op.cast(x, DType.int8) if x.dtype == DType.bool else x
    dtype = DType.int64 if x.dtype.bits == 64 else DType.int32 if x.dtype.bits == 32 else DType.int16
    bits = op.bitcast(x, dtype)
    return op.where(op.is_nan(x), highest(dtype), op.where(bits < 0, lowest(dtype) - bits, bits))


@rewrite(op.top_k)
def top_k(x, k, axis, largest, in_order):
    axis = dimension(axis, x)
    assume(k <= x.shape[axis], "`k` is at most the size of the axis")
    _, values, indices = op.hlo_sort(sort_keys(x), x, op.hlo_iota(x.shape, axis), axis, "GT" if largest else "LT")
    return front(values, axis, k), front(indices, axis, k)


@rewrite(op.dft, widen=True)
def dft(x, length, axis, inverse, onesided):
    axis = dimension(axis, x)
    n = x.shape[axis] if length is None else length
    if not is_constant(n):
        return None
    last = x.rank - 2
    swap = [last if i == axis else axis if i == last else i for i in range(x.rank)]
    x = op.transpose(x, swap)
    x = op.pad(x, [0] * (x.rank + last) + [n - x.shape[last], 2 - x.shape[-1]])
    signal = op.hlo_complex(op.gather(x, constant(0, DType.int64), -1), op.gather(x, constant(1, DType.int64), -1))
    y = op.hlo_fft(signal, "IFFT" if inverse else "FFT", [clong(n)])
    pairs = op.concat([op.unsqueeze(op.hlo_real(y), [-1]), op.unsqueeze(op.hlo_imag(y), [-1])], -1)
    return op.transpose(front(pairs, last, node_output().shape[axis]), swap)
