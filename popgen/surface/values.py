"""What enters and leaves a graph: inputs, constants, variables and outputs."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from popgen.ir.graph import Value
from popgen.ir.sizes import Size, Sym
from popgen.surface.arrays import as_array, ir_type
from popgen.surface.graphs import BuildError, current, scoped
from popgen.surface.tensors import Tensor, Variable, constant_value, values


def _size(size: Size | str) -> Size:
    graph = current()
    if isinstance(size, Sym) and size in graph._symbols.values():
        return size
    if isinstance(size, str | Sym):
        return graph._symbol(size)
    if not hasattr(size, "__index__") or operator.index(size) < 0:
        raise BuildError(f"A size is a whole number from 0, or the name of a dynamic size, not {size!r}.")
    return operator.index(size)


def input(shape: Sequence[Size | str], dtype: Any, name: str | None = None) -> Tensor:
    """A new input of the current graph. A string in `shape` names a dynamic size."""
    graph = current()
    sizes, kind = [_size(size) for size in shape], ir_type(dtype)
    full = graph.ir._claim(name, "input") if graph is graph.ir.main_graph else scoped(name or "input")
    return Tensor(graph, graph._builder.input(full if graph is graph.ir.main_graph else "", kind, sizes), full)


def constant(data: Any, dtype: Any = None, name: str | None = None) -> Tensor:
    """A tensor whose elements are always `data`. Without a `dtype`, Python floats become float32."""
    return Tensor(current(), constant_value(as_array(data, dtype)), scoped(name) if name else "")


def variable(data: Any, dtype: Any = None, name: str | None = None) -> Variable:
    """A tensor that starts as `data`, and that a session keeps between runs."""
    graph, array = current(), as_array(data, dtype)
    if graph is not graph.ir.main_graph:
        raise BuildError("A variable can be made only in the main graph; pass it as an input, or use `ops.init`.")
    made = Variable(
        graph, Value(ir_type(array.dtype), list(array.shape), name=graph.ir._claim(name, "variable")), array
    )
    graph.ir._variables[made.name] = made
    return made


def output(tensor: Tensor, name: str | None = None) -> None:
    """Make `tensor` the next output of the current graph."""
    graph = current()
    (value,) = values([tensor], "An output")
    if graph is graph.ir.main_graph:
        graph.ir._program.output_names.append(graph.ir._claim(name, "output"))
    graph._body.outputs.append(value)
