"""Every operator of Core ATen has a spec, also those that the tracer does not need one for."""

import io

import onnxruntime
import pytest
import torch
import torch.nn.functional as F

from popgen import onnx_writer, passes
from popgen.ir.backend import Backend, load_table
from popgen.ir.dtypes import DType
from popgen.pytorch.schemas import core_overloads
from tests.specs.comparison import check

aten = torch.ops.aten
ALL = [True] * 3


def test_no_operator_of_core_aten_lacks_a_spec():
    assert len(core_overloads()) >= 193
    assert [name for name in core_overloads() if name not in load_table()] == []


@pytest.mark.parametrize("mask", [ALL, [False, True, False]])
@pytest.mark.parametrize(("transposed", "overhang"), [(False, [0, 0]), (True, [1, 0])])
def test_convolution_backward(mask, transposed, overhang):
    options = [2, 1], [1, 2], [1, 2], transposed, overhang, 2
    weight = torch.randn(4, 2, 3, 2)

    def inputs(batch):
        x = torch.randn(batch, 4, 8, 5)
        return [torch.randn_like(aten.convolution(x, weight, None, *options)), x, weight]

    def backward(grad, x, weight):
        found = aten.convolution_backward(grad, x, weight, [4], *options, mask)
        return [one for one, wanted in zip(found, mask, strict=True) if wanted]

    check(backward, *inputs(2), others=[inputs(3)], dynamic=[{0: "n"}, {0: "n"}, None])


@pytest.mark.parametrize("shape", [[4], [3, 4], [2, 3, 4]])
@pytest.mark.parametrize("has_weight", [False, True])
def test_layer_norm_backward(shape, has_weight):
    def backward(grad, x, weight):
        weight, mask = (weight, ALL) if has_weight else (None, [True, False, False])
        _, mean, rstd = aten.native_layer_norm(x, shape, weight, weight, 1e-5)
        return aten.native_layer_norm_backward(grad, x, shape, mean, rstd, weight, weight, mask)

    check(backward, torch.randn(2, 3, 4), torch.randn(2, 3, 4), torch.randn(shape))


@pytest.mark.parametrize("has_weight", [False, True])
def test_group_norm_backward(has_weight):
    def backward(grad, x, weight):
        weight, mask = (weight, ALL) if has_weight else (None, [True, False, False])
        _, mean, rstd = aten.native_group_norm(x, weight, None, 2, 6, 12, 3, 1e-5)
        return aten.native_group_norm_backward(grad, x, mean, rstd, weight, 2, 6, 12, 3, mask)

    check(backward, torch.randn(2, 6, 3, 4), torch.randn(2, 6, 3, 4), torch.randn(6))


@pytest.mark.parametrize(
    "options",
    [
        ([2, 2], [], [0, 0], False, True, None),
        ([3, 2], [2, 1], [1, 1], True, True, None),
        ([3, 3], [2, 3], [1, 0], True, False, None),
        ([2, 3], [1, 2], [0, 1], False, True, 5),
    ],
)
def test_avg_pool_backward(options):
    x = torch.randn(2, 6, 7)
    grad = torch.randn_like(aten.avg_pool2d(x, *options))
    grad[0, 0, 0] = torch.inf
    check(lambda grad, x: aten.avg_pool2d_backward(grad, x, *options), grad, x)


def test_adaptive_avg_pool_backward():
    grad, others = torch.randn(1, 2, 3, 4), torch.randn(1, 2, 2, 9)
    dynamic = [None, {2: "height", 3: "width"}]
    check(aten._adaptive_avg_pool2d_backward, grad, torch.randn(1, 2, 7, 3), others=[[grad, others]], dynamic=dynamic)


@pytest.mark.parametrize(("padding", "by_frequency"), [(-1, False), (1, True)])
def test_embedding_backward(padding, by_frequency):
    def backward(grad, indices):
        return aten.embedding_dense_backward(grad, indices, 5, padding, by_frequency)

    check(backward, torch.randn(2, 3, 4), torch.tensor([[0, 1, 3], [3, 3, 1]]))


def test_var_takes_unbiased():
    check(lambda x: (aten.var.dim(x, [1], False, True), aten.var.dim(x, None)), torch.randn(3, 4))


def test_the_tracer_still_resizes_an_out():
    check(lambda y, x: torch.atan2(y, x, out=torch.empty(0)), torch.randn(3), torch.randn(3))


def run_alone(build, x):
    """Lower calls as a program that links the library does, with no tracer. The first axis of `x` is dynamic."""
    backend, file = Backend(), io.BytesIO()
    value = backend.input("x", DType[str(x.dtype)[6:]], [backend.symbol("n", 9), *x.shape[1:]])
    program = backend.finish([build(lambda name, *given: backend.lower(f"aten::{name}", given)[0], value)])
    program.output_names = ["y"]
    passes.prepare(program)
    onnx_writer.save(program, file)
    return torch.from_numpy(onnxruntime.InferenceSession(file.getvalue()).run(None, {"x": x.numpy()})[0])


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("sym_size.int", [-3]),
        ("sym_numel.default", []),
        ("sym_stride.int", [0]),
        ("sym_storage_offset.default", []),
        ("sym_is_contiguous.default", []),
    ],
)
def test_a_question_about_sizes_has_the_answer_of_a_dense_tensor(name, given):
    x, (packet, overload) = torch.zeros(2, 3, 4, dtype=torch.int64), name.split(".")
    found = run_alone(lambda call, x: call("add.Scalar", x, call(name, x, *given), 1), x)
    assert found.equal(x + getattr(getattr(aten, packet), overload)(x, *given))


@pytest.mark.parametrize("x", [torch.tensor([2.5]), torch.tensor([3]), torch.tensor([True])])
def test_the_number_of_a_tensor_promotes_as_pythons(x):
    def build(call, x):
        number = call("_local_scalar_dense.default", call("select.int", x, 0, 0))
        return call("mul.Tensor", call("ones_like.default", x, DType.int32), number)

    torch.testing.assert_close(run_alone(build, x), torch.ones(1, dtype=torch.int32) * x.item())


@pytest.mark.parametrize("rows", [1, 3])
def test_resize_keeps_the_first_elements(rows):
    x = torch.randn(rows, 3)
    found = run_alone(lambda call, x: call("resize_.default", x, [2, 2]), x)
    assert found.equal(F.pad(x.flatten(), [0, 4 - x.numel()]).view(2, 2))


def test_atan2_writes_its_out():
    x = torch.randn(3)
    found = run_alone(lambda call, x: call("atan2.out", x, 2, call("_to_copy.default", x, DType.float64)), x)
    torch.testing.assert_close(found, torch.atan2(x, torch.tensor(2)).double(), rtol=1e-6, atol=1e-6)
