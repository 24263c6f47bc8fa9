"""Operators agree with PyTorch at the ends of a dtype's range, and on NaN in the middle of a formula."""

from math import inf, nan

import pytest
import torch
import torch.nn.functional as F

from tests.specs.comparison import check, exported


@pytest.mark.parametrize("dtype", [torch.int8, torch.int32, torch.int64], ids=str)
def test_the_lowest_integer_over_minus_one_wraps(dtype):
    x, y = torch.tensor([[torch.iinfo(dtype).min, 7, -7, 7], [-1, -1, 2, -2]], dtype=dtype)
    check(lambda x, y: (x // y, x // -1, x % y, x.lcm(y)), x, y)
    # Here PyTorch itself ends the process.
    assert exported(lambda x, y: x.div(y, rounding_mode="trunc"), x, y)(x, y)[0].tolist() == [x[0], -7, -3, -3]


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8], ids=str)
def test_distances_and_losses_of_integers_wrap_before_they_become_floats(dtype):
    def losses(a, b, sign):
        return (
            F.pairwise_distance(a, b),
            F.margin_ranking_loss(a[0], b[0], sign, 0.5, reduction="none"),
            F.cosine_embedding_loss(a % 12, b % 12, sign),
            F.poisson_nll_loss(a % 5, b, reduction="none"),
        )

    a, b = torch.tensor([[[3, 119], [-124, 9]], [[107, -100], [90, 11]]]).to(dtype)
    check(losses, a, b, torch.ones(2, dtype=dtype))


def test_the_distance_that_counts_keeps_a_nan():
    x = torch.tensor([[1, nan, 3], [1, 2, 0.5], [inf, 2, 3]])
    check(lambda x: (torch.cdist(x, x, 0.0), x.norm(0, 1)), x)


def test_a_margin_against_nan_costs_nothing():
    def losses(x, labels):
        return F.multi_margin_loss(x, labels[:, 0], reduction="none"), F.multilabel_margin_loss(x, labels)

    check(losses, torch.tensor([[1, nan, 3], [nan, 2, 0]]), torch.tensor([[0, -1, 0], [0, 2, -1]]))


def test_the_logarithm_of_a_complex_zero_has_a_phase():
    check(lambda z: (z.log2(), z.log10()), torch.tensor([0, -2 + 1j, complex(inf, 1)]))


BFLOAT16 = {
    "silu": lambda x, w: F.silu(x),
    "glu": lambda x, w: F.glu(x),
    "rsqrt": lambda x, w: x.abs().rsqrt(),
    "product": lambda x, w: x * 0.3,
    "quotient": lambda x, w: x / 0.3,
    "linear": lambda x, w: F.linear(x, w, w[0]),
}


@pytest.mark.parametrize("function", BFLOAT16.values(), ids=BFLOAT16)
def test_bfloat16_is_rounded_once_in_an_operator(function):
    def in_bfloat16(x, w):
        return function(x.bfloat16(), w.bfloat16()).float()

    x, w = torch.randn(2, 32, 64), torch.randn(64, 64)
    assert (exported(in_bfloat16, x, w)(x, w)[0] == in_bfloat16(x, w)).float().mean() > 0.99


def test_a_zero_keeps_its_sign_through_the_models_own_loop():
    def chosen(x, y):
        return torch.while_loop(lambda i, z: i < 2, lambda i, z: (i + 1, z.where(y > 0, y)), (torch.tensor(0), x))[1]

    x, y = torch.tensor([[-0.0, 0.0, 1], [1, 1, -0.0]])
    assert exported(chosen, x, y)(x, y)[0].signbit().tolist() == [True, False, True]


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_antialiasing_keeps_a_nan_in_its_place_along_an_axis_that_keeps_its_size(mode):
    x = torch.randn(1, 1, 6, 5)
    x[0, 0, 2, 2] = nan
    check(lambda x: F.interpolate(x, (4, 5), mode=mode, antialias=True), x)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_reflections_take_float64_whose_squares_it_cannot_hold(scale):
    check(lambda a: torch.linalg.qr(a).Q, torch.randn(4, 3, dtype=torch.float64) * scale)


def test_zeta_of_an_infinity_is_nan():
    check(
        lambda s, q: (torch.special.zeta(s, q), q.polygamma(2)), *torch.tensor([[2, inf, inf, inf], [inf, 2, 1, 0.5]])
    )
