"""Builds the ONNX nodes that a model names itself, in a program that was not read from a file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import onnx

from popgen.errors import LoweringError
from popgen.ir.builder import Builder
from popgen.ir.dtypes import COMPLEX, DType
from popgen.ir.graph import Value
from popgen.ir.signature import Operand, Signature
from popgen.ir.sizes import Size
from popgen.onnx_reader import messages
from popgen.onnx_reader.bodies import type_of
from popgen.onnx_reader.models import DOMAINS, OLDEST_OPSET, Opsets
from popgen.onnx_reader.nodes import NodeError, Reader, checked_schema
from popgen.surface.arrays import Array
from popgen.surface.graphs import Graph
from popgen.surface.program import Ir
from popgen.surface.tensors import constant_value

# A dtype and sizes, with None for a size that only a run can tell.
Type = tuple[DType, list[Size | None]]
_KINDS = {"INT": "int", "INTS": "ints", "FLOAT": "float", "FLOATS": "floats", "STRING": "string", "STRINGS": "strings"}
_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")


class Named(NamedTuple):
    """`version` is the opset of the node's domain that it was written for. `types` are declared for its outputs."""

    node: Any
    version: int
    types: Sequence[Type] = ()

    @property
    def is_standard(self) -> bool:
        return self.node.domain in DOMAINS


class Nodes:
    """Adds to the open graph of `ir`. `values` has the tensors by name, and `fallbacks` is as for a `Call`."""

    def __init__(self, ir: Builder, opset: int, fallbacks: Mapping[Value, Array]) -> None:
        self._ir, self._opset, self._fallbacks = ir, opset, fallbacks
        self.values: dict[str, Value] = {}
        surface = Ir()
        surface._program, surface._names = ir.program, set(ir.program.weights)
        self._graph = Graph(surface, "main", ir.graph)
        self._graph._builder = ir

    def constant(self, name: str, array: Array) -> None:
        with self._graph:
            self.values[name] = constant_value(array)

    def add(self, named: Named) -> None:
        ir, node = self._ir, named.node
        origin, start = ir.origin, len(ir.graph.nodes)
        try:
            if any(self.values[name].dtype.category == COMPLEX for name in node.input if name):
                raise LoweringError("ONNX's operators take no complex tensors")
            if named.is_standard:
                self._standard(named)
            else:
                self._as_it_is(node, named.version, named.types)
        except LoweringError as error:
            raise LoweringError(f"`{node.domain}{'::' * bool(node.domain)}{node.op_type}`: {error}") from None
        # The reader gives its nodes the line of its caller, which is not the model's.
        ir.origin = origin
        for one in ir.graph.nodes[start:]:
            one.origin = origin

    def _standard(self, named: Named) -> None:
        """The IR's own operators come first, since they work at every opset and have gradients."""
        node = named.node
        version, schema = _definition(node, named.version)
        try:
            model = self._model(node, version)
            graph = _converted(model) if version < OLDEST_OPSET else model.graph
            own = {name: self.values[name] for name in node.input if name}
            reader = Reader(Opsets(max(version, OLDEST_OPSET), version), self._fallbacks, own)
            del graph.input[:]
            with self._graph:
                self.values.update(zip(node.output, reader.subgraph(graph, []), strict=True))
        except (NodeError, LoweringError) as error:
            has_it = onnx.defs.has(node.op_type, self._opset)
            if not has_it or onnx.defs.get_schema(node.op_type, self._opset).since_version != schema.since_version:
                cause = str(error).partition("`: ")[2] or error
                raise LoweringError(
                    f"opset {self._opset} lacks its version {schema.since_version}, and {cause}"
                ) from None
            _refuse_newer_modes(node, schema)
            self._as_it_is(node, schema.since_version, self._inferred(node, schema, named.types))

    def _model(self, node: Any, version: int) -> Any:
        names = [name for name in dict.fromkeys(node.input) if name]
        inputs = [onnx.helper.make_value_info(name, type_of(self.values[name])) for name in names]
        graph = onnx.helper.make_graph([node], "named", inputs, [onnx.ValueInfoProto(name=x) for x in node.output])
        return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", version)])

    def _inferred(self, node: Any, schema: Any, declared: Sequence[Type]) -> list[Type]:
        """What ONNX's own inference says of the outputs. It carries a dynamic size along by its name."""
        inputs = {name: self.values[name] for name in node.input if name}
        sizes = list(dict.fromkeys(n for value in inputs.values() for n in value.shape if type(n) is not int))
        types, data = {}, {}
        for name, value in inputs.items():
            shape = [n if isinstance(n, int) else f"size{sizes.index(n)}" for n in value.shape]
            types[name] = onnx.helper.make_tensor_type_proto(value.dtype, shape)
            if value.data is not None:
                data[name] = onnx.helper.make_tensor(name, value.dtype, shape, value.data)  # type: ignore[arg-type]
        imports = [onnx.helper.make_opsetid("", self._opset)]
        try:
            found = onnx.shape_inference.infer_node_outputs(schema, node, types, data, opset_imports=imports)
        except Exception as error:  # ONNX's errors have no common base.
            raise LoweringError(str(error).partition("\n")[0]) from None
        by_name = {f"size{index}": size for index, size in enumerate(sizes)}
        results: list[Type] = []
        for index, name in enumerate(node.output):
            if name in found and found[name].tensor_type.HasField("shape"):
                tensor = found[name].tensor_type
                known = [n.dim_value if n.HasField("dim_value") else by_name.get(n.dim_param) for n in tensor.shape.dim]
                results.append((messages.dtype(tensor.elem_type), known))
            elif declared and (name not in found or found[name].HasField("tensor_type")):
                results.append((declared[index][0], [None] * len(declared[index][1])))
            else:
                raise LoweringError("its result is not a tensor of known rank")
        return results

    def _as_it_is(self, node: Any, version: int, types: Sequence[Type]) -> None:
        """Each such node is an operator of its own, so that no pass takes two of them for the same."""
        ir, attributes = self._ir, []
        for attribute in node.attribute:
            kind = onnx.AttributeProto.AttributeType.Name(attribute.type)
            if kind not in _KINDS:
                raise LoweringError(f"its attribute `{attribute.name}` is a {kind.lower()}; pass numbers or strings")
            attributes.append(Operand(attribute.name, _KINDS[kind]))
        name = f"{node.domain or 'onnx'}::{node.op_type}.{len(ir.program.operators)}"
        ports = (Operand("tensors", "tensor", variadic=True),)
        domain, draws = "" if node.domain in DOMAINS else node.domain, node.op_type.startswith(_RANDOM)
        signature = Signature(name, node.op_type, domain, (version,), ports, tuple(attributes), ports, draws)
        ir.program.operators[name] = signature

        def shapes() -> list[list[Size]]:
            return [[ir.program.sizes.symbol("") if n is None else n for n in shape] for _, shape in types]

        inputs = [self.values[one] if one else None for one in node.input]
        given = messages.attributes((one.name, one) for one in node.attribute)
        outputs = ir.emit(name, inputs, given, [dtype for dtype, _ in types], shapes, share=False)
        self.values.update(zip(node.output, outputs, strict=True))


def _definition(node: Any, wanted: int) -> tuple[int, Any]:
    """The opset nearest to `wanted` in which the node is valid, with its schema there. Older opsets come first."""
    newest = onnx.defs.onnx_opset_version()
    errors = []
    for opset in (*range(min(wanted, newest), 6, -1), *range(wanted + 1, newest + 1)):
        if onnx.defs.has(node.op_type, opset):
            try:
                return opset, checked_schema(node, opset)
            except LoweringError as error:
                errors.append(error)
    raise errors[0] if errors else LoweringError("ONNX has no such operator; a custom one is named `domain::Name`")


def _refuse_newer_modes(node: Any, schema: Any) -> None:
    """ONNX's checker accepts any string, and a runtime may ignore one that only a later version lists."""
    newest = onnx.defs.get_schema(node.op_type)
    for name, value in messages.attributes((one.name, one) for one in node.attribute).items():
        is_listed = (
            isinstance(value, str) and name in newest.attributes and value in newest.attributes[name].description
        )
        if is_listed and value not in schema.attributes[name].description:
            raise LoweringError(f"its version {schema.since_version} has no `{name}` of {value!r}")


def _converted(model: Any) -> Any:
    try:
        return onnx.version_converter.convert_version(model, OLDEST_OPSET).graph
    except Exception as error:  # ONNX's errors have no common base.
        raise LoweringError(f"ONNX cannot convert it: {error}") from None
