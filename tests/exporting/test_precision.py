"""A result in 16 bits is judged by its distance from the float32 result."""

import copy

import pytest
import torch
from torch import nn

import popgen
from popgen.exporting.verifying.comparison import compare
from popgen.exporting.verifying.precision import Judge


class Cancelling(nn.Linear):
    """Most digits are lost when the large offset is added, so eager PyTorch is far from the float32 result."""

    def forward(self, x):
        return super().forward(x) + 24 - 24


@pytest.fixture
def run():
    """Eager PyTorch's bfloat16 result, the float32 result, and a function that judges a graph's."""
    torch.manual_seed(0)
    model, x = Cancelling(16, 64).bfloat16().requires_grad_(False), torch.randn(32, 16).bfloat16()
    want = model(x)

    def problem(got):
        return Judge(lambda: [model(x)]).compare(0, got.bfloat16(), want)[1]

    return want, copy.deepcopy(model).float()(x.float()), problem


def test_rounding_the_other_way_passes(run):
    want, exact, problem = run
    other = exact + 2 * (exact - want)
    assert compare(other.bfloat16(), want)[1]
    assert problem(other) is None


def test_an_error_well_above_eager_pytorchs_fails(run):
    _, exact, problem = run
    assert "from the float32 result" in problem(exact * 1.3)


@pytest.mark.parametrize("value", [3.0, torch.nan, torch.inf])
def test_one_wrong_element_fails(run, value):
    _, exact, problem = run
    exact[3, 4] = value
    assert problem(exact)


def test_a_result_that_is_mostly_rounding_excuses_nothing():
    x = torch.linspace(-1, 1, 50).bfloat16()
    _, problem = Judge(lambda: [x + 512 - 512]).compare(0, -x, x + 512 - 512)
    assert "verify the model in float32" in problem


def test_a_float32_model_that_varies_is_not_excused():
    results = [torch.full((4,), 1.1)]
    assert Judge(lambda: results).compare(0, results[0], torch.ones(4))[1]


@pytest.mark.parametrize("narrow", [torch.Tensor.bfloat16, lambda x: x.to(dtype=torch.bfloat16), None])
def test_the_float32_run_undoes_casts_and_autocast(narrow):
    x = torch.linspace(-1, 1, 50)[:, None]

    def model():
        with torch.autocast("cpu", enabled=narrow is None):
            narrowed = x @ torch.ones(1, 1) if narrow is None else narrow(x)
        return [(narrowed + 16 - 16).float()]

    assert compare(x, model()[0])[1]
    assert Judge(model).compare(0, x, model()[0])[1] is None


class Counting(Cancelling):
    def __init__(self):
        super().__init__(16, 64)
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        self.calls += 1
        y = super().forward(x)
        return self.exported(x) if torch.compiler.is_exporting() else y


@pytest.mark.parametrize("gain", [1.0, 1.5])
def test_verify_judges_by_the_float32_result_and_leaves_the_model_as_it_was(gain):
    torch.manual_seed(0)
    model, x = Counting().bfloat16(), torch.randn(32, 16).bfloat16()
    model.exported = lambda x: nn.Linear.forward(model, x) * gain
    before = copy.deepcopy(model.state_dict())
    result = popgen.export(model, (x,))
    if gain == 1:
        assert result.verify() > 0.06
    else:
        with pytest.raises(popgen.PopgenError, match="from the float32 result"):
            result.verify()
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


def test_a_failed_verify_names_an_older_runtime(monkeypatch):
    monkeypatch.setattr("onnxruntime.__version__", "1.22.0")
    with pytest.raises(popgen.PopgenError, match=r"ONNX Runtime 1\.22\.0 is installed"):
        popgen.export(lambda x: x + (1 if torch.compiler.is_exporting() else 0), (torch.ones(2),), verify=True)
