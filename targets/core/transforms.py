"""Fourier transforms and determinants."""

from math import prod, tau

from popgen.api import Size, Tensor, rewrite
from popgen.helpers import clong, constant, dimension, guard, is_constant, node_output
from popgen.operatorfactory import op

from ...op_specs.aten.elimination import determinant_factors
from ...op_specs.aten.fourier import fitted
from ...op_specs.aten.tensors import along, arange, full_like, move_axis, take_at, take_span

LARGEST_RADIX = 64


@rewrite(op.det, widen=True)
def det(x):
    return op.reduce_prod(determinant_factors(x), [-1], keepdims=False)


def radices(length: Size) -> list[Size]:
    """Small factors of a fixed length, then what is left of it."""
    found: list[Size] = []
    if not is_constant(length):
        return [length]
    rest = clong(length)
    for radix in reversed(range(2, LARGEST_RADIX + 1)):
        for _ in range(8):
            if rest > radix and rest % radix == 0:
                found.append(radix)
                rest = rest // radix
    return found + [rest]


def merged(real: Tensor, imag: Tensor, radix: Size, offsets: Size, turn: float) -> tuple[Tensor, Tensor]:
    """One step of Stockham's algorithm, which makes each `radix` transforms into one that is as many times longer.

    The last two axes are the frequency, and the offset at which a transform took its evenly spaced samples.
    """
    batch, short = real.shape[:-2], real.shape[-2]
    frequencies = along(arange(short), 0, 3) + along(arange(radix), 1, 3) * short
    steps = op.cast(op.mod(frequencies * arange(radix), max(short * radix, 1)), real.dtype)
    angles = steps / constant(short * radix, real.dtype) * turn
    cos, sin = op.cos(angles), op.sin(angles)
    a, b = op.reshape(real, batch + [short, radix, offsets]), op.reshape(imag, batch + [short, radix, offsets])
    shape = batch + [short * radix, offsets]
    return op.reshape(move_axis(cos @ a - sin @ b, -2, -3), shape), op.reshape(
        move_axis(sin @ a + cos @ b, -2, -3), shape
    )


def signal_parts(x: Tensor, axis: int, length: Size) -> tuple[Tensor, Tensor]:
    """The real and imaginary parts of the operand of `dft`, with the signal on the last axis."""
    signal = move_axis(fitted(x, axis, length), axis, -2)
    real = take_at(signal, -1, 0)
    return real, take_at(signal, -1, 1) if guard(x.shape[-1] == 2, "the signal is complex") else full_like(real, 0)


def spectrum(real: Tensor, imag: Tensor, axis: int, length: Size) -> Tensor:
    """Undoes `signal_parts`, and keeps the first `length` frequencies."""
    pairs = op.concat([op.unsqueeze(real, [-1]), op.unsqueeze(imag, [-1])], -1)
    return move_axis(take_span(pairs, -2, 0, length), -2, axis)


@rewrite(op.dft, widen=True)
def dft(x, length, axis, inverse, onesided):
    """A length that is dynamic, or a large prime, takes one square matrix."""
    axis = dimension(axis, x)
    n = x.shape[axis] if length is None else length
    real, imag = signal_parts(x, axis, n)
    real, imag = op.unsqueeze(real, [-2]), op.unsqueeze(imag, [-2])
    factors = radices(n)
    for i, radix in enumerate(factors):
        real, imag = merged(real, imag, radix, prod(factors[i + 1 :]), tau if inverse else -tau)
    real, imag = op.squeeze(real, [-1]), op.squeeze(imag, [-1])
    if inverse:
        real, imag = real / n, imag / n
    return spectrum(real, imag, axis, node_output().shape[axis])
