"""Where the model catches an operator's error, the graph takes the handler at just the sizes where PyTorch raises."""

import pytest
import torch
from torch.nn import functional as F

import popgen

CALLS = {
    "avg_pool1d": lambda x: F.avg_pool1d(x[0], 3),
    "avg_pool2d, ceil": lambda x: F.avg_pool2d(x, (2, 5), (1, 3), ceil_mode=True),
    "avg_pool3d, padded": lambda x: F.avg_pool3d(x[None], (1, 1, 3), padding=(0, 0, 1)),
    "max_pool1d": lambda x: F.max_pool1d(x, 3),
    "max_pool2d, dilated": lambda x: F.max_pool2d(x, 2, padding=1, dilation=(1, 4)),
    "max_pool2d, indices": lambda x: F.max_pool2d(x, 3, return_indices=True)[0],
    "constant pad": lambda x: F.pad(x, (-2, -2)),
    "constant pad, both ways": lambda x: F.pad(x, (-3, 2)),
    "circular pad": lambda x: F.pad(x, (3, 1), mode="circular"),
    "reflect pad": lambda x: F.pad(x, (1, 3), mode="reflect"),
    "replicate pad": lambda x: F.pad(x, (1, 1), mode="replicate"),
    "interpolate by a factor": lambda x: F.interpolate(x, scale_factor=0.4),
    "interpolate to a size": lambda x: F.interpolate(x, size=x.shape[2] - 2, mode="linear"),
    "pixel_unshuffle": lambda x: F.pixel_unshuffle(x, 2),
    "det": lambda x: torch.linalg.det(x[0, :, :4] * torch.eye(4, x[0, :, :4].shape[1])),
    "vstack": lambda x: torch.vstack([x[0], torch.ones(6)]),
    "hstack": lambda x: torch.hstack([x[0].T, torch.ones(6, 1)]),
    "arange": lambda x: torch.arange(3, x.shape[2]),
    "arange downwards": lambda x: torch.arange(x.shape[2], 3, -2),
    "linspace": lambda x: torch.linspace(0, 1, x.shape[2] - 3),
    "eye": lambda x: torch.eye(x.shape[2] - 3, 4),
}


@pytest.mark.parametrize("name", CALLS)
def test_the_handler_is_taken_where_pytorch_raises(name):
    def model(x):
        try:
            return CALLS[name](x).float().sum(), torch.tensor(False)
        except RuntimeError:
            return x.sum(), torch.tensor(True)

    result = popgen.export(model, (torch.rand(2, 4, 6),), dynamic_shapes=({2: "n"},))
    inputs = [torch.rand(2, 4, length) for length in range(9)]
    assert {bool(model(x)[1]) for x in inputs} == {False, True}
    for x in inputs:
        torch.testing.assert_close(result(x), model(x))
