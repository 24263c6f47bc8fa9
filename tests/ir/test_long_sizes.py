"""Sizes stay right, and cheap, in programs that nest or add thousands of them."""

import io

import numpy
import onnxruntime
import pytest
import torch

import popgen
from popgen.generated import op
from popgen.ir import sizes
from popgen.ir.backend import Backend
from popgen.ir.builder import MAX_NODES, Builder
from popgen.ir.dtypes import DType
from popgen.ir.replay import replay
from tests.ir.programs import Written

# Each gives the next size from the last one, on a back end. The same calls compute on plain integers too.
STEPS = {
    "drop_first": lambda b, n: b.size("sub", n, b.size("min", n, 1)),
    "drop_last": lambda b, n: b.size("max", b.size("sub", n, 1), 0),
    "drop_both": lambda b, n: b.size("max", b.size("sub", STEPS["drop_last"](b, n), b.size("min", n, 1)), 0),
    "drop_third": lambda b, n: b.size("sub", n, b.size("min", n, b.size("floordiv", n, 3))),
    "repeat_first": lambda b, n: b.size("add", n, b.size("min", n, 1)),
    "halve": lambda b, n: b.size("floordiv", b.size("add", n, 1), 2),
    "scramble": lambda b, n: b.size("mod", b.size("add", b.size("mul", n, 3), 1), 1009),
    "mixed": lambda b, n: STEPS["drop_first"](b, STEPS["repeat_first"](b, STEPS["drop_last"](b, n))),
}


def chain(step, backend, size, count):
    for _ in range(count):
        size = STEPS[step](backend, size)
    return size


@pytest.mark.parametrize("step", STEPS)
def test_a_long_chain_is_right_and_its_work_is_linear(step):
    backend = Backend()
    half = chain(step, backend, backend.symbol("n", 1000), 70)
    work = sum(map(len, half.table.polynomials))
    size = chain(step, backend, half, 70)
    assert sum(map(len, size.table.polynomials)) < 3.5 * work
    for n in (0, 1, 2, 139, 140, 141, 5000):
        assert sizes.evaluated(size, {"n": n}) == chain(step, backend, n, 140)


def test_dropping_rows_one_by_one_is_dropping_them_at_once():
    backend = Backend()
    n = backend.symbol("n", 10)
    assert chain("drop_first", backend, n, 50) == n - sizes.minimum(n, 50)
    assert chain("drop_last", backend, n, 50) == sizes.maximum(n - 50, 0)


def test_a_long_sum_keeps_its_constant_and_its_value():
    backend = Backend()
    total = sum(backend.symbol(f"n{i}", i) for i in range(300))
    assert len(total.terms) <= 64 and total.example == sum(range(300))
    assert total + 1 - total == 1
    assert sizes.evaluated(total, {f"n{i}": 2 for i in range(300)}) == 600


def test_deep_formulas_are_printed_copied_checked_and_written():
    ir, backend = Builder(), Backend()
    ir.input("x", DType.float32, [n := ir.program.sizes.symbol("n", 5)])
    ir.open_graph()
    size = chain("scramble", backend, ir.input("", DType.float32, [ir.program.sizes.symbol("m")]).shape[0], 1200)
    assert len(str(size)) < 200
    ir.check(sizes.less(size + n, 2000), "small")
    graph = ir.close_graph([ir.tensor(size, DType.int64)])
    file = Written(ir, replay(ir, graph, ir.graph.inputs))
    assert file.run(x=numpy.zeros(7, "float32"))[0] == chain("scramble", backend, 7, 1200)


def test_a_model_with_nested_sizes_exports():
    class Model(torch.nn.Module):
        def forward(self, x):
            for _ in range(160):
                x = torch.cat([x[::2], x[:1], x[:1]])
            return x

    popgen.export(Model(), (torch.randn(9, 2),), file := io.BytesIO(), dynamic_shapes=({0: "rows"},), input_names=["x"])
    x = torch.randn(14, 2)
    assert numpy.array_equal(onnxruntime.InferenceSession(file.getvalue()).run(None, {"x": x.numpy()})[0], Model()(x))


@pytest.mark.parametrize(
    ("name", "arguments"), [("unbind.int", [0]), ("split.Tensor", [1, 0]), ("chunk.default", [3000000, 0])]
)
def test_too_many_results_are_refused_before_any_is_built(name, arguments):
    backend = Backend()
    x = backend.input("x", DType.float32, [3_000_000])
    with pytest.raises(popgen.PopgenError, match=f"more than {MAX_NODES} nodes"):
        backend.lower(f"aten::{name}", [x, *arguments])
    assert not backend.finish([]).graph.nodes


def test_checks_on_a_chain_of_sizes_from_data_do_not_repeat_its_formulas():
    def nodes(count):
        ir = Builder()
        x, size = ir.input("x", DType.int64, [count]), 0
        for index in range(count):
            size = (size + ir.item(op.gather(ir, x, index))) % 1009
            ir.check(sizes.less(size, 1000), "small")
        return len(Written(ir, [ir.tensor(size, DType.int64)]).operators)

    assert nodes(60) < 2.2 * nodes(30)
