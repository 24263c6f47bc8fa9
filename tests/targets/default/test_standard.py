"""The `onnx` target writes valid ONNX, with no remedy for any one runtime."""

import onnx
import pytest
import torch

from popgen.errors import LoweringError
from popgen.ir.dtypes import DType
from tests.targets.default.running import OPSETS, assert_same, built, executed, run, written
from tests.targets.default.samples import SAMPLES
from tests.targets.default.terms import build


def standard(sample, dtype, opset):
    return written(built(sample.formula, sample.tensors(dtype)), opset, target="onnx")


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.op)
def test_every_dtype_gives_a_valid_file(sample):
    for dtype in sample.dtypes():
        for opset in (OPSETS[0], OPSETS[-1]):
            try:
                onnx.checker.check_model(standard(sample, dtype, opset), full_check=True)
            except LoweringError:
                # What the default target can write is standard too.
                with pytest.raises(LoweringError):
                    written(built(sample.formula, sample.tensors(dtype)), opset)


@pytest.mark.sweep
@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.op)
def test_a_file_that_onnx_runtime_loads_agrees_with_pytorch(sample):
    dtype = next(one for one in (DType.float32, DType.int32, DType.bool, DType.complex64) if one in sample.dtypes())
    tensors = sample.tensors(dtype)
    for opset in (17, 19, 21):
        if sample.op != "deform_conv" or opset > 18:
            assert_same(executed(standard(sample, dtype, opset), tensors), sample.expected(dtype, tensors), 1e-4)


def test_no_remedy_adds_a_node():
    def formula(x, count):
        pooled = x.max_pool([2], [1], [0, 0], [1])
        return [pooled.arg_max(1), x.reduce_max([1]).sigmoid(), x.unsqueeze([-1]).dft(axis=1), count.reduce_sum([0])]

    program = built(formula, [torch.ones(2, 3, 6), torch.ones(3, dtype=torch.int64)])
    before = [node.op for node in program.graph.nodes]
    written(program, target="onnx")
    assert [node.op for node in program.graph.nodes] == before


@pytest.mark.parametrize("dtype", [DType.float16, DType.bfloat16, DType.float32])
def test_random_numbers_have_their_distribution(dtype):
    def formula(x):
        return [build(x.ir, op, x.shape, dtype) for op in ("random_uniform", "random_normal")]

    uniform, normal = (y.double() for y in run(formula, torch.ones(50000), dynamic=[50000], target="onnx"))
    assert 0 <= uniform.min() < uniform.max() < 1
    assert [uniform.mean(), normal.mean(), normal.std()] == pytest.approx([0.5, 0, 1], abs=0.04)
