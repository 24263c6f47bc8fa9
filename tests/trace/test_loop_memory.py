"""A loop carries copies of its tensors, so a write that would reach one under another name is refused."""

import pytest
import torch

import popgen
from tests.trace.checking import ROWS, agrees, rows


def writes_the_base_of_a_list_that_the_loop_reads(x):
    x, seen = x * 1, []
    for row in x:
        seen.append(row)
        total = torch.stack(seen).sum()
    x += 1
    return torch.stack(seen), total


def writes_the_base_of_the_row_before(x):
    x, seen, before = x * 1, [], x.sum(0)
    for row in x:
        seen.append(before)
        before = row
    x += 1
    return torch.stack(seen)


def writes_what_two_rounds_have_handed_on(x):
    a, b, c = x.sum(0), x.mean(0), x.amax(0)
    for _ in x:
        a, b = b, c
    c += 1
    return a


def writes_an_item_that_a_variable_took(x):
    first = x.sum(0)
    seen, taken = [first], first * 2
    for row in x:
        taken = seen[0]
        seen.append(row + 1)
    first += 1
    return taken


def writes_an_item_in_the_loop(x):
    first = x.sum(0)
    seen = [first]
    for row in x:
        seen[0].add_(1)
        seen.append(row + 1)
    return first


def writes_an_item_that_each_round_appends(x):
    seen, same = [], x.sum(0)
    for _ in x:
        seen.append(same)
    seen[0].add_(1)
    return torch.stack(seen)


def changes_a_dict_that_the_list_holds(x):
    state = {"sum": x.sum(0)}
    seen = [state]
    for row in x:
        state["sum"] = seen[0]["sum"] + 1
        seen.append({"sum": row})
    return seen[0]["sum"]


@pytest.mark.parametrize(
    "model",
    [
        writes_the_base_of_a_list_that_the_loop_reads,
        writes_the_base_of_the_row_before,
        writes_what_two_rounds_have_handed_on,
        writes_an_item_that_a_variable_took,
        writes_an_item_in_the_loop,
        writes_an_item_that_each_round_appends,
        changes_a_dict_that_the_list_holds,
    ],
)
def test_a_write_that_reaches_a_copy_is_refused(model):
    with pytest.raises(popgen.PopgenError, match=r"test_loop_memory.py:\d+.*(written in place|after it was appended)"):
        popgen.export(model, (*rows(3),), dynamic_shapes=ROWS)


def writes_an_item_of_its_own(x):
    seen = []
    for row in x:
        seen.append(row + 1)
    seen[0].add_(1)
    return torch.stack(seen)


def writes_before_it_appends(x):
    x, seen = x * 1, [x.sum(0)]
    for row in x:
        seen.append((seen[-1] + row).relu_())
    x += 1
    return torch.stack(seen), x


def appends_clones_of_what_it_writes(x):
    state, seen = x.sum(0), [x.mean(0)]
    for row in x:
        state += row * seen[-1]
        seen.append(state.clone())
    state += 1
    return torch.stack(seen), state


@pytest.mark.parametrize(
    "model", [writes_an_item_of_its_own, writes_before_it_appends, appends_clones_of_what_it_writes]
)
def test_a_write_that_reaches_no_copy_is_computed(model):
    agrees(model, *rows(3, 1, 2, 5), dynamic_shapes=ROWS)
