"""A spec calls built-in lowerings."""

import numpy
import pytest
import torch

import popgen
from tests.codegen.language import Lowered, errors, write_spec

X = numpy.array([1.0, -2.0, 4.0, 0.0], "float32")
RULES = """
def through(function, x):
    return function(x)

@spec("relu")
def wrapped(x):
    return through(aten.relu, x) + 1

@spec("silu")
def gated(x):
    gate, value = aten.chunk(x, 2, -1)
    return aten.mul(gate, value)

expand("neg", lambda x: aten.add(aten.add(x, 2), x, alpha=10))
expand("abs", lambda x: aten.sum(aten.absolute(x), 0, keepdim=True))
expand("sign", lambda x: aten.max.dim(x, 0)[1])
expand("exp", lambda x: aten.div(aten.ones_like(x, dtype=DType.int64), 2))
"""


@pytest.fixture(scope="module")
def rules(tmp_path_factory):
    return Lowered(tmp_path_factory.mktemp("calls"), RULES)


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("relu", [2, 1, 5, 1]),
        ("silu", [4, 0]),
        ("neg", [13, -20, 46, 2]),
        ("abs", [7]),
        ("sign", 2),
        ("exp", [0.5] * 4),
    ],
)
def test_a_call_builds_what_the_operator_does(rules, name, wanted):
    assert rules.run(f"aten::{name}.default", X) == wanted


def test_a_call_and_a_forward_keep_the_gradient_of_the_operator(tmp_path):
    """At its bound, `hardtanh` has the slope 0, and the `clip` that it becomes has 1."""
    text = 'expand("tanh", lambda x: aten.hardtanh(x))\nforward("threshold", "hardtanh")'

    def slopes(x):
        return torch.func.grad(lambda x: (x.tanh() + torch.threshold(x, -1, 1)).sum())(x)

    x = torch.tensor([-1.0, 0.5, 1.0, 2.0])
    assert popgen.export(slopes, (x,), specs=[write_spec(tmp_path, text)])(x).tolist() == [0, 2, 0, 0]


def test_a_wrong_call_is_an_error_at_its_place(tmp_path):
    text = """
    expand("relu", lambda x: aten.chunck(x, 2))
    expand("neg", lambda x: aten.relu(x, 2))
    expand("abs", lambda x: aten.relu.Tensor(x))
    expand("exp", lambda x: aten.is_nonzero(x))
    expand("sin", lambda x: aten.native_batch_norm(x, None, None, x, x, True, 0.1, 0.1)[0])
    """
    assert errors(write_spec(tmp_path, text)) == [
        "2:26: PyTorch has no operator `aten::chunck`; did you mean `chunk`?",
        "3:25: these arguments fit no overload of `aten.relu`",
        "4:25: `aten::relu` has no overload `Tensor`; it has default",
        "5:25: `aten::is_nonzero.default` has no built-in spec; `popgen coverage` lists those that do",
        "6:25: a spec cannot call `aten::native_batch_norm.default`, which writes into an argument",
    ]
