"""Python's own branches, on values and on sizes, become `If`."""

import contextlib
import types
from dataclasses import dataclass

import pytest
import torch
from torch import nn

import popgen
from tests.trace.checking import ROWS, agrees, operators

INPUTS = [sign * torch.arange(1.0, 3 * count + 1).view(count, 3) for count, sign in ((4, 1), (4, -1), (1, 1), (7, -1))]


@dataclass
class Pair:
    first: torch.Tensor
    count: int


def early_return(x):
    for step in range(3):
        if x.sum() > 20 * step:
            x = x - 1
            if len(x) > 2:
                return x * step
        elif step == 1:
            continue
        x = x + 2
    return -x[:1]


def other_sizes(x):
    if extra := -len(x) % 3:
        x = torch.cat([x, x.new_zeros(extra, 3)])
    return x.view(-1, 3, 3).sum(1)


def writes_through_a_view(x):
    y = x.clone()
    row = y[0]
    if x.sum() > 0:
        y[:, 1].mul_(2)
    else:
        row += 1
    return y, row


def may_alias(x):
    y = x + 1
    z = y if x.sum() > 0 else y * 2
    z.add_(1)
    return y, z


def may_be_none(x):
    bias = None if x.sum() > 0 else x[0]
    y = x * 2
    return y if bias is None else y + bias


def picks_a_function(x):
    function = torch.sin if len(x) > 3 else torch.cos
    return function(x)


def appends(x):
    parts = [x]
    for index in range(3):
        if x[0, index] > 1.5:
            parts.append(x[:1] * index)
    return torch.cat(parts), len(parts)


def makes_objects(x):
    pair = Pair(x, 1) if x.sum() > 0 else Pair(x[:1] * 2, len(x))
    return pair.first * pair.count


def is_the_same(x):
    y = x if x.sum() > 0 else x + 0
    return x * 2 if y is x else x * 3


def bound_on_one_side(x):
    if len(x) > 2:
        y = x[2]
    x = x + 1
    return x + y if len(x) > 2 else x


def catches(x):
    try:
        if x.sum() < 0:
            raise KeyError("negative")
        y = x * 2
    except KeyError:
        y = x * 3
    finally:
        x = x + 1
    with contextlib.suppress(IndexError):
        y = y + x[5]
    return x + y


def matches(x):
    match len(x) % 3, len(x) > 4:
        case (1, True):
            return x * 2
        case (1, _):
            return x * 3
    return x


def draws(x):
    noise = torch.rand(())
    kind = "low" if noise < 0.5 else "high"
    return x * ((noise < 0.5) == (kind == "low"))


def compares_what_a_generator_then_drops(x):
    def flags():
        is_long = x.shape[0] > 2
        yield is_long
        is_long = False
        yield is_long

    each = flags()
    was_long = next(each) is True
    next(each)
    return x * 2 if was_long else x


@types.coroutine
def handed_out(number):
    yield number


def resumes_a_coroutine(x):
    async def count():
        for number in range(1, 9):
            await handed_out(number)

    async def outer():
        await count()

    (counter := outer()).send(None)
    return x * counter.send(None) if x.sum() > 0 else x + counter.send(None)


def resumes_an_async_generator(x):
    async def count():
        for number in range(1, 9):
            yield number

    def step():
        try:
            anext(counter).send(None)
        except StopIteration as stop:
            return stop.value

    counter = count()
    step()
    return x * step() if x.sum() > 0 else x + step()


MODELS = [
    *(early_return, other_sizes, writes_through_a_view, may_alias, may_be_none, picks_a_function, appends),
    *(makes_objects, is_the_same, bound_on_one_side, catches, matches, draws),
    *(compares_what_a_generator_then_drops, resumes_a_coroutine, resumes_an_async_generator),
    lambda x: x * 2 if x.sum() > 0 and not 2 < len(x) < 6 else x,
    lambda x: x * (len(x) // 4 or 7),
    lambda x: x * (0.5 if x.sum() > 0 else 2.0),
    lambda x: x * (12 // (len(x) - 1) if len(x) > 1 else 0),
    lambda x: x * 2 if (len(x) > 2) is True else x,
    lambda x: x * 2 if any(row.sum() > 0 for row in x.t()) else x,
    lambda x: max(x.sum(), x[0, 0] * 5),
    lambda x: x.sum(len(x) % 2).sum() + x.squeeze().dim(),
    eval("lambda x: x * 2 if x.sum() > len(x) else x[:1]"),
]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.__name__)
def test_every_run_takes_the_side_of_an_eager_run(model):
    assumptions = agrees(model, *INPUTS, dynamic_shapes=ROWS).assumptions
    assert all("the index of a write" in one.condition for one in assumptions)


def test_summary_lists_each_branch_with_its_line():
    result = agrees(other_sizes, *INPUTS, dynamic_shapes=ROWS)
    assert f"branch at {__file__}:{other_sizes.__code__.co_firstlineno + 1} in other_sizes" in str(result)


@pytest.mark.parametrize("make", [lambda x: x[:, :2], lambda x: torch.cumsum(x.t(), 0).flip(0).t().sort()[0]])
def test_branch_that_changes_nothing_leaves_no_node(make):
    def model(x):
        y = make(x)
        if not y.is_contiguous():
            y = y.contiguous()
        return y

    result = agrees(model, *INPUTS, dynamic_shapes=ROWS)
    assert "if" not in operators(result) and not result.assumptions


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.last = nn.Linear(3, 3), None
        self.register_buffer("count", torch.zeros(()))

    def forward(self, x):
        RUNS.append(None)
        if x.sum() > 0:
            self.count += 1
            self.last = x = self.layer(x)
        return x - 1


RUNS = []


def test_sides_are_joined_where_they_meet():
    model = nn.Sequential(*(Gated() for _ in range(30)))
    RUNS.clear()
    result = popgen.export(model, INPUTS[0], dynamic_shapes=ROWS)
    assert len(RUNS) == operators(result).count("if") == 30
    assert [result.verify((x,)) < 1e-4 for x in INPUTS] == [True] * 4
    assert all(layer.last is None and layer.count == 0 for layer in model) and "last" not in vars(Gated)


def test_attribute_that_differs_in_kind_is_right_where_it_is_read():
    layer = Gated()
    agrees(lambda x: layer(x) + (0 if layer.last is None else layer.last.sum()), INPUTS[1], dynamic_shapes=ROWS)
    layer.last = None
    result = popgen.export(lambda x: layer(x) * (2 if layer.last is None else 3), INPUTS[1], dynamic_shapes=ROWS)
    assert max(result.verify((x,)) for x in INPUTS) < 1e-4


def test_layer_is_picked_by_a_number_from_the_data():
    layers = nn.ModuleList(nn.Linear(3, 3) for _ in range(40))
    inputs = [(INPUTS[0], torch.tensor(index)) for index in (3, 0, 39, -2)]
    result = agrees(lambda x, index: layers[index](x), *inputs)
    with pytest.raises(popgen.PopgenError):
        result(INPUTS[0], torch.tensor(40))


def test_sides_of_different_rank_are_an_assumption_on_a_size_and_an_error_on_data():
    def model(x, test):
        y = x[0] if test(x) else x
        return y

    result = agrees(lambda x: model(x, lambda x: len(x) > 2), INPUTS[0], INPUTS[3], dynamic_shapes=ROWS)
    assert [one.condition for one in result.assumptions] == ["rows > 2"]
    lines = [rf"test_branches.py:{model.__code__.co_firstlineno + offset}" for offset in (1, 2)]
    with pytest.raises(popgen.PopgenError, match=rf"{lines[0]}.*`y` is a tensor float32\[3\] on one side.*{lines[1]}"):
        popgen.export(lambda x: model(x, lambda x: x.sum() > 0), INPUTS[0])


def test_a_number_that_many_branches_change_takes_a_few_nodes_for_each():
    def model(x):
        count = 1
        for step in range(16):
            count = count + step if len(x) > step else count * 2 % 1000
        return x * count

    assert len(operators(agrees(model, *INPUTS, dynamic_shapes=ROWS))) < 16 * 20


def test_gradients_flow_through_the_side_that_is_taken():
    result = popgen.export(lambda x: early_return(x).square().sum(), INPUTS[0], dynamic_shapes=ROWS, grad="x")
    assert max(result.verify((x,)) for x in INPUTS) < 1e-3


def test_verify_tries_the_other_side_and_sizes_of_one():
    def wrong_when(test):
        return lambda x: x + int(torch.compiler.is_exporting()) if test(len(x)) else x

    for test in (lambda n: n > 40, lambda n: n == 1):
        with pytest.raises(popgen.PopgenError, match="differs from eager"):
            popgen.export(wrong_when(test), INPUTS[0], dynamic_shapes=ROWS, verify=True)


def test_function_whose_file_has_changed_is_not_taken_from_the_file(tmp_path):
    path = tmp_path / "edited.py"
    path.write_text("def model(x):\n    return x * 5 if x.sum() > 0 else x\n")
    namespace = {}
    exec(compile(path.read_text().replace("5", "2"), str(path), "exec"), namespace)
    agrees(namespace["model"], *INPUTS, dynamic_shapes=ROWS)


def test_functions_have_their_own_code_again_afterwards():
    code = early_return.__code__
    popgen.export(early_return, INPUTS[0])
    assert early_return.__code__ is code


def picks_until_it_fails(x, ids, scales=(2.0, 3.0)):
    try:
        for index in ids:
            x = x * scales[int(index)]
    except LookupError:
        pass
    return x


@pytest.mark.parametrize("scales", [[2.0, 3.0], {0: 2.0, 1: 3.0}])
def test_assumption_about_values_is_tried_on_the_example(scales):
    x, dynamic, model = torch.ones(3), (None, {0: "count"}), lambda x, ids: picks_until_it_fails(x, ids, scales)
    result = agrees(model, (x, torch.tensor([0, 1])), (x, torch.tensor([1])), dynamic_shapes=dynamic)
    assert result.assumptions
    with pytest.raises(
        popgen.PopgenError, match=r"(?s)test_branches.py:\d+.*raises \w+Error.*the example takes the other"
    ):
        popgen.export(model, (x, torch.tensor([0, 2])), dynamic_shapes=dynamic)


def test_assumption_about_values_that_cannot_be_tried_gives_a_warning():
    example = torch.ones(3, device="meta"), torch.tensor([0, 1])
    with pytest.warns(UserWarning, match="could not try that on the example"):
        popgen.export(picks_until_it_fails, example, dynamic_shapes=(None, {0: "count"}))


def without_source(text):
    namespace = {}
    exec(text, namespace)
    return namespace["model"]


@pytest.mark.parametrize(
    "text",
    [
        "def model(x):\n return x * 2 if (x.shape[0] > 2) is True else x",
        "def model(x):\n match x.shape[0] > 2:\n  case False: return x\n return x * 2",
        "def model(x, yes=True):\n return x * 2 if (x.shape[0] > 2) is yes else x",
        "def scaled(x, flag):\n return x if flag is False else x * 2\ndef model(x):\n return scaled(x, x.shape[0] > 2)",
        "def is_long(x):\n return x.shape[0] > 2\ndef model(x):\n return x * 2 if is_long(x) is True else x",
    ],
)
def test_identity_of_a_dynamic_truth_is_refused_without_source(text):
    with pytest.raises(popgen.PopgenError, match="may test a dynamic truth with `is`"):
        popgen.export(without_source(text), (torch.ones(3, 3),), dynamic_shapes=ROWS)


def test_identity_of_a_plain_flag_needs_no_source():
    text = (
        "def model(x, flag=True):\n if x.shape[0] > 2:\n  x = x[x.shape[0] - 2 :]\n return x * 2 if flag is True else x"
    )
    agrees(without_source(text), torch.ones(3, 3), torch.ones(1, 3), torch.ones(5, 3), dynamic_shapes=ROWS)


def test_side_that_never_stops_calling_itself_is_checked():
    def halves(x):
        return x[0] if len(x) == 1 else halves(x[: len(x) // 2]) / 2 + halves(x[len(x) // 2 :])

    assert agrees(lambda x: halves(x[:2]), *INPUTS, dynamic_shapes=ROWS).assumptions


def chosen_axis(x):
    axis = 0
    if x.sum() > 0:
        axis = 1
    return x.cumsum(axis)


def chosen_scale(x):
    scale = 0.5 if len(x) > 4 else 2.0
    return nn.functional.interpolate(x.T[None], scale_factor=scale, mode="linear")


def chosen_window(x):
    window = 41 if len(x) > 4 else 21 if len(x) > 1 else 1
    return nn.functional.max_pool1d(x.T[None], window, 1, window // 2)


def chosen_in_each_round(x):
    normalised = []
    for row in x:
        epsilon = 0.1 if row[0] > 2 else 2.0
        normalised.append(nn.functional.layer_norm(row, [3], eps=epsilon * 2))
    return torch.stack(normalised)


@pytest.mark.parametrize("model", [chosen_axis, chosen_scale, chosen_window, chosen_in_each_round])
def test_sides_may_choose_a_number_that_must_be_a_constant(model):
    agrees(model, *INPUTS, dynamic_shapes=ROWS)


def test_a_write_in_a_branch_gives_a_gradient_to_a_result_of_no_grad():
    def model(x):
        with torch.no_grad():
            total = x.sum(0) * 2
        if len(x) > 1:
            total[1] = x.sum()
        return total.sum()

    result = popgen.export(model, (torch.ones(3, 3),), dynamic_shapes=ROWS, grad="x")
    assert [result(torch.ones(n, 3))[1]["x"].sum().item() for n in (1, 2)] == [0, 6]


def test_a_write_in_a_branch_never_loses_the_gradient_of_a_detached_view():
    def model(x):
        total = x.sum(0).detach()
        if x.sum() > 0:
            total[1] = x.sum()
        return total.sum()

    with pytest.raises(popgen.PopgenError, match="detached view"):
        popgen.export(model, (torch.ones(3, 3),), grad="x")


def into_one_row(x):
    row = torch.zeros(1, 3)
    if len(x) == 1:
        row[:] = x
    return row


def shortened(x):
    while len(x) > 6:
        x = x.unfold(0, 6, 1).mean(-1)
    return x


@pytest.mark.parametrize(
    "model",
    [
        lambda x: x.unfold(0, 7, 1).sum(-1) if len(x) >= 7 else x,
        lambda x: x.narrow(0, 2, 6) if len(x) >= 8 else x,
        lambda x: nn.functional.glu(x, 0) if len(x) % 2 == 0 else x,
        into_one_row,
        shortened,
    ],
)
def test_code_that_the_example_does_not_reach_need_not_fit_its_sizes(model):
    agrees(model, *(torch.randn(count, 3) for count in (5, 1, 2, 8, 13)), dynamic_shapes=ROWS)


def test_a_statement_holds_a_branch_that_is_joined_later_and_then_another():
    def model(x):
        short, column = (None if len(x) > 3 else x), x[:, [0, 1][len(x) % 2 == 0]]
        return (x if short is None else 2 * short).sum(1) + column

    assert not agrees(model, *(torch.randn(count, 3) for count in (5, 1, 2, 4)), dynamic_shapes=ROWS).assumptions


def test_the_side_that_the_example_takes_must_fit_its_sizes():
    with pytest.raises(popgen.PopgenError, match="unfold"):
        popgen.export(
            lambda x: x.unfold(0, 7, 1) if len(x) > 2 else x[..., None], (torch.ones(5),), dynamic_shapes=ROWS
        )
