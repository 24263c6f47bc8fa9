"""A run that breaks an assumption fails, and says which."""

import numpy
import onnx
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

from popgen.generated import op
from popgen.ir import sizes
from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from tests.ir.programs import Written, floats


def checked(**options) -> Written:
    ir = Builder()
    n = ir.program.sizes.symbol("n")
    x, y = ir.input("x", DType.float32, [n, 2]), ir.input("y", DType.float32, [])
    folded = op.reshape(ir, x, [n // 4, 8])
    ir.check(sizes.equal(n % 4, 0), "n % 4 == 0")
    ir.check(sizes.less(n, 10), "n < 10")
    ir.check(1 - sizes.equal(n, 0), "n != 0")
    return Written(ir, [folded, op.neg(ir, y), ir.constant([1], DType.bool, [1])], **options)


@pytest.mark.parametrize("output", ["output_0", "output_1", "output_2"])
@pytest.mark.parametrize(("n", "message"), [(5, "n % 4 == 0"), (12, "n < 10"), (0, "n != 0")])
def test_the_message_shows_whichever_output_is_fetched(output, n, message):
    with pytest.raises(InvalidArgument, match=message):
        checked().session.run([output], {"x": floats(n, 2), "y": floats()})


def test_a_run_within_the_assumptions_is_unchanged():
    folded, negated, flag = checked().run(x=floats(8, 2), y=numpy.float32(2))
    numpy.testing.assert_array_equal(folded, floats(8, 2).reshape(2, 8))
    assert (negated.tolist(), flag.tolist()) == (-2, [True])


@pytest.mark.parametrize("output", ["output_0", "output_1", "output_2"])
def test_a_tool_that_keeps_one_output_keeps_the_checks(output):
    model = onnx.utils.Extractor(checked().model).extract_model(["x", "y"], [output])
    assert sum(node.name.startswith("Check") for node in model.graph.node) == 3


def test_a_check_survives_the_runtimes_merging_of_reshapes():
    ir = Builder()
    n = ir.input("x", DType.float32, [ir.program.sizes.symbol("n")]).shape[0]
    ir.check(sizes.less(n, 3), "n < 3")
    file = Written(ir, [op.reshape(ir, ir.input("y", DType.float32, [6]), [2, 3])])
    with pytest.raises(InvalidArgument, match="n < 3"):
        file.run(x=floats(3), y=floats(6))


def test_a_check_fails_before_a_node_that_reads_only_the_size():
    ir = Builder()
    n = ir.input("x", DType.float32, [ir.program.sizes.symbol("n")]).shape[0]
    ir.check(sizes.less_equal(n, 4), "n <= 4")
    file = Written(ir, [op.top_k(ir, ir.input("y", DType.float32, [4]), n)[0]])
    with pytest.raises(InvalidArgument, match="n <= 4"):
        file.run(x=floats(5), y=floats(4))


@pytest.mark.parametrize("target", [lambda m, n: [12], lambda m, n: [n, 4], lambda m, n: [2, 1, m * n // 2]])
@pytest.mark.parametrize("negated", [False, True])
def test_a_check_survives_when_the_runtime_infers_a_shape(target, negated):
    ir = Builder()
    m, n = map(ir.program.sizes.symbol, "mn")
    x = ir.input("x", DType.float32, [m, n])
    ir.check(sizes.less(3, m) * sizes.less(0, n), "m > 3")
    y = op.reshape(ir, x, target(m, n))
    file = Written(ir, [op.neg(ir, y) if negated else y])
    assert list(file.run(x=floats(4, 3))[0].shape) == target(4, 3)
    with pytest.raises(InvalidArgument, match="m > 3"):
        file.run(x=floats(3, 4))


@pytest.mark.parametrize("dtype", [DType.bfloat16, DType.float16, DType.bool, DType.int16, DType.uint64], ids=str)
def test_a_tensor_of_any_dtype_can_wait_for_a_check(dtype):
    ir = Builder()
    ir.check(sizes.less(ir.input("x", DType.float32, [ir.program.sizes.symbol("n")]).shape[0], 3), "n < 3")
    with pytest.raises(InvalidArgument, match="n < 3"):
        Written(ir, [ir.constant([1], dtype, [])]).run(x=floats(3))


def test_checks_can_be_left_out():
    assert checked(check_assumptions=False).run(x=floats(12, 2), y=floats())[0].shape == (3, 8)


def test_a_check_of_a_tensors_element_fails_before_its_use():
    ir = Builder()
    x, k = ir.input("x", DType.float32, [4]), ir.item(ir.input("k", DType.int64, []), low=0)
    ir.check(sizes.less_equal(k, 4), "k <= 4")
    file = Written(ir, [op.top_k(ir, x, k)[0]])
    assert file.run(x=floats(4), k=2)[0].shape == (2,)
    with pytest.raises(InvalidArgument, match="k <= 4"):
        file.run(x=floats(4), k=5)


@pytest.mark.parametrize("fixed", [False, True])
def test_a_check_in_a_branch_fails_only_if_the_branch_runs(fixed):
    ir = Builder()
    x = ir.input("x", DType.float32, [ir.program.sizes.symbol("n")])
    flag = ir.input("flag", DType.bool, [])
    ir.open_graph()
    ir.check(0 if fixed else sizes.less(x.shape[0], 3), "too long")
    then = ir.close_graph([op.neg(ir, x)])
    ir.open_graph()
    file = Written(ir, ir.join_branches(flag, then, ir.close_graph([x])))
    numpy.testing.assert_array_equal(file.run(x=floats(5), flag=False)[0], floats(5))
    with pytest.raises(Exception, match="too long"):
        file.run(x=floats(5), flag=True)


def test_the_check_fails_before_a_squeeze_of_another_input_of_that_size():
    ir = Builder()
    n = ir.program.sizes.symbol("n")
    x, y = ir.input("x", DType.float32, [n]), ir.input("y", DType.float32, [2, n])
    ir.check(sizes.equal(n, 1), "n == 1")
    file = Written(ir, [op.squeeze(ir, y, [1]), x])
    assert file.run(x=floats(1), y=floats(2, 1))[0].shape == (2,)
    with pytest.raises(InvalidArgument, match="n == 1"):
        file.session.run(["output_0"], {"x": floats(3), "y": floats(2, 3)})
