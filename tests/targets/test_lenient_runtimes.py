"""A runtime that lets a check pass still gives no plausible numbers."""

import numpy
import onnx
import onnxruntime
import pytest
import torch
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from tests.targets.assuming import BREAKING, MODELS, assert_right_then_spoiled, exported


class Gather(OpRun):
    """An index out of range gives 0, as in OpenVINO."""

    def _run(self, data, indices, axis=0):
        if data.ndim == 1 and (indices >= len(data)).any():
            return (numpy.zeros(indices.shape, data.dtype),)
        return (numpy.asarray(data.take(indices, axis)),)


@pytest.mark.parametrize("target", [None, "onnx", "onnxruntime"])
@pytest.mark.parametrize("model", MODELS)
def test_a_broken_assumption_spoils_every_output(model, target):
    file = exported(model, target=target)
    onnx.checker.check_model(file, full_check=True)
    lenient = ReferenceEvaluator(file, new_ops=[Gather])
    assert_right_then_spoiled(model, lambda x: lenient.run(None, {"x": x}))
    with pytest.raises(Exception, match=r"Check_\d+ failed: (?!the checks in)"):
        onnxruntime.InferenceSession(file).run(None, {"x": BREAKING.numpy()})


def copied(model, example, **options):
    """The sizes of the last axis of each tensor that is sliced, and the operators of the checks."""
    graph = onnx.load_from_string(exported(model, example, **options)).graph
    widths = {one.name: one.type.tensor_type.shape.dim[-1:] for one in (*graph.value_info, *graph.output)}
    sliced = sorted(widths[node.output[0]][0].dim_value for node in graph.node if node.op_type == "Slice")
    return sliced, {node.op_type for node in graph.node if node.name.startswith("Check")}


def even(x):
    assert x.shape[0] % 2 == 0
    return x


def test_no_large_input_is_copied_for_onnx_runtime():
    assert copied(lambda x: even(x)[:, [0, 5]], torch.ones(2, 9000)) == ([2], {"Gather"})


def test_a_large_output_is_spared_its_copy_on_request():
    options = {"target_options": {"spare_large_outputs": True}}
    assert copied(lambda x: even(x).repeat(1, 3000), torch.ones(2, 3), **options) == ([3], {"GatherElements"})


def test_the_onnx_target_cuts_large_outputs_and_nothing_else():
    assert copied(lambda x: even(x).repeat(1, 3000), torch.ones(2, 3), target="onnx") == ([9000], {"Gather"})


@pytest.mark.parametrize("model", [lambda x: even(x).view(-1, 18000).sum(1), lambda x: even(x).view(-1, 18000) * 2])
def test_the_check_of_a_large_tensor_fails_before_its_use(model):
    session = onnxruntime.InferenceSession(exported(model, torch.ones(2, 9000)))
    with pytest.raises(Exception, match=r"Check_.* failed: .*n % 2"):
        session.run(None, {"x": numpy.ones((3, 9000), "float32")})
