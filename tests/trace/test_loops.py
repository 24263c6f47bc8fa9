"""Python's own loops, with a dynamic count or a condition on data, become `Loop`."""

import itertools

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence

import popgen
from tests.trace.checking import ROWS, agrees, operators


def inputs(*counts):
    return [torch.arange(3.0 * count).view(count, 3).remainder(5) - 1 for count in counts]


def breaks_and_continues(x):
    total = x.new_zeros(3)
    for index, row in enumerate(x):
        if row[0] < 0:
            continue
        if index > 4:
            break
        total = total + row
    else:
        total = -total
    return total


def returns_from_inside(x):
    for row in x:
        for element in row:
            if element > 2.5:
                return row * element
    return x.sum(0)


def grows(x):
    while x.abs().sum() < 40 and len(x) < 9:
        x = torch.cat([x, x.sum(0, keepdim=True) + 1])
    return x


def writes_rows(x):
    out, state = torch.empty_like(x), x.new_zeros(3)
    for step in reversed(range(len(x))):
        state += x[step]
        out[step] = state
    return out


def counts(x):
    n, steps = len(x), 0
    while n > 1:
        n, steps = n // 2, steps + 1
    return x * steps


def swaps(x):
    a, b = x.sum(0), x.new_ones(3)
    for _ in range(len(x)):
        a, b = b, a + b
    return a, b


def keeps_a_record(x):
    state = {"total": x.new_zeros(3), "both": (0, 1.5)}
    for row in x.unbind():
        state["total"] = state["total"] + row
        state["both"] = (state["both"][0] + 1, state["both"][1] * 2)
    return state["total"] * state["both"][0] * state["both"][1]


def reads_back(x):
    states = [x.new_ones(3)]
    for row in x:
        states.append(states[-1] + row * len(states))
    return torch.stack(states)


def filters(x):
    kept = [x.new_zeros(1, 3)]
    kept += [row[None] for row in x if row.sum() > 2]
    return torch.cat(kept)


def nests(x):
    return torch.cat([x.new_zeros(1)] + [x[i] @ x[j, :, None] for i in range(len(x)) for j in range(i)])


def until_a_count(x):
    for index in itertools.count():
        if index * index > x.sum():
            break
    return x * index


def converges(x):
    for _ in range(1000):
        x = x / 2
        if x.abs().sum() < 1:
            break
    return x


class Rows:
    def __init__(self, x):
        self.x = x

    def __iter__(self):
        return iter(self.x)


def never_ends_without_rows(x):
    total = torch.zeros(3)
    for row in Rows(x):
        total = total + row.abs()
    while len(x) and total.sum() < 20:
        total = total * 2
    return total


ANY_COUNT = [
    *(breaks_and_continues, returns_from_inside, grows, writes_rows, counts, swaps, keeps_a_record, reads_back),
    *(filters, nests, until_a_count, converges, never_ends_without_rows),
    lambda x: x + sum(x[at] for at in range(1, len(x), 2)),
    lambda x: torch.cat([part.flip(0) * index for index, part in enumerate(x.split(2))]),
    lambda x: torch.cat([part.t() for part in x.chunk(3)], 1),
    lambda x: x * sum(a * b for a, b in zip(x[:, 0].tolist(), reversed(x[1:, 1].tolist()), strict=False)),
    lambda x: x[list(range(0, len(x), 2))],
    lambda x: torch.tensor([len(x)] * len(x), dtype=torch.float32),
]


@pytest.mark.parametrize("model", ANY_COUNT, ids=lambda model: model.__name__)
def test_loop_runs_as_often_as_in_an_eager_run_or_not_at_all(model):
    result = agrees(model, *inputs(4, 0, 1, 7), dynamic_shapes=ROWS)
    assert "loop" in operators(result)


def starts_as_none(x):
    state = None
    for row in x:
        state = row if state is None else state * 0.5 + row
    return state


def reads_the_last(x):
    for row in x:
        doubled = row * 2
    return doubled


def pads(x):
    lengths = (x[:, 0].long() + 1).tolist()
    return pad_sequence([x[:length] for length in lengths], batch_first=True, padding_value=9)


def pairs(x):
    both = [(row.sum(), row[:2]) for row in x]
    return torch.stack([b * a for a, b in both], 1)


@pytest.mark.parametrize(
    "model", [starts_as_none, reads_the_last, pads, pairs, lambda x: sum(x), lambda x: max(x[:, 0])]
)
def test_loop_that_needs_a_round_fails_without_one(model):
    result = agrees(model, *inputs(4, 1, 7), dynamic_shapes=ROWS)
    with pytest.raises(popgen.PopgenError):
        result(*inputs(0))


def test_file_is_the_same_for_any_example_length():
    cell = nn.LSTMCell(3, 3)

    def model(x):
        state, outputs = (x.new_zeros(3), x.new_zeros(3)), []
        for row in x:
            state = cell(row, state)
            outputs.append(state[0])
        return torch.stack(outputs)

    short, long = (agrees(model, *inputs(count, 5), dynamic_shapes=ROWS) for count in (2, 50))
    assert operators(short) == operators(long)
    assert [one.kind for one in short.control_flow] == ["loop"]


def test_list_stays_one_object_for_all_who_hold_it():
    def fill(items, x):
        for row in x:
            items.append(row)

    def model(x):
        items = [x.sum(0)]
        holder = (items,)
        fill(items, x)
        return torch.stack(holder[0]) * len(items)

    agrees(model, *inputs(4, 0, 2), dynamic_shapes=ROWS)


def test_list_of_the_model_is_a_plain_list_again_afterwards():
    class Logging(nn.Module):
        def __init__(self):
            super().__init__()
            self.rows = []

        def forward(self, x):
            self.rows.extend([row * 2 for row in x])
            return torch.stack(self.rows)

    agrees(model := Logging(), *inputs(4, 2), dynamic_shapes=ROWS)
    assert type(model.rows) is list and not model.rows


def test_appending_a_tensor_that_later_rounds_write_is_refused():
    def model(x):
        state, states = x.new_zeros(3), []
        for row in x:
            state += row
            states.append(state)
        return torch.stack(states)

    with pytest.raises(popgen.PopgenError, match=r"test_loops.py:\d+.*writes to that tensor in a later round"):
        popgen.export(model, tuple(inputs(4)), dynamic_shapes=ROWS)


def test_variable_whose_rank_grows_is_refused_by_name():
    def model(x):
        y = x.sum()
        for _ in x:
            y = y[None]
        return y

    with pytest.raises(popgen.PopgenError, match=r"(?s)`y` is a tensor.*before a round.*take `rows` out"):
        popgen.export(model, tuple(inputs(4)), dynamic_shapes=ROWS)


@pytest.mark.parametrize("model", [breaks_and_continues, grows, reads_back, filters, writes_rows])
def test_gradients_flow_through_the_rounds(model):
    result = popgen.export(lambda x: model(x).square().sum(), tuple(inputs(4)), dynamic_shapes=ROWS, grad="x")
    assert max(result.verify((x,)) for x in inputs(4, 1, 7)) < 1e-2


def test_loops_before_a_branch_that_is_joined_late_keep_their_variables_apart():
    def model(x):
        a, b = x.sum(0), x.sum(0) * 2
        for row in x:
            b, a = b + row, a * 2
        pairs = torch.stack([first - second for first in x[:3] for second in x])
        part = pairs[0] if len(x) > 2 else pairs
        return a, b, part.sum()

    agrees(model, *inputs(4, 1, 2, 5), dynamic_shapes=ROWS)


def first_match_or_else(x):
    for row in x:
        if row[0] > 0:
            found = row
            break
    else:
        found = torch.zeros(3)
    return found


def set_in_the_last_round(x):
    while True:
        x = x / 2
        if x.abs().sum() < 1:
            result = x * 3
            break
    return result


def read_in_a_later_round(x):
    total, has_earlier = torch.zeros(3), False
    for row in x:
        if has_earlier:
            total = total + earlier  # noqa: F821
        if row[0] > 0:
            earlier, has_earlier = row, True  # noqa: F841
    return total


@pytest.mark.parametrize("model", [first_match_or_else, set_in_the_last_round, read_in_a_later_round])
def test_variable_may_get_its_first_value_in_any_round(model):
    agrees(model, *inputs(4, 0, 1, 2, 7), dynamic_shapes=ROWS)
