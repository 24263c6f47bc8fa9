"""Sorting, ranking and searching, above all on ties, NaN and empty tensors."""

from math import inf, nan

import pytest
import torch

from tests.specs.comparison import check, exported


def ties(*shape, holes=False):
    x = torch.randint(-2, 3, shape).float()
    return x.masked_fill(torch.rand(shape) < 0.1, nan) if holes else x


RANKINGS = {
    "topk": lambda x, dim: x.topk(4, dim),
    "topk_smallest": lambda x, dim: x.topk(4, dim, largest=False),
    "kthvalue": lambda x, dim: x.kthvalue(3, dim, keepdim=True),
    "median": lambda x, dim: x.median(dim, keepdim=True),
    "nanmedian": lambda x, dim: x.nanmedian(dim, keepdim=True),
    "mode": lambda x, dim: x.mode(dim, keepdim=True),
}


@pytest.mark.parametrize("dim", [0, -1])
@pytest.mark.parametrize("name", RANKINGS)
def test_indices_point_at_the_values_and_never_repeat(name, dim):
    run = exported(lambda x: RANKINGS[name](x, dim), ties(6, 7), dynamic=[{0: "m", 1: "n"}])
    for x in (ties(6, 7), ties(40, 33), ties(9, 8, holes=name != "mode")):
        values, indices = run(x)
        torch.testing.assert_close(values, RANKINGS[name](x, dim).values, equal_nan=True)
        torch.testing.assert_close(x.gather(dim, indices), values, equal_nan=True)
        assert indices.sort(dim).values.diff(dim=dim).all()


@pytest.mark.parametrize("name", sorted(set(RANKINGS) - {"mode"}))
def test_indices_are_pytorchs_where_there_is_no_tie(name):
    check(lambda x: RANKINGS[name](x, 1), torch.randn(3, 8, 2))


def test_mode_gives_the_least_of_the_most_frequent_at_its_last_index():
    check(lambda x: x.mode(), torch.tensor([[3, 1, 3, 1, 2], [5, 4, 3, 2, 6], [7, 7, 0, 7, 0]]))


def test_unsorted_topk_holds_the_largest():
    x = torch.randn(3, 50)
    values, indices = exported(lambda x: x.topk(20, sorted=False), x)(x)
    assert torch.equal(values.sort(descending=True).values, x.topk(20).values)
    assert torch.equal(x.gather(1, indices), values)


@pytest.mark.parametrize("descending", [False, True])
def test_sort_is_stable_with_nan_above_infinity(descending):
    x = ties(3, 70, holes=True)
    x[:, 5], x[:, 9] = inf, -inf
    others = [[ties(3, 0)], [ties(3, 1)]]
    check(lambda x: x.sort(stable=True, descending=descending), x, others=others, dynamic=[{1: "n"}])


def test_sort_tells_large_integers_apart():
    check(torch.sort, torch.tensor([2**62 + 1, 2**62, -(2**63), 2**63 - 1]))


def test_the_median_of_nothing_is_nan():
    others = [[torch.zeros(0)], [torch.tensor([1, nan, 3])], [torch.tensor([nan])]]
    check(lambda x: (x.median(), x.nanmedian()), torch.randn(4), others=others, dynamic=[{0: "n"}])


@pytest.mark.parametrize("method", ["linear", "lower", "higher", "nearest", "midpoint"])
@pytest.mark.parametrize("quantile", [torch.quantile, torch.nanquantile])
def test_quantiles_of_rows_with_nan(quantile, method):
    x = torch.randn(4, 6)
    x[0, 1], x[1] = nan, nan
    q = torch.tensor([0, 0.3, 0.5, 1])
    check(lambda x, q: [quantile(x, share, 1, interpolation=method) for share in (q, 0.7)], x, q)


@pytest.mark.parametrize("right", [False, True])
def test_searchsorted_on_ties_nan_and_any_length(right):
    def search(table, x):
        return (
            torch.searchsorted(table, x, right=right),
            torch.searchsorted(table, 1, right=right),
            torch.bucketize(0.5, table, right=right),
        )

    x = torch.tensor([-inf, -2, 0, 0.5, 2, inf, nan])
    others = [[ties(n, holes=n > 9).sort().values, x] for n in (0, 1, 2, 8, 33)]
    check(search, ties(5).sort().values, x, others=others, dynamic=[{0: "n"}, None])


def test_isin_with_few_many_and_no_candidates():
    x = torch.tensor([[-2, 0.5, nan], [2, 0, inf]])
    check(lambda x, few: (torch.isin(x, few), torch.isin(2, few), torch.isin(x, 2, invert=True)), x, ties(5))
    check(torch.isin, x, ties(50, holes=True), others=[[x, ties(0)], [x, ties(1)]], dynamic=[None, {0: "n"}])


@pytest.mark.parametrize("unique", [torch.unique, torch.unique_consecutive])
@pytest.mark.parametrize("dim", [None, 0])
def test_unique_follows_the_data(unique, dim):
    others = [[ties(30, 2).sign()], [torch.ones(4, 2)], [ties(1, 2)], [ties(0, 2)]]
    options = {"return_inverse": True, "return_counts": True, "dim": dim}
    check(lambda x: unique(x, **options), ties(6, 2), others=others, dynamic=[{0: "n"}])


def test_each_nan_is_unique():
    check(lambda x: x.unique(return_counts=True), torch.tensor([1, nan, 0, nan, 1]))


def test_bincount_grows_with_the_data():
    others = [[torch.tensor([9, 0, 9])], [torch.zeros(0, dtype=torch.int64)]]
    check(lambda x: x.bincount(minlength=3), torch.tensor([1, 1]), others=others, dynamic=[{0: "n"}])


def test_histograms_count_both_edges_and_nothing_outside():
    x = torch.tensor([-1, 0, 0.25, 0.5, 1, 1, 2])
    check(lambda x: (x.histc(4, 0, 1), x.histogram(4, range=(0.0, 1.0)), x.histogram(3, density=True)), x)


def test_histogramdd_takes_each_form_of_bins():
    edges = torch.tensor([-2.0, 0, 1])
    check(lambda x, e: [torch.histogramdd(x, bins) for bins in (3, [2, 4], [e, e])], torch.randn(30, 2), edges)
