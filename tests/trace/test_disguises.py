"""`type` gives in a trace what it gives in an eager run."""

import abc

import pytest
import torch

from tests.trace import checking
from tests.trace.checking import ROWS, agrees, rows

TESTS = {
    "tensor": lambda x, w: type(x) is torch.Tensor,
    "name": lambda x, w: type(x).__name__ == "Tensor",
    "parameter": lambda x, w: type(w) is torch.nn.Parameter and type(w + 1) is torch.Tensor,
    "size": lambda x, w: type(x.shape[0]) is int,
    "shape": lambda x, w: type(x.shape) is torch.Size,
    "ratio": lambda x, w: type(x.shape[0] / 2) is float,
    "in an imported module": lambda x, w: checking.is_plain(x.shape[0]),
    "class": lambda x, w: isinstance(int, type) and type(int) is type and not isinstance(x, type),
    "metaclass": lambda x, w: type(type.__new__(abc.ABCMeta, "Made", (), {})) is abc.ABCMeta,
    "new class": lambda x, w: type("Made", (), {"flag": True})().flag,
}


@pytest.mark.parametrize("test", TESTS.values(), ids=TESTS)
def test_branch_on_a_type_goes_as_in_an_eager_run(test):
    class Model(torch.nn.Linear):
        def forward(self, x):
            return x + 1 if test(x, self.weight) else x - 1

    model = Model(3, 3).eval()
    assert test(*rows(2), model.weight)
    agrees(model, *rows(2, 4), dynamic_shapes=ROWS)
    assert "type" not in globals() | vars(checking)
