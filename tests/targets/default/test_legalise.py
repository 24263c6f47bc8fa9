"""What legalisation promises beyond single kernels."""

from math import inf, nan

import numpy
import onnx
import pytest
import torch
from torch import tensor

from popgen.errors import LoweringError
from popgen.ir.dtypes import DType
from popgen.ir.graph import Origin, Value, Weight
from tests.targets.default.running import OPSETS, assert_same, built, executed, legalise, repeat, run, written
from tests.targets.default.terms import Term, build

SIZES = torch.cat([torch.logspace(-300, 300, 61, dtype=torch.float64), torch.linspace(0, 8, 2001, dtype=torch.float64)])
EDGES = tensor([1 - 1e-15, 1 + 1e-15, 30, 700, 709.7, 1e9, inf, nan], dtype=torch.float64)
REALS = torch.cat([SIZES, EDGES, -SIZES, -EDGES])


def weight(like, dtype, array):
    value = Value(dtype, list(array.shape), name="w")
    like.ir.program.weights["w"] = Weight(value, array)
    return Term(like.ir, value)


@pytest.mark.parametrize(
    "op", ["expm1", "log1p", "sinh", "cosh", "asin", "acos", "atan", "asinh", "acosh", "atanh", "erf", "tan"]
)
def test_float64_functions_keep_their_relative_precision(op):
    # Next to a pole, the absolute error of ONNX Runtime's cosine shows.
    x = REALS[~(REALS.abs() > 1.5)] if op == "tan" else REALS
    assert_same(run(lambda x: getattr(x, op)(), x), getattr(torch, op)(x), 4e-15, absolute=0)


@pytest.mark.parametrize("op", ["expm1", "log1p"])
def test_float32_functions_keep_small_results(op):
    assert_same(run(lambda x: getattr(x, op)(), REALS.float()), getattr(torch, op)(REALS.float()), 2e-6, absolute=1e-37)


@pytest.mark.parametrize("op", ["abs", "sqrt", "log", "exp", "reciprocal"])
def test_complex_functions_hold_on_the_axes_and_far_out(op):
    parts = tensor([-1e200, -2, -0.0, 0, 1e-200, 3], dtype=torch.float64)
    z = torch.complex(*torch.meshgrid(parts, parts, indexing="ij")).flatten()
    z = z[(z != 0) & (z.imag.abs() < 1e9 if op == "exp" else True)]
    assert_same(run(lambda z: getattr(z, op)(), z), getattr(torch, op)(z), 1e-14, absolute=1e-300)


def test_complex_weights_constants_and_loops_become_pairs():
    array = (numpy.arange(6).reshape(2, 3) * (1 - 2j)).astype("complex64").T
    z = tensor([1 + 2j, -1j])

    def formula(z):
        return [weight(z, DType.complex64, array) @ z + 2j, *repeat(3, [z], lambda state: [state[0] * z])]

    assert_same(run(formula, z, dynamic=[2]), [tensor(array) @ z + 2j, z**4], 1e-6)


def test_bfloat16_weights_stay_bfloat16():
    w = torch.arange(6.0).reshape(3, 2).bfloat16()
    x = torch.ones(4, 3).bfloat16()
    model = written(built(lambda x: x @ weight(x, DType.bfloat16, w.view(torch.uint16).numpy()), [x]))
    stored = {one.name: one.data_type for one in onnx.load_from_string(model).graph.initializer}
    assert stored == {"w": onnx.TensorProto.BFLOAT16}
    assert_same(executed(model, [x]), x @ w)


@pytest.mark.parametrize("opset", [17, 18])
def test_bits_and_shifts_reach_the_sign(opset):
    a, b = tensor([-(2**63), -1, 2**63 - 1, -77]), tensor([-1, 63, 64, 3])

    def formula(a, b):
        return a.bitwise_and(b), a.bitwise_or(b), a.bitwise_xor(b), a.bit_shift(b, "LEFT"), a.bit_shift(b, "RIGHT")

    assert_same(run(formula, a, b, opset=opset), [a & b, a | b, a ^ b, a << b, a >> b])


@pytest.mark.parametrize("dtype", [DType.float16, DType.bfloat16, DType.float32, DType.float64])
def test_random_numbers_have_their_distribution_and_differ(dtype):
    def formula(x):
        return [build(x.ir, op, x.shape, dtype) for op in ("random_uniform", "random_normal", "random_normal")]

    uniform, normal, other = (y.double() for y in run(formula, torch.ones(50000), dynamic=[50000]))
    assert 0 <= uniform.min() < uniform.max() < 1
    moments = [uniform.mean(), normal.mean(), normal.std(), (normal * other).mean()]
    assert moments == pytest.approx([0.5, 0, 1, 0], abs=0.04)


def test_random_numbers_name_the_last_opset_that_runs_them():
    def formula(x):
        return x.random_normal_like()

    with pytest.raises(Exception, match="RandomNormalLike"):
        run(formula, torch.ones(2), opset=22, legal=False)
    with pytest.raises(LoweringError, match="opset_version=21"):
        run(formula, torch.ones(2), opset=22)


def test_a_refusal_names_the_line_the_operator_and_the_cause():
    def formula(x):
        x.ir.program.origins.append(Origin("aten::amax", "head", "model.py", 12, "forward"))
        x.ir.origin = 0
        return x.reduce_max([0])

    with pytest.raises(LoweringError, match=r"^model.py:12 in forward \(head\): aten::amax: .* `reduce_max` in uint64"):
        run(formula, torch.eye(2).to(torch.uint64))


@pytest.mark.parametrize("opset", [OPSETS[0] - 1, OPSETS[-1] + 1])
def test_an_opset_out_of_range_is_refused(opset):
    with pytest.raises(LoweringError, match="must be from 17 to 28"):
        legalise(built(lambda x: -x, [torch.ones(1)]), opset)


def test_an_ordinary_float32_network_gains_no_node():
    def formula(x, w, scale):
        x = x.conv(w, None, [1, 1], [1] * 4, [1, 1]).relu().max_pool([2, 2], [2, 2], [0] * 4, [1, 1])
        x = (x @ x).softmax().layer_normalization(scale).gelu().sigmoid() @ x
        return (x > 0).where(x, 0).pow(2).reduce_mean([-1])

    program = built(formula, [torch.ones(5, 2, 8, 8), torch.ones(2, 2, 3, 3), torch.ones(4)], dynamic=[5])
    before = list(program.graph.nodes)
    legalise(program, 20)
    assert program.graph.nodes == before
