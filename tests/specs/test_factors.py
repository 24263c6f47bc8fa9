"""Singular vectors and eigenvectors are not unique, so these tests check what defines them."""

import pytest
import torch
from torch import linalg

import popgen
from tests.specs.comparison import check, exported

each_dtype = pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.complex128])


def awkward(m, n, dtype):
    """A batch: random, of rank 1, zero, with equal singular values, with a zero column, graded, tiny and huge."""
    a, k = torch.randn(m, n, dtype=dtype), min(m, n)
    u, _, vh = linalg.svd(a, full_matrices=False)
    graded = u * torch.logspace(0, -20, k) @ vh
    return torch.stack(
        [a, a[:, :1] @ a[:1] if k else a, a * 0, u @ vh, a * torch.arange(n), graded, a * 1e-25, a * 1e25]
    )


def results(run, a):
    """The outputs of a graph. Those that have an axis more than `a` are complex."""
    return [torch.complex(*y.unbind(-1)) if y.dim() > a.dim() else y for y in run(a)]


def assert_factors(a, u, values, vh, wanted):
    bound = 100 * torch.finfo(a.dtype).eps
    k, unit = values.shape[-1], a.abs().flatten(1).sum(1)[:, None] / max(min(a.shape[1:]), 1)
    unit = unit.where(unit > 0, 1)
    torch.testing.assert_close(values / unit, wanted / unit, rtol=0, atol=bound)
    rebuilt = u[..., :k] * values[:, None] @ vh[:, :k]
    torch.testing.assert_close(rebuilt / unit[:, None], a / unit[:, None], rtol=0, atol=bound)
    for gram in (u.mH @ u, vh @ vh.mH):
        torch.testing.assert_close(gram, torch.eye(gram.shape[-1]).to(gram).expand_as(gram), rtol=0, atol=bound)


def assert_svd(run, a, complete):
    got, wanted = results(run, a), linalg.svd(a, complete)
    assert [(x.shape, x.dtype) for x in got] == [(x.shape, x.dtype) for x in wanted]
    assert_factors(a, *got, wanted.S)


@each_dtype
@pytest.mark.parametrize("complete", [False, True])
def test_one_svd_serves_every_size(complete, dtype):
    run = exported(lambda a: linalg.svd(a, complete), awkward(4, 3, dtype), dynamic=[{0: "batch", 1: "m", 2: "n"}])
    for m, n in [(4, 3), (3, 7), (5, 5), (1, 1), (1, 4), (4, 1), (0, 3), (3, 0), (0, 0), (30, 17)]:
        assert_svd(run, awkward(m, n, dtype), complete)
    assert_svd(run, awkward(4, 3, dtype)[:0], complete)


@pytest.mark.parametrize("complete", [False, True])
@pytest.mark.parametrize("shape", [(3, 3), (16, 16), (2, 5), (5, 2), (0, 2), (2, 0), (0, 0)])
def test_svd_of_fixed_sizes(shape, complete):
    a = awkward(*shape, torch.float64)
    assert_svd(exported(lambda a: linalg.svd(a, complete), a), a, complete)


@each_dtype
@pytest.mark.parametrize("triangle", ["L", "U"])
def test_one_eigh_serves_every_size(triangle, dtype):
    run = exported(lambda a: linalg.eigh(a, triangle), awkward(3, 3, dtype), dynamic=[{0: "batch", 1: "n", 2: "n"}])
    for n in (3, 0, 1, 2, 20):
        a = awkward(n, n, dtype)
        # Eigenvalues of 1 and -1 have equal singular values, and so does a projection.
        signs = a[3] * (-1) ** torch.arange(n) @ a[3].mH
        a = torch.cat([a + a.mH, signs[None], signs[None] + torch.eye(n)])
        a = (a + a.mH) / 2
        values, vectors = results(run, a.tril() if triangle == "L" else a.triu())
        assert_factors(a, vectors, values, vectors.mH, linalg.eigvalsh(a))


def test_eigenvalues_of_a_diagonal_matrix_are_exact():
    a = torch.tensor([1, 1e-30, 0, -1e-20]).diag()
    assert torch.equal(exported(linalg.eigh, a)(a)[0], a.diag().sort().values)


@pytest.mark.parametrize("shape", [(3, 3), (5, 3)])
@pytest.mark.parametrize("number", [torch.nan, torch.inf])
def test_a_matrix_that_is_not_finite_gives_nan_and_leaves_the_others_alone(shape, number):
    a = torch.randn(2, *shape)
    a[0, 2, 1] = number
    for values in exported(lambda a: (linalg.svd(a).S, linalg.eigh(a[:, :3]).eigenvalues), a)(a):
        assert values[0].isnan().all() and values[1].isfinite().all()


def test_uses_that_do_not_depend_on_signs_agree_with_pytorch():
    def uses(x):
        u, _, v = torch.svd(x[:3])
        values, vectors = linalg.eigh(x.T.cov())
        return u @ v.T, torch.det(u @ v.T), x @ (vectors * values.rsqrt() @ vectors.T), torch.svd(x, compute_uv=False)

    check(uses, torch.randn(9, 3), others=[[torch.randn(40, 3)]], dynamic=[{0: "points"}])


@pytest.mark.parametrize("function", [torch.svd_lowrank, lambda a, q: torch.pca_lowrank(a, q, center=False)])
def test_a_random_low_rank_svd_rebuilds_a_matrix_of_low_rank(function):
    a = torch.randn(12, 2) @ torch.randn(2, 7)
    u, values, v = exported(lambda a: function(a, 3), a)(a)
    torch.testing.assert_close(u * values @ v.T, a, rtol=1e-4, atol=1e-4)


def test_a_gradient_that_depends_on_the_added_vectors_fails_the_run():
    def loss(a, weights):
        u = linalg.svd(a).U
        return (u * weights @ u.T)[0, 1]

    a = torch.randn(4, 2, requires_grad=True)
    result = popgen.export(loss, (a.detach(), torch.ones(4)), input_names=["a", "weights"], grad=["a"])
    for weights in torch.tensor([[1.0, 2, 0, 0], [0, 0, 1, 1]]):
        torch.testing.assert_close(result(a, weights)[1]["a"], torch.autograd.grad(loss(a, weights), a)[0])
    with pytest.raises(popgen.PopgenError, match="full_matrices"):
        result(a, torch.ones(4))


@pytest.mark.skipif(not hasattr(linalg, "polar"), reason="these are new in torch 2.14")
@each_dtype
def test_polar_factors_and_square_roots(dtype):
    def both(a):
        return linalg.polar(a), linalg.matrix_sqrth(a.mH @ a), linalg.matrix_sqrth(a[:, : a.shape[2]].tril(-1))

    first, *others = ([torch.randn(2, m, n, dtype=dtype)] for m, n in [(5, 2), (4, 4), (3, 0), (9, 6)])
    check(both, *first, others=others, dynamic=[{1: "m", 2: "n"}])
