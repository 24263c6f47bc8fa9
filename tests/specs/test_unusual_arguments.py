"""Arguments that PyTorch accepts and its database of samples does not try."""

import pytest
import torch
import torch.nn.functional as F

from popgen import PopgenError
from tests.specs.comparison import check, exported

aten = torch.ops.aten


@pytest.mark.parametrize("padding", [None, 0])
@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_indices_after_the_last_offset_of_a_bag(mode, padding):
    def bags(weight, indices, offsets):
        return F.embedding_bag(indices, weight, offsets, mode=mode, include_last_offset=True, padding_idx=padding)

    check(bags, torch.randn(6, 3), torch.tensor([1, 0, 2, 3, 4, 5]), torch.tensor([0, 2, 4]))


@pytest.mark.parametrize("training", [False, True])
def test_batch_norm_reads_its_parameters_as_vectors(training):
    def normalised(x, weight, mean, variance):
        statistics = (None, None) if training else (mean, variance)
        return torch.batch_norm(x, weight, weight, *statistics, training, 0.1, 1e-5, False)

    check(normalised, torch.randn(3, 3, 3), torch.randn(1, 3), torch.randn(3), torch.rand(3))


def test_weight_norm_does_not_broadcast_its_gains():
    check(lambda v, g: torch._weight_norm(v, g, 0), torch.randn(3, 3), torch.randn(3))


def test_the_kernel_of_randint_takes_no_dtype_for_the_default_float():
    def drawn(x):
        return x, aten.randint(5, [2], dtype=None), torch.randint(5, [2], dtype=None), torch.randint(1, 5, [2])

    check(drawn, torch.zeros(1), values=1)


@pytest.mark.parametrize("order", [0.0, -torch.inf, 3.0])
def test_embedding_renorm_takes_any_norm(order):
    weight = torch.tensor([[0.0, 2, 3], [4, 5, 6], [0, 0, 1]])
    check(lambda weight, indices: aten.embedding_renorm(weight, indices, 1.5, order), weight, torch.tensor([0, 1]))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: aten.native_batch_norm(x, None, x[0, :1], None, None, True, 0.1, 1e-5), "for each channel"),
        (lambda x: aten._fft_r2c(x, [0], -1, True), "no mode of normalisation"),
        (lambda x: x[0, 0] + torch.fft.rfftfreq(-1), "cannot be negative"),
        (lambda x: torch.linalg.pinv(x, rtol=x), "more axes than the batch"),
        (lambda x: torch.linalg.lstsq(x, x, rcond=3.0), "must be below 1"),
    ],
)
def test_a_call_whose_result_pytorch_does_not_define_is_refused(function, message):
    with pytest.raises(PopgenError, match=message):
        exported(function, torch.rand(3, 3))
