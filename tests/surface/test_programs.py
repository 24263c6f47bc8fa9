"""Building, running and saving a program by hand."""

import io
import sys

import numpy
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose

from popgen import PopgenError, ir
from popgen.ir import ops
from tests.surface.test_ops import X, run, total


@pytest.fixture
def counter():
    program = ir.Ir()
    with program.main_graph:
        count = ir.variable([0.0, 10.0], name="count")
        ir.output(count * 1, "before")
        count += ir.input((2,), ir.float32, "step")
    return program


def test_tensors_have_arithmetic():
    assert_allclose(run(lambda x: (2 - x) * X / 4 + x**2 @ (-x.T @ x), X), (2 - X) * X / 4 + X**2 @ (-X.T @ X))


def test_a_session_keeps_reads_and_writes_variables(counter):
    session = ir.Session(counter)
    assert [session.run({"step": [1, 2]})["before"].tolist() for _ in range(2)] == [[0, 10], [1, 12]]
    assert session.get_tensor_data("count").tolist() == [2, 14]
    session.write_variable_data(counter.variables["count"], [5, 5])
    assert session.run({"step": [0, 0]})["before"].tolist() == [5, 5]
    assert ir.Session(counter).get_tensor_data("count").tolist() == [0, 10]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [({}, "The inputs are"), ({"step": [1, 2, 3]}, "has the shape"), ({"step": numpy.zeros(2)}, "the data is float64")],
)
def test_a_bad_input_is_named(counter, inputs, message):
    with pytest.raises(PopgenError, match=message):
        ir.Session(counter).run(inputs)


def test_a_saved_session_is_a_standard_file_with_the_present_variables(counter):
    session, file = ir.Session(counter), io.BytesIO()
    session.run({"step": [1, 1]})
    session.save(file)
    onnx.checker.check_model(file.getvalue())
    results = onnxruntime.InferenceSession(file.getvalue()).run(["count.updated"], {"step": numpy.ones(2, "float32")})
    assert results[0].tolist() == [2, 12]


def test_a_node_records_its_scope_and_line():
    program = ir.Ir()
    with program.main_graph, ir.name_scope("outer"), ir.name_scope("inner"):
        x = ir.input((2,), ir.float32, "x")
        y, line = ops.tanh(x), sys._getframe().f_lineno
        ir.output(y)
    origin = program._program.origins[y._value.node.origin]
    assert (x.name, origin.module, origin.file, origin.line) == ("outer/inner/x", "outer/inner", __file__, line)
    assert "tanh" in str(program)


def test_a_subgraph_serves_several_sizes_and_is_differentiated():
    def build(x):
        square = x._graph.ir.create_graph(lambda t: t * t, x)
        (a,), (b,) = ops.call(square, x), ops.call(square, ops.concat([x, x], 0))
        return ir.autodiff(total(a) + total(b), x)

    assert_allclose(run(build, X, dynamic=True), 6 * X)


@pytest.mark.parametrize("count", [0, 1, 3])
def test_repeat_carries_its_outputs_and_is_differentiated(count):
    def build(x, w):
        (y,) = ops.repeat(x._graph.ir.create_graph(lambda t, k: t * k, x, w), count, x, w)
        return y, *ir.autodiff(total(y), [x, w])

    y, to_x, to_w = run(build, X, X + 10, dynamic=True)
    assert_allclose(y, X * (X + 10) ** count)
    assert_allclose(to_x, (X + 10) ** count)
    assert_allclose(to_w, count * X * (X + 10) ** (count - 1), 1e-6)


@pytest.mark.parametrize("sign", [1, -1])
def test_conditional_picks_its_branch_and_is_differentiated(sign):
    def build(x):
        branches = [x._graph.ir.create_graph(function, x) for function in (lambda t: t * t, lambda t: -t)]
        (y,) = ops.conditional(total(x) > 0, *branches, [x], [x])
        return y, ir.autodiff(total(y), x)

    y, gradient = run(build, sign * X)
    assert_allclose(y, X * X if sign > 0 else X)
    assert_allclose(gradient, 2 * X if sign > 0 else -numpy.ones_like(X))


def test_autodiff_of_a_subgraph_is_a_subgraph():
    def build(x):
        return ops.call(ir.autodiff(x._graph.ir.create_graph(lambda a, b: a * b, x, x)), x, x + 1, x * 0 + 2)

    assert_allclose(run(build, X), [2 * (X + 1), 2 * X])


def test_gradient_descent_in_the_graph_converges():
    program = ir.Ir()
    with program.main_graph:
        w = ir.variable(numpy.zeros((2, 3), "float32"))
        w -= 0.25 * ir.autodiff(total((w - X) ** 2), w)
    session = ir.Session(program)
    for _ in range(30):
        session.run()
    assert_allclose(session.get_tensor_data(w), X, 1e-5)


def test_misuse_is_explained():
    with pytest.raises(PopgenError, match="no current graph"):
        ir.input((1,), ir.float32)
    program = ir.Ir()
    with program.main_graph:
        x = ir.input((2,), ir.float32, "x")
        with pytest.raises(PopgenError, match="belongs to another graph"):
            program.create_graph(lambda: x + 1)
        with pytest.raises(PopgenError, match="`x` is taken"):
            ir.output(x, "x")
        with pytest.raises(PopgenError, match=r"Input 0 of `graph` is float32\[2\], not float32\[4\]"):
            ops.call(program.create_graph(ops.tanh, x), ops.tile(x, [2]))


def test_only_optional_patterns_can_be_turned_off():
    program = ir.Ir()
    with program.main_graph:
        ir.output(ops.exp(ir.input((2, 3), ir.float32).T.T))

    def nodes(disabled):
        program.save(file := io.BytesIO(), disabled_patterns=disabled)
        return len(onnx.load_from_string(file.getvalue()).graph.node)

    assert (nodes([]), nodes(["transposes"])) == (1, 3)
    with pytest.raises(PopgenError, match="no optional pattern `random_normal_like`"):
        nodes(["random_normal_like"])
