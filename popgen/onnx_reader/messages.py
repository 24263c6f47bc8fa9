"""Turns ONNX's protobuf messages into Python's values."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import onnx

from popgen.errors import LoweringError
from popgen.ir.dtypes import WHOLE_BYTES, DType
from popgen.surface.arrays import Array


def dtype(code: int) -> DType:
    if code not in WHOLE_BYTES:
        names = {number: name for name, number in onnx.TensorProto.DataType.items()}
        raise LoweringError(f"the IR has no dtype {names.get(code, code)}")
    return DType(code)


def array(tensor: Any) -> Array:
    dtype(tensor.data_type)
    if onnx.external_data_helper.uses_external_data(tensor):
        raise LoweringError("its data is in another file, so load the model from its path")
    try:
        return onnx.numpy_helper.to_array(tensor)
    except ValueError as error:
        raise LoweringError(f"its data does not fit its shape: {error}") from None


def _decoded(value: Any) -> Any:
    if isinstance(value, list):
        return [_decoded(item) for item in value]
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def attributes(named: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    return {name: _decoded(onnx.helper.get_attribute_value(one)) for name, one in named if one.type}


def defaults(schema: Any) -> dict[str, Any]:
    return attributes((name, one.default_value) for name, one in schema.attributes.items())
