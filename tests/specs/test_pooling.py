"""Pooling, padding and convolution, at the borders of images of any size."""

from math import inf, nan

import pytest
import torch
import torch.nn.functional as F

from tests.specs.comparison import check

aten = torch.ops.aten


def check_at_sizes(function, sizes, dtype=torch.float32):
    first, *others = ([(torch.randn(2, 2, *size) * 9).to(dtype)] for size in sizes)
    check(function, *first, others=others, dynamic=[{2: "height", 3: "width"}])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int64])
@pytest.mark.parametrize("padding", [0, 1])
def test_ceil_mode_at_every_remainder(padding, dtype):
    def pool(x):
        window = ((3, 2), (4, 3), padding)
        averages = [F.avg_pool2d(x, *window, True, *count) for count in ((True,), (False,), (True, 5))]
        return averages, [F.max_pool2d(x, *window, dilation, True, return_indices=True) for dilation in (1, 2)]

    check_at_sizes(pool, [(n, n + 1) for n in range(5, 10)], dtype)


def test_a_kernel_that_depends_on_the_size():
    def pool(x):
        halves = [f(x, (x.shape[2] // 2, 2), padding=(0, 1), ceil_mode=True) for f in (F.avg_pool2d, torch.max_pool2d)]
        return halves, [f(x, x.shape[2:], ceil_mode=True) for f in (F.avg_pool2d, torch.max_pool2d)]

    check_at_sizes(pool, [(6, 5), (2, 1), (9, 4)])


def test_maxima_point_at_the_last_nan_or_the_first_of_equals():
    x = torch.tensor([[nan, 1, 2, 2, -inf, -inf], [5, nan, 2, 0, -inf, -inf]])[None]
    check(lambda x: (F.max_pool2d(x, 2, return_indices=True), F.adaptive_max_pool2d(x, (1, 3), True)), x)


def test_adaptive_windows_follow_the_size():
    def pool(x):
        averages = [F.adaptive_avg_pool2d(x, shape) for shape in ((3, 4), (None, 5), 1)]
        return averages, [F.adaptive_max_pool2d(x, shape, True) for shape in ((3, 4), 1)]

    check_at_sizes(pool, [(6, 8), (1, 1), (2, 3), (11, 14)])


def test_kernels_behind_adaptive_averages():
    check(
        lambda x: (aten._adaptive_avg_pool2d(x, [2, 3]), aten._adaptive_avg_pool3d(x, [2, 3, 1])),
        torch.randn(2, 3, 4, 6),
    )


@pytest.mark.parametrize("pool", [F.fractional_max_pool2d, F.fractional_max_pool3d])
def test_fractional_windows_follow_their_samples(pool):
    count = 2 if pool is F.fractional_max_pool2d else 3

    def run(x, samples):
        return pool(x, (2, 3, 2)[:count], (4, 3, 1)[:count], return_indices=True, _random_samples=samples)

    first, other = ([torch.randn(2, 3, *size[:count]), torch.rand(2, 3, count)] for size in ((9, 11, 4), (14, 7, 4)))
    check(run, *first, others=[other], dynamic=[{2: "m", 3: "n"}, None])


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_negative_padding_crops(mode):
    check_at_sizes(lambda x: [F.pad(x, pad, mode) for pad in ((2, -1, -2, 1), (-1, -1, 0, 3))], [(5, 6), (4, 3)])


def test_reflection_reads_what_is_cropped():
    check(lambda x: F.pad(x, (3, -2), "reflect"), torch.randn(1, 4))


def test_padding_that_depends_on_the_size():
    check_at_sizes(lambda x: F.pad(x, (0, 6 - x.shape[3], -x.shape[2] % 4, 0), value=2), [(5, 3), (4, 9), (0, 6)])


@pytest.mark.parametrize("count", [1, 2, 3])
def test_kernels_behind_padding(count):
    kernels = [getattr(aten, f"{name}_pad{count}d") for name in ("reflection", "replication")] + [aten._pad_circular]
    check(lambda x: [kernel(x, [1, 2] * count) for kernel in kernels], torch.randn(2, *[3] * count))


@pytest.mark.parametrize("transposed", [False, True])
def test_the_general_convolution(transposed):
    def convolve(x, weight, bias):
        return torch.convolution(x, weight, bias, [2, 1], [1, 2], [1, 3], transposed, [1, 2 * transposed], 2)

    check(convolve, torch.randn(2, 4, 7, 8), torch.randn(4, 2, 3, 2), torch.randn(4))


def test_convolution_over_time_batch_and_channels():
    check(lambda x, w, b: torch.conv_tbc(x, w, b, 1), torch.randn(6, 2, 3), torch.randn(2, 3, 4), torch.randn(4))


def test_fold_undoes_unfold_at_any_size():
    window = {"kernel_size": (2, 3), "dilation": (2, 1), "padding": 1, "stride": (1, 2)}
    check_at_sizes(lambda x: F.fold(F.unfold(x, **window), x.shape[2:], **window), [(5, 6), (1, 1), (8, 3)])
