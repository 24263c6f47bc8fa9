"""The faults of `Where`, sums, `Sigmoid` and `Tanh` are mended where they would show, and only there."""

import itertools

import pytest
import torch

from tests.targets.default.running import assert_same, built, executed, legalise, repeat, run, written

SHAPES = [(), (2, 1), (3,), (2, 3)]
CHOICES = {
    "tensors": lambda where, c, a, b: where(c, a, b),
    "negated": lambda where, c, a, b: where(~c, a, b),
    "one signed branch": lambda where, c, a, b: where(c, a, b.abs()),
    "the other": lambda where, c, a, b: where(c, a.abs(), b),
    "a number": lambda where, c, a, b: where(~c, 2, b),
    "a negative zero": lambda where, c, a, b: where(c, -0.0, b),
}
TAIL = torch.tensor([-80.0, -20, -15, -10, 0, 10, 17.9, 20])


def operators(formula, *tensors):
    program = built(formula, tensors)
    legalise(program, 20)
    return [node.op for node in program.graph.walk()]


@pytest.mark.parametrize("choice", CHOICES.values(), ids=CHOICES)
def test_a_choice_keeps_the_sign_of_a_zero_however_it_broadcasts(choice):
    def formula(*terms):
        return choice(lambda c, a, b: c.where(a, b), *terms)

    for shapes in itertools.product(SHAPES, repeat=3):
        a, b = (torch.full(shape, -0.0) for shape in shapes[1:])
        flags = [torch.full(shapes[0], flag) for flag in (True, False)]
        model = written(built(formula, [flags[0], a, b]))
        for c in flags:
            assert_same([executed(model, [c, a, b])[0].signbit()], choice(torch.where, c, a, b).signbit())


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64], ids=str)
def test_a_chosen_zero_divides_with_its_sign(dtype):
    def formula(c, a, b):
        return (1 / (c.where(a, b) * 2)).exp()

    c = torch.tensor([True, False, True, False])
    a, b = torch.tensor([[-0.0, torch.nan, 0, 1], [torch.inf, -0.0, 1, 0]], dtype=dtype)
    assert_same(run(formula, c, a, b), a.new_tensor([0, 0, torch.inf, torch.inf]))
    if dtype is torch.float32:
        assert run(formula, c, a, b, legal=False)[0][0] == torch.inf


@pytest.mark.parametrize("reduction", ["reduce_sum", "reduce_mean"])
@pytest.mark.parametrize("shape", [(1, 1), (3, 1), (1, 3), (3, 3), (2, 40)])
@pytest.mark.parametrize("axes", [[0], [1], [0, 1]], ids=str)
def test_a_sum_of_negative_zeros_divides_as_a_positive_one(reduction, shape, axes):
    x = torch.full(shape, -0.0)
    assert_same(run(lambda x: 1 / getattr(x, reduction)(axes), x), 1 / x.sum(axes, True))


def test_a_sum_of_one_term_that_divides_nothing_is_no_sum():
    assert operators(lambda x: x.reduce_sum([0]).exp() + x.reduce_mean([0], False), torch.ones(1, 3)) == [
        "exp",
        "squeeze",
        "add",
    ]


@pytest.mark.parametrize(
    "formula",
    [
        lambda c, x: c.where(x, -9).softmax(),
        lambda c, x: c.where(x, x * 2) @ x,
        lambda c, x: c.where(x, x * 2) + x @ x,
        lambda c, x: c.where(x.exp(), 0),
        lambda c, x: c.where(0, x),
        lambda c, x: x.reduce_sum([0]),
        lambda c, x: x / (x * x).reduce_sum([0]).sqrt() / x.exp().reduce_mean([1]),
        lambda c, x: (x * x.sigmoid()).log(),
        lambda c, x: x.sigmoid() * x.tanh(),
        lambda c, x: (x.sigmoid() @ x.tanh()).log(),
    ],
)
def test_a_fault_that_cannot_show_costs_no_node(formula):
    inputs = [torch.ones(2, 2, dtype=torch.bool), torch.ones(2, 2)]
    assert operators(formula, *inputs) == [node.op for node in built(formula, inputs).graph.nodes]


@pytest.mark.parametrize(
    "formula",
    [
        lambda x: x.sigmoid(),
        lambda x: -x.sigmoid() * 3,
        lambda x: (x.sigmoid() * x.abs()).log().exp(),
        lambda x: x.sigmoid() / (x.sigmoid() + (x - 1).sigmoid()),
        lambda x: x.sigmoid() > 0,
    ],
)
def test_a_small_sigmoid_is_accurate_where_it_shows(formula):
    assert_same(run(formula, TAIL), formula(TAIL), 1e-5, 0)
    with pytest.raises(AssertionError):
        assert_same(run(formula, TAIL, legal=False), formula(TAIL), 1e-5, 0)


def test_a_small_sigmoid_is_accurate_in_the_next_iteration():
    def formula(x):
        return repeat(2, [x.abs() + 1, x], lambda state: [x.sigmoid(), state[0].log()])[1]

    assert_same(run(formula, TAIL), TAIL.sigmoid().log(), 1e-5)


@pytest.mark.parametrize("curve", ["sigmoid", "tanh"])
def test_a_curve_stays_within_one(curve):
    def formula(x):
        return (1 - getattr(x, curve)().pow(2)).sqrt()

    x = torch.linspace(-20, 20, 100001)
    assert_same(run(formula, x), formula(x), 1e-3)
    assert run(formula, x, legal=False)[0].isnan().any()
