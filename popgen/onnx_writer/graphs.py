"""Encodes the graphs of a prepared program as ONNX's `GraphProto`, but for the weights."""

from __future__ import annotations

import functools
from typing import Any

from popgen.errors import LoweringError, PopgenError
from popgen.generated.operators import OPERATORS
from popgen.generated.prelude import converted
from popgen.ir.dtypes import DType
from popgen.ir.graph import Graph, Node, Program, Value
from popgen.ir.signature import Operand, Signature
from popgen.ir.sizes import Size, Sym, terms_of
from popgen.onnx_writer import tensors, wire
from popgen.passes.derived import fixed_shape, has_data

# The opset at which an attribute became an input.
_MOVED = {("DFT", "axis"): 20} | {
    (f"Reduce{kind}", "axes"): 18
    for kind in ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "SumSquare")
}
_FLOAT, _INT, _STRING, _GRAPH, _FLOATS, _INTS, _STRINGS = 1, 2, 3, 5, 6, 7, 8
_LONGEST_SIZE = 24  # In atoms and terms. Nested sizes can be exponentially long in writing.


class GraphEncoder:
    """Names values in the order of their first use, so equal programs give equal bytes."""

    def __init__(self, program: Program, opset: int) -> None:
        self._program, self._opset = program, opset
        self.domains: dict[str, int] = {"": opset}
        self.names: dict[Value, str] = {}
        self._taken: set[str] = set()
        self._count = 0
        self._constants: dict[tuple[DType, tuple[int, ...], bytes], str] = {}
        self._operands: dict[Any, str] = {}
        self._initializers: list[bytes] = []
        self._attributes: dict[Any, bytes] = {}
        self._types: dict[Any, bytes] = {}
        self._origins: dict[int, tuple[str, bytes]] = {-1: ("", b"")}
        self._text, self._entry = functools.cache(wire.text), functools.cache(wire.entry)  # For what nodes repeat.
        self._layouts: dict[str, tuple[Signature, list[Operand], list[Operand]]] = {}

    @property
    def has_metadata(self) -> bool:
        """Whether a node that has been encoded records its origin."""
        return len(self._origins) > 1

    def main_graph(self) -> bytes:
        """A weight without data becomes an input, after the others."""
        program, graph = self._program, self._program.graph
        for index, value in enumerate(graph.inputs):
            self.names[value] = self._claim(value.name or f"input_{index}")
        wanted = program.output_names or [f"output_{index}" for index in range(len(graph.outputs))]
        outputs = list(zip(graph.outputs, wanted, strict=True))
        for value, name in outputs:
            if self.names.get(value) != name:
                self._claim(name)
        for name, weight in program.weights.items():
            if weight.value not in self.names:  # One that is an input too gives that input its default.
                self.names[weight.value] = self._fresh(name)
        empty = [weight.value for weight in program.weights.values() if not has_data(weight)]
        return self._graph(graph, "main", graph.inputs + empty, outputs) + b"".join(self._initializers)

    def _claim(self, name: str) -> str:
        wire.check_name(name, "the name of an input or an output")
        if name in self._taken:
            raise PopgenError(f"the name `{name}` is given to two of the graph's inputs and outputs")
        self._taken.add(name)
        return name

    def _fresh(self, name: str) -> str:
        if not name.isprintable():  # Names must differ as they are written, where odd characters are escapes.
            name = name.replace("\0", "\\x00").encode(errors="backslashreplace").decode()
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def _numbered(self, stem: str) -> str:
        self._count += 1
        return self._fresh(f"{stem}_{self._count}")

    def _subgraph(self, graph: Graph) -> bytes:
        for value in graph.inputs:
            self.names[value] = self._numbered("carried")
        outputs = [(value, self._numbered("result")) for value in graph.outputs]
        return self._graph(graph, self._numbered("graph"), graph.inputs, outputs)

    def _graph(self, graph: Graph, title: str, inputs: list[Value], outputs: list[tuple[Value, str]]) -> bytes:
        names, own = self.names, set(graph.nodes)
        for value, name in outputs:
            if value.node in own:
                names.setdefault(value, name)
        nodes, types = [], []
        is_typed = graph not in self._program.untyped
        for node in graph.nodes:
            for value in node.outputs:
                if value not in names:
                    names[value] = self._numbered(node.op)
                    types += [self._typed(13, names[value], value)] if is_typed else []
            nodes.append(self._node(node))
        for value, name in outputs:
            if (source := self._name(value)) != name:
                copy = wire.text(1, source) + wire.text(2, name) + wire.text(3, self._numbered("Identity"))
                nodes.append(wire.message(1, copy + wire.text(4, "Identity")))
        ports = [self._typed(11, names[value], value) for value in inputs]
        ports += [self._typed(12, name, value) for value, name in outputs]
        return b"".join([*nodes, wire.text(2, title), *ports, *types])

    def _node(self, node: Node) -> bytes:
        given, domain = self._spelled(node) if node.op in ("resize", "grid_sample") else node.attributes, ""
        if node.op == "if":
            kind, inputs = "If", [self._name(node.inputs[0])]
            attributes = [self._graph_attribute(name, given[name]) for name in ("then_branch", "else_branch")]
        elif node.op == "loop":
            kind, inputs = "Loop", [self._operand("size", given["count"]), *map(self._name, node.inputs)]
            attributes = [self._graph_attribute("body", given["body"])]
        else:
            signature, operands, fixed = self._layouts.get(node.op) or self._layout(node.op)
            kind, domain = signature.onnx or "", signature.domain
            inputs = self._inputs(node, operands)
            attributes = [self._attribute(one, given[one.name]) for one in fixed if given.get(one.name) is not None]
        module, metadata = self._origins.get(node.origin) or self._origin(node.origin)
        self._count += 1
        title = f"{module}{kind}_{self._count}"
        if "message" in given:
            title = f"Check_{self._count} failed: {given['message']}"
        parts = [wire.text(1, name) for name in inputs] + [wire.text(2, self.names[value]) for value in node.outputs]
        parts += [wire.text(3, title), self._text(4, kind), *attributes, wire.text(7, domain) if domain else b""]
        return wire.message(1, b"".join(parts) + metadata)

    def _spelled(self, node: Node) -> dict[str, Any]:
        """The attributes as an early opset has them."""
        if node.op == "resize" and self._opset < 18:
            return node.attributes | {"antialias": node.attributes.get("antialias") or None}
        if node.op == "grid_sample" and self._opset < 20 and node.attributes["mode"] != "nearest":
            return node.attributes | {"mode": f"bi{node.attributes['mode']}"}
        return node.attributes

    def _layout(self, op: str) -> tuple[Signature, list[Operand], list[Operand]]:
        """An operator's inputs and attributes at this opset."""
        signature = self._program.operators.get(op) or OPERATORS[op]
        if not signature.onnx or (not signature.domain and min(signature.versions, default=1) > self._opset):
            raise LoweringError(f"the IR operator `{op}` is not in ONNX's opset {self._opset}")
        if signature.domain:
            self.domains[signature.domain] = max([self.domains.get(signature.domain, 1), *signature.versions])
        moved = [one for one in signature.inputs if self._opset < _MOVED.get((signature.onnx, one.name), 0)]
        inputs = [one for one in signature.inputs if one not in moved]
        self._layouts[op] = signature, inputs, [*signature.attributes, *moved]
        return self._layouts[op]

    def _origin(self, index: int) -> tuple[str, bytes]:
        origin = self._program.origins[index]
        metadata = self._entry(9, "popgen.module", origin.module) + self._entry(9, "popgen.operator", origin.operator)
        self._origins[index] = (origin.module and f"{origin.module}/"), metadata
        return self._origins[index]

    def _inputs(self, node: Node, operands: list[Operand]) -> list[str]:
        names: list[str] = []
        values = iter(node.inputs)
        for operand in operands:
            if operand.kind != "tensor":
                given = node.attributes.get(operand.name)
                if node.op == "top_k" and isinstance(given, int):  # ONNX wants its `k` as a vector.
                    given = [given]
                names.append(self._operand(operand.kind, given))
            elif operand.variadic:
                names += map(self._name, values)
            else:
                names.append(self._name(next(values, None)))
        while names and not names[-1]:
            names.pop()
        return names

    def _name(self, value: Value | None) -> str:
        if value is None:
            return ""
        if value not in self.names:
            assert value.data is not None, f"{value} is used where it is not defined"
            self.names[value] = self._constant(value.data, value.dtype, fixed_shape(value))
        return self.names[value]

    def _operand(self, kind: str, given: Any) -> str:
        """An input that the IR holds among the attributes."""
        if given is None or isinstance(given, Value):
            return self._name(given)
        key = (kind, repr(given))
        if key not in self._operands:
            dtype = DType.float32 if kind.startswith("float") else DType.int64
            elements, shape = (given, [len(given)]) if isinstance(given, list) else ([given], [])
            self._operands[key] = self._constant([converted(one, dtype) for one in elements], dtype, shape)
        return self._operands[key]

    def _constant(self, elements: Any, dtype: DType, shape: list[int]) -> str:
        data = tensors.packed(elements, dtype)
        key = (dtype, tuple(shape), data)
        if key not in self._constants:
            name = self._constants[key] = self._numbered("constant")
            self._initializers.append(wire.message(5, tensors.description(name, dtype, shape) + wire.message(9, data)))
        return self._constants[key]

    def _graph_attribute(self, name: str, graph: Graph) -> bytes:
        return wire.message(5, wire.text(1, name) + wire.message(6, self._subgraph(graph)) + wire.integer(20, _GRAPH))

    def _attribute(self, operand: Operand, given: Any) -> bytes:
        key = (operand.name, operand.kind, repr(given))
        if key not in self._attributes:
            items = given if isinstance(given, list) else [given]
            many = isinstance(given, list)
            if operand.kind.startswith("float"):
                code = _FLOATS if many else _FLOAT
                parts = [wire.real(7 if many else 2, converted(item, DType.float32).real) for item in items]
            elif operand.kind.startswith("string"):
                code, parts = _STRINGS if many else _STRING, [wire.text(9 if many else 4, item) for item in items]
            elif isinstance(given, Value):
                raise LoweringError(f"`{operand.name}` is an attribute in ONNX, so it cannot be dynamic")
            else:
                code, parts = _INTS if many else _INT, [wire.integer(8 if many else 3, int(item)) for item in items]
            content = wire.text(1, operand.name) + b"".join(parts) + wire.integer(20, code)
            self._attributes[key] = wire.message(5, content)
        return self._attributes[key]

    def _typed(self, field: int, name: str, value: Value) -> bytes:
        """A `ValueInfoProto`. Runtimes reuse buffers and fuse nodes where they see that sizes agree."""
        key = (value.dtype, *value.shape)
        if key not in self._types:
            shape = b"".join(wire.message(1, self._dimension(size)) for size in value.shape)
            self._types[key] = wire.message(2, wire.message(1, wire.integer(1, value.dtype) + wire.message(2, shape)))
        return wire.message(field, wire.text(1, name) + self._types[key])

    def _dimension(self, size: Size) -> bytes:
        if isinstance(size, int):
            return wire.integer(1, size)
        return wire.text(2, str(size) if _is_short(size) else f"size_{size.index}")


def _is_short(size: Size) -> bool:
    length, waiting = 0, [size]
    while waiting and length <= _LONGEST_SIZE:
        for monomial, _ in terms_of(part := waiting.pop()):
            length += 1 + len(monomial)
            if isinstance(part, Sym):
                waiting += [operand for index in monomial for operand in part.table.atoms[index].operands]
    return length <= _LONGEST_SIZE
