"""Looks into the file of a quantised model, and into what ONNX Runtime makes of it."""

import math
import tempfile
from pathlib import Path

import onnx
import onnxruntime
import torch

import popgen

BATCH = ({0: "batch"},)


def exported(model, x, **options):
    return popgen.export(model, (x,), dynamic_shapes=BATCH, **options)


def session(result, level, optimised=None):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level, options.graph_optimization_level = 1, 4, level
    options.optimized_model_filepath = str(optimised or "")
    return onnxruntime.InferenceSession(result.model_proto.SerializeToString(), options, ["CPUExecutionProvider"])


def as_written(result, *inputs):
    """The first output, with no fusion, which could round in its own way."""
    onnx.checker.check_model(result.model_proto, full_check=True)
    plain = session(result, onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL)
    feeds = {port.name: x.numpy() for port, x in zip(plain.get_inputs(), inputs, strict=True)}
    return torch.from_numpy(plain.run(None, feeds)[0])


def kernels(result):
    """The operators that ONNX Runtime runs."""
    with tempfile.TemporaryDirectory() as folder:
        session(result, onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED, path := Path(folder, "model.onnx"))
        return [node.op_type for node in onnx.load(path).graph.node]


def stored(result, elements):
    """The dtype of each stored tensor that has at least so many elements."""
    tensors = [one for one in result.model_proto.graph.initializer if math.prod(one.dims) >= elements]
    return [onnx.TensorProto.DataType.Name(one.data_type).lower() for one in tensors]


def assert_rounds_alike(result, model, *batches):
    """All but a rare element agree. Those lie between two levels, where the last bit decides."""
    for x in batches:
        with torch.no_grad():
            got, want = as_written(result, x), model(x)
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        assert (~torch.isclose(got, want, rtol=1e-4, atol=1e-5)).sum() <= want.numel() / 100
