"""Objects that the model reaches by a detour keep their identity, and their changes are followed."""

import contextlib
import functools
import math
import operator
import weakref
from collections import defaultdict
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.nn import functional

import popgen
from tests.trace.checking import ROWS, agrees


def holds(model):
    inputs = [torch.arange(3.0 * count).view(count, 3) - 4 for count in (4, 0, 1, 2, 7)]
    return agrees(model, *inputs, dynamic_shapes=ROWS)


# The items of a list of dynamic length


def own_lists(x):
    buckets = [[] for _ in range(len(x) + 2)]
    buckets[0].append(1)
    return x * len(buckets[1])


def own_sets(x):
    buckets = [set() for _ in range(len(x) + 2)]
    buckets[0].add(1)
    return x * len(buckets[1])


def own_functions(x):
    return x * [lambda index=index: index for index in range(len(x) + 2)][1]()


def own_texts(x):
    names = [f"row{index}" for index in range(len(x) + 2)]
    return x * (names[0] == names[1])


def unread_texts(x):
    log, total = [], x.new_zeros(3)
    for index, row in enumerate(x):
        log.append(f"row {index}")
        total = total + row
    return total * len(log)


def one_function(x):
    return sum((function(row) for function, row in [(functional.relu, row) for row in x]), x.new_zeros(3))


def zipped_objects(x):
    states = [SimpleNamespace(count=0) for _ in range(3)]
    for _, state in zip(x, states, strict=False):
        state.count += 1
    return x.sum(0) + sum(state.count for state in states)


def repeated_object(x):
    counter = SimpleNamespace(count=0)
    for item in [counter] * len(x):
        item.count += 1
    return x * counter.count


def replaced_list(x):
    first = last = []
    for _ in x:
        last = []
    last.append(1)
    return x.sum(0) + len(first)


@pytest.mark.parametrize(
    "model",
    [
        *(own_lists, own_sets, own_functions, own_texts, unread_texts, one_function),
        *(zipped_objects, repeated_object, replaced_list),
    ],
)
def test_items_are_the_objects_of_an_eager_run(model):
    holds(model)


def test_a_write_to_a_copied_item_is_refused():
    def model(x):
        y = x.clone()
        for row in [x.new_zeros(3), *y]:
            row += 1
        return y

    with pytest.raises(popgen.PopgenError, match=r"(?s)test_reach\.py.*written in place"):
        holds(model)


def test_a_piece_that_is_asked_for_twice_is_one_object():
    def model(x):
        pieces = x.split(2)
        return sum(piece.sum() * (piece is pieces[-1]) for piece in pieces)

    holds(model)


def test_reading_a_changed_row_of_tolist_again_is_refused():
    def model(x):
        rows = x.tolist()
        for row in rows:
            row[0] = 5.0
        return x * sum(row[0] for row in rows)

    with pytest.raises(popgen.PopgenError, match=r"(?s)test_reach\.py.*has copied the items"):
        holds(model)


def test_pieces_stay_those_of_the_data_that_was_cut():
    def model(x):
        y = x.clone()
        rows = y.unbind()
        y.data = y.data * 2
        return torch.stack([y.sum(0), *rows])

    holds(model)


def test_a_loop_that_reshapes_the_pieces_in_place_is_refused():
    def model(x):
        rows = list(x.clone().unbind())
        for row in rows:
            row.unsqueeze_(0)
        return torch.cat(rows)

    with pytest.raises(popgen.PopgenError, match="one has been changed"):
        holds(model)


# State that a branch changes


def delegating_generator(x):
    def numbers():
        yield from [1, 2, 3]

    items = numbers()
    next(items)
    if x.sum() > 0:
        next(items)
    return x * next(items)


def exit_stack(x):
    seen = [1]
    with contextlib.ExitStack() as stack:
        if x.sum() > 0:
            stack.callback(seen.append, 3)
    return x * sum(seen)


def weak_set(x):
    chosen = weakref.WeakSet()
    if x.sum() > 0:
        chosen.add(weak_set)
    return x * len(chosen)


def dict_view(x):
    table = {"a": [1]}
    values = table.values()
    if x.sum() > 0:
        next(iter(values))[0] = 2
    return x * table["a"][0]


def default_factory(x):
    made = [0]
    table = defaultdict(functools.partial(made.append, 1))
    if x.sum() > 0:
        table["a"]
        table.clear()
    return x * len(made)


def closure_of_a_method(x):
    calls = 0

    class Counting(nn.Module):
        def forward(self, row):
            nonlocal calls
            calls += 1
            return row

    layer = Counting()
    for row in x:
        layer(row)
    return x * calls * (Counting.__qualname__ == "closure_of_a_method.<locals>.Counting")


def autocast_by_size(x):
    with torch.autocast("cpu", torch.bfloat16, enabled=len(x) > 3):
        y = x @ x.T
    return x * (y.dtype == torch.float32)


@pytest.mark.parametrize(
    "model",
    [delegating_generator, exit_stack, weak_set, dict_view, default_factory, closure_of_a_method, autocast_by_size],
)
def test_state_behind_a_detour_is_followed(model):
    holds(model)


# Calls that return their argument


class Casting(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(3, 3))

    def forward(self, x):
        self.weight = self.weight.to(x.dtype)
        nn.init.eye_(self.weight)
        same = [self.weight.contiguous() is self.weight, x.contiguous() is x, functional.dropout(x, 0.5, False) is x]
        y = x @ self.weight
        return y * (y.contiguous() is y) + torch.tensor(same)


def test_a_call_that_changes_nothing_returns_the_very_tensor():
    model = Casting()
    holds(model)
    assert model.weight.requires_grad


def test_a_tensor_that_comes_back_under_no_grad_keeps_its_gradient():
    def energy(x):
        with torch.no_grad():
            same = x.contiguous()
        return (same * x).sum()

    def model(x):
        with torch.enable_grad():
            x = x.detach().requires_grad_()
            return torch.autograd.grad(energy(x), x)[0]

    holds(model)


def test_identity_by_its_function():
    holds(lambda x: x * operator.is_(len(x) > 3, True))


# Special methods


class Boxes:
    def __init__(self, rows):
        self.rows = rows

    def __len__(self):
        return self.rows.shape[0]

    def __iter__(self):
        return iter(self.rows)

    @property
    def scale(self):
        if len(self.rows) > 3:
            raise AttributeError("scale")
        return 2


def counts_boxes(x):
    boxes, total = Boxes(x[x[:, 0] > 0]), x.new_zeros(3)
    for index, box in enumerate(boxes):
        total = total + box * index
    return total / len(boxes) if boxes else functools.reduce(torch.maximum, x, total)


def test_a_container_of_the_models_may_have_a_dynamic_length():
    holds(counts_boxes)


def test_an_error_that_python_itself_catches_is_an_assumption():
    def model(x):
        return x * getattr(Boxes(x), "scale", 3)

    result = agrees(model, torch.ones(4, 3), torch.ones(5, 3), dynamic_shapes=ROWS)
    with pytest.raises(popgen.PopgenError, match="rows > 3"):
        result(torch.ones(2, 3))


# Errors that the model catches


def assigned(x):
    x = x.clone()
    x[:3] = torch.ones(3, 3)
    return x


@pytest.mark.parametrize(
    "attempt",
    [
        assigned,
        lambda x: x.expand(4, 3),
        lambda x: x.sum(0) + len(x) ** -0.5,
        lambda x: x * math.pow(len(x) - 2, 0.5),
        lambda x: x * (math.exp(len(x) * 120) > 0),
    ],
)
def test_a_caught_error_leads_to_the_handler(attempt):
    def model(x):
        try:
            return attempt(x)
        except (RuntimeError, ArithmeticError, ValueError):
            return -attempt(torch.ones(4, 3))

    holds(model)


def test_a_group_of_errors_is_caught_too():
    def model(x):
        y = x.sum(0)
        try:
            y = x[3]
        except* IndexError:
            y = y + 1
        return y

    holds(model)


def test_a_string_of_torchscript_keeps_its_dynamic_number():
    @torch.jit.script
    def scripted(x):
        return x * 2 if "rows {}".format(x.size(0)) == "rows 4" else x  # noqa: UP032

    holds(lambda x: scripted(x))


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64])
@pytest.mark.parametrize("shape", [(), (2,)])
def test_only_a_real_tensor_is_its_own_conjugate(dtype, shape):
    def model(x):
        views = [x.conj(), torch.ops.aten.conj.default(x), x.real, x.sum().mH, torch.ops.aten.real.default(x)]
        return [*(view * 1 for view in views), torch.tensor([view is x for view in views])]

    x = torch.randn(shape, dtype=dtype)
    torch.testing.assert_close(popgen.export(model, (x,))(x), model(x))
