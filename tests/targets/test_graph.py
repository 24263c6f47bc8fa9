"""The read-only graph that a writer is given."""

import math

import numpy
import pytest
import torch

import popgen
from popgen.targets import DType, Graph, Size

FUNCTIONS = {
    "add": lambda *terms: sum(terms),
    "mul": lambda *factors: math.prod(factors),
    "floordiv": lambda a, b: a // b,
    "mod": lambda a, b: a % b,
    "min": min,
    "max": max,
    "equal": lambda a, b: int(a == b),
    "less_equal": lambda a, b: int(a <= b),
}


def graph_of(model, *inputs, **options):
    return popgen.export(model, inputs, target="core", **options).graph


def evaluated(size, **symbols):
    if not isinstance(size, Size):
        return size
    if size.op == "symbol":
        return symbols[size.name]
    return FUNCTIONS[size.op](*(evaluated(operand, **symbols) for operand in size.operands))


class Scale(torch.nn.Module):
    def __init__(self, dtype):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.tensor([1.5, 2.0, 3.0], dtype=dtype))

    def forward(self, x, unused):
        return x * self.weight


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_weight_is_a_read_only_view_of_the_models(dtype):
    model, x = Scale(dtype), torch.ones(3, dtype=dtype)
    graph = graph_of(model, x, x.clone())
    (weight,) = graph.weights
    array = weight.array()
    assert [value.name for value in graph.inputs] == ["x", "unused"] and weight.is_weight and not array.flags.writeable
    assert (weight.name, array.dtype.name, array.ctypes.data) == ("weight", weight.dtype.name, model.weight.data_ptr())
    assert array.astype(numpy.float32).tolist() == [1.5, 2, 3]
    assert [value.name for value in graph_of(model, x, x.clone(), export_params=False).inputs][2:] == ["weight"]


def test_a_node_has_its_operands_and_its_source_line():
    def model(x):
        return x.t() + 2

    transpose, add = graph_of(model, torch.ones(2, 3)).nodes
    assert dict(transpose.attributes) == {"perm": (1, 0)} and add.inputs[0].node is transpose
    assert add.inputs[1].is_constant and add.inputs[1].array() == 2 and add.outputs[0].dtype is DType.float32
    assert (add.source.operator, add.source.file) == ("aten::add.Tensor", __file__)
    assert add.source.line == model.__code__.co_firstlineno + 1
    with pytest.raises(TypeError):
        transpose.attributes["perm"] = ()
    with pytest.raises(AttributeError):
        add.op = "sub"


def test_sizes_and_checks_are_formulas_over_the_sizes_of_inputs():
    def model(x):
        n, m = x.shape
        assert n % 2 == 0
        return x.new_ones(3 * n * m + n // 2 + 1, min(n, 4))

    graph = graph_of(model, torch.ones(2, 3), dynamic_shapes=({0: "n", 1: "m"},))
    (x,), (y,), (check,) = graph.inputs, graph.outputs, [node for node in graph.nodes if node.op == "check"]
    for n, m in [(2, 3), (7, 0), (10, 5)]:
        assert [evaluated(size, n=n, m=m) for size in y.shape] == [3 * n * m + n // 2 + 1, min(n, 4)]
        assert evaluated(check.attributes["condition"], n=n) == (n % 2 == 0)
    assert {(size.source, size.axis) for size in y.shape[0].symbols()} == {(x, 0), (x, 1)}
    assert set(y.shape[0].symbols()) == set(x.shape) and (y.shape[1].low, y.shape[1].high) == (0, 4)


def test_branches_and_loops_hold_graphs():
    def model(x):
        while x.sum() < 10:
            x = x * 2 if x.sum() < 5 else x + 1
        return x

    graph = graph_of(model, torch.ones(2))
    (loop,) = [node for node in graph.nodes if node.op == "loop"]
    body = loop.attributes["body"]
    (branch,) = [node for node in body.nodes if node.op == "if"]
    assert isinstance(body, Graph) and [value.dtype for value in body.inputs[:2]] == [DType.int64, DType.bool]
    assert branch.attributes["then_branch"].nodes[0].inputs[0] in body.inputs
    ids = [value.id for node in graph.walk() for value in node.outputs]
    assert len(set(ids)) == len(ids) > len(graph.nodes) + len(body.nodes)
