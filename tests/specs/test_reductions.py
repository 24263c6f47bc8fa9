"""Reductions, scans, norms and differences, on the inputs that the operator database leaves out."""

from math import inf, nan

import pytest
import torch

from tests.specs.comparison import check

aten = torch.ops.aten


def test_reductions_of_an_axis_that_turns_out_empty():
    def reduce(x):
        return x.sum(1), x.prod(1), x.mean(1), x.var(1), x.logsumexp(1), x.norm(dim=1), x.all(1), x.any(1), x.cumsum(1)

    with pytest.warns(UserWarning, match="degrees of freedom"):
        check(reduce, torch.randn(2, 3), others=[[torch.randn(2, 0)], [torch.randn(2, 1)]], dynamic=[{1: "n"}])


def test_extremes_give_the_first_nan_or_the_first_of_equals():
    x = torch.tensor([[1, nan, 5, nan], [2, 0, 2, 0], [-inf] * 4, [inf] * 4])
    check(lambda x: (x.max(1), x.min(1), x.argmax(), x.argmin(1), x.aminmax(dim=1), x.max()), x)


def test_running_extremes_give_the_last_of_equals():
    x = torch.tensor([1, 1, 0, 3, 3, nan, 9, nan, -1])
    others = [[torch.randint(9, (n,)).float()] for n in (0, 1, 2, 64, 65)]
    check(lambda x: (x.cummax(0), x.cummin(0)), x, others=others, dynamic=[{0: "n"}])


def test_sums_of_exponentials_neither_overflow_nor_vanish():
    x = torch.tensor([[-500, -499, 0, 500], [-inf, -inf, 1, 2], [1, inf, inf, 0], [-inf] * 4])
    check(lambda x: (x.logcumsumexp(1), x.logsumexp(1), torch.special.logsumexp(x, 0)), x)


def test_variance_far_from_zero():
    check(lambda x: torch.var_mean(x, 1, correction=0.5), torch.randn(3, 50) + 1000, tolerance=1e-3)


def test_float16_sums_do_not_stall():
    check(lambda x: (x.sum(), x.mean(), x.cumsum(0)[-1], x.norm()), torch.full((5000,), 7.0, dtype=torch.float16))


def test_a_dtype_argument_sets_the_arithmetic():
    def reduce(x):
        return x.sum(dtype=torch.bool), x.prod(0, dtype=torch.int32), x.cumsum(0, dtype=torch.int8), x.nansum(0)

    check(reduce, torch.tensor([1.5, -1.5, 2.5]))
    check(lambda x: x.mean(dtype=torch.float64), torch.arange(4))


def test_each_overload_of_norm():
    def norms(x):
        wide = torch.float64
        return aten.norm(x), aten.norm(x, 3, [1]), aten.norm(x, 1, dtype=wide), aten.norm(x, 0, [0], True, dtype=wide)

    check(norms, torch.randn(3, 4))


def test_no_axes_means_none_for_all_and_any():
    check(lambda x: (x.all(()), x.any(()), x.all((0, 1)), x.any((0, 1)), x.count_nonzero((0,))), torch.eye(3))


def test_cdist_of_many_points_is_zero_on_the_diagonal():
    x = torch.randn(40, 3) + 5
    check(lambda x: torch.cdist(x, x).diagonal(), x.double(), tolerance=1e-6)
    check(torch.cdist, x, torch.randn(30, 3))


@pytest.mark.parametrize("edge_order", [1, 2])
def test_gradient_takes_each_form_of_spacing(edge_order):
    def gradients(y, x):
        forms = [
            {},
            {"dim": [1]},
            {"spacing": 0.5, "dim": [0]},
            {"spacing": [2.0, 3.0]},
            {"spacing": [2.0], "dim": [1]},
            {"spacing": [x, x]},
            {"spacing": [x], "dim": [-1]},
        ]
        return [torch.gradient(y, edge_order=edge_order, **form) for form in forms]

    check(gradients, torch.randn(4, 4), torch.tensor([0, 1, 1.5, 4]))


def test_integrals_take_points_or_a_step():
    def integrals(y, x):
        return [(f(y, x), f(y, dx=0.3)) for f in (torch.trapz, torch.trapezoid, torch.cumulative_trapezoid)]

    check(integrals, torch.randn(2, 5), torch.randn(5))


def test_cdist_picks_its_method_in_each_run():
    few = torch.tensor([[inf, 0], [1, 2]])
    y = torch.randn(3, 2)
    check(torch.cdist, few, y, others=[[torch.randn(30, 2), y]], dynamic=[{0: "n"}, None])


def test_the_kernels_behind_the_distances():
    check(lambda x, y: (aten._cdist_forward(x, y, 3.0, None), aten._pdist_forward(x, 1.0)), *torch.randn(2, 4, 3))


def test_sum_to_a_dynamic_size_widens_small_integers_only_if_it_sums():
    x, y = torch.ones(1, 2, dtype=torch.int8), torch.ones(1, 2)
    check(lambda x, y: x.sum_to_size(y.shape), x, y, dynamic=[{0: "n"}, {0: "m"}])
    check(lambda x, y: x.sum_to_size(y.shape), x.repeat(3, 1), y, dynamic=[{0: "n"}, {0: "m"}])


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64, torch.int64])
@pytest.mark.parametrize("weight_dtype", [torch.float32, torch.float64])
def test_a_covariance_sums_its_weights_in_their_own_dtype(dtype, weight_dtype):
    x = torch.tensor([[7, -1, 8], [7, 5, 0]], dtype=dtype)
    weights = torch.tensor([0.5127, 0.2718, 0.7842], dtype=weight_dtype)
    check(lambda x, weights: x.cov(correction=2, aweights=weights), x, weights)
