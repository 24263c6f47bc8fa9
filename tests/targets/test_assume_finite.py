"""`assume_finite` leaves out the remedies for NaN and infinity, and the default says where it has none."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import popgen
from tests.targets.folders import operators

IMAGE = torch.randn(2, 3, 6, 6, generator=torch.Generator().manual_seed(0))
REMEDIED = {
    "max_pool": lambda x: F.max_pool2d(x, 2),
    "arg_max": lambda x: x.argmax(1),
    "arg_min": lambda x: x.argmin(1),
    "reduce_max": lambda x: x.amax(1),
    "reduce_min": lambda x: x.amin((0, 2)),
    "unique": lambda x: x.unique(dim=1),
    "scatter_elements": lambda x: x.scatter_reduce(1, (x > 0).long(), -x, "amax"),
    "grid_sample": lambda x: F.grid_sample(x, x[..., :2], align_corners=False),
    "log_softmax": lambda x: x.double().log_softmax(1),
    "resize": lambda x: F.interpolate(x[0], 4, mode="linear"),
}


@pytest.mark.parametrize("operator", REMEDIED)
def test_a_remedy_goes_and_finite_results_stay(operator):
    exact = popgen.export(REMEDIED[operator], (IMAGE,))
    finite = popgen.export(REMEDIED[operator], (IMAGE,), assume_finite=True, verify=True)
    assert operators(finite).count(operator) == 1
    assert len(operators(finite)) < len(operators(exact))


def test_an_infinity_that_a_lowering_makes_is_still_handled():
    x = torch.tensor([-500.0, -600, -400])
    torch.testing.assert_close(
        popgen.export(lambda x: x.logcumsumexp(0), (x,), assume_finite=True)(x), x.logcumsumexp(0)
    )


def test_the_summary_names_a_pool_that_is_not_exact():
    def model(x):
        return F.max_pool2d(convolution(x).relu(), 2)

    convolution = nn.Conv2d(3, 3, 1)
    result = popgen.export(model, (IMAGE,))
    (note,) = result.notes
    assert "MaxPool after a convolution" in note
    assert f"test_assume_finite.py:{model.__code__.co_firstlineno + 1}" in note
    assert note in str(result)
    assert popgen.export(model, (IMAGE,), assume_finite=True).notes == []
    assert popgen.export(REMEDIED["max_pool"], (IMAGE,)).notes == []
