"""A written file does not lead ONNX Runtime to a slower kernel."""

import onnx
import onnxruntime
import torch

import popgen


def test_a_residual_layer_norm_does_not_become_the_slower_fused_kernel(tmp_path):
    layer = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    popgen.export(layer, (torch.zeros(2, 5, 8),), tmp_path / "m.onnx", dynamic_shapes=({0: "batch", 1: "seq"},))
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "optimised.onnx"), 3
    onnxruntime.InferenceSession(tmp_path / "m.onnx", options)
    kinds = [node.op_type for node in onnx.load(tmp_path / "optimised.onnx").graph.node]
    assert (kinds.count("LayerNormalization"), kinds.count("SkipLayerNormalization")) == (2, 0)
