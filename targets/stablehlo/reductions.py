"""Reductions, running sums, sorting and Fourier transforms."""

from popgen.api import DType, Tensor, rewrite
from popgen.helpers import clong, constant, dimension, is_constant, is_floating, node_output
from popgen.operatorfactory import op

from ...op_specs.aten.tensors import highest, lowest, take_span
from ..core.transforms import signal_parts, spectrum


def reduced(x: Tensor, first: Tensor, body: str, axes: list[int]) -> Tensor:
    gone = sorted([dimension(axis, x) for axis in axes])
    kept = [size for axis, size in enumerate(x.shape) if axis not in gone]
    return op.reshape(op.hlo_reduce(x, first, kept, body, gone), node_output().shape)


@rewrite(op.reduce_sum, widen=True)
def reduce_sum(x, axes, keepdims):
    return reduced(x, constant(0, x.dtype), "add", axes)


@rewrite(op.reduce_prod, widen=True)
def reduce_prod(x, axes, keepdims):
    return reduced(x, constant(1, x.dtype), "multiply", axes)


@rewrite(op.reduce_max)
def reduce_max(x, axes, keepdims):
    return reduced(x, lowest(x.dtype), "or" if x.dtype == DType.bool else "maximum", axes)


@rewrite(op.reduce_min)
def reduce_min(x, axes, keepdims):
    return reduced(x, highest(x.dtype), "and" if x.dtype == DType.bool else "minimum", axes)


@rewrite(op.cum_sum, widen=True)
def cum_sum(x, axis, exclusive, backwards):
    """A window as long as the axis, which XLA recognises. Its length must be fixed."""
    axis = dimension(axis, x)
    if exclusive or not is_constant(x.shape[axis]):
        return None
    ones, padding = [1] * x.rank, [0] * (2 * x.rank)
    window = ones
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
    _, values, indices = op.hlo_sort(sort_keys(x), x, op.hlo_iota(x.shape, axis), axis, "GT" if largest else "LT")
    return take_span(values, axis, 0, k), take_span(indices, axis, 0, k)


@rewrite(op.dft, widen=True)
def dft(x, length, axis, inverse, onesided):
    axis = dimension(axis, x)
    n = x.shape[axis] if length is None else length
    if not is_constant(n):
        return None
    real, imag = signal_parts(x, axis, n)
    y = op.hlo_fft(op.hlo_complex(real, imag), "IFFT" if inverse else "FFT", [clong(n)])
    return spectrum(op.hlo_real(y), op.hlo_imag(y), axis, node_output().shape[axis])
