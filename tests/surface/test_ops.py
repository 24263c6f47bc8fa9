"""The operators of graphs that are built by hand."""

import numpy
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from popgen import PopgenError, ir
from popgen.ir import ops

X = numpy.array([[1, -2, 3], [4, 5, -6]], "float32")


def run(build, *arrays, dynamic=False, seed=0):
    """The outputs of `build` on `arrays`."""
    program = ir.Ir()
    with program.main_graph:
        inputs = [ir.input(("n", *x.shape[1:]) if dynamic else x.shape, x.dtype) for x in arrays]
        results = build(*inputs)
        for result in results if isinstance(results, list | tuple) else [results]:
            ir.output(result)
    found = list(ir.Session(program, seed).run(dict(zip(inputs, arrays, strict=True))).values())
    return found if isinstance(results, list | tuple) else found[0]


def total(x):
    return ops.reduce_sum(x, list(range(x.rank)), keepdims=False)


@pytest.fixture
def x():
    with ir.Ir().main_graph:
        yield ir.input((2, 3), ir.float32, "x")


def test_init_is_zero_or_undefined():
    zero, undefined = run(lambda: [ops.init((2, 3), ir.int32), ops.init((4,), ir.float16, init_type="undef")])
    assert_array_equal(zero, numpy.zeros((2, 3), "int32"), strict=True)
    assert (undefined.shape, undefined.dtype) == ((4,), "float16")


def test_init_keeps_its_name_and_meta_shape_and_is_no_variable(x):
    made = ops.init((2,), ir.float32, "shard", meta_shape=(4, 2))
    assert (made.name, made.meta_shape, isinstance(made, ir.Variable)) == ("shard", (4, 2), False)


def test_init_names_an_unknown_init_type(x):
    with pytest.raises(ValueError, match="'ones'"):
        ops.init((2,), ir.float32, init_type="ones")


def test_a_subgraph_can_hold_init_but_no_variable():
    program = ir.Ir()
    with program.main_graph:
        ir.output(ops.call(program.create_graph(lambda: ops.init((2,), ir.float32) + 1))[0], "y")
        with pytest.raises(ValueError, match="only in the main graph"):
            program.create_graph(lambda: ir.variable([1.0]))
    assert ir.Session(program).run()["y"].tolist() == [1, 1]


@pytest.mark.parametrize("dtype", ["float32", "float16", "float64", "int8", "uint16", "int64", "bool"])
@pytest.mark.parametrize("version", [1, 6, None])
def test_tile_repeats_each_axis(dtype, version):
    data = (abs(X) % 3).astype(dtype)
    assert_array_equal(run(lambda x: ops.tile(x, [2, 3], version=version), data), numpy.tile(data, (2, 3)), strict=True)


@pytest.mark.parametrize(
    ("repeats", "message"),
    [
        (lambda: ir.input((2,), ir.int64), "must be a constant with data"),
        (lambda: ir.variable([1, 1]), "must be a constant with data"),
        (lambda: ir.constant([1, 1], ir.int32), "must be int64, not int32"),
        (lambda: [2.0, 1.0], "must be int64, not float32"),
        (lambda: [[1, 1]], "must have rank 1, not 2"),
        (lambda: [1], "one entry for each of the 2 axes of `x`, but has 1"),
        (lambda: [2, 0], "the value 0 at index 1"),
        (lambda: numpy.array([-3, 1]), "the value -3 at index 0"),
    ],
)
def test_tile_has_a_message_for_each_violation(x, repeats, message):
    with pytest.raises(PopgenError, match=f"^tile: .*{message}"):
        ops.tile(x, repeats())


def test_a_tile_that_changes_nothing_is_removed(x):
    assert ops.tile(x, [1, 1])._value is x._value


def test_the_gradient_of_tile_sums_over_the_tiles():
    weights = numpy.arange(24, dtype="float32").reshape(4, 6)
    found = run(lambda x: ir.autodiff(total(ops.tile(x, [2, 2]) * weights), x), X)
    assert_array_equal(found, weights.reshape(2, 2, 2, 3).sum((0, 2)))


@pytest.mark.parametrize("name", ["sum", "mean", "max", "min"])
class TestVariadic:
    def test_it_broadcasts_any_number_of_inputs(self, name):
        arrays = [X, X[0] / 2, numpy.array([[2], [0]], "float32")]
        assert_allclose(
            run(getattr(ops, name), *arrays), getattr(numpy, name)(numpy.broadcast_arrays(*arrays), 0), 1e-6
        )

    def test_version_6_demands_equal_shapes_and_dtypes(self, name, x):
        operator, row = getattr(ops, name), ir.input((3,), ir.float32)
        assert operator(x, x, version=6).shape == operator(x, row, version=8).shape == (2, 3)
        with pytest.raises(PopgenError, match="version 6 does not broadcast"):
            operator(x, row, version=6)
        with pytest.raises(PopgenError, match="float64"):
            operator(x, ops.cast(x, ir.float64), version=6)
        with pytest.raises(PopgenError, match="no version 7"):
            operator(x, x, version=7)

    def test_one_input_is_the_identity_and_none_an_error(self, name, x):
        assert getattr(ops, name)(x)._value is x._value
        with pytest.raises(PopgenError, match="no operand"):
            getattr(ops, name)()


@pytest.mark.parametrize(
    ("name", "to_x", "to_row"),
    [
        ("sum", [[1, 1, 1], [1, 1, 1]], [2, 2, 2]),
        ("mean", [[0.5] * 3] * 2, [1, 1, 1]),
        ("max", [[0.5, 0, 1], [1, 1, 0]], [0.5, 1, 1]),
        ("min", [[0.5, 1, 0], [0, 0, 1]], [1.5, 1, 1]),
    ],
)
def test_each_input_has_its_own_gradient_and_ties_share(name, to_x, to_row):
    row = numpy.array([1, 0, 0], "float32")
    found = run(lambda a, b: ir.autodiff(total(getattr(ops, name)(a, b)), [a, b]), X, row)
    assert [one.tolist() for one in found] == [to_x, to_row]


@pytest.mark.parametrize("dtype", [ir.float16, ir.float32])
def test_random_normal_has_its_mean_and_scale(dtype):
    found = run(lambda: ops.random_normal((20000,), dtype, mean=3.0, scale=0.5))
    assert found.dtype == dtype.name
    assert_allclose([found.astype(float).mean(), found.astype(float).std()], [3, 0.5], atol=0.02)


def test_random_normal_refuses_a_seed_and_other_dtypes(x):
    for call in (lambda: ops.random_normal((2,), ir.float32, seed=1), lambda: ops.random_normal_like(x, seed=None)):
        with pytest.raises(PopgenError, match="the session's seed"):
            call()
    with pytest.raises(PopgenError, match="must be float16 or float32"):
        ops.random_normal((2,), ir.float64)


def test_one_seed_gives_one_sequence_in_which_runs_and_nodes_differ():
    program = ir.Ir()
    with program.main_graph:
        draw = program.create_graph(lambda: ops.random_normal((8,), ir.float32))
        for _ in range(2):
            ir.output(ops.random_normal((8,), ir.float32))
            ir.output(ops.call(draw)[0])

    def sequence(session):
        return [tuple(array) for _ in range(2) for array in session.run().values()]

    session = ir.Session(program, seed=7)
    first = sequence(session)
    assert len(set(first)) == 8
    assert sequence(ir.Session(program, seed=7)) == first
    assert not set(sequence(ir.Session(program, seed=8))) & set(first)
    session.seed = 7
    assert sequence(session) == first


def test_random_normal_like_follows_dynamic_sizes_and_passes_no_gradient():
    def build(x):
        noise = ops.random_normal_like(x)
        assert noise._value.node.op == "scaled_normal"
        return noise, ir.autodiff(total(noise), x)

    noise, gradient = run(build, X, dynamic=True)
    assert noise.shape == X.shape
    assert not gradient.any()


def test_every_ir_operator_is_available_and_checks_its_arguments(x):
    assert ops.softmax(x, axis=0).shape == (2, 3)
    with pytest.raises(PopgenError, match="softmax: `axis` must be int"):
        ops.softmax(x, axis="last")
    with pytest.raises(PopgenError, match="matmul: "):
        x @ x
