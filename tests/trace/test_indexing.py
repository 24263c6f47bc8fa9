"""Subscripts mean what they do in eager PyTorch."""

import numpy
import pytest
import torch

import popgen
from tests.trace.checking import ROWS, agrees

MASK = torch.tensor([[True, False, True, False]] * 3)
INDICES = [
    1,
    numpy.int64(-1),
    (..., None, 2),
    (slice(None, None, 2), None, ..., slice(1, -1)),
    [1, 0],
    [[1, 0], [0, 2]],
    numpy.array([1, 0]),
    (0, slice(None), [1, 2]),
    ([0, 1], slice(None), [1, 2]),
    (slice(None), torch.tensor(1), torch.tensor([[0], [3]])),
    (slice(None), MASK),
    (..., [True, False, False, True]),
    True,
    (0, False),
    (),
    [],
]


@pytest.mark.filterwarnings("ignore:Using a non-tuple sequence")
@pytest.mark.parametrize("index", INDICES, ids=str)
def test_reads_and_writes(index):
    def model(x):
        filled, copied = x.clone(), x.clone()
        filled[index] = 2.5
        copied[index] = (x[index] * 2)[None]
        return x[index], filled, copied

    agrees(model, torch.randn(2, 3, 4), torch.randn(5, 3, 4), dynamic_shapes=ROWS)


def test_real_tensor_takes_dynamic_bounds():
    table = torch.randn(100, 3)
    agrees(lambda x: x + table[: x.shape[0]], torch.randn(2, 3), torch.randn(7, 3), dynamic_shapes=ROWS)


def test_index_out_of_range_is_an_error():
    with pytest.raises(popgen.PopgenError, match="index 3 is out of bounds"):
        popgen.export(lambda x: x[3], torch.randn(2))
