"""Runs a graph on ONNX Runtime."""

from __future__ import annotations

import ctypes
from typing import Any

import torch

from popgen._extras import require
from popgen._files import scratch
from popgen.errors import PopgenError
from popgen.exporting.running.arrays import tensor_of
from popgen.ir.dtypes import DType
from popgen.passes.rewriting import Conversion
from popgen.targets import writing
from popgen.trace.model.weights import array_of

onnxruntime = require("onnxruntime", "Running or verifying a graph")


class OnnxSession:
    title = "ONNX Runtime"

    def __init__(self, conversion: Conversion) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = torch.get_num_threads()
        # By default, it rounds the other operand of a quantised weight to 8 bits, which the graph does not ask for.
        options.add_session_config_entry("session.qdq_matmulnbits_accuracy_level", "1")
        # ONNX Runtime maps a file of weights, and the map outlives the name.
        with scratch() as folder:
            writing.save(conversion, path := folder / "model.onnx")
            try:
                self._session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
            except Exception as error:
                raise PopgenError(f"ONNX Runtime cannot load the graph: {error}") from None
        self.needed = [one.name for one in self._session.get_inputs()]

    def taken(self, name: str, tensor: torch.Tensor) -> Any:
        array = array_of(torch.view_as_real(tensor) if tensor.is_complex() else tensor).copy(order="C")
        if tensor.dtype == torch.bfloat16:
            return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(array, int(DType.bfloat16))
        return onnxruntime.OrtValue.ortvalue_from_numpy(array)

    def given(self, result: Any) -> torch.Tensor:
        if result.element_type() == DType.bfloat16:
            # NumPy has no such type, and older releases of ONNX Runtime do not offer DLPack.
            tensor = torch.empty(result.shape(), dtype=torch.bfloat16, device="cpu")
            if tensor.numel():
                ctypes.memmove(tensor.data_ptr(), result.data_ptr(), tensor.nbytes)
            return tensor
        return tensor_of(result.numpy())

    def run(self, feeds: dict[str, Any]) -> list[Any]:
        return list(self._session.run_with_ort_values(None, feeds))
