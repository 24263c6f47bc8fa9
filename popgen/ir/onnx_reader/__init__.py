"""Reads an ONNX file as a program that can be run, extended and differentiated."""

from __future__ import annotations

import os
import re
from typing import IO

import onnx
from google.protobuf.message import DecodeError

from popgen.errors import PopgenError
from popgen.ir.dtypes import DType
from popgen.ir.onnx_reader.nodes import Reader
from popgen.ir.surface import values
from popgen.ir.surface.program import UPDATED, Ir

_OLDEST_OPSET = 13  # Softmax and others changed their meaning at this opset.


def load(f: str | os.PathLike[str] | IO[bytes]) -> Ir:
    """The weights become variables, and an output `<name>.updated` changes the variable `name`."""
    try:
        model = onnx.load(f, format="protobuf")
        opset = next((one.version for one in model.opset_import if one.domain in ("", "ai.onnx")), 0)
        if not opset or not model.graph.output:
            raise DecodeError("it holds no graph")
        if opset < _OLDEST_OPSET:
            model, opset = onnx.version_converter.convert_version(model, _OLDEST_OPSET), _OLDEST_OPSET
    except (OSError, DecodeError, RuntimeError, onnx.checker.ValidationError) as error:
        raise PopgenError(f"Cannot load {getattr(f, 'name', f)} as an ONNX model: {error}") from None
    program, graph, reader = Ir(), model.graph, Reader(opset)
    stored, outputs = {one.name for one in graph.initializer}, [one.name for one in graph.output]
    with program.main_graph:
        for port in (port for port in graph.input if port.name not in stored):
            kind = port.type.tensor_type
            if not kind.HasField("shape") or kind.elem_type not in set(DType):
                raise PopgenError(
                    f"The input `{port.name}` must be a tensor of known rank, of a dtype that the IR has."
                )
            sizes = [
                size.dim_value if size.HasField("dim_value") else size.dim_param or f"{port.name}_{axis}"
                for axis, size in enumerate(kind.shape.dim)
            ]
            reader.tensors[port.name] = values.input(sizes, DType(kind.elem_type), port.name)
        for tensor in graph.initializer:
            array = onnx.numpy_helper.to_array(tensor)
            if model.producer_name == "popgen":
                is_weight = not re.fullmatch(r"constant(_\d+)?", tensor.name)
            else:
                is_weight = array.dtype.kind == "f" and array.size > 1
            make = values.variable if is_weight or tensor.name + UPDATED in outputs else values.constant
            reader.tensors[tensor.name] = make(array, name=tensor.name)
        changes = {}
        for name, result in zip(outputs, reader.graph(graph), strict=True):
            if name.endswith(UPDATED) and name.removesuffix(UPDATED) in program.variables:
                changes[program.variables[name.removesuffix(UPDATED)]] = result
            else:
                program._program.output_names.append(name)
                program._program.graph.outputs.append(result)
                program._names.add(name)
        for variable, result in changes.items():
            variable._value = result
    return program
