"""Fake quantisation rounds exactly as PyTorch does."""

from math import inf, nan

import pytest
import torch

import popgen
from tests.specs.comparison import check

SCALES, ZEROS = torch.tensor([0.1, 0.37, 0.02]), torch.tensor([0, 3, -7], dtype=torch.int32)
QUANTISERS = {
    "numbers": lambda x: torch.fake_quantize_per_tensor_affine(x, 0.1, 3, -20, 20),
    "tensors": lambda x: torch.fake_quantize_per_tensor_affine(x, SCALES[1:2], ZEROS[1:2], -8, 7),
    "channels": lambda x: torch.fake_quantize_per_channel_affine(x, SCALES, ZEROS, 1, -20, 20),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.float64], ids=str)
@pytest.mark.parametrize("quantise", QUANTISERS.values(), ids=QUANTISERS)
def test_ties_and_values_out_of_range_take_the_level_that_pytorch_gives(quantise, dtype):
    check(quantise, (torch.arange(-600, 600) / 200).view(-1, 3).to(dtype), tolerance=1e-6)


@pytest.mark.parametrize("kind", ["numbers", "tensors"])
def test_numbers_that_are_not_finite_take_an_end_of_the_range(kind):
    check(QUANTISERS[kind], torch.tensor([[nan], [inf], [-inf], [1e30]]).repeat(1, 3))


@pytest.mark.parametrize("quantise", QUANTISERS.values(), ids=QUANTISERS)
def test_the_gradient_passes_straight_through_within_the_range(quantise):
    x = (torch.randn(20, 3) * 2).requires_grad_()
    result = popgen.export(lambda x: (quantise(x) * x).sum(), (x,), grad=["x"])
    torch.testing.assert_close(result(x)[-1]["x"], torch.autograd.grad((quantise(x) * x).sum(), x)[0])


def test_a_calibrated_module_exports():
    module = torch.ao.quantization.FakeQuantize().eval()
    module(torch.randn(100))
    module.disable_observer()
    check(module, torch.randn(50) * 2, tolerance=1e-6)
