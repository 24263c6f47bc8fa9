"""A dynamic size in a dict or a set never misses a key that an eager run would find."""

import pytest
import torch

import popgen
from tests.trace.checking import ROWS, agrees, rows

FACTORS = {4: 2.0, (6, 3): 3.0}


class Scaled(torch.nn.Module):
    SPECIAL = frozenset({4})

    def forward(self, x):
        return x * 2 if len(x) in self.SPECIAL else x + 1


LOOK_UPS = {
    "global": lambda x: x * FACTORS.get(len(x), 5),
    "keys": lambda x: x * (len(x) in FACTORS.keys()),  # noqa: SIM118
    "dict display": lambda x: x * {4: 2, 9: 3}.get(len(x), 5),
    "set display": lambda x: x * (len(x) not in {4, 9}),
    "class attribute": Scaled().eval(),
}


@pytest.mark.parametrize("model", LOOK_UPS.values(), ids=LOOK_UPS)
def test_miss_is_an_assumption_and_hit_pins_the_size(model):
    result = agrees(model, *rows(2, 5), dynamic_shapes=ROWS)
    with pytest.raises(Exception, match="rows != 4"):
        result(*rows(4))
    with pytest.raises(popgen.PopgenError, match="pins the dynamic size `rows` to 4"):
        popgen.export(model, tuple(rows(4)), dynamic_shapes=ROWS)


@pytest.mark.parametrize("model", [lambda x: x * FACTORS[x.shape], lambda x: x * dict(FACTORS).get(len(x), 5)])
def test_size_in_a_tuple_or_a_table_that_cannot_be_read_is_pinned(model):
    with pytest.raises(popgen.PopgenError, match="pins the dynamic size `rows` to 6"):
        popgen.export(model, tuple(rows(6)), dynamic_shapes=ROWS)


def test_cache_that_eager_runs_have_filled_needs_no_assumption():
    class Cached(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.steps = {}

        def forward(self, x):
            if len(x) not in self.steps:
                self.steps[len(x)] = torch.arange(len(x))
            return x[:, 0] + self.steps[len(x)]

    model = Cached().eval()
    model(*rows(2))
    assert not agrees(model, *rows(2, 5), dynamic_shapes=ROWS).assumptions
