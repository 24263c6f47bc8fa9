"""Builds the IR's nodes from those of an ONNX graph."""

from __future__ import annotations

import contextlib
from collections import ChainMap
from collections.abc import Mapping, MutableMapping, Sequence
from functools import partial
from typing import Any

import onnx

from popgen.errors import LoweringError, PopgenError
from popgen.generated.reading.sizes import followed
from popgen.ir.builder import Builder
from popgen.ir.graph import Value
from popgen.onnx_reader import messages
from popgen.onnx_reader.bodies import body_of
from popgen.onnx_reader.calls import Call, NoOperator
from popgen.onnx_reader.models import DOMAINS, Opsets
from popgen.surface.arrays import Array
from popgen.surface.graphs import builder_for
from popgen.surface.tensors import constant_value


class NodeError(PopgenError):
    """A refusal that already names its node."""


class _OnnxGraph:
    """An attribute that holds a graph, as a reading sees it."""

    def __init__(self, reader: Reader, graph: Any) -> None:
        self.read, self.output_count = partial(reader.subgraph, graph), len(graph.output)
        self.input_ranks = [len(port.type.tensor_type.shape.dim) for port in graph.input]


class Reader:
    """Reads one graph. `values` has what the graph can refer to by name; `fallbacks` is as for a `Call`."""

    def __init__(self, opsets: Opsets, fallbacks: Mapping[Value, Array], values: MutableMapping[str, Value]) -> None:
        self._opsets, self._fallbacks, self._values = opsets, fallbacks, values

    def nodes(self, graph: Any) -> list[Value]:
        """The graph's outputs."""
        for node in graph.node:
            try:
                self._values.update(zip(node.output, self._node(builder_for(node.op_type), node), strict=False))
            except LoweringError as error:
                name = node.name or next(filter(None, node.output), "")
                raise NodeError(f"Cannot load the {node.op_type} node `{name}`: {error}") from None
        return [self._value(port.name) for port in graph.output]

    def subgraph(self, graph: Any, inputs: Sequence[Value]) -> list[Value]:
        """Its names hide those of the graphs around it, and are gone after it."""
        if len(inputs) != len(graph.input):
            raise LoweringError(f"its graph has {len(graph.input)} inputs, but must have {len(inputs)}")
        own = {tensor.name: constant_value(messages.array(tensor)) for tensor in graph.initializer}
        own.update(zip((port.name for port in graph.input), inputs, strict=True))
        return Reader(self._opsets, self._fallbacks, ChainMap(own, self._values)).nodes(graph)

    def _value(self, name: str) -> Value:
        if name not in self._values:
            raise LoweringError(f"nothing gives the value `{name}`")
        return self._values[name]

    def _node(self, ir: Builder, node: Any) -> Sequence[Any]:
        """The IR's own operator is tried first, and then the body by which ONNX defines the operator."""
        kind, schema = node.op_type, checked_schema(node, self._opsets.present)
        inputs = [self._value(name) if name else None for name in node.input]
        if None in inputs[len(schema.inputs) - 1 :] and schema.inputs[-1].option.name == "Variadic":
            raise LoweringError("one of its list of inputs has no name")
        given = messages.attributes((one.name, one) for one in node.attribute)
        given |= {one.name: _OnnxGraph(self, one.g) for one in node.attribute if one.HasField("g")}
        count = max((index + 1 for index, name in enumerate(node.output) if name), default=0)
        count = len(node.output) if kind == "Split" else count
        call = Call(ir, schema, list(inputs), given, count, self._opsets.written, self._fallbacks)
        try:
            found = call.read()
        except LoweringError as refusal:
            if (body := body_of(node, schema, self._opsets.present, inputs)) is None:
                raise
            try:
                reader = Reader(Opsets(body[1], body[1]), self._fallbacks, {})
                results = iter(reader.subgraph(body[0], [value for value in inputs if value]))
            except NodeError as error:
                cause = f"in ONNX's definition of it: {error}" if isinstance(refusal, NoOperator) else refusal
                raise LoweringError(str(cause)) from None
            return [next(results) if name else None for name in node.output]
        outputs = [found] if isinstance(found, Value) else list(found)
        if len(outputs) < count:
            raise LoweringError(f"it has {count} outputs, but gives {len(outputs)}")
        with contextlib.suppress(LoweringError):  # Sizes must not overflow, while tensors may.
            return [followed(ir, kind, inputs, outputs[0]), *outputs[1:]] if outputs else []
        return outputs


def checked_schema(node: Any, opset: int) -> Any:
    """The operator's definition, which the node is checked against."""
    if node.domain not in DOMAINS or not onnx.defs.has(node.op_type, opset):
        raise NoOperator
    context, bare = onnx.checker.C.CheckerContext(), onnx.NodeProto()
    context.ir_version, context.opset_imports = onnx.IR_VERSION, {"": opset}
    bare.CopyFrom(node)
    bare.domain = ""
    # The checker cannot see the outer names of a subgraph, whose nodes are checked as they are read.
    for attribute in (one for one in bare.attribute if one.HasField("g")):
        attribute.g.CopyFrom(onnx.GraphProto(name="unchecked"))
    try:
        onnx.checker.check_node(bare, context)
    except onnx.checker.ValidationError as error:
        raise LoweringError(str(error).splitlines()[0]) from None
    return onnx.defs.get_schema(node.op_type, opset)
