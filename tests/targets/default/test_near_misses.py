"""Programs that are nearly a pattern of ONNX Runtime's optimiser, or of ours, keep their own meaning."""

import pytest
import torch
import torch.nn.functional as F

import popgen
from tests.targets.folders import operators

X, SCALE = torch.randn(6, 6, 6, generator=torch.Generator().manual_seed(0)), torch.arange(1.0, 7)


def same(x):
    return x


def norm(x, centre=lambda x: x - x.mean(-1, True), square=lambda x: x**2, keepdim=True, epsilon=3.0, after=same):
    x = centre(x)
    y = after(x / (square(x).mean(-1, keepdim) + epsilon).sqrt())
    return y * SCALE.to(y.dtype) + SCALE.to(y.dtype)


NEAR_NORMS = {
    "fourth power": lambda x: norm(x, square=lambda x: x**4),
    "exponential": lambda x: norm(x, square=lambda x: 2**x),
    "square of a cast": lambda x: norm(x, square=lambda x: x.long().float() ** 2),
    "mean less x": lambda x: norm(x, centre=lambda x: x.mean(-1, True) - x),
    "mean without its axis": lambda x: norm(x, centre=lambda x: x - x.mean(-1)),
    "variance without its axis": lambda x: norm(x, keepdim=False),
    "uncentred without its axis": lambda x: norm(x, centre=same, keepdim=False),
    "epsilon of more axes": lambda x: norm(x, epsilon=torch.ones(1, 1, 1, 1)),
    "cast before": lambda x: norm(x.half().float()),
    "cast of integers before": lambda x: norm((x * 3).int().float()),
    "cast after": lambda x: norm(x, after=torch.Tensor.half),
}


@pytest.mark.parametrize("name", NEAR_NORMS)
def test_what_is_nearly_a_norm_is_not_run_as_one(name):
    model = NEAR_NORMS[name]
    torch.testing.assert_close(popgen.export(model, (X,))(X), model(X), rtol=2e-3, atol=1e-2)


@pytest.mark.parametrize("model", [norm, lambda x: norm(x, same), lambda x: norm(x.float(), after=torch.Tensor.half)])
def test_a_true_norm_can_still_be_fused(model):
    x = X if model is norm else X.half()
    result = popgen.export(model, (x,))
    assert "neg" not in operators(result)
    torch.testing.assert_close(result(x), model(x), rtol=2e-3, atol=1e-2)


@pytest.mark.parametrize(
    "model",
    [
        lambda x: x[torch.arange(x.shape[0] - 1, -1, -1)],
        lambda x: x[torch.arange(-2, x.shape[0] - 4)],
        lambda x: F.embedding(torch.arange(-x.shape[0], 0).flip(0) + 6, X[0]),
        lambda x: F.embedding(torch.arange(x.shape[0] - 1, -1, -1), X[0]),
    ],
)
def test_a_range_with_a_negative_bound_is_no_slice(model):
    result = popgen.export(model, (X,), dynamic_shapes=({0: "n"},))
    assert all(torch.equal(result(x), model(x)) for x in (X, X[:3]))


def test_an_added_zero_drops_the_sign_of_a_zero():
    x = torch.tensor([-0.0, 0.0, -1.0])
    assert popgen.export(lambda x: (x + 0.0).reciprocal(), (x,))(x).tolist() == [torch.inf, torch.inf, -1]
    assert popgen.export(lambda x: (x + 0.0)[:2].reciprocal(), (x,))(x).tolist() == [torch.inf, torch.inf]
    assert operators(popgen.export(lambda x: (x + 0.0).exp(), (x,))) == ["add", "exp"]


def test_float64_scores_keep_a_factor_that_is_only_near_the_usual_one():
    def model(x):
        return (x @ x.mT * 0.40824831).softmax(-1)

    x = X.double()
    torch.testing.assert_close(popgen.export(model, (x,), target="onnx")(x), model(x), rtol=1e-12, atol=0)


def test_a_nested_branch_on_constants_keeps_its_result():
    def model(x):
        zeros = (torch.ones(3) * len(x)).zero_()
        if len(x) > 2:
            return torch.ones(2) if zeros.sum() else torch.arange(3.0)
        return x.sum(0)

    result = popgen.export(model, (X[0],), dynamic_shapes=({0: "n"},))
    assert operators(result).count("if") == 2
    for x in (X[0], X[0, :1]):
        torch.testing.assert_close(result(x), model(x))
