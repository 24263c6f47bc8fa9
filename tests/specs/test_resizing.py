"""Interpolation and grid sampling, at sizes and scales where rounding matters."""

import pytest
import torch
import torch.nn.functional as F

from popgen import PopgenError
from tests.specs.comparison import check

aten = torch.ops.aten
IMAGE = [{2: "height", 3: "width"}]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.uint8])
@pytest.mark.parametrize("lead", [(), (2,), (130,), (1, 1)], ids=["line", "small", "large", "volume"])
@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_nearest_picks_pytorchs_pixel_at_every_size(mode, lead, dtype):
    sizes = [(n, m) for n in (2, 4, 6, 14, 26, 30) for m in (1, 3, 22, 23, 41, 46, 47, 61, 74, 82)]
    first, *others = ([torch.arange(n, dtype=dtype).expand(1, 1, *lead, n), torch.zeros(m)] for n, m in sizes[::-1])
    dynamic = [{2 + len(lead): "n"}, {0: "m"}]
    check(lambda x, like: F.interpolate(x, (*lead, *like.shape), mode=mode), *first, others=others, dynamic=dynamic)


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "nearest"},
        {"mode": "nearest-exact"},
        {"mode": "area"},
        *({"mode": mode, "align_corners": corners} for mode in ("bilinear", "bicubic") for corners in (False, True)),
        *({"mode": mode, "antialias": True} for mode in ("bilinear", "bicubic", "lanczos")),
        {"mode": "bicubic", "antialias": True, "align_corners": True},
    ],
    ids=lambda options: "-".join(map(str, options.values())),
)
def test_a_scale_holds_at_every_size(options):
    def resize(x):
        scales = (0.3, 0.5, (1, 1.1), 2, 2.2, (3, 0.7))
        return [F.interpolate(x, scale_factor=s, **options) for s in scales], F.interpolate(x, (1, 5), **options)

    first, *others = ([torch.randn(1, 2, *size)] for size in ((9, 12), (4, 7), (10, 30), (70, 8)))
    check(resize, *first, others=others, dynamic=IMAGE)


def test_antialiasing_to_one_column_is_refused_as_pytorch_gets_it_wrong():
    def shrink(x):
        return F.interpolate(x, (4, 1), mode="bilinear", antialias=True)

    x = torch.arange(40.0).reshape(1, 1, 10, 4)
    assert shrink(x).unique().numel() == 1
    with pytest.raises(PopgenError, match="wider than 1"):
        check(shrink, x)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_overloads_with_a_scale_for_each_axis(count):
    linear = ["upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d"][count - 1]
    smooth = ["upsample_bicubic2d", *(f"_upsample_{name}2d_aa" for name in ("bilinear", "bicubic", "lanczos"))]

    def resize(x):
        size, scales = [8, 3, 12][:count], [1.7, 0.7, 2.5][:count]
        names = (f"upsample_nearest{count}d", f"_upsample_nearest_exact{count}d")
        picked = [getattr(aten, name).default(x, size, *scales) for name in names]
        names = [linear, *smooth * (count == 2)]
        return picked, [getattr(aten, name).default(x, size, False, *scales) for name in names]

    check(resize, torch.randn(1, 2, *[5] * count))


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
def test_grid_sample_far_outside_the_image(mode, padding, align_corners):
    first, *others = ([torch.randn(2, 2, *size), torch.randn(2, 6, 7, 2) * 2] for size in ((4, 5), (1, 2)))
    options = {"mode": mode, "padding_mode": padding, "align_corners": align_corners}
    check(lambda x, grid: F.grid_sample(x, grid, **options), *first, others=others, dynamic=[*IMAGE, None])


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("count", [2, 3])
def test_affine_grid_follows_the_size(count, align_corners):
    theta, axes = torch.randn(2, count, count + 1), dict(enumerate("lmn"[:count], 2))
    first, other = ([theta, torch.zeros(2, 1, *size[:count])] for size in ((3, 4, 5), (2, 7, 2)))
    check(lambda t, x: F.affine_grid(t, x.shape, align_corners), *first, others=[other], dynamic=[None, axes])
