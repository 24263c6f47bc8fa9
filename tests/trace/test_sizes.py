"""Dynamic sizes stay dynamic through Python code, become checked assumptions, or are refused."""

import math
from math import ceil

import numpy
import pytest
import torch
import torch.nn.functional as F

import popgen
from tests.trace.checking import ROWS, agrees, rows, validated

EXPRESSIONS = {
    "len": lambda x: len(x),
    "int of a ratio": lambda x: int(x.shape[0] / 2),
    "int of a product": lambda x: int(x.shape[0] * 0.3),
    "int of a root": lambda x: int(x.shape[0] ** 0.5),
    "float": lambda x: 1 / float(x.shape[0]),
    "negative power": lambda x: x.shape[0] ** -0.5,
    "ceil": lambda x: math.ceil(x.shape[0] / 4),
    "imported ceil": lambda x: ceil(math.log2(x.shape[0])),
    "sqrt": lambda x: math.sqrt(x.numel()),
    "numpy": lambda x: numpy.sqrt(numpy.prod(x.shape)),
    "round": lambda x: round(x.shape[0] / 2),
    "min": lambda x: min(x.shape[0], 5),
    "max": lambda x: max([x.shape[0] - 6, 0]),
    "divmod": lambda x: sum(divmod(-x.shape[0], 4)),
    "shift": lambda x: (1 << x.shape[0]) + (x.shape[0] >> 1),
    "bits": lambda x: (x.shape[0] + 7) & ~7,
    "truth as a number": lambda x: (x.shape[0] > 5) + 1,
    "isinstance": lambda x: x.shape[0] if isinstance(x.shape[0], int) else -1,
    "numel of a size": lambda x: x.shape[:1].numel(),
    "old constructor": lambda x: x.new(x.size()).fill_(2) + x.new([len(x)]),
    "item": lambda x: (x > 0).sum().item() + 1,
    "int of a tensor": lambda x: int(x.abs().sum()),
    "float item": lambda x: x.max().item() * 2,
    "tolist": lambda x: sum(x[0].tolist()),
}


@pytest.mark.parametrize("expression", EXPRESSIONS.values(), ids=EXPRESSIONS)
def test_python_arithmetic_follows_the_run(expression):
    result = agrees(lambda x: x * expression(x), *rows(4, 1, 7, 10), dynamic_shapes=ROWS)
    assert {one.condition for one in result.assumptions} <= {"an integer fits into 64 bits"}


def test_no_global_is_left_after_the_export():
    before = dict(globals())
    popgen.export(lambda x: x * len(x) * int(math.sqrt(x.shape[0])), rows(4), dynamic_shapes=ROWS)
    assert globals() == before


def test_tensors_are_made_from_sizes():
    def model(x):
        n = x.shape[0]
        return (
            torch.tensor([[n, 2], [1, n * n]]),
            torch.tensor(n / 2),
            x.new_tensor([n, x[0, 0]]),
            torch.as_tensor(x.shape),
        )

    agrees(model, *rows(4, 2), dynamic_shapes=ROWS)


def test_example_size_of_one_stays_dynamic():
    agrees(lambda x: (x + x.mean(0)).t().contiguous().view(-1), *rows(1, 5), dynamic_shapes=ROWS)


def test_size_as_a_pooling_window_stays_dynamic():
    examples = [torch.randn(1, 2, length) for length in (5, 8)]
    agrees(lambda x: F.avg_pool1d(x, x.shape[2]), *examples, dynamic_shapes=({2: "time"},))


def test_size_reaches_a_spec_through_a_python_wrapper():
    examples = [torch.randn(1, 2, length, 4) for length in (4, 9)]
    agrees(lambda x: F.max_pool2d(x, (x.shape[2] // 2, 2)), *examples, dynamic_shapes=({2: "height"},))


@pytest.mark.parametrize("model", [lambda x: [x] * len(x), lambda x: x * numpy.arange(len(x))[-1], lambda x: list(x)])
def test_pinning_names_the_size_and_the_line(model):
    with pytest.raises(popgen.PopgenError, match=r"(?s)test_sizes.py:\d+ in .*pins the dynamic size `rows` to 4."):
        popgen.export(model, rows(4), dynamic_shapes=ROWS)


def test_pinning_blames_no_size_whose_name_is_only_in_the_formula():
    def model(x):
        return x * numpy.arange(min(len(x), 90))[-1]

    with pytest.raises(popgen.PopgenError, match="take `rows` out"):
        popgen.export(model, rows(4), dynamic_shapes=({0: "rows", 1: "min"},))


def halves(x):
    return x * 2 if x.shape[0] % 2 == 0 else x


def test_assumed_branch_on_a_size_is_reported_and_checked():
    result = agrees(halves, *rows(4, 6), dynamic_shapes=ROWS, control_flow="assume")
    (assumption,) = result.assumptions
    assert (assumption.condition, assumption.origin.function) == ("(rows % 2) == 0", "halves")
    with pytest.raises(popgen.PopgenError):
        result(torch.ones(3, 3))


def test_checks_can_be_left_out():
    result = popgen.export(halves, rows(4), dynamic_shapes=ROWS, check_assumptions=False, control_flow="assume")
    assert result(torch.ones(3, 3)).eq(2).all()


def test_size_test_that_cannot_change_its_condition_is_no_assumption():
    def model(x, mask):
        causal = x.shape[0] > 1 and mask is None
        return -x if causal else x + mask

    mask = torch.ones(3)
    result = agrees(model, *[(x, mask) for x in rows(1, 4)], dynamic_shapes=({0: "rows"}, None))
    assert not result.assumptions
    assert not result.control_flow
    assert not agrees(model, (*rows(4), mask), dynamic_shapes=(*ROWS, None), control_flow="assume").assumptions


def test_shapes_of_different_rank_differ_without_an_assumption():
    def model(x, y):
        return x + y if x.shape != y.shape and y.size() != x.size() else x

    inputs = [(x, torch.ones(3)) for x in rows(4, 3)]
    assert not agrees(model, *inputs, dynamic_shapes=({0: "rows"}, None)).assumptions


def test_refusal_stands_even_where_the_model_catches_it():
    def model(x):
        try:
            return torch.from_numpy(x.numpy())
        except Exception:
            return x

    with pytest.raises(popgen.PopgenError, match=r"(?s)hands a tensor to NumPy.*x.numpy\(\).*operators"):
        popgen.export(model, rows(2))


def test_torch_check_settles_a_question_about_data():
    def model(x):
        count = (x > 0).sum().item()
        torch._check(count > 0)
        return torch.ones(count) if count > 0 else x

    result = agrees(model, torch.ones(2), torch.tensor([1.0, -1]))
    with pytest.raises(popgen.PopgenError):
        result(-torch.ones(2))


def test_assertions_about_data_are_checked_in_the_run():
    result = agrees(validated, torch.ones(2), torch.tensor([0.0, 9]))
    for bad in (math.nan, -1.0, 10.0):
        with pytest.raises(popgen.PopgenError):
            result(torch.tensor([1, bad]))


def test_constants_keep_their_values():
    def model(x):
        steps = torch.arange(4)
        steps[1:3] += 10
        chosen = steps[steps > 5]
        return x * sum(chosen.tolist()) * len(chosen) if steps.view(2, 2)[0, 1] == 11 else -x

    agrees(model, *rows(2, 2))


def test_constant_that_took_an_input_is_no_longer_known():
    def model(x):
        total = torch.zeros(2)
        first = total[0]
        total += x.sum()
        return x if first == 0 else -x

    agrees(model, *rows(2), torch.zeros(2, 3) + torch.tensor([1.0, -1, 0]))


def test_numpy_cannot_read_an_input():
    with pytest.raises(popgen.PopgenError, match="NumPy"):
        popgen.export(lambda x: torch.from_numpy(x.numpy() * 2), rows(2))


def test_tensors_broadcast_whichever_dynamic_size_is_one():
    pairs = [tuple(rows(*counts)) for counts in [(2, 2), (1, 4), (5, 1), (0, 1)]]
    result = agrees(torch.broadcast_tensors, *pairs, dynamic_shapes=(({0: "n"}, {0: "m"}),))
    assert not result.assumptions


def test_bytes_of_a_tensor_follow_its_size():
    agrees(lambda x: x * x.nbytes, *rows(2, 5), dynamic_shapes=ROWS)


def test_step_of_a_slice_may_be_dynamic():
    def model(x):
        y = x.clone()
        y[1 :: max(len(x) // 3, 1)] *= 2
        return y, x[: -1 : len(x) // 4 + 1]

    agrees(model, *rows(7, 0, 1, 2, 12, 20), dynamic_shapes=ROWS)


@pytest.mark.parametrize(
    "model",
    [
        lambda x: x * (len(x) - 3) ** 0.5,
        lambda x: x * (x.numel() - 9 + x.sigmoid().mean().item()) ** 0.5,
        lambda x: x * (-2.0) ** (len(x) / 4),
        lambda x: x * (len(x) - 6) ** 0.5 if len(x) != 4 else x,
    ],
)
def test_a_run_fails_where_a_power_is_complex(model):
    result = agrees(model, *rows(4, 8), dynamic_shapes=ROWS)
    assert model(torch.ones(2, 3)).is_complex()
    with pytest.raises(popgen.PopgenError, match="failed"):
        result(torch.ones(2, 3))


def test_powers_that_are_always_real_need_no_check():
    def model(x):
        n = len(x)
        return x * n**-0.5 * (2 / n) ** 0.5 * 3 ** (1 / n) * (n - 3.5) ** n + numpy.isnan(numpy.power(n - 5, 0.5))

    with numpy.errstate(invalid="ignore"):
        assert not agrees(model, *rows(4, 1, 6), dynamic_shapes=ROWS).assumptions


def test_min_and_max_keep_the_first_of_a_number_and_nan():
    def model(x):
        v = x.mean().log().item()
        found = [max(0.0, v), max(v, 0.0), min(0.0, v), min(v, 0.0), max(math.nan, 1.0 * len(x))]
        return torch.tensor([*found, float(numpy.maximum(math.nan, v))]).nan_to_num(7)

    agrees(model, torch.full((4, 3), 2.0), -torch.ones(2, 3), dynamic_shapes=ROWS)
