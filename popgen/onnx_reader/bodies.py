"""Finds the simpler nodes by which ONNX itself defines an operator."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import onnx
import onnx.inliner

from popgen.errors import LoweringError
from popgen.ir.graph import Value
from popgen.onnx_reader.models import opset_of


def body_of(node: Any, schema: Any, opset: int, inputs: Sequence[Value | None]) -> tuple[Any, int] | None:
    """A graph that takes the inputs that `node` has and gives the outputs that it has, with that graph's opset."""
    call = onnx.NodeProto()
    call.CopyFrom(node)
    given = {one.name for one in node.attribute}
    call.attribute.extend(
        one.default_value for name, one in schema.attributes.items() if name not in given and one.default_value.type
    )
    # One value may be given twice, and an outer name may be one of the body's own.
    call.input[:] = [name and f"given_{index}" for index, name in enumerate(node.input)]
    call.output[:] = [name and f"wanted_{index}" for index, name in enumerate(node.output)]
    if (function := _function(call, schema, opset, inputs)) is None:
        return None
    call.domain = function.domain = "body"
    ports = [[onnx.ValueInfoProto(name=name) for name in names if name] for names in (call.input, call.output)]
    imports = [*function.opset_import, onnx.helper.make_opsetid("body", 1)]
    graph = onnx.helper.make_graph([call], "body", ports[0], ports[1])
    model = onnx.helper.make_model(graph, opset_imports=imports, functions=[function])
    return onnx.inliner.inline_local_functions(model).graph, opset_of(function)


def _function(call: Any, schema: Any, opset: int, inputs: Sequence[Value | None]) -> Any:
    """A schema may have its body in several opsets, which all mean the same."""
    fitted = schema.context_dependent_function_opset_versions
    versions = sorted({*schema.function_opset_versions, *fitted})
    if not versions:
        return None
    version = max((one for one in versions if one <= opset), default=versions[0])
    if version not in fitted:
        data = schema.get_function_with_opset_version(version)
    else:
        types = [type_of(value).SerializeToString() for value in inputs]
        try:
            data = schema.get_context_dependent_function_with_opset_version(version, call.SerializeToString(), types)
        except Exception as error:  # ONNX's errors have no common base.
            raise LoweringError(str(error)) from None
    function = onnx.FunctionProto.FromString(data)
    return function if function.node else None


def type_of(value: Value | None) -> Any:
    if value is None:
        return onnx.TypeProto()
    return onnx.helper.make_tensor_type_proto(value.dtype, [n if isinstance(n, int) else None for n in value.shape])
