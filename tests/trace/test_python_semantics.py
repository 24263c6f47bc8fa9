"""Python's own rules hold around branches and loops: the types of sequences, iterators, identity, order and state."""

import collections
import contextvars
import dataclasses
import heapq
import random
import sys
import threading

import numpy
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import popgen
from popgen.trace import capture
from tests.trace.checking import ROWS, agrees, operators

LOCAL, SCALE = threading.local(), contextvars.ContextVar("scale")
FIRST, SECOND = nn.Parameter(torch.ones(3)), nn.Parameter(torch.full((3,), 2.0))


def inputs(*counts):
    """For each count, one tensor with a positive sum and one with a negative."""
    return [sign * (torch.arange(3.0 * count).view(count, 3) % 5 + 1) for count in counts for sign in (1, -1)]


@dataclasses.dataclass
class Box:
    value: object


class Boxes(collections.namedtuple("Boxes", "corners scores")):
    def __getitem__(self, index):
        return Boxes(self.corners[index], self.scores[index])


def pieces_are_a_tuple(x):
    pieces = x.split(2)
    assert not isinstance(pieces, list) and type(pieces[1:]) is tuple and type(list(pieces)) is list
    return pieces[0] if isinstance(pieces, tuple) else torch.cat(pieces)


def adding_to_a_tuple_makes_another(x):
    more = rows = x.unbind(0)
    more += (x.sum(0),)
    return torch.stack(rows), torch.stack(more)


def a_range_is_a_range(x):
    steps = range(1, len(x), 2)
    assert isinstance(steps, range) and not isinstance(steps, list | tuple)
    return x * (steps.stop + len(steps) + (3 in steps))


def indexes_by_ranges(x):
    last = range(len(x) - 1, len(x))
    total = sum(x[index] * place for place, index in enumerate(last, 1))
    return x[last], x[range(len(x))[::-2]], total + len(last), torch.tensor(last), x[list(reversed(last))]


def takes_the_first_item_on_its_own(x):
    rows = enumerate(x)
    _, total = next(rows)
    for index, row in rows:
        total = total + row * index
    return total


def reverses_a_tensor_into_a_copy(x):
    y, total = x.clone(), x.new_zeros(3)
    for row in reversed(y):
        total = total + row
        y += 1
    return total, reversed(y).cumsum(0)


def pops_and_inserts(x):
    stack, total = [x.sum(0)], x.new_zeros(3)
    for row in x:
        stack.insert(0, row)
    while stack:
        total = total * 2 + stack.pop()
    return total


def sums_a_tensor_that_changes(x):
    state = x * 2 if x.sum() > 0 else x.clone()
    return sum(state.mul_(0.5) for _ in range(3))


def leaves_a_shared_iterator(x):
    scales = iter([2.0, 3.0, 5.0])
    for _, scale in enumerate(scales):
        x = x * scale
        if x.sum() > 0:
            break
    for scale in iter(scales):
        x = x + scale
    return x


def indexes_a_class_of_its_own(x):
    boxes = Boxes(x[:100] if len(x) > 100 else x, x.sum(1))
    return boxes[boxes.scores.argmax()].corners


def pops_from_a_set(x):
    return (x[:100] if len(x) > 100 else x) * {x.shape[1]}.pop()


def draws_from_a_seeded_generator(x):
    source = random.Random(0)
    if x.sum() > 0:
        x = x + source.random()
    return x * source.random()


def stores_in_objects_of_the_standard_library(x):
    LOCAL.scale, seen = 1.0, bytearray(1)
    SCALE.set(1.0)
    if x.sum() > 0:
        LOCAL.scale, seen[0] = 2.0, 1
        SCALE.set(3.0)
    return x * LOCAL.scale * SCALE.get() + seen[0]


def stores_on_tensors(x):
    y = x.sum(0)
    y.steps = 0
    for _ in x:
        y.steps += 1
    z = x + 1 if x.sum() > 0 else x - 1
    if x.sum() > 0:
        z = z * 2
        z.scale = 2.0
    return y * y.steps, z * getattr(z, "scale", 1.0)


def residual(y, x):
    return y if y is x else y + x


def compares_identity_in_a_helper(x):
    return residual(x * 2 if x.sum() > 0 else x, x)


def compares_identity_after_a_loop(x):
    state = start = x.sum(0)
    for row in x[1:]:
        state = state * row
    return state if state is start else state + start


def compares_ids(x):
    y = x if len(x) > 3 else x * 2
    return y + 1 if id(y) == id(x) else y


def picks_a_parameter(x):
    weight = FIRST if x.sum() > 0 else SECOND
    return x * {FIRST: 2.0, SECOND: 3.0}[weight] + isinstance(weight, nn.Parameter)


def reads_a_namespace(x):
    box = Box(x)
    if x.sum() > 0:
        box.value = None
    return x if is_empty(box) else x * 2


def is_empty(box):
    return vars(box)["value"] is None


def fills_a_dict_in_either_order(x):
    table = {}
    if x.sum() > 0:
        table["a"], table["b"] = x, x * 2
    else:
        table["b"], table["a"] = x * 3, x * 4
    return torch.cat(list(table.values()), 1)


def changes_a_dict_that_zero_rounds_leave_shared(x):
    state = first = {"sum": x.sum(0)}
    for row in x[1:]:
        state = {"sum": state["sum"] + row}
    state["sum"] = state["sum"] * 2
    return first["sum"]


def spread(x, unbiased):
    return x.var(0, unbiased=unbiased)


def passes_a_dynamic_truth_to_pytorch(x):
    is_long = True if len(x) > 1 else False  # noqa: SIM210
    return spread(x, is_long), F.scaled_dot_product_attention(x[None], x[None], x[None], is_causal=is_long)


def halves(x):
    return x.sum(0) if len(x) <= 2 else halves(x[::2]) + x.mean(0)


def falls_back_on_reshape(x):
    try:
        return x.T.view(-1)
    except RuntimeError:
        return x.T.reshape(-1)


def compiles_code_in_each_call(x):
    return eval("lambda y: y[:2].squeeze()")(x).sum()


def catches_a_negative_size(x):
    try:
        return torch.ones(len(x) - 2, 3)
    except RuntimeError:
        return x


def exits_on_long_input(x):
    if len(x) > 100:
        torch.set_default_dtype(torch.float64)
        sys.exit("too long")
    return x + torch.ones(3)


class Plus(nn.Module):
    def step(self, x):
        return x + 1


class Times(Plus):
    def step(self, x):
        return x * 3

    def forward(self, x):
        step = self.step if x.sum() > 0 else super().step
        return step(x)


@pytest.mark.parametrize(
    "model",
    [
        pieces_are_a_tuple,
        adding_to_a_tuple_makes_another,
        a_range_is_a_range,
        indexes_by_ranges,
        takes_the_first_item_on_its_own,
        reverses_a_tensor_into_a_copy,
        pops_and_inserts,
        sums_a_tensor_that_changes,
        leaves_a_shared_iterator,
        indexes_a_class_of_its_own,
        pops_from_a_set,
        draws_from_a_seeded_generator,
        stores_in_objects_of_the_standard_library,
        stores_on_tensors,
        compares_identity_in_a_helper,
        compares_identity_after_a_loop,
        compares_ids,
        picks_a_parameter,
        reads_a_namespace,
        fills_a_dict_in_either_order,
        changes_a_dict_that_zero_rounds_leave_shared,
        passes_a_dynamic_truth_to_pytorch,
        halves,
        falls_back_on_reshape,
        compiles_code_in_each_call,
        catches_a_negative_size,
        exits_on_long_input,
        pytest.param(Times(), id="picks_an_inherited_method"),
    ],
)
def test_the_graph_follows_python(model):
    agrees(model, *inputs(4, 1, 2, 7), dynamic_shapes=ROWS)
    assert torch.get_default_dtype() is torch.float32


def uses_an_iterator_twice(x):
    pairs, total = zip(x, x * 2, strict=True), x.sum(0)
    for a, _ in pairs:
        total = total + a
    for _, b in pairs:
        total = total + b
    return total


def appends_behind_an_iterator(x):
    rows = list(x)
    pairs = enumerate(rows)
    rows.append(x.sum(0))
    return sum(row * index for index, row in pairs)


def changes_listed_objects(x):
    boxes = [Box(row) for row in x]
    for box in boxes:
        box.value = box.value + 1
    return torch.stack([box.value for box in boxes])


def appends_one_dict_in_each_round(x):
    states, state = [], {"sum": x.sum(0)}
    for row in x:
        state["sum"] = state["sum"] + row
        states.append(state)
    return torch.stack([one["sum"] for one in states])


def gives_a_dict_two_names(x):
    a = b = {"sum": x.sum(0)}
    for row in x:
        a = b = {"sum": a["sum"] + row}
    a["sum"] = a["sum"] * 2
    return b["sum"]


def turns_a_dict(x):
    table = collections.OrderedDict(a=x, b=x * 2)
    for _ in x:
        table.move_to_end(next(iter(table)))
    return next(iter(table.values()))


def compares_items_by_identity(x):
    rows = [row * 2 for row in x]
    return sum(row for row in rows if row is not rows[-1])


def draws_in_a_loop(x):
    source, total = numpy.random.RandomState(0), x.sum(0)
    for row in x:
        total = total + row * source.rand()
    return total


def smallest(numbers):
    heapq.heapify(numbers)
    return numbers[0]


def makes_a_heap(x):
    return x * smallest([int(value) for value in x[:, 0]])


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (uses_an_iterator_twice, "earlier code has taken items from"),
        (appends_behind_an_iterator, "changes a list while it iterates"),
        (changes_listed_objects, "changed after it was appended"),
        (appends_one_dict_in_each_round, "changed after it was appended"),
        (gives_a_dict_two_names, "cannot go into the graph"),
        (turns_a_dict, "in one order"),
        (compares_items_by_identity, "by identity"),
        (draws_in_a_loop, "changes a RandomState"),
        (makes_a_heap, "needs its items one by one"),
    ],
)
def test_what_a_loop_cannot_hold_is_refused(model, cause):
    with pytest.raises(popgen.PopgenError, match=cause):
        popgen.export(model, inputs(4)[0], dynamic_shapes=ROWS)


def test_an_assumption_says_why_the_other_side_is_left_out():
    def model(x):
        return torch.from_numpy(x.numpy() * 2) if len(x) > 5 else x + 1

    (assumption,) = popgen.export(model, inputs(4)[0], dynamic_shapes=ROWS).assumptions
    assert assumption.condition.startswith("rows <= 5 (the other side is refused: this hands a tensor to NumPy")


def test_a_product_of_numbers_from_tensors_cannot_wrap_around():
    result = agrees(
        lambda k: torch.tensor(k[0].item() * k[1].item()), torch.tensor([2, 3]), torch.tensor([-(2**40), 5])
    )
    with pytest.raises(popgen.PopgenError, match="fits into 64 bits"):
        result(torch.tensor([2**40, 2**40]))


def test_verify_notices_a_write_that_the_trace_has_not_seen():
    def model(x):
        if not torch.compiler.is_exporting():
            x[0] = 5
        return x[1:] * 2

    x = torch.ones(3)
    with pytest.raises(popgen.PopgenError, match="writes to `x` in eager PyTorch"):
        popgen.export(model, x, verify=True)
    assert x[0] == 1


def test_a_bound_that_is_an_int_or_a_tensor_is_joined_at_once_where_it_only_indexes():
    def clipped(x, box):
        start, stop = max(box[0], 0), min(box[1] + 1, 4)
        return x[start:stop].sum() + x[: stop - box[0]].sum()

    def scaled(x, box):
        start = max(box[0], 0)
        return x * 2 if isinstance(start, int) else x * start

    cases = [(torch.arange(6.0), torch.tensor(box)) for box in ([1, 2], [-2, 1], [2, 5], [-1, 4])]
    assert operators(agrees(clipped, *cases)).count("if") <= 2
    agrees(scaled, *cases)


def test_a_model_with_many_functions_to_rewrite_is_not_traced_once_for_each(monkeypatch):
    traces, run = [], capture._Run.capture
    monkeypatch.setattr(capture._Run, "capture", lambda self: traces.append(None) or run(self))

    def model(x):
        steps = (a_range_is_a_range, pops_from_a_set, compares_ids, sums_a_tensor_that_changes, exits_on_long_input)
        return [step(x) for step in (*steps, adding_to_a_tuple_makes_another, pops_and_inserts, halves)]

    agrees(model, *inputs(4, 1), dynamic_shapes=ROWS)
    assert 1 < len(traces) < 9


@pytest.mark.parametrize("mask", [None, 2.0])
def test_a_test_for_none_settles_a_condition_on_a_size(mask):
    def model(x):
        is_causal = len(x) > 1 and mask is None
        is_masked = len(x) > 1 or mask is not None
        return x * is_causal + is_masked

    agrees(model, *inputs(4, 1), dynamic_shapes=ROWS)


def test_a_function_without_source_is_called_through_its_namespace():
    namespace = {}
    exec("def scaled(x):\n    return x * len(x)", namespace)
    agrees(lambda x: namespace["scaled"](x), torch.randn(4, 3), torch.randn(1, 3), dynamic_shapes=ROWS)
