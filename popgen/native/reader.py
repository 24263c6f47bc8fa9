"""Reads the text that the C++ printer gives back into a program, which the passes can legalise."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from popgen.errors import PopgenError
from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from popgen.ir.graph import Graph, Node, Program, Value
from popgen.ir.sizes import HUGE, Size

if TYPE_CHECKING:
    import onnx

    from popgen.ir.signature import Operand, Signature


def read_text(text: str, operators: Mapping[str, Signature] | None = None) -> Program:
    """The program of a graph that `popgen::to_text` printed. Its weights are inputs.

    `operators` are those of a user's YAML files, if the graph has any.
    """
    import onnx

    try:
        model = onnx.parser.parse_model(text)
    except onnx.parser.ParseError as error:
        raise PopgenError(f"the text is not in ONNX's syntax: {error}") from None
    try:
        return _Reader(operators or {}).program(model.graph)
    except KeyError as error:
        raise PopgenError(f"the text is not as popgen prints it: {error} is unknown or has no type") from None


class _Reader:
    """The printer names a size after its expression, both in shapes and as a tensor. Each name becomes a symbol."""

    def __init__(self, operators: Mapping[str, Signature]) -> None:
        from popgen.generated.operators import OPERATORS

        self._ir = Builder()
        self._ir.program.operators.update(operators)
        self._values: ChainMap[str, Value] = ChainMap()
        self._sizes: ChainMap[str, Size] = ChainMap()
        self._producers: dict[str, onnx.NodeProto] = {}
        self._operators: dict[tuple[str, str], list[Signature]] = {}
        for one in (*operators.values(), *OPERATORS.values()):
            key = (one.domain or "", one.onnx) if one.onnx else ("popgen", one.name)
            self._operators.setdefault(key, []).append(one)

    def program(self, graph: onnx.GraphProto) -> Program:
        program = self._ir.program
        program.graph = self._graph(graph)
        program.output_names = [output.name for output in graph.output]
        for value, declared in zip(program.graph.inputs, graph.input, strict=True):
            value.name = declared.name
        return program

    def _graph(self, source: onnx.GraphProto) -> Graph:
        self._values, self._sizes = self._values.new_child(), self._sizes.new_child()
        types = {one.name: one for one in (*source.value_info, *source.output)}
        graph = Graph([self._define(one) for one in source.input])
        for one in source.node:
            self._producers.update(dict.fromkeys(one.output, one))
            if one.op_type == "Constant":
                self._values[one.output[0]] = self._constant(one.attribute[0].t)
            else:
                graph.nodes.append(node := self._node(one))
                node.outputs = [self._define(types[name], node) for name in one.output]
        graph.outputs = [self._values[one.name] for one in source.output]
        self._values, self._sizes = self._values.parents, self._sizes.parents
        return graph

    def _symbol(self, name: str, source: Value, axis: int | None) -> Size:
        if name not in self._sizes:
            table = self._ir.program.sizes
            self._sizes[name] = table.symbol(name, None, -HUGE if axis is None else 0)
            table.atoms[-1].source, table.atoms[-1].axis = source, axis
        return self._sizes[name]

    def _define(self, declared: onnx.ValueInfoProto, node: Node | None = None) -> Value:
        tensor = declared.type.tensor_type
        value = self._values[declared.name] = Value(DType(tensor.elem_type), [], node)
        for axis, size in enumerate(tensor.shape.dim):
            value.shape.append(self._symbol(size.dim_param, value, axis) if size.dim_param else size.dim_value)
        return value

    def _constant(self, tensor: onnx.TensorProto) -> Value:
        import onnx

        array, dtype = onnx.numpy_helper.to_array(tensor), DType(tensor.data_type)
        elements = (array.view("int64") if dtype is DType.uint64 else array).ravel().tolist()
        return self._ir.constant(elements, dtype, list(array.shape))

    def _elements(self, name: str) -> list[Any]:
        value = self._values[name]
        if value.data is not None:
            return list(value.data)
        producer = self._producers[name]
        if producer.op_type == "Concat":
            return [element for part in producer.input for element in self._elements(part)]
        return self._elements(producer.input[0]) if producer.op_type == "Squeeze" else [self._symbol(name, value, None)]

    def _operand(self, name: str, kind: str) -> Any:
        if not name:
            return None
        return self._elements(name) if kind.endswith("s") else self._elements(name)[0]

    def _node(self, source: onnx.NodeProto) -> Node:
        import onnx

        given = {one.name: onnx.helper.get_attribute_value(one) for one in source.attribute}
        names = list(source.input)
        if source.op_type == "check":
            return Node(
                "check", [], {"condition": self._operand(names[0], "size"), "message": given["message"].decode()}
            )
        if source.op_type in ("If", "custom_gradient"):
            inputs: list[Value | None] = [self._values[name] for name in names]
            return Node(source.op_type.lower(), inputs, {name: self._graph(one) for name, one in given.items()})
        if source.op_type == "Loop":
            count, *tensors = names + [""] * (2 - len(names))
            attributes = {"count": self._operand(count, "size"), "body": self._graph(given["body"])}
            attributes |= {"joined": list(given["joined"])} if "joined" in given else {}
            return Node("loop", [self._values[name] if name else None for name in tensors], attributes)
        # Two operators may share an ONNX name, and differ in their outputs.
        choices = self._operators[source.domain, source.op_type]
        signature = next((one for one in choices if len(one.outputs) == len(source.output)), choices[0])
        node = Node(signature.name, [], {})
        sizes = [one for one in signature.attributes if one.kind.startswith("size")]
        for position, operand in enumerate([*signature.inputs, *sizes]):
            name = names[position] if position < len(names) else ""
            if operand.kind != "tensor":
                node.attributes[operand.name] = self._operand(name, operand.kind)
            elif operand.variadic:
                node.inputs += [self._values[one] for one in names[position:]]
            else:
                node.inputs.append(self._values[name] if name else None)
        for operand in signature.attributes:
            if operand not in sizes:
                node.attributes[operand.name] = _attribute(operand, given.get(operand.name))
        return node


def _attribute(operand: Operand, given: Any) -> Any:
    if given is None:
        return operand.default
    if operand.kind == "strings":
        return [one.decode() for one in given]
    if operand.kind == "string":
        return given.decode()
    return DType(given) if operand.kind == "dtype" else bool(given) if operand.kind == "bool" else given
