"""A dynamic size in a dict or a set never misses a key that an eager run would find."""

import collections
from collections import Counter
from types import SimpleNamespace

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
    "shape": lambda x: x * FACTORS.get(x.shape, 5),
    "pop": lambda x: x * dict(FACTORS).pop(len(x), 5),
    "setdefault": lambda x: x * dict(FACTORS).setdefault(len(x), 7),
    "size of a set": lambda x: x * len({len(x), 4, 2 * len(x) - 6}),
    "dynamic key": lambda x: x * {len(x): 3}.get(4, 5),
    "text": lambda x: x * {"n4": 2, "n06": 3, "n6": 4}.get(f"n{len(x)}", 5),
    "padded text": lambda x: x * {"4": 2, "06": 3}.get("%02d" % len(x), 5),  # noqa: UP031
    "attribute": lambda x: x * getattr(SimpleNamespace(gain_4=2), "gain_" + str(len(x)), 5),
    "list": lambda x: x * [2, 3, 5][len(x) % 3],
    "counter": lambda x: x * Counter([4, 4, 6])[len(x)],
    "class attribute": Scaled().eval(),
}


@pytest.mark.parametrize("model", LOOK_UPS.values(), ids=LOOK_UPS)
def test_look_up_hits_and_misses_as_in_an_eager_run(model):
    for counts in [(2, 4, 5, 6, 9), (4, 6, 2)]:
        assert not agrees(model, *rows(*counts), dynamic_shapes=ROWS).assumptions


def test_key_that_must_be_there_is_an_assumption():
    result = agrees(lambda x: x * {4: 2, 6: 3}[len(x)], *rows(4, 6), dynamic_shapes=ROWS)
    with pytest.raises(popgen.PopgenError, match="rows == 4 or rows == 6"):
        result(*rows(5))


def test_only_key_pins_the_size():
    with pytest.raises(popgen.PopgenError, match="pins the dynamic size `rows` to 6"):
        popgen.export(lambda x: x * FACTORS[x.shape], tuple(rows(6)), dynamic_shapes=ROWS)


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


@pytest.mark.parametrize(("key", "sizes"), [(lambda n: n, (1, 2, 3, 0)), (lambda n: (n, "a"), (1, 3))])
def test_a_key_that_a_counter_has_stored_is_found(key, sizes):
    def model(x):
        return x * (1 + collections.Counter([key(len(x) % 2)])[key(len(x))])

    agrees(model, *rows(*sizes), dynamic_shapes=ROWS)


def test_a_stored_key_is_found_alike_whatever_its_hash():
    """A small table has eight slots, so a key's two hashes often lead to the same one."""
    for tag in range(40):

        def model(x, tag=tag):
            return x * (1 + collections.Counter([(len(x) % 2, tag)])[len(x), tag])

        assert not agrees(model, *rows(1, 2, 3), dynamic_shapes=ROWS).assumptions
