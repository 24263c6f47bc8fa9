"""The short-time Fourier transform, its inverse and its windows."""

from math import pi

from popgen.api import DType, Size, Tensor, expand, require, spec
from popgen.helpers import constant, default_float, is_complex, provably
from popgen.operatorfactory import op

from .bessel import bessel_i
from .fourier import dft, fitted, mirrored, normalised
from .tensors import arange, flat, full, swap_axes, take_range


def padded_window(window: Tensor | None, length: int | None, n_fft: int, dtype: DType) -> Tensor:
    """The window, centred in a frame."""
    width = n_fft if length is None else length
    before = (n_fft - width) // 2
    return op.pad(full([width], 1, dtype) if window is None else window, [before, n_fft - width - before])


def frame_positions(frames: Size, hop: int, n_fft: int) -> Tensor:
    return op.unsqueeze(arange(frames) * hop, [1]) + arange(n_fft)


def pad_ends(x: Tensor, amount: int, mode: str) -> Tensor:
    return op.pad(x, ([0] * (x.rank - 1) + [amount]) * 2, mode=mode)


@spec("stft.default", promote="same")
def stft(
    x: Tensor,
    n_fft: int,
    hop_length: int | None,
    length: int | None,
    window: Tensor | None,
    normalized: bool,
    onesided: bool | None,
    as_complex: bool | None,
    align: bool | None,
) -> Tensor:
    hop = n_fft // 4 if hop_length is None else hop_length
    if align is not None and align and length is not None:
        x = pad_ends(x, (n_fft - length) // 2, "constant")
    require(not provably(x.shape[-1] < n_fft), "the signal is shorter than a frame")
    frames = op.gather(x, frame_positions(1 + (x.shape[-1] - n_fft) // hop, hop, n_fft), axis=x.rank - 1)
    if window is not None or length is not None:
        frames = frames * padded_window(window, length, n_fft, x.dtype)
    spectra = dft(frames, x.rank, False, not is_complex(x) if onesided is None else onesided)
    spectra = swap_axes(normalised(spectra, [n_fft], "ortho" if normalized else "backward", False), -1, -2)
    return spectra if (is_complex(x) if as_complex is None else as_complex) else op.view_as_real(spectra)


@spec("stft.center", promote="same")
def centred_stft(x, n_fft, hop, length, window, center, mode, normalized, onesided, as_complex, align):
    if center:
        x = pad_ends(x, n_fft // 2, "edge" if mode == "replicate" else "wrap" if mode == "circular" else mode)
    return stft(x, n_fft, hop, length, window, normalized, onesided, as_complex, align)


def overlap_add(frames: Tensor, hop: int, n_fft: int) -> Tensor:
    count = frames.shape[-2]
    lead = frames.shape[:-2]
    places = op.expand(flat(frame_positions(count, hop, n_fft)), lead + [count * n_fft])
    silence = full(lead + [n_fft + hop * (count - 1)], 0, frames.dtype)
    return op.scatter_elements(silence, places, op.reshape(frames, places.shape), axis=len(lead), reduction="add")


@spec("istft")
def istft(x, n_fft, hop_length, window_length, window, center, normalized, onesided, length, as_complex):
    hop = n_fft // 4 if hop_length is None else hop_length
    spectra = swap_axes(x, -1, -2)
    if not as_complex:
        spectra = mirrored(spectra, x.rank - 1, n_fft)
    frames = normalised(dft(spectra, x.rank - 1, True, False), [n_fft], "ortho" if normalized else "backward", True)
    if not as_complex:
        frames = op.real(frames)
    weights = op.cast(padded_window(window, window_length, n_fft, frames.dtype), frames.dtype)
    signal = overlap_add(frames * weights, hop, n_fft)
    envelope = overlap_add(op.expand(weights * weights, frames.shape[-2:]), hop, n_fft)
    start = n_fft // 2 if center else 0
    end = signal.shape[-1] - start if length is None else start + length
    signal = take_range(signal, -1, start, end) / take_range(envelope, 0, start, end)
    return signal if length is None else fitted(signal, signal.rank - 1, length)


# Windows


def phase(n: int, periodic: bool) -> Tensor:
    """From -1 at the start of a window to 1 at its end. A window of one point has only its middle."""
    span = n if periodic else n - 1
    return full([n], 0, DType.float64) if n < 2 else op.cast(arange(n), DType.float64) * (2 / span) - 1


def as_window(values: Tensor, dtype: DType | None) -> Tensor:
    return op.cast(values, default_float() if dtype is None else dtype)


def hamming(n: int, periodic: bool, alpha: float, beta: float, dtype: DType | None) -> Tensor:
    return as_window(phase(n, periodic) + 1 if n == 1 else alpha + beta * op.cos(pi * phase(n, periodic)), dtype)


def blackman(n: int, periodic: bool, dtype: DType | None) -> Tensor:
    angle = pi * phase(n, periodic)
    return as_window(0.42 + 0.5 * op.cos(angle) + 0.08 * op.cos(2 * angle), dtype)


def bartlett(n: int, periodic: bool, dtype: DType | None) -> Tensor:
    return as_window(1 - op.abs(phase(n, periodic)), dtype)


def kaiser(n: int, periodic: bool, beta: float, dtype: DType | None) -> Tensor:
    t = phase(n, periodic)
    peak = bessel_i(constant(beta, DType.float64), 0, False)
    return as_window(bessel_i(beta * op.sqrt(op.abs(1 - t * t)), 0, False) / peak, dtype)


expand("hann_window.default", lambda n, dtype: hamming(n, True, 0.5, 0.5, dtype))
expand("hann_window.periodic", lambda n, periodic, dtype: hamming(n, periodic, 0.5, 0.5, dtype))
expand("hamming_window.default", lambda n, dtype: hamming(n, True, 0.54, 0.46, dtype))
expand("hamming_window.periodic", lambda n, periodic, dtype: hamming(n, periodic, 0.54, 0.46, dtype))
expand("hamming_window.periodic_alpha", lambda n, periodic, a, dtype: hamming(n, periodic, a, 0.46, dtype))
expand("hamming_window.periodic_alpha_beta", lambda n, periodic, a, b, dtype: hamming(n, periodic, a, b, dtype))
expand("blackman_window.default", lambda n, dtype: blackman(n, True, dtype))
expand("blackman_window.periodic", lambda n, periodic, dtype: blackman(n, periodic, dtype))
expand("bartlett_window.default", lambda n, dtype: bartlett(n, True, dtype))
expand("bartlett_window.periodic", lambda n, periodic, dtype: bartlett(n, periodic, dtype))
expand("kaiser_window.default", lambda n, dtype: kaiser(n, True, 12.0, dtype))
expand("kaiser_window.periodic", lambda n, periodic, dtype: kaiser(n, periodic, 12.0, dtype))
expand("kaiser_window.beta", lambda n, periodic, beta, dtype: kaiser(n, periodic, beta, dtype))
