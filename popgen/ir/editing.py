"""Small edits to graphs that are already built."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence

from popgen.generated import op, prelude
from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from popgen.ir.graph import Graph, Node, Value
from popgen.ir.sizes import Atom, Size, Sym


@contextlib.contextmanager
def appending(ir: Builder, graph: Graph) -> Iterator[None]:
    """Build at the end of a subgraph of the open graph."""
    ir.enter(graph)
    try:
        yield
    finally:
        ir.close_graph(graph.outputs)


def new_output(ir: Builder, node: Node, dtype: DType, shape: Sequence[Size | None]) -> Value:
    """A further result of `node`, with a new symbol for each size that is None. The caller lists it in the node."""
    value = Value(dtype, [ir.program.sizes.symbol("") if size is None else size for size in shape], node)
    prelude.bind_symbols(value)
    return value


def alias(value: Value, source: Value, origin: int) -> Node:
    """A node that gives `value` from now on, as a copy of `source`. What reads `value` or its sizes need not change."""
    value.node = Node("identity", [source], {} if value.shape == source.shape else {"shape": value.shape}, origin)
    value.node.outputs = [value]
    return value.node


def made_by(value: Value | None, *operators: str) -> Node | None:
    """The node that gives `value`, if it is one of `operators`."""
    return value.node if value and value.node and value.node.op in operators else None


def operands(node: Node) -> list[Value]:
    return [value for value in node.inputs if value is not None]


def with_size(shape: list[Size], axis: int, size: Size) -> list[Size]:
    return [*shape[:axis], size, *shape[axis + 1 :]]


def empty(ir: Builder, dtype: DType, shape: list[Size], axis: int) -> Value:
    """A tensor with no entries along `axis`."""
    return op.expand(ir, ir.tensor(0, dtype), with_size(shape, axis, 0))


def size_operands(node: Node) -> Iterator[Sym]:
    """The dynamic sizes among the attributes."""
    for attribute in node.attributes.values():
        for item in attribute if type(attribute) is list else (attribute,):
            if type(item) is Sym:
                yield item


def symbols_of(values: Iterable[Value]) -> Iterator[tuple[Atom, Value, int]]:
    """Each symbol that could be read from one of `values`, with that value and the axis."""
    for value in values:
        for axis, size in enumerate(value.shape):
            if isinstance(size, Sym) and (atom := size.atom) and atom.kind == "symbol":
                yield atom, value, axis
