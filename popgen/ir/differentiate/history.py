"""Makes a loop record each of its rounds, for the loop that takes them in reverse."""

from __future__ import annotations

import math

from popgen.generated import op
from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from popgen.ir.editing import appending, new_output, restated
from popgen.ir.graph import Value
from popgen.ir.loops import Collected, Loop
from popgen.ir.sizes import Size


class History:
    """It records all that a backward pass could need. A later pass removes the records that go unused."""

    def __init__(self, ir: Builder, loop: Loop) -> None:
        self._ir, self._loop = ir, loop
        self._records: list[Collected] = []
        self._sizes: dict[Size, Value] = {}  # Each size in each round.
        self.rounds = ir.program.sizes.symbol("")
        with appending(ir, loop.body):
            self._stack(loop.body.inputs[0])
            for first, inner, _, _ in loop.carried:
                for size in (b for a, b in zip(first.shape, inner.shape, strict=True) if a != b):
                    self._stack_size(size)
                self._records.append(self._stack(inner) if first.shape == inner.shape else self._join(inner))
            lengths = {
                one: self._stack_size(one.piece.shape[one.axis]) for one in loop.collected if one.axis is not None
            }
        loop.store()
        self._ends = {one: op.cum_sum(ir, length, 0) for one, length in lengths.items()}

    def _stack(self, value: Value) -> Collected:
        result = new_output(self._ir, self._loop.node, value.dtype, [self.rounds, *value.shape])
        self._loop.collected.append(Collected(value, result))
        return self._loop.collected[-1]

    def _stack_size(self, size: Size) -> Value:
        if size not in self._sizes:
            self._sizes[size] = self._stack(self._ir.tensor(size, DType.int64)).result
        return self._sizes[size]

    def _join(self, value: Value) -> Collected:
        """A value that changes its shape is recorded as a vector."""
        flat = op.reshape(self._ir, value, [math.prod(value.shape)])
        self._loop.collected.append(Collected(flat, new_output(self._ir, self._loop.node, value.dtype, [None]), 0))
        return self._loop.collected[-1]

    def carried(self, index: Value) -> list[Value]:
        """The carried values at the start of the round `index`."""
        ir, values = self._ir, []
        found = {size: ir.item(op.gather(ir, stack, index), low=0) for size, stack in self._sizes.items()}
        for (first, inner, _, _), record in zip(self._loop.carried, self._records, strict=True):
            shape = [a if a == b else found[b] for a, b in zip(first.shape, inner.shape, strict=True)]
            stored = shape if record.axis is None else [math.prod(shape)]
            values.append(op.reshape(ir, self.piece(record.result, record, index, stored), shape))
        return values

    def piece(self, whole: Value, collected: Collected, index: Value, shape: list[Size]) -> Value:
        """The part of `whole` that the round `index` gave, which has `shape`. `whole` is laid out as that result is."""
        ir, axis = self._ir, collected.axis
        if axis is None:
            return restated(ir, op.gather(ir, whole, index), shape)
        end = ir.item(op.gather(ir, self._ends[collected], index), low=0)
        return restated(ir, op.slice(ir, whole, [end - shape[axis]], [end], [axis]), shape)
