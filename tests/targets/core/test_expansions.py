"""Every IR operator reaches the core, and computes there what PyTorch does. The NumPy target runs the core alone."""

import itertools
import math
import runpy

import pytest
import torch

from popgen.ir.dtypes import DType
from popgen.passes.rewriting import built_in
from tests.targets.core.operators import NUMPY, SAMPLES, check, check_sizes_and_special_values, dtypes_of, results
from tests.targets.default.running import assert_same, run
from tests.targets.default.samples import ENTRIES
from tests.targets.default.terms import build

each_sample = pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.op)


def grid(x, dtype):
    return x.ir.constant([0.013], DType.float32, []), x.ir.constant([5], dtype, [])


def levels(x):
    return (x * 30).cast(DType.int8)


# The operators that have no sample, since PyTorch has nothing like them. ONNX Runtime is their reference.
UNSAMPLED = {
    "range": lambda x: build(x.ir, "range", 9, -x.shape[0], -2),
    "init": lambda x: build(x.ir, "init", x.shape, DType.int16),
    "checked_tile": lambda x: x.checked_tile(x.ir.constant([2, 1], DType.int64, [2])),
    **{
        name: lambda x, name=name: build(x.ir, name, [x, x * x, x.reduce_sum([0])])
        for name in ("variadic_sum", "variadic_mean", "variadic_max", "variadic_min")
    },
    "bitcast": lambda x: x.bitcast(DType.int32),
    "quantize_linear": lambda x: x.quantize_linear(*grid(x, DType.uint8)),
    "quantize_within": lambda x: x.quantize_within(*grid(x, DType.int8), -7, 100),
    "dequantize_linear": lambda x: levels(x).dequantize_linear(x.slice([0], [2], [1]), None, 1, 3),
    "matmul_integer": lambda x: levels(x).matmul_integer(levels(x.transpose([1, 0])), grid(x, DType.int8)[1]),
    "conv_integer": lambda x: (image := levels(x).reshape([-1, 2, 2])).conv_integer(
        image, grid(x, DType.int8)[1], None, [1], [1, 1], [1]
    ),
    "unique": lambda x: build(x.ir, "unique", x.floor(), 1, False),
}
RANDOM = {
    "random_uniform": (lambda x: build(x.ir, "random_uniform", x.shape, DType.float16), 0.5, 12**-0.5),
    "random_normal": (lambda x: build(x.ir, "random_normal", x.shape, x.dtype), 0, 1),
    "random_uniform_like": (lambda x: x.random_uniform_like(), 0.5, 12**-0.5),
    "random_normal_like": (lambda x: x.random_normal_like(), 0, 1),
    "scaled_normal": (lambda x: build(x.ir, "scaled_normal", x.shape, x.dtype, 2.0, 0.5), 2, 0.5),
    "scaled_normal_like": (lambda x: x.scaled_normal_like(x.dtype, -1.0, 2.0), -1, 2),
}


def test_the_core_is_small_and_the_numpy_target_has_no_more():
    core = {name for name in ENTRIES if any(built_in("core").is_legal(name, dtype, 20) for dtype in DType)}
    kernels = runpy.run_path(str(NUMPY / "kernels.py"))["KERNELS"]
    assert kernels.keys() == core - {"identity"} | {"size_tensor", "check"}
    assert len(kernels.keys() | core | {"if", "loop"}) <= 50


def test_every_operator_is_tried():
    tried = {sample.op for sample in SAMPLES} | UNSAMPLED.keys() | RANDOM.keys() | {"non_max_suppression"}
    assert ENTRIES.keys() - tried == set()


@each_sample
def test_an_operator_is_exact_on_special_values_and_at_dynamic_and_empty_sizes(sample):
    check_sizes_and_special_values(NUMPY, sample)
    for dtype in set(dtypes_of(sample)) & {DType.int8, DType.float64}:
        check(NUMPY, sample, dtype)


@pytest.mark.sweep
@each_sample
def test_an_operator_agrees_in_every_dtype(sample):
    for dtype in dtypes_of(sample):
        check(NUMPY, sample, dtype)


@pytest.mark.parametrize("name", UNSAMPLED)
def test_an_operator_that_pytorch_lacks_agrees_with_onnx_runtime(name):
    x = torch.randn(5, 3, generator=torch.Generator().manual_seed(0))[:, [1, 0, 1, 2]]
    assert_same(results(NUMPY, UNSAMPLED[name], [x], [5]), run(UNSAMPLED[name], x, opset=26), 1e-6)


@pytest.mark.parametrize("name", RANDOM)
def test_random_numbers_have_their_distribution(name):
    formula, mean, deviation = RANDOM[name]
    (draws,) = results(NUMPY, formula, [torch.zeros(40000)], [40000])
    assert (draws.double().mean(), draws.double().std()) == pytest.approx((mean, deviation), abs=0.04 * deviation)
    assert "uniform" not in name or 0 <= draws.min() <= draws.max() < 1


@pytest.mark.parametrize("centred", [False, True])
def test_the_same_boxes_are_suppressed(centred):
    def formula(boxes, scores):
        limits = [(4, DType.int64), (0.2, DType.float32), (0.3, DType.float32)]
        return boxes.non_max_suppression(scores, *(boxes.ir.constant([n], dtype, [1]) for n, dtype in limits), centred)

    generator = torch.Generator().manual_seed(0)
    tensors = [torch.rand(2, 11, 4, generator=generator), torch.rand(2, 3, 11, generator=generator)]
    assert_same(results(NUMPY, formula, tensors, [11]), run(formula, *tensors))


def test_resizing_follows_each_convention_of_onnx():
    places = ["half_pixel", "pytorch_half_pixel", "half_pixel_symmetric", "asymmetric", "align_corners"]
    modes = [("nearest", one) for one in ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")]

    def formula(x):
        cases = itertools.product(places, [*modes, ("linear", "floor"), ("cubic", "floor")])
        return [
            x.resize(None, [1, 1, 0.75, 2.0], None, mode, place, how, -0.5, mode == "cubic")
            for place, (mode, how) in cases
        ]

    x = torch.randn(1, 2, 9, 4, generator=torch.Generator().manual_seed(0))
    assert_same(results(NUMPY, formula, [x], [9]), run(formula, x), 1e-5)


def test_roundings_and_the_error_function_are_exact_at_their_edges():
    x = torch.tensor([0.49999997, 0.5, 1.5, 2.5, 8388607.5, 8388609.0, 1e-40, 0.0, 3.9, 4.0, 1e30, math.inf, math.nan])
    x = torch.cat([x, -x, torch.linspace(-5, 5, 4001)])
    *whole, erf = results(NUMPY, lambda x: [x.round(), x.ceil(), -x, x.erf()], [x])
    for found, wanted in zip(whole, [x.round(), x.ceil(), -x], strict=True):
        assert torch.equal(found[~x.isnan()].view(torch.int32), wanted[~x.isnan()].view(torch.int32))
    assert_same([erf], x.erf(), 6e-7, absolute=1e-38)
