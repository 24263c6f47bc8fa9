"""The code that each kind of rule generates."""

import numpy
import pytest

from popgen.errors import LoweringError
from popgen.ir.dtypes import DType
from tests.codegen.language import Lowered

X = numpy.array([1.0, -2.0, 4.0], "float32")


def ops(program):
    return [node.op for node in program.graph.nodes]


def test_a_tiny_spec_has_exactly_this_output(tmp_path):
    code = Lowered(tmp_path, 'expand("rsub.Tensor", lambda x, y, a: y - alpha(x, a), promote="none")').code
    assert code.split("\n\n\n")[1].splitlines() == [
        "# aten::rsub.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor",
        '# expand("rsub.Tensor", lambda x, y, a: y - alpha(x, a), promote="none")',
        "def rsub_tensor(ir: Builder, x: Value, y: Value, a: Scalar) -> Value:",
        "    alpha1 = prelude.alpha(ir, x, a)",
        "    return op.sub(ir, y, alpha1)",
    ]


def test_convert_reorders_and_covers_each_overload(tmp_path):
    rules = Lowered(tmp_path, 'convert("masked_fill", 3, "where", [1, 2, 0])')
    for overload in ("Scalar", "Tensor"):
        assert rules.run(f"aten::masked_fill.{overload}", X, X < 0, 9) == [1, 9, 4]


def test_promotion_of_a_pointwise_operator_is_inferred(tmp_path):
    program = Lowered(tmp_path, 'convert("tanh", 1)').program("aten::tanh.default", X.astype("int64"))
    assert program.graph.outputs[0].dtype is DType.float32


def test_widen_computes_halves_in_float32(tmp_path):
    rules = Lowered(tmp_path, 'expand("relu", lambda x: x * 60000 / 60000, widen=True)')
    assert ops(rules.program("aten::relu.default", X.astype("float16"))) == ["cast", "mul", "div", "cast"]


def test_an_argument_that_is_left_out_must_have_its_default(tmp_path):
    rules = Lowered(tmp_path, 'convert("add.Tensor", 2)')
    assert rules.run("aten::add.Tensor", X, X, 1) == [2, -4, 8]
    with pytest.raises(LoweringError, match="`alpha` must have its default value, 1"):
        rules.run("aten::add.Tensor", X, X, 2)


def test_forward_reaches_own_and_built_in_rules(tmp_path):
    rules = Lowered(tmp_path, 'forward("relu", "sign")\nforward("sign", "neg")')
    assert rules.run("aten::relu.default", X) == [-1, 2, -4]


def test_simplify_replaces_an_expression(tmp_path):
    rules = Lowered(
        tmp_path, 'simplify("reciprocal", lambda x: 1.0 / x)\nexpand("relu", lambda x: 2 / (1 / op.exp(x)))'
    )
    assert ops(rules.program("aten::relu.default", X)) == ["exp", "reciprocal", "div"]


def test_a_handler_is_found_by_its_name(tmp_path):
    text = """
    def mse_loss_handler(x, target, mode):
        error = x - target
        return op.identity_loss(error * error, reduction(mode))
    """
    assert Lowered(tmp_path, text).run("aten::mse_loss.default", X, X * 0, 2) == 21


def test_rules_registered_in_a_loop_keep_their_own_constants(tmp_path):
    rules = Lowered(tmp_path, 'for name, k in [("relu", 2), ("neg", 3)]:\n    expand(name, lambda x: x * k)')
    assert [rules.run(f"aten::{name}.default", X)[0] for name in ("relu", "neg")] == [2, 3]


def test_a_helper_is_emitted_once(tmp_path):
    text = (
        'def twice(x):\n    return x + x\nexpand("relu", lambda x: twice(x))\nexpand("neg", lambda x: twice(twice(x)))'
    )
    rules = Lowered(tmp_path, text)
    assert rules.code.count("def twice") == 1
    assert rules.run("aten::neg.default", X) == [4, -8, 16]


def test_write_states_a_write(tmp_path):
    rules = Lowered(tmp_path, '@spec("relu")\ndef rule(x):\n    write(x, x + 1)\n    return -x')
    assert rules.run("aten::relu.default", X) == [[-1, 2, -4], [2, -1, 5]]


def test_an_inverse_takes_the_view_after_the_base(tmp_path):
    rules = Lowered(tmp_path, '@inverse("unsqueeze")\ndef back(base, view, dim):\n    return op.squeeze(view, [dim])')
    assert rules.run("inverse:aten::unsqueeze.default", X, 2 * X[None], 0) == [2, -4, 8]


def test_loop_runs_in_the_graph(tmp_path):
    text = """
    @spec("relu")
    def rule(x):
        total = constant(0, x.dtype)
        for i in loop(x.shape[0]):
            total = total + op.gather(x, i)
            sums = stacked(total)
        return sums
    """
    longer = numpy.ones(5, "float32")
    assert Lowered(tmp_path, text).run("aten::relu.default", X, dynamic=True, at=[longer]) == [1, 2, 3, 4, 5]


def test_loop_stops_when_its_flag_is_false(tmp_path):
    text = """
    @spec("relu")
    def rule(x):
        going = constant(True, DType.bool)
        for _ in loop(100, going):
            x = x * 2
            going = op.reduce_max(x, [0], keepdims=False) < 20
        return x
    """
    assert Lowered(tmp_path, text).run("aten::relu.default", X) == [8, -16, 32]


def test_the_second_branch_of_when_does_not_see_the_first(tmp_path):
    text = """
    @spec("relu")
    def rule(x):
        if when(op.reduce_sum(x, [0], keepdims=False) > 0):
            x = x * 10
        else:
            x = x + 1
        return x
    """
    rules = Lowered(tmp_path, text)
    assert [rules.run("aten::relu.default", X, at=[x]) for x in (X, -X)] == [[10, -20, 40], [0, 3, -3]]


def test_lists_are_values(tmp_path):
    text = """
    @spec("relu")
    def rule(x):
        a = [1]
        b = a
        b.append(2)
        b[0] = 5
        return as_ir(a + b)
    """
    assert Lowered(tmp_path, text).run("aten::relu.default", X) == [1, 5, 2]


def test_an_arm_that_is_not_taken_builds_nothing(tmp_path):
    rules = Lowered(
        tmp_path, 'expand("relu", lambda x: op.exp(op.sin(x)) if x.rank > 1 and x.shape[5:] else op.cos(x))'
    )
    assert ops(rules.program("aten::relu.default", X)) == ["cos"]


def test_a_wrong_builder_call_names_the_operator_and_the_operand(tmp_path):
    rules = Lowered(tmp_path, 'expand("relu", lambda x: x + op.cast(x, DType.int64))')
    with pytest.raises(LoweringError, match="add: `b` is int64, but `a` is float32"):
        rules.program("aten::relu.default", X)
