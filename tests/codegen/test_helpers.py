"""What the helpers of the spec language compute and refuse."""

import numpy
import pytest

from popgen.errors import LoweringError
from popgen.ir.dtypes import DType
from tests.codegen.language import Lowered

X = numpy.arange(6, dtype="float32").reshape(2, 3)

# Each is lowered with the tensor `x`, the scalar `a`, the list of sizes `ns` and the string `s`.
EXPRESSIONS = {
    "alpha": "alpha(x, a)",
    "cint": "as_ir([cint(a)])",
    "clong": "as_ir([clong(a)])",
    "int": "as_ir([int(a)])",
    "cfloat": "constant(cfloat(a) / 2, x.dtype)",
    "cstr": "as_ir([len(list(cstr(s)))])",
    "join": "as_ir([len(list(s.join([f'{n}' for n in ns])))])",
    "clong_list": "as_ir(sorted(clong_list(ns)))",
    "constant_shape": "as_ir(clong_list(x.shape))",
    "as_ir": "as_ir([x.shape[0] * 2, 7])",
    "dimension": "as_ir([dimension(clong(a), x), dimension(clong(a), tensor_type(x))])",
    "dimension_list": "as_ir(dimension_list(x, clong_list(ns)) + dimension_list(x))",
    "tensor_shape": "as_ir(tensor_shape(x))",
    "scalar_type": "op.cast(x, scalar_type(a))",
    "tensor_type": "op.expand(constant(1, tensor_type(x)[0]), tensor_type(x)[1])",
    "output_shape": "as_ir(output_shape())",
    "output_type": "op.cast(x, output_type())",
    "reduction": "op.identity_loss(x, reduction(clong(a)))",
    "tensor_list": "op.concat(tensor_list([x, -x]), 0)",
    "tensor_long": "tensor_long(x / 2)",
    "empty_initializer": "op.concat(empty_initializer() + [x], 0)",
}
SCHEMA = "(Tensor x, Scalar a, SymInt[] ns, str s) -> Tensor"


@pytest.fixture(scope="module")
def rules(tmp_path_factory):
    lines = [
        f'expand("t::{name}", lambda x, a, ns, s: {text}, schema="{SCHEMA}")' for name, text in EXPRESSIONS.items()
    ]
    return Lowered(tmp_path_factory.mktemp("helpers"), "\n".join(lines))


def value(rules, name, a=1, ns=(), s="", **options):
    return rules.run(f"t::{name}.default", X, a, list(ns), s, **options)


def output(rules, name, a=1, **options):
    return rules.program(f"t::{name}.default", X, a, [], "", **options).graph.outputs[0]


def test_alpha_multiplies_unless_the_factor_is_one(rules):
    assert value(rules, "alpha", 2) == (2 * X).tolist()
    assert output(rules, "alpha", 1).node is output(rules, "alpha", 1.0).node is None


def test_cint_holds_32_bits(rules):
    assert value(rules, "cint", -(2**31)) == [-(2**31)]
    with pytest.raises(LoweringError, match="does not fit 32 bits"):
        value(rules, "cint", 2**31)


def test_clong_is_exact_and_refuses_a_fraction(rules):
    assert value(rules, "clong", 2**63 - 1) == [2**63 - 1]
    with pytest.raises(LoweringError, match="an integer is needed"):
        value(rules, "clong", 1.5)


def test_int_truncates_a_float_and_keeps_an_integer_exact(rules):
    assert [value(rules, "int", a) for a in (-1.5, 2**53 + 1)] == [[-1], [2**53 + 1]]


def test_cfloat_reads_any_real_number(rules):
    assert value(rules, "cfloat", 3) == 1.5
    with pytest.raises(LoweringError, match="a real number is needed"):
        value(rules, "cfloat", 1j)


def test_cstr_reads_a_string(rules):
    assert value(rules, "cstr", s="abc") == [3]


def test_join_puts_the_separator_between_strings(rules):
    assert [value(rules, "join", ns=ns, s=", ") for ns in ([], [10], [10, 2, 3])] == [[0], [2], [len("10, 2, 3")]]


def test_clong_list_needs_fixed_sizes(rules):
    assert value(rules, "clong_list", ns=[3, -1]) == [-1, 3]
    with pytest.raises(LoweringError, match="the size `n` is dynamic"):
        value(rules, "constant_shape", dynamic=True)


def test_as_ir_follows_a_dynamic_size(rules):
    assert value(rules, "as_ir", dynamic=True, at=[numpy.zeros((5, 3), "float32")]) == [10, 7]


def test_dimension_wraps_and_checks(rules):
    assert value(rules, "dimension", -1) == [1, 1]
    with pytest.raises(LoweringError, match="axis 2 is out of range"):
        value(rules, "dimension", 2)


def test_dimension_list_is_all_axes_where_none_are_given(rules):
    assert value(rules, "dimension_list", ns=[-1]) == [1, 0, 1]
    assert value(rules, "dimension_list") == [0, 1, 0, 1]


def test_tensor_shape_gives_the_sizes(rules):
    assert value(rules, "tensor_shape") == [2, 3]


def test_scalar_type_keeps_the_tag(rules):
    assert [output(rules, "scalar_type", a).dtype for a in (True, 1, 1.0)] == [DType.bool, DType.int64, DType.float64]


def test_tensor_type_is_dtype_and_sizes(rules):
    made = output(rules, "tensor_type")
    assert (made.dtype, made.shape) == (DType.float32, [2, 3])


def test_output_shape_takes_only_fixed_sizes_from_the_meta_kernel(rules):
    assert value(rules, "output_shape", meta=lambda: [(DType.int8, [4, 5])]) == [4, 5]
    with pytest.raises(LoweringError, match="needs fixed input sizes"):
        value(rules, "output_shape", meta=lambda: [(DType.int8, None)])


def test_output_type_asks_the_meta_kernel_where_nothing_is_declared(rules):
    assert output(rules, "output_type", meta=lambda: [(DType.int8, None)]).dtype is DType.int8


def test_declarations_give_the_output_without_a_meta_kernel(tmp_path):
    text = """
    @spec("sum.default", promote="sum", shape=lambda x: x.shape[:1])
    def rule(x):
        return op.expand(constant(7, output_type()), output_shape())
    """
    made = Lowered(tmp_path, text).program("aten::sum.default", X.astype("int8"), None, dynamic=True).graph.outputs[0]
    assert (made.dtype, str(made.shape)) == (DType.int64, "[n]")


def test_reduction_maps_pytorchs_numbers(rules):
    assert [value(rules, "reduction", mode) for mode in range(3)] == [X.tolist(), 2.5, 15]


def test_tensor_list_gives_tensors(rules):
    assert value(rules, "tensor_list") == [*X.tolist(), *(-X).tolist()]


def test_tensor_long_truncates_to_int64(rules):
    assert value(rules, "tensor_long") == [[0, 0, 1], [1, 2, 2]]
    assert output(rules, "tensor_long").dtype is DType.int64


def test_empty_initializer_is_an_empty_list(rules):
    assert value(rules, "empty_initializer") == X.tolist()
