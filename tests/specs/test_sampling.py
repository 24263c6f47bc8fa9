"""The distributions of random operators. Runs have no seed: a bound fails by chance less than once in 10**9."""

from math import log, sqrt

import pytest
import torch
import torch.nn.functional as F

from tests.specs.comparison import check, exported

aten = torch.ops.aten
COUNT = 40_000
GENERATOR = {"generator": None}


def assert_same_distribution(a, b):
    """The two-sample test of Kolmogorov and Smirnov."""
    assert (a.dtype, a.shape) == (b.dtype, b.shape)
    a, b = (x.flatten().double().sort().values for x in (a, b))
    points = torch.cat([a, b])
    gap = (torch.searchsorted(a, points, right=True) - torch.searchsorted(b, points, right=True)).abs().max() / len(a)
    assert gap < sqrt(log(2e9) / len(a))


# Each takes a tensor of 0.3.
DRAWS = {
    "rand": lambda x: (torch.rand(x.shape), aten.rand.generator(x.shape, **GENERATOR)),
    "rand_like": lambda x: (torch.rand_like(x, dtype=torch.float64), aten.rand_like.generator(x, **GENERATOR)),
    "randn": lambda x: (torch.randn(x.shape, dtype=torch.float16), aten.randn.generator(x.shape, **GENERATOR)),
    "randn_like": lambda x: (torch.randn_like(x), aten.randn_like.generator(x, **GENERATOR)),
    "complex": lambda x: (torch.randn(x.shape, dtype=torch.complex64), torch.rand(x.shape, dtype=torch.complex128)),
    "uniform": lambda x: (x.clone().uniform_(-3, 5), aten.uniform(x, 1, 2)),
    "normal": lambda x: (torch.normal(x, 2.0), torch.normal(1.0, x), torch.normal(x, x), torch.normal(2, 3, x.shape)),
    "normal_": lambda x: (x.clone().normal_(-1, 3), aten.normal_functional(x, 2, 0.5)),
    "log_normal": lambda x: (x.clone().log_normal_(0.5, 1.5),),
    "cauchy": lambda x: (x.clone().cauchy_(1, 2),),
    "exponential": lambda x: (x.clone().exponential_(4),),
    "geometric": lambda x: (x.clone().geometric_(0.2), x.long().geometric_(0.7)),
    "bernoulli": lambda x: (x.bernoulli(), x.bernoulli(0.8), x.long().bernoulli_(x), x.clone().bernoulli_(0.1)),
    "randint": lambda x: (torch.randint(3, x.shape), torch.randint(-4, 2, x.shape), torch.randint(2**40, x.shape)),
    "randint_generator": lambda x: (
        aten.randint.generator(5, x.shape, **GENERATOR),
        aten.randint.low_generator(2, 5, x.shape, **GENERATOR),
        aten.randint_like.generator(x, 5, **GENERATOR),
        aten.randint_like.low_generator_dtype(x, 2, 5, **GENERATOR),
        aten.randint_like.Tensor_generator(x, x[0].long() + 4, **GENERATOR),
    ),
    "randint_like": lambda x: (
        torch.randint_like(x, 4),
        torch.randint_like(x, -2, 3, dtype=torch.int8),
        torch.randint_like(x, x[0].long() + 7),
    ),
    "random": lambda x: [
        x.to(dtype, copy=True).random_() for dtype in (torch.bool, torch.int8, torch.half, torch.long)
    ],
    "random_range": lambda x: [x.long().random_(*bounds) for bounds in ((6,), (-3, 3), (-(2**63), None), (9, None))],
    "low_bits": lambda x: (x.long().random_() % 16, x.long().random_() // 2**32 % 16),
    "gamma": lambda x: [torch._standard_gamma(x * scale) for scale in (0.3, 4, 100)],
    "dirichlet": lambda x: torch._sample_dirichlet(torch.stack([x, x * 3, x * 10], 1)).unbind(1),
    "poisson": lambda x: [torch.poisson(x * scale) for scale in (0, 1, 20, 5000)],
    "binomial": lambda x: [torch.binomial(x * 0 + trials, x) for trials in (0, 1, 6, 1000)],
    "dropout": lambda x: (F.dropout(x, 0.25), F.dropout(x, 1.0), *torch.native_dropout(x, 0.75, True)),
    "alpha_dropout": lambda x: ((F.alpha_dropout(x, 0.2, training=True) * 100).round(),),
    "rrelu": lambda x: (F.rrelu(-x, 0.1, 0.4, training=True), F.rrelu(x, training=True)),
    "gumbel_softmax": lambda x: (F.gumbel_softmax(torch.stack([x, -x], 1))[:, 0],),
}


@pytest.mark.parametrize("name", DRAWS)
def test_the_distribution_is_pytorchs(name):
    x = torch.full((COUNT,), 0.3)
    drawn = exported(DRAWS[name], x[:5], dynamic=[{0: "n"}])(x)
    for a, b in zip(drawn, DRAWS[name](x), strict=True):
        assert_same_distribution(a, torch.view_as_real(b) if b.is_complex() else b)


def test_calls_and_runs_are_independent():
    run = exported(lambda x: torch.stack([torch.rand_like(x) for _ in range(3)]), torch.zeros(COUNT))
    rows = torch.cat([run(torch.zeros(COUNT))[0] for _ in range(2)])
    assert (rows.corrcoef() - torch.eye(6)).abs().max() < 7 / sqrt(COUNT)
    assert_same_distribution((rows[0] - 2 * rows[1] + rows[2]) % 1, torch.rand(COUNT))


def test_the_first_draws_of_different_calls_are_unrelated():
    (first,) = exported(lambda x: torch.stack([torch.rand_like(x) for _ in range(200)]), torch.zeros(()))(
        torch.zeros(())
    )
    assert_same_distribution(first.diff() % 1, torch.rand(199))


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_uniform_numbers_stay_below_the_upper_bound(dtype):
    x = torch.zeros(COUNT, dtype=dtype)
    unit, shifted = exported(lambda x: (torch.rand_like(x), x.clone().uniform_(1000, 1001)), x)(x)
    assert 0 <= unit.min() <= unit.max() < 1
    assert 1000 <= shifted.min() <= shifted.max() < 1001


def test_randperm_gives_each_order_alike():
    def orders(x):
        return torch.randperm(x.shape[0]), aten.randperm.generator(x.shape[0], dtype=torch.int32, **GENERATOR)

    run = exported(orders, torch.zeros(4), dynamic=[{0: "n"}])
    assert all(order.sort().values.tolist() == list(range(500)) for order in run(torch.zeros(500)))
    code = torch.tensor([9, 3, 1])
    drawn = torch.stack([run(torch.zeros(3))[0] for _ in range(3000)])
    assert_same_distribution((drawn * code).sum(1), (torch.rand(3000, 3).argsort() * code).sum(1))


@pytest.mark.parametrize("replacement", [False, True])
def test_multinomial_follows_the_weights_and_never_draws_a_zero(replacement):
    weights = torch.tensor([0, 5, 1, 0, 0, 3, 2, 9, 0.0]).expand(COUNT, 9)
    (drawn,) = exported(lambda w: w.multinomial(3, replacement), weights[:2], dynamic=[{0: "n", 1: "m"}])(weights)
    assert weights.gather(1, drawn).all()
    code = torch.tensor([81, 9, 1])
    assert_same_distribution((drawn * code).sum(1), (weights.multinomial(3, replacement) * code).sum(1))


def test_multinomial_of_one_category():
    check(lambda w: w.multinomial(4, True), torch.ones(1))


@pytest.mark.parametrize("dropout", [F.dropout2d, F.feature_alpha_dropout])
def test_channels_are_dropped_whole(dropout):
    x = torch.ones(100, 100, 2, 3)
    (y,) = exported(lambda x: dropout(x, 0.4, training=True), x)(x)
    assert torch.equal(y.amin((2, 3)), y.amax((2, 3)))
    assert_same_distribution(*((100 * z[..., 0, 0]).round() for z in (y, dropout(x, 0.4, training=True))))


def test_attention_drops_its_weights():
    def attend(q, v):
        return F.scaled_dot_product_attention(q, q[:, :4], v, dropout_p=0.5)

    inputs = torch.zeros(1, COUNT, 2), torch.tensor([[[1.0], [2], [4], [8]]])
    assert_same_distribution(exported(attend, *inputs)(*inputs)[0], attend(*inputs))


def test_masks_and_noise_belong_to_their_outputs():
    def draw(x):
        noise = torch.empty_like(x)
        return *torch.native_dropout(x, 0.5, None), aten.rrelu_with_noise(x, noise, 0.1, 0.3, True), noise

    x = torch.randn(1000)
    dropped, mask, rectified, noise = exported(draw, x)(x)
    assert torch.equal(dropped, x * mask * 2)
    assert torch.equal(rectified, x * noise)


def test_nothing_is_random_outside_training():
    def settle(x):
        kinds = (F.dropout, F.dropout2d, F.alpha_dropout, F.feature_alpha_dropout)
        return [f(x, 0.5, False) for f in kinds], torch.native_dropout(x, 0.5, False), F.rrelu(x)

    check(settle, torch.randn(2, 3, 4, 5))
