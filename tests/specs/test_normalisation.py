"""Normalisation layers, above all the statistics that they keep in training."""

import copy
import io

import onnxruntime
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import popgen
from tests.specs.comparison import check

aten = torch.ops.aten


@pytest.mark.parametrize(
    "layer",
    [nn.BatchNorm1d(3, momentum=0.3), nn.InstanceNorm1d(3, affine=True, track_running_stats=True)],
    ids=["batch", "instance"],
)
def test_training_gives_the_new_statistics_and_leaves_the_model_alone(layer):
    layer(torch.randn(4, 3, 5) + 2)
    reference, file = copy.deepcopy(layer), io.BytesIO()
    popgen.export(layer, (torch.zeros(2, 3, 4),), file, input_names=["x"], dynamic_shapes=({0: "batch", 2: "time"},))
    torch.testing.assert_close(layer.state_dict(), reference.state_dict())

    x = torch.randn(5, 3, 7) * 2 + 1
    session = onnxruntime.InferenceSession(file.getvalue())
    y, *written = map(torch.from_numpy, session.run(None, {"x": x.numpy()}))
    torch.testing.assert_close(y, reference(x))
    got = {output.name: value for output, value in zip(session.get_outputs()[1:], written, strict=True)}
    changed = {name: now for name, now in reference.named_buffers() if not now.equal(layer.get_buffer(name))}
    torch.testing.assert_close(got, {f"{name}.updated": now for name, now in changed.items()})


BATCH_NORMS = {
    "functional": lambda x, w, b, mean, variance: F.batch_norm(x, mean, variance, w, b, True, 0.2),
    "native": lambda *tensors: torch.native_batch_norm(*tensors, True, 0.2, 1e-3),
    "legit": lambda *tensors: aten._native_batch_norm_legit(*tensors, True, 0.2, 1e-3),
    "legit_functional": lambda *tensors: aten._native_batch_norm_legit_functional(*tensors, True, 0.2, 1e-3),
    "no_stats": lambda *tensors: aten._native_batch_norm_legit(*tensors[:3], True, 0.2, 1e-3),
    "no_training": lambda *tensors: aten._native_batch_norm_legit_no_training(*tensors, 0.2, 1e-3),
    "with_update": lambda *tensors: aten._batch_norm_with_update(*tensors, 0.2, 1e-3),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("name", BATCH_NORMS)
def test_later_code_sees_the_written_statistics(name, dtype):
    def normalise(x, weight, bias, mean, variance):
        return BATCH_NORMS[name](x, weight, bias, mean, variance), mean * 1, variance * 1

    check(normalise, torch.randn(4, 3, 5, dtype=dtype), *torch.rand(4, 3))


def test_an_empty_batch_leaves_the_statistics_alone():
    def normalise(x, mean, variance):
        return F.batch_norm(x, mean, variance, training=True), mean * 1, variance * 1

    statistics = torch.rand(2, 3)
    others = [[torch.zeros(0, 3), *statistics]]
    check(normalise, torch.randn(4, 3), *statistics, others=others, dynamic=[{0: "n"}, None, None])


def test_a_large_mean_costs_no_accuracy():
    def normalise(x):
        return F.layer_norm(x, [50]), F.group_norm(x, 2), F.instance_norm(x), F.batch_norm(x, None, None, training=True)

    check(normalise, torch.randn(2, 4, 50) + 1000, tolerance=2e-3)


def test_rms_norm_of_float16_takes_the_epsilon_of_float32():
    check(lambda x: F.rms_norm(x, [4]), torch.tensor([[1e-3] * 4, [300.0] * 4], dtype=torch.float16))


def test_native_group_norm_gives_its_statistics():
    check(lambda x, w: torch.native_group_norm(x, w, None, 2, 6, 4, 3, 1e-5), torch.randn(2, 6, 2, 2), torch.randn(6))


@pytest.mark.parametrize(("dim", "shape"), [(0, (2, 1, 1)), (1, (1, 3, 1)), (2, (1, 1, 4)), (-1, ())])
def test_weight_norm(dim, shape):
    v, g = torch.randn(2, 3, 4), torch.randn(shape)
    check(lambda v, g: torch._weight_norm(v, g, dim), v, g)
    if dim in (0, 2):
        check(lambda v, g: torch._weight_norm_interface(v, g, dim), v, g)
