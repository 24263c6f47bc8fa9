"""Sizes that a graph computes agree with Python's integers."""

import itertools

import numpy
import pytest

from popgen.generated import op
from popgen.ir import sizes
from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from tests.ir.programs import Written, floats


def with_input(*shape):
    ir = Builder()
    symbols = {name: ir.program.sizes.symbol(name) for name in shape if isinstance(name, str)}
    return ir, ir.input("x", DType.float32, [symbols.get(size, size) for size in shape])


def test_arithmetic_is_pythons_for_either_sign():
    def formulas(a, b):
        compared = [sizes.less(a, b), sizes.equal(a, b + 1), sizes.minimum(a, b), sizes.maximum(a, 2)]
        return [a // b, a % b, (a - 3) // 2, a // -3, a % -4, 7 - a, -a - b, a * a * b - 2 * a + 1, *compared]

    ir = Builder()
    symbolic = formulas(*(ir.item(ir.input(name, DType.int64, [])) for name in "ab"))
    file = Written(ir, [ir.size_tensor(symbolic, [len(symbolic)])])
    for a, b in itertools.product([-7, -1, 0, 4, 5], [-3, -1, 2, 4]):
        assert file.run(a=a, b=b)[0].tolist() == formulas(a, b)


def test_a_broadcast_size_may_be_zero():
    ir, x = with_input("m", "n")
    file = Written(ir, [ir.size_tensor([sizes.RULES.broadcast(*x.shape)], [])])
    assert [file.run(x=floats(*shape))[0] for shape in [(1, 0), (0, 1), (3, 1), (1, 3)]] == [0, 0, 3, 3]


def test_each_size_is_computed_once():
    ir, x = with_input("m", "n")
    m, n = x.shape
    file = Written(ir, [op.reshape(ir, x, [1, m * n, 1]), op.range(ir, 0, m * n), op.range(ir, m, m * n + 1)])
    assert (file.operators.count("Shape"), file.operators.count("Mul")) == (2, 1)


@pytest.mark.parametrize(
    ("target", "nodes"),
    [
        (lambda m, n: [m, n, 2, 3], 1),
        (lambda m, n: [m * n, 6], 1),
        (lambda m, n: [m, n * 6], None),
        (lambda m, n: [m, n * 2, 3], None),
        (lambda m, n: [n, m, 6], None),
        (lambda m, n: [m, 6, n], None),
    ],
)
def test_reshape_is_exact_for_empty_tensors(target, nodes):
    ir, x = with_input("m", "n", 6)
    file = Written(ir, [op.relu(ir, op.reshape(ir, x, target(*x.shape[:2])))])
    assert nodes is None or len(file.operators) == nodes + 1
    for m, n in itertools.product([0, 1, 4], [0, 5]):
        assert list(file.run(x=floats(m, n, 6))[0].shape) == target(m, n)


def test_a_size_of_the_main_graph_is_computed_outside_a_loop():
    ir, x = with_input("n")
    (n,) = x.shape
    first = ir.constant([0], DType.int64, [])
    index, (total,) = ir.begin_loop([first])
    (total,) = ir.end_loop(n, [], [first], [op.add(ir, total, n * n + index)], [])
    file = Written(ir, [total])
    assert "Mul" in file.operators
    assert [file.run(x=floats(n))[0] for n in (0, 3)] == [0, 30]


def test_a_division_stays_in_the_branch_that_guards_it():
    ir, x = with_input("n")
    (n,) = x.shape
    flag = ir.tensor(sizes.less(0, n), DType.bool)
    branches = []
    for size in (12 // n, n + 100):
        ir.open_graph()
        branches.append(ir.close_graph([ir.size_tensor([size], [])]))
    file = Written(ir, ir.join_branches(flag, *branches))
    assert [file.run(x=floats(n))[0] for n in (0, 5)] == [100, 2]


def test_a_tensor_that_only_gives_a_size_is_kept():
    ir, x = with_input(4)
    count = op.non_zero(ir, x).shape[1]
    op.exp(ir, x)
    file = Written(ir, [op.range(ir, 0, count)])
    assert "Exp" not in file.operators
    assert file.run(x=numpy.float32([1, 0, 2, 0]))[0].tolist() == [0, 1]
