"""The data structures of the IR."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from popgen.ir.dtypes import DType, Number
from popgen.ir.signature import Signature
from popgen.ir.sizes import Size, SizeTable, symbols_in

if TYPE_CHECKING:
    import numpy

_HOLDERS = frozenset({"if", "loop", "custom_gradient"})  # The operators that have subgraphs.


class Value:
    """A tensor: a node's output, a graph's input, a weight or a constant. Only the first kind has a `node`.

    A constant holds its elements in `data`, in row-major order, and belongs to no graph. A `weak` value stands for a
    Python number, which takes the dtype of the tensors that it meets. `shape` is shared, so it is never changed.
    """

    __slots__ = ("data", "dtype", "name", "node", "shape", "weak")

    def __init__(self, dtype: DType, shape: list[Size], node: Node | None = None, name: str = "") -> None:
        self.dtype, self.shape, self.node, self.name = dtype, shape, node, name
        self.data: tuple[Number, ...] | None = None
        self.weak = False

    def __repr__(self) -> str:
        return f"{self.name or (self.node.op if self.node else self.data)}: {self.dtype}{self.shape}"


class Node:
    """One use of an operator, under its name in `op_specs/ir/`.

    `inputs` are the tensor operands, with None for one left out. Every other operand is in `attributes`, also those
    that ONNX takes as inputs, so sizes stay symbolic until a pass computes them. `origin` indexes `Program.origins`.

    The builder itself makes five operators:
    - `size_tensor`: attribute `values` as an int64 tensor of rank 0 or 1.
    - `check`: no output; a run in which the size `condition` is 0 must fail with `message`.
    - `loop`: ONNX's `Loop`, with the attributes `count` (a size or None) and `body`. Its inputs are the first
      condition (or None), then the carried values. If it has the attribute `joined`, a list of axes, as many of its
      last outputs are not stacked, but concatenated along those axes.
    - `if`: ONNX's `If`, with `then_branch` and `else_branch`.
    - `custom_gradient`: copies its first inputs. Its subgraph `backward` takes their gradients, and gives those of the
      other inputs. Differentiation removes it.
    """

    __slots__ = ("attributes", "inputs", "op", "origin", "outputs")

    def __init__(self, op: str, inputs: list[Value | None], attributes: dict[str, Any], origin: int = -1) -> None:
        self.op, self.inputs, self.attributes, self.origin = op, inputs, attributes, origin
        self.outputs: list[Value] = []

    def subgraphs(self) -> list[Graph]:
        if self.op not in _HOLDERS:
            return []
        return [attribute for attribute in self.attributes.values() if isinstance(attribute, Graph)]

    def __repr__(self) -> str:
        return f"{self.op}({self.inputs}, {self.attributes})"


class Graph:
    """Nodes in an order in which they can run. A subgraph may read the values of the graphs around it."""

    def __init__(self, inputs: Iterable[Value] = (), nodes: Iterable[Node] = (), outputs: Iterable[Value] = ()) -> None:
        self.inputs, self.nodes, self.outputs = list(inputs), list(nodes), list(outputs)

    def walk(self) -> Iterator[Node]:
        """Every node, each after those of its subgraphs."""
        for node in self.nodes:
            if node.op in _HOLDERS:
                for subgraph in node.subgraphs():
                    yield from subgraph.walk()
            yield node


class Inside:
    """Tells which sizes are read from the values of some subgraphs, and so are unknown outside them."""

    def __init__(self, *graphs: Graph) -> None:
        self.values = {value for graph in graphs for node in graph.nodes for value in node.outputs}
        self.values.update(value for graph in graphs for value in graph.inputs)

    def __contains__(self, size: Size) -> bool:
        return any(symbol.source in self.values for symbol in symbols_in(size))


class Origin(NamedTuple):
    """What made a node: an aten overload or a builder call, in a module, at a line of the user's code."""

    operator: str
    module: str = ""
    file: str = ""
    line: int = 0
    function: str = ""


# The operators in the origins of the nodes that `differentiate.requests` replaces.
GRADIENT_REQUEST, BATCHED_LOOP = "autograd.grad", "vmap"


class Weight:
    """A stored tensor. `array` views the owner's memory, may be strided, and holds bfloat16 as uint16.

    It has a byte for each element of 4 bits, and is None for a weight without data. A `pinned` weight is tied, written
    or differentiated, so no pass may fold it.
    """

    def __init__(self, value: Value, array: numpy.ndarray[Any, Any] | None = None, pinned: bool = False) -> None:
        self.value, self.array, self.pinned = value, array, pinned


class Program:
    """A main graph with all that it refers to. `output_names` match `graph.outputs`; inputs carry their own names."""

    def __init__(self) -> None:
        self.graph, self.sizes = Graph(), SizeTable()
        self.weights: dict[str, Weight] = {}
        self.origins: list[Origin] = []
        self.output_names: list[str] = []
        self.untyped: set[Graph] = set()  # The graphs whose inner values get no dtypes or sizes in the file.
        self.operators: dict[str, Signature] = {}  # Those of a target, which no pass knows.
        # The outputs that a runtime may write into an input's buffer, so none may be copied for the sake of a check.
        self.in_place: set[str] = set()
