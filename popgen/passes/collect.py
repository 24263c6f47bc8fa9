"""Builds the stacked and joined results of loops from what ONNX's `Loop` can do.

`Loop` stacks pieces of one shape in linear time. For pieces of different lengths, a growing `Concat` copies all earlier
pieces in each round, and `SequenceInsert` copies the list of them. So such a loop is wrapped in further loops: each
joins a few results of the one inside it, and hands them on. A piece is then copied a few dozen times, even in a
million rounds, and the body is still in the file only once.
"""

from __future__ import annotations

import math

from popgen.generated import op
from popgen.generated.passes.flow import continues, from_stack
from popgen.generated.prelude import restated
from popgen.generated.runtime.fitting import moved
from popgen.ir import sizes
from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from popgen.ir.editing import alias, appending, empty, new_output, with_size
from popgen.ir.graph import Inside, Node, Program, Value
from popgen.ir.loops import Carried, Collected, Loop
from popgen.ir.sizes import Size
from popgen.passes.nesting import DEEPEST, height
from popgen.passes.rewrite import rewrite

_LEVELS = 4
# The rounds of each inner loop, in the first round of the outermost. Each further round of that adds one.
_BLOCK = 8
_FEW_ROUNDS = 64


def collect_results(program: Program, for_onnx: bool = True) -> None:
    """Afterwards no loop has joined results, and the stacked ones have their shape even after no round."""

    def rule(ir: Builder, node: Node) -> list[Value] | None:
        if node.op != "loop" or not (loop := Loop(node)).collected:
            return None
        inside = Inside(loop.body)
        if any(axis is not None and any(size in inside for size in piece.shape) for piece, _, axis in loop.collected):
            is_short = loop.count is not None and sizes.bounds(loop.count)[1] <= _FEW_ROUNDS
            room = DEEPEST + 1 - ir.depth - height(loop.body)
            _Blocks(ir, loop, inside).build(1 if is_short else max(1, min(_LEVELS, room)))
        else:
            _stack(ir, loop, inside, for_onnx)
        return []

    rewrite(program, rule)


def _stack(ir: Builder, loop: Loop, inside: Inside, for_onnx: bool) -> None:
    """After no round, ONNX Runtime gives 0 for each size of a piece that it cannot infer, so a reshape states them."""
    ir.graph.nodes.append(loop.node)
    steps = None if loop.going or loop.count is None else sizes.maximum(loop.count, 0)
    for position, (piece, result, axis) in enumerate(loop.collected):
        if axis is None and (not piece.shape or (steps is not None and sizes.is_natural(steps - 1))):
            continue
        known = [None if for_onnx or size in inside else size for size in piece.shape]
        stack = new_output(ir, loop.node, piece.dtype, [steps, *known])
        loop.collected[position] = Collected(piece, stack)
        shape = [found if size in inside else size for size, found in zip(piece.shape, stack.shape[1:], strict=True)]
        ir.graph.nodes.append(alias(result, from_stack(ir, stack, shape, axis), ir.origin))
    loop.store()


class _Blocks:
    """Each level carries the state, then a growing tensor for each piece.

    The state is whether a round is still to come, that round's number, and what the loop carried before.
    """

    def __init__(self, ir: Builder, loop: Loop, inside: Inside) -> None:
        self._ir, self._loop = ir, loop
        self._limit = None if loop.count is None else ir.tensor(loop.count, DType.int64)
        self._pieces: list[tuple[Value, int]] = []
        # For each piece that is joined as a vector, its shape with the joined axis first. An entry that only the body
        # knows is the carried value that brings it out.
        self._flattened: dict[int, list[Size | Carried]] = {}
        with appending(ir, loop.body):
            for piece, _, axis in loop.collected:
                self._add(op.unsqueeze(ir, piece, [0]) if axis is None else piece, axis or 0, inside)

    def _add(self, piece: Value, axis: int, inside: Inside) -> None:
        """The growing tensor starts empty, so it needs the piece's other sizes before the loop, or must be flat."""
        ir, others = self._ir, piece.shape[:axis] + piece.shape[axis + 1 :]
        if any(size in inside for size in others):
            shape = [self._carry(size, adds=False) if size in inside else size for size in others]
            self._flattened[len(self._pieces)] = [self._carry(piece.shape[axis], adds=True), *shape]
            piece, axis = op.reshape(ir, moved(ir, piece, axis, 0), [math.prod(piece.shape)]), 0
        self._pieces.append((piece, axis))

    def _carry(self, size: Size, adds: bool) -> Carried:
        """Carry the total of `size` over the rounds, or else `size` itself, which must not change."""
        ir, inner = self._ir, Value(DType.int64, [])
        before = ir.item(inner, low=0)
        if not adds:
            is_later = sizes.minimum(ir.item(self._loop.body.inputs[0], low=0), 1)
            ir.check(sizes.equal(is_later * (size - before), 0), "the pieces of a loop have the same other sizes")
        last = ir.tensor(before + size if adds else size, DType.int64)
        self._loop.carried.append(Carried(ir.tensor(0, DType.int64), inner, last, Value(DType.int64, [])))
        return self._loop.carried[-1]

    def build(self, levels: int) -> None:
        ir, loop = self._ir, self._loop
        zero = ir.tensor(0, DType.int64)
        state = [continues(ir, loop.going, zero, self._limit), zero, *(one.first for one in loop.carried)]
        results = self._level(levels, state, None)
        for carried, value in zip(loop.carried, results[2:], strict=False):
            ir.graph.nodes.append(alias(carried.result, value, ir.origin))
        for position, (_, result, axis) in enumerate(loop.collected):
            value = results[len(state) + position]
            if shape := self._flattened.get(position):
                found = [ir.item(size.result, low=0) if isinstance(size, Carried) else size for size in shape]
                value = moved(ir, op.reshape(ir, value, found), 0, axis or 0)
            ir.graph.nodes.append(alias(result, value, ir.origin))

    def _level(self, level: int, state: list[Value], rounds: Size | None) -> list[Value]:
        ir, loop, count = self._ir, self._loop, len(state)
        first = state + [empty(ir, piece.dtype, piece.shape, axis) for piece, axis in self._pieces]
        if level > 1:
            growing = [[], [], *loop.groups()]
            for number, (piece, axis) in enumerate(self._pieces, sum(map(len, growing))):
                growing.append([number if other == axis else -1 for other in range(len(piece.shape))])
            index, inner = ir.begin_loop(first, growing)
            last = self._level(level - 1, inner[:count], _BLOCK + index if rounds is None else rounds)
        else:
            inner, last = self._open_body()
        for position, (_, axis) in enumerate(self._pieces, count):
            last[position] = op.concat(ir, [inner[position], last[position]], axis)
        return list(ir.end_loop(rounds, [state[0], last[0]], first, last, []))

    def _open_body(self) -> tuple[list[Value], list[Value]]:
        """The loop's own body becomes the innermost level. Its number of the round is now a carried value."""
        ir, loop, body = self._ir, self._loop, self._loop.body
        index, condition = body.inputs[:2]
        body.inputs = [Value(DType.int64, []), condition, Value(DType.bool, []), index]
        body.inputs += [one.inner for one in loop.carried]
        ir.enter(body)
        for piece, axis in self._pieces:
            ir.input("", piece.dtype, with_size(piece.shape, axis, ir.program.sizes.symbol("")))
        following = op.add(ir, index, 1)
        going = continues(ir, body.outputs[0] if loop.going else None, following, self._limit)
        last = [restated(ir, x.last, x.first.shape) if x.first.shape == x.inner.shape else x.last for x in loop.carried]
        return body.inputs[2:], [going, following, *last, *(piece for piece, _ in self._pieces)]
