"""The graph, its nodes and its values, as a writer sees them."""

from __future__ import annotations

import importlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy

from popgen.errors import LoweringError, PopgenError
from popgen.ir import graph as core
from popgen.ir.dtypes import DType, byte_type
from popgen.ir.sizes import Sym
from popgen.passes.derived import array_of, has_data
from popgen.passes.rewriting.conversion import located
from popgen.targets.sizes import Size, SizeViews


class Source(NamedTuple):
    """What made a node: an aten operator, in a module, at a line of the user's code. What is unknown is empty."""

    operator: str = ""
    module: str = ""
    file: str = ""
    line: int = 0
    function: str = ""


@dataclass(frozen=True, eq=False, slots=True)
class Value:
    """A tensor: an input, a weight, a constant or a node's output. `id` is unique in the program.

    Only the inputs of the main graph and the weights have a `name`.
    """

    id: int
    name: str
    dtype: DType
    _core: core.Value = field(repr=False)
    _views: _Views = field(repr=False)

    @property
    def shape(self) -> tuple[Size | int, ...]:
        """An `int` for each fixed size, and a `Size` for each dynamic one."""
        return tuple(map(self._views.size, self._core.shape))

    @property
    def node(self) -> Node | None:
        """The node that gives it."""
        return self._views.node(self._core.node) if self._core.node else None

    @property
    def is_weight(self) -> bool:
        """Whether it is a stored tensor whose data is at hand."""
        return self._core in self._views.weights

    @property
    def is_constant(self) -> bool:
        """Whether it is a small tensor that a rule has stated, such as the 2 of `x * 2`."""
        return self._core.data is not None

    @property
    def numpy_dtype(self) -> numpy.dtype[Any]:
        """NumPy's name for `dtype`. That of bfloat16 comes from the package `ml_dtypes`; 4 bits take a byte."""
        if self.dtype is DType.bfloat16:
            importlib.import_module("ml_dtypes")  # It teaches NumPy the name.
        dtype: numpy.dtype[Any] = numpy.dtype(byte_type(self.dtype).name)
        return dtype

    def array(self) -> numpy.ndarray[Any, Any]:
        """The data of a weight or a constant, read-only. A weight is not copied, so it may be strided."""
        shape: Any = self._core.shape
        if self.is_weight:
            array = array_of(self._views.weights[self._core]).view(self.numpy_dtype)
        elif self._core.data is None:
            raise PopgenError(f"{self!r} is neither a weight nor a constant, so it has no array.")
        elif self.dtype is DType.uint64:  # Its elements are held as the int64 of the same bits.
            array = numpy.array(self._core.data, numpy.int64).view(numpy.uint64).reshape(shape)
        else:
            array = numpy.array(self._core.data, self.numpy_dtype).reshape(shape)
        array.flags.writeable = False
        return array

    def __repr__(self) -> str:
        return f"{self.name or f'%{self.id}'}: {self.dtype}{self._core.shape}"


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    """One use of the operator `op`. `inputs` are its tensor operands, with None for one that is left out."""

    op: str
    inputs: tuple[Value | None, ...]
    outputs: tuple[Value, ...]
    _core: core.Node = field(repr=False)
    _views: _Views = field(repr=False)

    @property
    def attributes(self) -> Mapping[str, Any]:
        """Every other operand, by its name. A list is a tuple."""
        return self._views.attributes(self._core)

    @property
    def source(self) -> Source:
        """Where it comes from."""
        origins = self._views.program.origins
        return Source(*origins[self._core.origin]) if 0 <= self._core.origin < len(origins) else Source()

    def refusal(self, message: str) -> PopgenError:
        """An error to raise, which puts the user's line before `message`."""
        return LoweringError(located(self._views.program, self._core.origin, message))


@dataclass(frozen=True, eq=False, slots=True)
class Graph:
    """Nodes in an order in which they can run. A branch or the body of a loop may read the values around it.

    `output_names`, `weights`, `opset` and `options` are those of the whole program.
    """

    inputs: tuple[Value, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[Value, ...]
    output_names: tuple[str, ...]
    weights: tuple[Value, ...]
    opset: int
    options: Mapping[str, Any]

    def walk(self) -> Iterator[Node]:
        """Every node, each after those of its subgraphs."""
        for node in self.nodes:
            for attribute in node.attributes.values():
                if isinstance(attribute, Graph):
                    yield from attribute.walk()
            yield node


class _Views:
    """Makes the view of each part of one program once."""

    def __init__(self, program: core.Program, opset: int, options: Mapping[str, Any]) -> None:
        self.program, self.size = program, SizeViews(self.value)
        self.weights = {weight.value: weight for weight in program.weights.values() if has_data(weight)}
        self._names = {weight.value: name for name, weight in program.weights.items()}
        self._values: dict[core.Value, Value] = {}
        self._nodes: dict[core.Node, Node] = {}
        self._attributes: dict[core.Node, Mapping[str, Any]] = {}
        given = set(program.graph.inputs)
        self.inputs = [*program.graph.inputs, *(x for x in self._names if x not in self.weights and x not in given)]
        for value in self.inputs:
            self.value(value)
        stored = tuple(self.value(value) for value in self.weights if value not in given)
        self._whole = tuple(program.output_names), stored, opset, MappingProxyType(dict(options))

    def value(self, value: core.Value) -> Value:
        if value not in self._values:
            self._values[value] = Value(len(self._values), self._names.get(value, value.name), value.dtype, value, self)
        return self._values[value]

    def node(self, node: core.Node) -> Node:
        if node not in self._nodes:
            inputs = tuple(self.value(value) if value else None for value in node.inputs)
            self._nodes[node] = Node(node.op, inputs, tuple(map(self.value, node.outputs)), node, self)
        return self._nodes[node]

    def attributes(self, node: core.Node) -> Mapping[str, Any]:
        if node not in self._attributes:
            self._attributes[node] = MappingProxyType({key: self._any(one) for key, one in node.attributes.items()})
        return self._attributes[node]

    def graph(self, graph: core.Graph, inputs: list[core.Value]) -> Graph:
        given, nodes = tuple(map(self.value, inputs)), tuple(map(self.node, graph.nodes))
        return Graph(given, nodes, tuple(map(self.value, graph.outputs)), *self._whole)

    def _any(self, attribute: Any) -> Any:
        if isinstance(attribute, list):
            return tuple(map(self._any, attribute))
        if isinstance(attribute, core.Graph):
            return self.graph(attribute, attribute.inputs)
        if isinstance(attribute, core.Value):
            return self.value(attribute)
        return self.size(attribute) if isinstance(attribute, Sym) else attribute


def view_of(program: core.Program, opset: int, options: Mapping[str, Any]) -> Graph:
    """The main graph. A weight without data is an input, after the others."""
    views = _Views(program, opset, options)
    return views.graph(program.graph, views.inputs)
