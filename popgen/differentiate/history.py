"""Makes a loop record each of its rounds, for the loop that takes them in reverse."""

from __future__ import annotations

from popgen.generated import op
from popgen.generated.passes.gradients import flat, piece_of_round, size_in_round
from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from popgen.ir.editing import appending, new_output
from popgen.ir.graph import Value
from popgen.ir.loops import Collected, Loop
from popgen.ir.sizes import Size, maximum


class History:
    """It records all that a backward pass could need. A later pass removes the records that go unused."""

    def __init__(self, ir: Builder, loop: Loop) -> None:
        self._ir, self._loop = ir, loop
        self._records: list[Collected] = []
        self._sizes: dict[Size, Value] = {}  # Each size in each round.
        self.rounds = ir.program.sizes.symbol("") if loop.going or loop.count is None else maximum(loop.count, 0)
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
        self._spans = {one: (length, op.cum_sum(ir, length, 0)) for one, length in lengths.items()}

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
        result = new_output(self._ir, self._loop.node, value.dtype, [None])
        self._loop.collected.append(Collected(flat(self._ir, value), result, 0))
        return self._loop.collected[-1]

    def carried(self, index: Value) -> list[Value]:
        """The carried values at the start of the round `index`."""
        ir, values = self._ir, []
        found = {size: size_in_round(ir, stack, index) for size, stack in self._sizes.items()}
        for (first, inner, _, _), record in zip(self._loop.carried, self._records, strict=True):
            shape = [a if a == b else found[b] for a, b in zip(first.shape, inner.shape, strict=True)]
            values.append(op.reshape(ir, self.piece(record.result, record, index), shape))
        return values

    def piece(self, whole: Value, collected: Collected, index: Value) -> Value:
        """The part of `whole` that belongs to the round `index`. `whole` has the shape of that collected result."""
        if collected.axis is None:
            return op.gather(self._ir, whole, index)
        return piece_of_round(self._ir, whole, index, collected.axis, *self._spans[collected])
