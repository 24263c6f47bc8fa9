"""The summary and `verify` explain singular vectors and eigenvectors that differ from PyTorch's."""

import pytest
import torch
from torch import linalg

import popgen
from popgen.cli import display


def matrices(dtype=torch.float32):
    """So many that some sign differs from PyTorch's, whichever LAPACK it has."""
    return torch.randn(16, 4, 4, dtype=dtype, generator=torch.Generator().manual_seed(0))


def rotation(a):
    u, _, vh = linalg.svd(a)
    return u @ vh


def test_the_summary_names_each_factorisation_with_its_line():
    summary = str(popgen.export(lambda a: (rotation(a), linalg.eigh(a)), (matrices(),)))
    assert f"`svd` at {__file__}:{rotation.__code__.co_firstlineno + 1}: the signs" in summary
    assert summary.count("may differ from PyTorch's") == 2 and "`eigh` at" in summary


def test_the_command_line_gives_the_note_too(tmp_path):
    summary = display.summary(popgen.export(rotation, (matrices(),)), tmp_path / "m.onnx", 1, {"Notes": ["another"]})
    assert "another" in summary and "may differ from PyTorch's" in summary


def test_values_alone_need_no_note():
    assert "may differ" not in str(popgen.export(lambda a: (linalg.svdvals(a), linalg.pinv(a)), (matrices(),)))


def test_a_result_in_which_the_signs_cancel_verifies():
    assert popgen.export(rotation, (matrices(),)).verify() < 1e-4


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64])
@pytest.mark.parametrize(
    "model",
    [
        lambda a: linalg.svd(a).Vh,
        lambda a: linalg.svd(A=a).U,
        lambda a: a @ a[:, :2].svd().V,
        lambda a: linalg.eigh(a, "U"),
    ],
)
def test_verify_explains_a_result_that_depends_on_the_signs(model, dtype):
    with pytest.raises(popgen.PopgenError, match=r"depends on which vectors are picked by `(svd|eigh)` at"):
        popgen.export(model, (matrices(dtype),)).verify()


def test_verify_does_not_blame_the_signs_for_another_fault(tmp_path):
    (tmp_path / "wrong.py").write_text('from popgen.api import convert\nconvert("sin", 1, "cos")\n')

    def model(a):
        values, vectors = linalg.eigh(a, UPLO="U")
        u, _, v = torch.svd(a)
        return rotation(a) + u @ v.mT + vectors * values[:, None] @ vectors.mT + a.sin()

    with pytest.raises(popgen.PopgenError, match=r"aten::sin\.default is the first call that differs"):
        popgen.export(model, (matrices(),), specs=[tmp_path / "wrong.py"]).verify()


def test_python_and_the_graph_see_the_same_vectors_of_a_constant():
    def model(x):
        u = linalg.svd(torch.arange(64.0).view(4, 4, 4).square().sin()).U
        return [x * column if column[0] > 0 else -x * column for matrix in u for column in matrix.T]

    assert popgen.export(model, (torch.ones(4),)).verify() < 1e-5
