"""Finishes hand-built programs, and runs them on ONNX Runtime."""

import io

import numpy
import onnx
import onnxruntime

from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from popgen.ir.graph import Value, Weight
from popgen.onnx_writer import save
from popgen.passes import prepare


def floats(*shape: int) -> numpy.ndarray:
    return numpy.random.default_rng(shape).standard_normal(shape, numpy.float32)


def weight(ir: Builder, name: str, array: numpy.ndarray, pinned: bool = False) -> Value:
    value = Value(DType[array.dtype.name], list(array.shape), name=name)
    ir.program.weights[name] = Weight(value, array, pinned)
    return value


def finish(ir: Builder, outputs: list[Value], opset: int = 20, **options) -> None:
    ir.graph.outputs = outputs
    prepare(ir.program, opset, **options)


class Written:
    """A program's file, which has passed ONNX's checker."""

    def __init__(self, ir: Builder, outputs: list[Value], opset: int = 20, **options) -> None:
        finish(ir, outputs, opset, **options)
        save(ir.program, file := io.BytesIO(), opset)
        self.bytes = file.getvalue()
        self.model = onnx.load_from_string(self.bytes)
        onnx.checker.check_model(self.model, full_check=True)
        self.operators = [node.op_type for node in self.model.graph.node]
        self.weights = {one.name: onnx.numpy_helper.to_array(one) for one in self.model.graph.initializer}
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads, settings.log_severity_level = 1, 4
        self.session = onnxruntime.InferenceSession(self.bytes, settings)

    def run(self, **feeds) -> list[numpy.ndarray]:
        return self.session.run(None, {name: numpy.asarray(array) for name, array in feeds.items()})
