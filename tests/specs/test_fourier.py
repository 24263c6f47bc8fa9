"""Fourier transforms, spectrograms and windows."""

import pytest
import torch

from tests.specs.comparison import check


def test_transforms_follow_an_odd_or_even_length():
    def transforms(x):
        spectrum = torch.fft.rfft(x, norm="ortho")
        return spectrum, torch.fft.irfft(spectrum, x.shape[-1]), torch.fft.fftshift(torch.fft.fft(x, 8), 0)

    others = [[torch.randn(2, n)] for n in (1, 2, 7, 400)]
    check(transforms, torch.randn(2, 6), others=others, dynamic=[{1: "n"}])


@pytest.mark.parametrize("mode", ["reflect", "constant", "replicate", "circular"])
def test_stft_pads_its_ends(mode):
    def stft(x, window):
        options = {"pad_mode": mode, "normalized": True, "return_complex": True}
        return torch.stft(x, 16, 5, 12, window, **options), torch.ops.aten.stft.center(x, 16, 5, 12, window, **options)

    window = torch.rand(12)
    check(stft, torch.randn(2, 40), window, others=[[torch.randn(2, 53), window]], dynamic=[{1: "n"}, None])


@pytest.mark.parametrize("length", [None, 30, 64])
def test_istft_undoes_stft(length):
    def there_and_back(x):
        window = torch.hann_window(16)
        return torch.istft(torch.stft(x, 16, 4, window=window, return_complex=True), 16, 4, 16, window, length=length)

    check(there_and_back, torch.randn(2, 64), others=[[torch.randn(2, 81)]], dynamic=[{1: "n"}])


@pytest.mark.parametrize("n", [0, 1, 2, 9])
def test_windows(n):
    def windows():
        kinds = (torch.hann_window, torch.hamming_window, torch.blackman_window, torch.bartlett_window)
        return (
            [(window(n), window(n, False, dtype=torch.float64)) for window in (*kinds, torch.kaiser_window)],
            (torch.hamming_window(n, True, 0.6), torch.hamming_window(n, False, 0.6, 0.3)),
            torch.kaiser_window(n, False, 5.0),
        )

    check(windows)


@pytest.mark.parametrize("n", [1, 4, 5])
def test_frequencies(n):
    check(lambda: (torch.fft.fftfreq(n, 0.1), torch.fft.rfftfreq(n, dtype=torch.float64)))


@pytest.mark.parametrize("scaling", [0, 1, 2])
def test_the_kernels_behind_the_transforms(scaling):
    def kernels(x, z):
        aten = torch.ops.aten
        both = [(aten._fft_c2c(z, [0, 1], scaling, on), aten._fft_r2c(x, [0, 1], scaling, on)) for on in (True, False)]
        return both, aten._fft_c2r(z, [0, 1], scaling, 9)

    check(kernels, torch.randn(3, 5), torch.randn(3, 5, dtype=torch.complex64))
