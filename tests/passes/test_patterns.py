"""Each pattern saves nodes, keeps the numbers, and can be turned off."""

import numpy
import pytest

from popgen.errors import PopgenError
from popgen.generated import op
from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from popgen.passes import PATTERNS
from tests.ir.programs import Written, floats, weight


def raw(ir, name, inputs, shape, dtype=DType.float32, **attributes):
    """A node that no shortcut of the builder removes."""
    return ir.emit(name, inputs, attributes, [dtype], lambda: [shape], share=False)[0]


def casts(ir, x, *dtypes):
    for dtype in dtypes:
        x = raw(ir, "cast", [x], x.shape, dtype, to=dtype)
    return x


def transposed(ir, x, perm):
    return raw(ir, "transpose", [x], [x.shape[axis] for axis in perm], perm=perm)


def normalised(ir, x, pinned=False, build=op.conv):
    kernel, bias = weight(ir, "w", floats(4, 4, 3), pinned), weight(ir, "b", floats(4))
    statistics = [weight(ir, f"s{index}", abs(row)) for index, row in enumerate(floats(4, 4))]
    return op.batch_normalization(ir, build(ir, x, kernel, bias, [1], [0, 0], [1]), *statistics)


def table(ir, x):
    steps = op.range(ir, 0, 6)
    grid = op.sub(ir, op.unsqueeze(ir, steps, [1]), steps)
    return op.add(ir, x, op.cast(ir, op.slice(ir, op.transpose(ir, grid, [1, 0]), [1], [5], [0]), DType.float32))


def rms_normalised(ir, x, axis=-1):
    mean = op.reduce_mean(ir, op.mul(ir, x, x), [axis])
    inverse = op.reciprocal(ir, op.sqrt(ir, op.add(ir, mean, 1e-2)))
    return op.mul(ir, weight(ir, "w", floats(6)), op.mul(ir, x, inverse))


def gelu(ir, x, cubic=0.044715):
    argument = op.mul(ir, (2 / numpy.pi) ** 0.5, op.add(ir, x, op.mul(ir, cubic, op.pow(ir, x, 3))))
    return op.mul(ir, op.mul(ir, 0.5, x), op.add(ir, 1, op.tanh(ir, argument)))


def exact_gelu(ir, x, divisor=2**0.5):
    return op.mul(ir, op.mul(ir, x, 0.5), op.add(ir, op.erf(ir, op.div(ir, x, divisor)), 1))


CASES = {
    "inverse_roots": (lambda ir, x: op.mul(ir, x, op.reciprocal(ir, op.sqrt(ir, x))), ["Sqrt", "Div"]),
    "rms_norm": (rms_normalised, ["RMSNormalization"]),
    "gelu": (gelu, ["Gelu"]),
    "constants": (table, ["Add"]),
    "no_ops": (lambda ir, x: op.exp(ir, raw(ir, "mul", [x, ir.tensor(1, x.dtype)], x.shape)), ["Exp"]),
    "casts": (lambda ir, x: casts(ir, x, DType.float64, DType.int32), ["Cast"]),
    "reshapes": (lambda ir, x: op.unsqueeze(ir, op.reshape(ir, x, [x.shape[0], 24]), [1]), ["Reshape"]),
    "transposes": (lambda ir, x: transposed(ir, transposed(ir, x, [1, 0, 2]), [0, 2, 1]), ["Transpose"]),
    "slices": (lambda ir, x: op.slice(ir, op.slice(ir, x, [1], [3], [1]), [5], [0], [-1], [-2]), ["Slice"]),
    "sharing": (lambda ir, x: op.add(ir, *(raw(ir, "exp", [x], x.shape) for _ in range(2))), ["Exp", "Add"]),
    "fold_batch_norms": (normalised, ["Conv"]),
    "fold_transposes": (
        lambda ir, x: op.matmul(ir, x, transposed(ir, weight(ir, "w", floats(5, 6)), [1, 0])),
        ["MatMul"],
    ),
    "constant_shapes": (lambda ir, x: op.reshape(ir, x, [x.shape[0], 8, 3]), ["Reshape"]),
}


def written(build, opset=23, **options) -> Written:
    ir = Builder()
    return Written(
        ir, [build(ir, ir.input("x", DType.float32, [ir.program.sizes.symbol("n"), 4, 6]))], opset, **options
    )


def assert_same_numbers(build):
    on, off = written(build), written(build, skip=PATTERNS)
    numpy.testing.assert_allclose(on.run(x=floats(3, 4, 6))[0], off.run(x=floats(3, 4, 6))[0], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", PATTERNS)
def test_a_pattern_saves_nodes_and_keeps_the_numbers(name):
    build, operators = CASES[name]
    assert written(build).operators == operators
    assert len(written(build, skip=[name]).operators) > len(operators)
    assert_same_numbers(build)


MOVES = {
    "range": lambda ir, c: op.range(ir, 7, -3, -4),
    "expand": lambda ir, c: op.expand(ir, op.slice(ir, c, [1], [2], [1]), [2, 1, 5, 1]),
    "tile": lambda ir, c: op.tile(ir, c, [2, 1, 3]),
    "transpose": lambda ir, c: op.transpose(ir, c, [2, 0, 1]),
    "slice": lambda ir, c: op.slice(ir, c, [-1, 1], [-9, 9], [-1, 1], [-2, 1]),
    "gather": lambda ir, c: op.gather(ir, c, ir.constant([2, -3, 1, -1], DType.int64, [2, 2]), -2),
    "concat": lambda ir, c: op.concat(ir, [c, op.slice(ir, c, [2], [3], [1]), c], -2),
    "upper": lambda ir, c: op.trilu(ir, c, 1, True),
    "lower": lambda ir, c: op.trilu(ir, c, -1, False),
    "broadcast": lambda ir, c: op.sub(ir, op.slice(ir, c, [0], [1], [2]), ir.constant([1, 2, 3, 4], c.dtype, [4])),
}


@pytest.mark.parametrize("name", MOVES)
def test_a_folded_constant_has_the_elements_that_a_runtime_computes(name):
    def build(ir, x):
        return MOVES[name](ir, ir.constant(range(1, 25), DType.int64, [2, 3, 4]))

    folded, computed = written(build), written(build, skip=["constants"])
    assert set(folded.operators) <= {"Identity"} < {"Identity", *computed.operators}
    numpy.testing.assert_array_equal(*(file.run(x=floats(1, 4, 6))[0] for file in (folded, computed)), strict=True)


def test_the_exact_gelu_is_found():
    assert written(exact_gelu).operators == ["Gelu"]
    assert_same_numbers(exact_gelu)


@pytest.mark.parametrize(("build", "changed"), [(gelu, 0.05), (exact_gelu, 1.5), (rms_normalised, 1)])
def test_a_similar_formula_is_not_fused(build, changed):
    assert not {"Gelu", "RMSNormalization"} & set(written(lambda ir, x: build(ir, x, changed)).operators)


def test_an_unknown_pattern_is_refused():
    with pytest.raises(PopgenError, match="no optional pattern `cats`"):
        written(table, skip=["cats"])


@pytest.mark.parametrize("narrow", [DType.float16, DType.int32, DType.bool])
def test_a_cast_that_loses_information_stays(narrow):
    assert written(lambda ir, x: casts(ir, x, narrow, DType.float32)).operators == ["Cast", "Cast"]


def test_adding_zero_stays_since_it_clears_the_sign_of_zero():
    assert written(lambda ir, x: raw(ir, "add", [x, ir.tensor(0, x.dtype)], x.shape)).operators == ["Add"]


def test_random_nodes_are_never_shared():
    file = written(lambda ir, x: op.sub(ir, op.random_normal_like(ir, x), op.random_normal_like(ir, x)), 20)
    assert file.run(x=floats(3, 4, 6))[0].any()


def test_a_batch_norm_folds_into_a_transposed_convolution():
    def build(ir, x):
        return normalised(ir, x, build=op.conv_transpose)

    assert written(build).operators == ["ConvTranspose"]
    assert_same_numbers(build)


def test_a_pinned_weight_keeps_its_name_and_values():
    file = written(lambda ir, x: normalised(ir, x, pinned=True))
    numpy.testing.assert_array_equal(file.weights["w"], floats(4, 4, 3))


def test_a_weight_with_another_use_is_stored_once():
    def build(ir, x):
        w = weight(ir, "w", floats(5, 6))
        return op.matmul(ir, op.matmul(ir, x, transposed(ir, w, [1, 0])), w)

    assert list(written(build).weights) == ["w"]
