"""Takes writes such as `out[t] = h` out of loops that never read `out`.

ONNX has no write in place, so each round would copy all of `out`. Instead the loop collects the rows and their
positions, and one node after it puts them all in. `op_specs/passes/rows.py` knows the operators that write.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from popgen.generated import op
from popgen.generated.passes.rows import overwritten, put, rows_shape, written
from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from popgen.ir.editing import alias, appending, empty, new_output, operands
from popgen.ir.graph import Node, Program, Value
from popgen.ir.loops import Carried, Collected, Loop
from popgen.ir.sizes import Sym
from popgen.passes.dead import remove_dead
from popgen.passes.rewrite import rewrite

# A tensor of at most this many elements is copied faster than its rows are collected.
_SMALL = 1024


class _Rows(NamedTuple):
    start: int  # The axes from this to before `end` count the rows, as if they were one axis.
    end: int


class _Write(NamedTuple):
    """For an `if` node, `sides` has the writes of each branch."""

    node: Node
    sides: tuple[list[_Write], ...] = ()


def collect_written_rows(program: Program) -> None:
    uses = remove_dead(program)

    def collect(ir: Builder, node: Node) -> list[Value] | None:
        if node.op != "loop":
            return None
        loop = Loop(node)
        ir.graph.nodes.append(node)
        for carried in list(loop.carried):
            size = math.prod(carried.first.shape)
            if carried.first.shape == carried.inner.shape and (isinstance(size, Sym) or size > _SMALL):
                _collect(ir, loop, carried, uses)
        loop.store()
        return []

    def put_rows(ir: Builder, node: Node) -> Value | None:
        return put(ir, *node.inputs, *node.attributes["rows"]) if node.op == "put_rows" else None

    rewrite(program, collect)
    if any(node.op == "put_rows" for node in program.graph.walk()):
        rewrite(program, put_rows)


def _collect(ir: Builder, loop: Loop, carried: Carried, uses: Mapping[Any, int]) -> None:
    """It leaves a `put_rows` node, so that a loop around this one can take the write out in turn."""
    chain = _Chain(carried.inner)
    writes = chain.follow(carried.last)
    if not writes or len(chain.rows) != 1 or any(uses.get(value) != count for value, count in chain.uses.items()):
        return
    (rows,) = chain.rows
    with appending(ir, loop.body):
        pieces = _written(ir, writes, rows, carried.first)
    results = _outputs(ir, loop.node, rows, carried.first)
    loop.collected += map(Collected, pieces, results, (0, rows.start))
    loop.carried.remove(carried)
    carried.result.node = Node("put_rows", [carried.first, *results], {"rows": rows}, loop.node.origin)
    carried.result.node.outputs = [carried.result]
    ir.graph.nodes.append(carried.result.node)
    # The old writes are now unused. Until they are removed, they read a value that exists.
    loop.body.nodes.insert(0, alias(carried.inner, carried.first, loop.node.origin))


class _Chain:
    """Follows writes back to `base`, and counts the uses that they make of each tensor on the way."""

    def __init__(self, base: Value) -> None:
        self._base = base
        self.uses: Counter[Value] = Counter()
        self.rows: set[_Rows] = set()

    def follow(self, value: Value) -> list[_Write] | None:
        self.uses[value] += 1
        found = self._back(value, None)
        return found[1] if found and found[0] is self._base else None

    def _back(self, value: Value, scope: set[Node] | None) -> tuple[Value, list[_Write]] | None:
        """The tensor from which the nodes in `scope` make `value`, and their writes in order."""
        writes: list[_Write] = []
        while value.node and (scope is None or value.node in scope):
            node = value.node
            if node.op == "if":
                ends = [(graph.outputs[node.outputs.index(value)], graph) for graph in node.subgraphs()]
                self.uses.update(end for end, _ in ends)
                then, otherwise = (self._back(end, set(graph.nodes)) for end, graph in ends)
                if not then or not otherwise or then[0] is not otherwise[0]:
                    return None
                value = then[0]
                writes.append(_Write(node, (then[1], otherwise[1])))
            elif (before := self._before(node)) is None:
                return None
            else:
                value = before
                writes += [] if node.op == "identity" else [_Write(node)]
        return value, writes[::-1]

    def _before(self, node: Node) -> Value | None:
        if node.op == "put_rows":
            self.rows.add(node.attributes["rows"])
        if node.op in ("put_rows", "identity"):
            read = operands(node)[:1]
        elif found := overwritten(node.outputs[0], self._base.shape):
            read, start, end = found
            self.rows.add(_Rows(start, end))
        else:
            return None
        self.uses.update(read)
        return read[-1]


def _outputs(ir: Builder, node: Node, rows: _Rows, whole: Value) -> list[Value]:
    positions = new_output(ir, node, DType.int64, [None])
    return [positions, new_output(ir, node, whole.dtype, rows_shape(whole.shape, positions.shape[0], *rows))]


def _written(ir: Builder, writes: list[_Write], rows: _Rows, whole: Value) -> list[Value]:
    """The positions and the rows of all of `writes`."""
    if not writes:
        return [empty(ir, DType.int64, [0], 0), empty(ir, whole.dtype, rows_shape(whole.shape, 0, *rows), rows.start)]
    positions, pieces = zip(*(_one_write(ir, write, rows, whole) for write in writes), strict=True)
    return [op.concat(ir, list(positions), 0), op.concat(ir, list(pieces), rows.start)]


def _one_write(ir: Builder, write: _Write, rows: _Rows, whole: Value) -> list[Value]:
    node, given = write.node, operands(write.node)
    if node.op == "put_rows":
        return given[1:]
    if node.op == "if":
        for graph, side in zip(node.subgraphs(), write.sides, strict=True):
            with appending(ir, graph):
                graph.outputs = graph.outputs + _written(ir, side, rows, whole)
        node.outputs = node.outputs + _outputs(ir, node, rows, whole)
        return node.outputs[-2:]
    return written(ir, node.op, given, whole.shape, *rows)
