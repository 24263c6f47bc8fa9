"""Takes writes such as `out[t] = h` out of loops that never read `out`.

ONNX has no write in place, so each round would copy all of `out`. Instead the loop collects the rows and their
positions, and one node after it puts them all in.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from popgen.generated import op
from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from popgen.ir.editing import alias, appending, empty, made_by, new_output, operands, with_size
from popgen.ir.graph import Node, Program, Value
from popgen.ir.loops import Carried, Collected, Loop
from popgen.ir.runtime import restated
from popgen.ir.sizes import Size, Sym
from popgen.passes.dead import remove_dead
from popgen.passes.rewrite import rewrite

# A tensor of at most this many elements is copied faster than its rows are collected.
_SMALL = 1024


class _Rows(NamedTuple):
    """Says what a row is: the axes from `start` to before `end` count the rows, as if they were one axis."""

    start: int
    end: int

    def shape(self, whole: list[Size], count: Size) -> list[Size]:
        return [*whole[: self.start], count, *whole[self.end :]]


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

    def put(ir: Builder, node: Node) -> Value | None:
        return _put(ir, node.attributes["rows"], *operands(node)) if node.op == "put_rows" else None

    rewrite(program, collect)
    if any(node.op == "put_rows" for node in program.graph.walk()):
        rewrite(program, put)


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
        if node.op == "concat":
            return self._spliced(node)
        if node.op == "put_rows":
            self.rows.add(node.attributes["rows"])
        elif node.op == "scatter_nd" and node.attributes["reduction"] == "none":
            depth = operands(node)[1].shape[-1]
            if isinstance(depth, Sym) or depth == 0:
                return None
            self.rows.add(_Rows(0, depth))
        elif node.op != "identity":
            return None
        self.uses[operands(node)[0]] += 1
        return operands(node)[0]

    def _spliced(self, node: Node) -> Value | None:
        """`concat(x[:start], piece, x[start + length:])`, which is how a write to a slice is lowered."""
        if len(node.inputs) != 3:
            return None
        axis = node.attributes["axis"] % len(self._base.shape)
        (head, piece, tail), size = operands(node), self._base.shape[axis]
        start, x = head.shape[axis], None
        for part, first, last in ((head, 0, start), (tail, start + piece.shape[axis], size)):
            self.uses[part] += 1
            restating = made_by(part, "identity")
            self.uses.update(operands(restating) if restating else ())
            cut = made_by(restating.inputs[0] if restating else part, "slice")
            if not cut or x not in (None, cut.inputs[0]):
                return None
            x = operands(cut)[0]
            wanted = {"starts": [first], "ends": [last], "axes": [axis], "steps": [1]}
            if cut.attributes != wanted or x.shape != self._base.shape:
                return None
            self.uses[x] += 1
        self.rows.add(_Rows(axis, axis + 1))
        return x if isinstance(start, Sym) and node.outputs[0].shape[axis] == size else None


def _outputs(ir: Builder, node: Node, rows: _Rows, whole: Value) -> list[Value]:
    positions = new_output(ir, node, DType.int64, [None])
    return [positions, new_output(ir, node, whole.dtype, rows.shape(whole.shape, positions.shape[0]))]


def _written(ir: Builder, writes: list[_Write], rows: _Rows, whole: Value) -> list[Value]:
    """The positions and the rows of all of `writes`."""
    if not writes:
        return [empty(ir, DType.int64, [0], 0), empty(ir, whole.dtype, rows.shape(whole.shape, 0), rows.start)]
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
    if node.op == "concat":
        start, count = given[0].shape[rows.start], given[1].shape[rows.start]
        positions = ir.size_tensor([start], [1]) if count == 1 else op.range(ir, start, start + count)
        return [restated(ir, positions, [count]), restated(ir, given[1], with_size(whole.shape, rows.start, count))]
    # Looking the indices up makes a run fail where one is out of range, as the scatter would.
    lead, count = whole.shape[: rows.end], math.prod(given[1].shape[:-1])
    positions = op.gather_nd(ir, op.reshape(ir, op.range(ir, 0, math.prod(lead)), lead), given[1])
    return [op.reshape(ir, positions, [count]), op.reshape(ir, given[2], rows.shape(whole.shape, count))]


def _put(ir: Builder, rows: _Rows, whole: Value, positions: Value, written: Value) -> Value:
    """Of several writes to one row, the last counts. A plain scatter would leave that to the runtime."""
    size, count = math.prod(whole.shape[rows.start : rows.end]), positions.shape[0]
    latest = op.scatter_elements(ir, op.range(ir, 0, size), positions, op.range(ir, size, size + count), 0, "max")
    both = op.concat(ir, [op.reshape(ir, whole, rows.shape(whole.shape, size)), written], rows.start)
    result: Value = op.reshape(ir, op.gather(ir, both, latest, rows.start), whole.shape)
    return result
