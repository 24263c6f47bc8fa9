"""A container that a branch or a loop hands on acts as the object that it is in an eager run."""

from collections import defaultdict, deque
from types import SimpleNamespace

import pytest
import torch

import popgen
from tests.trace.checking import ROWS, agrees

MIXED = torch.tensor([[1.0, 2, 3], [-4, 1, 1], [5, 2, 3], [-1, 0, 9]])
INPUTS = [MIXED, -MIXED, MIXED[1:2], MIXED[:1], MIXED[:0]]


def partition(x):
    high, low = [], []
    for row in x:
        (high if row[0] > 0 else low).append(row)
    return sum(high, torch.zeros(3)), sum(low, torch.zeros(3))


def write_to_the_chosen_object(x):
    a, b = SimpleNamespace(value=x), SimpleNamespace(value=x * 2)
    chosen = a if x.sum() > 0 else b
    chosen.value = chosen.value + 1
    return a.value, b.value


def list_or_a_new_one(x):
    rows = [row for row in x if row[0] > 0]
    (rows or []).append(x.sum(0))
    return sum(rows, torch.zeros(3))


def identity_after_a_branch(x):
    a, b = (x, 1), (x * 2, 2)
    chosen = a if x.sum() > 0 else b
    return x * 2 if chosen is a else x


def id_after_a_branch(x):
    first = (x,)
    chosen = first if x.sum() > 0 else (x * 3,)
    return x * 2 if id(chosen) == id(first) else x


def identity_after_a_loop(x):
    first = state = {"total": torch.zeros(3)}
    for row in x[1:]:
        state = {"total": state["total"] + row}
    return x * 2 if state is first else x


def best_so_far(x):
    best = {"score": torch.tensor(-9.0), "row": torch.zeros(3)}
    for row in x:
        if row.sum() > best["score"]:
            best = {"score": row.sum(), "row": row}
    return best


def settings_for_each_of_many_steps(x):
    a, b = [1.0, 2.0], [0.5, -3.0]
    for _ in range(7):
        chosen = a if x.sum() > 0 else b
        x = chosen[1] - x * chosen[0]
    return x


def other_defaults(x):
    table = defaultdict(lambda: 1.0, a=x) if x.sum() > 0 else defaultdict(lambda: 2.0, a=x)
    return table["a"] * table["b"]


def other_limits(x):
    window = deque([x], maxlen=1) if x.sum() > 0 else deque([x], maxlen=2)
    window.append(x)
    return sum(window)


class Length(float):
    def __init__(self, value):
        self.unit = "m"


def numbers_with_attributes(x):
    return x * float(Length(2) if x.sum() > 0 else Length(3))


@pytest.mark.parametrize(
    "model",
    [
        partition,
        write_to_the_chosen_object,
        list_or_a_new_one,
        identity_after_a_branch,
        id_after_a_branch,
        identity_after_a_loop,
        best_so_far,
        settings_for_each_of_many_steps,
        other_defaults,
        other_limits,
        numbers_with_attributes,
    ],
)
def test_container_is_the_one_of_an_eager_run(model):
    agrees(model, *INPUTS, dynamic_shapes=ROWS)


def changes_an_item_under_its_own_name(x):
    items = [{"value": x * 2}]
    if x.sum() > 0:
        item = {"value": x}
        items.append(item)
    else:
        item = {"value": -x}
    item["value"] = x * 5
    return items[-1]["value"]


def changes_the_best_so_far(x):
    first = best = {"row": torch.zeros(3)}
    for row in x:
        if row[0] > 0:
            best = {"row": row}
        best["row"] = best["row"] + 1
    return first, best


@pytest.mark.parametrize("model", [changes_an_item_under_its_own_name, changes_the_best_so_far])
def test_change_to_a_copy_is_refused(model):
    with pytest.raises(popgen.PopgenError, match=r"test_copies.py:\d+"):
        popgen.export(model, (MIXED,), dynamic_shapes=ROWS)
