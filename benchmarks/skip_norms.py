"""Times ONNX Runtime's skip norms beside the two nodes that each would replace.

The `onnxruntime` target leaves them out while they are slower. Run it as `python -m benchmarks.skip_norms`.
"""

from __future__ import annotations

import time

import numpy
import onnxruntime
from onnx import NodeProto, TensorProto, helper, numpy_helper

FEATURES, DEPTH = 768, 20
NORMS = {
    "RMSNormalization": "SkipSimplifiedLayerNormalization",
    "LayerNormalization": "SkipLayerNormalization",
}


def microseconds(nodes: list[NodeProto], tokens: int) -> float:
    """For one link of a chain that leads from `x0` to its last value."""
    ports = [helper.make_tensor_value_info(f"x{index}", TensorProto.FLOAT, None) for index in (0, DEPTH)]
    scale = numpy_helper.from_array(numpy.ones(FEATURES, numpy.float32), "scale")
    opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(helper.make_graph(nodes, "chain", ports[:1], ports[1:], [scale]), opset_imports=opsets)
    model.ir_version = 11
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), settings)
    x, times = numpy.random.default_rng(0).standard_normal((1, tokens, FEATURES), numpy.float32), []
    for _ in range(9):
        before = time.process_time()
        session.run(None, {"x0": x})
        times.append(time.process_time() - before)
    return 1e6 * min(times) / DEPTH


def main() -> None:
    for plain, skip in NORMS.items():
        apart, fused = [], []
        for index in range(DEPTH):
            x, total, y = f"x{index}", f"sum{index}", f"x{index + 1}"
            apart += [helper.make_node("Add", [x, "x0"], [total]), helper.make_node(plain, [total, "scale"], [y])]
            fused.append(helper.make_node(skip, [x, "x0", "scale"], [y], domain="com.microsoft"))
        for tokens in (1, 128):
            two, one = microseconds(apart, tokens), microseconds(fused, tokens)
            print(f"{tokens} tokens: Add and {plain} {two:.1f} us, {skip} {one:.1f} us")


if __name__ == "__main__":
    main()
