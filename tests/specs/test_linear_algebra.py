"""Factorisations, on matrices that are larger, more singular or more badly scaled than the database's."""

import pytest
import torch
from onnxruntime.capi import onnxruntime_pybind11_state as runtime
from torch import linalg

from tests.specs.comparison import check, exported

SQUARE = [{1: "n", 2: "n"}]


def matrices(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype)


FUNCTIONS = {
    "lu": linalg.lu,
    "inverse": linalg.inv,
    "solve": lambda a: linalg.solve(a, a.mT, left=False),
    "slogdet": linalg.slogdet,
    "cholesky": lambda a: linalg.cholesky(a @ a.mH, upper=True),
    "qr": linalg.qr,
    "exponential": linalg.matrix_exp,
    "singular_values": linalg.svdvals,
    "eigenvalues": lambda a: linalg.eigvalsh(a, "U"),
    "pseudo_inverse": linalg.pinv,
}


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_one_file_serves_every_size(name, dtype):
    first, *others = ([matrices(2, n, n, dtype=dtype)] for n in (3, 0, 1, 24))
    check(FUNCTIONS[name], *first, others=others, dynamic=SQUARE)


@pytest.mark.parametrize("n", [2, 5, 7])
def test_a_small_exponential_rounds_as_pytorch_does(n):
    """At this norm, the true result is further from PyTorch's than the tolerance, in some of these matrices."""
    check(linalg.matrix_exp, matrices(3, n, n).float(), others=[[torch.randn(400, n, n) * 5]], dynamic=[{0: "batch"}])


def test_a_large_exponential_is_the_true_one_rounded():
    a = torch.randn(3, 12, 12) * 5
    torch.testing.assert_close(exported(linalg.matrix_exp, a)(a)[0], a.double().matrix_exp().float())


@pytest.mark.parametrize(
    "function",
    [
        linalg.inv,
        lambda a: linalg.solve(a, a[:, 0].sign()),
        lambda a: linalg.matrix_power(a, -3),
        lambda a: linalg.lstsq(a, a[:, :2], rcond=1e-12, driver="gelsd").solution,
    ],
)
def test_an_ill_conditioned_solution_is_the_true_one_rounded(function):
    hilbert = 1 / (torch.arange(5.0) + torch.arange(5.0)[:, None] + 1)
    torch.testing.assert_close(exported(function, hilbert)(hilbert)[0], function(hilbert.double()).float())


def test_a_reflection_takes_both_zeros_for_positive():
    a = torch.tensor([[[0.0, 1], [1, 2]], [[-0.0, 1], [1, 2]]])
    assert exported(linalg.qr, a)(a)[1][:, 0, 0].tolist() == [-1, -1]


def test_ldl_pivots_in_blocks_where_the_diagonal_is_small():
    def factor_and_solve(a):
        factors, pivots = linalg.ldl_factor(a)
        return factors, pivots, linalg.ldl_solve(factors, pivots, a + 1)

    a = matrices(20, 9, 9)
    a = (a + a.mT) * (1 - 0.9 * torch.eye(9))
    assert (linalg.ldl_factor(a).pivots < 0).any()
    check(factor_and_solve, a)


def test_singular_matrices_give_what_pytorch_gives():
    # With powers of two, no processor's order of elimination leaves a rounding error for a pivot.
    a = torch.tensor([[[1.0, 2, 4], [2, 4, 8], [1, 0, 2]], [[0, 0, 0]] * 3, [[0, 1, 0], [0, 0, 1], [0, 0, 0]]])

    def results(a):
        return a.det(), a.slogdet(), linalg.lu_factor_ex(a), linalg.matrix_rank(a), linalg.pinv(a), linalg.cond(a, 1)

    check(results, a)
    check(lambda a: (linalg.inv_ex(a).info, linalg.cholesky_ex(a)), a)


@pytest.mark.parametrize("function", [linalg.inv, linalg.cholesky, lambda a: linalg.solve(a, a[0])])
def test_a_run_fails_where_pytorch_raises(function):
    run = exported(function, torch.eye(2))
    assert run(torch.eye(2))[0].isfinite().all()
    with pytest.raises((runtime.Fail, runtime.InvalidArgument, runtime.RuntimeException)):
        run(torch.ones(2, 2))


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_scale_costs_no_accuracy(scale):
    check(lambda a: (linalg.svdvals(a) / scale, linalg.qr(a).Q, linalg.pinv(a) * scale), torch.randn(4, 6) * scale)


def test_rank_and_pseudo_inverse_take_each_form_of_tolerance():
    def results(a, tol):
        ranks = [linalg.matrix_rank(a, tol), linalg.matrix_rank(a, 0.5), linalg.matrix_rank(a, atol=tol, rtol=tol)]
        return ranks, linalg.matrix_rank(a, rtol=0.2), linalg.pinv(a, 0.2), linalg.pinv(a, atol=tol)

    check(results, torch.diag(torch.tensor([3, 0.7, 0.2, 0.01])), torch.tensor(0.1))


@pytest.mark.parametrize("order", ["fro", "nuc", 1, -2])
def test_norms_and_condition_numbers(order):
    check(lambda a: (linalg.cond(a, order), linalg.matrix_norm(a, order), linalg.norm(a[0], order)), matrices(2, 4, 4))


def test_least_squares_has_residuals_only_for_a_tall_matrix_of_full_rank():
    first, *others = ([matrices(m, 3), matrices(m, 2)] for m in (5, 2, 3))
    others.append([torch.ones(5, 3).double(), matrices(5, 2)])
    check(lambda a, b: linalg.lstsq(a, b, driver="gelsd"), *first, others=others, dynamic=[{0: "m"}] * 2)


def test_spectra_without_vectors():
    aten = torch.ops.aten
    check(lambda a: (aten._linalg_svd(a, compute_uv=False), aten._linalg_eigh(a, compute_v=False)), matrices(4, 4))
