"""Traces the body of a loop once for all its rounds, as a `Loop` that carries whatever the body changes.

What that is shows only when the body has run. So the body is traced again, carrying more each time, until a run changes
nothing that is not carried.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from popgen.ir.dtypes import DType
from popgen.trace.flow import stores, values
from popgen.trace.flow.carrying import Carried, Carrier, ReadBack
from popgen.trace.flow.packing import Gathering, with_runs_packed
from popgen.trace.flow.unjoined import GiveUp
from popgen.trace.model.journal import Journal
from popgen.trace.places import Memory
from popgen.trace.sizes.numbers import is_dynamic
from popgen.trace.tracer import Tracer
from popgen.trace.views import aliasing

_MOST_TRIES = 24


@dataclass(eq=False, repr=False)
class Loop:
    """`step` runs one round, given its number, and returns whether to go on. `going` says that for the first round."""

    tracer: Tracer
    count: Any
    going: Any
    step: Callable[[Any], Any]
    roots: Sequence[Any]
    give_up: GiveUp
    key: Any
    is_peeled: bool  # Whether a round has been traced on its own before.
    _spoiled: dict[Memory, Any] = field(default_factory=dict)

    def trace(self) -> None:
        tracer = self.tracer
        with tracer.watcher.journaling(tracer.flow.journal(self.roots)) as journal:
            carrier = Carrier(tracer, journal, self.give_up)
            carrier.expect(tracer.once(tracer.flow.plan.carried.get(self.key, {})))
            for _ in range(_MOST_TRIES):
                if self._try(journal, carrier):
                    tracer.flow.plan.carried[self.key] = carrier.summary()
                    return
        self.give_up("what it carries never settles")

    def _try(self, journal: Journal, carrier: Carrier) -> bool:
        tracer, backend = self.tracer, self.tracer.backend
        tracer.flow.count_rerun()
        carried = carrier.prepare()
        first = [one.first_value for one in carried]
        going = [backend.tensor(tracer.convert(self.going), DType.bool)]
        limit = values.next_symbol(tracer)
        index, inputs = backend.begin_loop(first, [one.groups for one in carried])
        outcome = None
        try:
            with tracer.inside():
                for memory, give_up in self._spoiled.items():
                    aliasing.spoil(tracer, memory, give_up)
                carrier.enter(inputs)
                outcome = self._round(carrier, tracer.integer(index), limit, going)
        except ReadBack as read:
            tracer.flow.signal = None
            if not carrier.carry_whole(read.args[0]):
                raise tracer.flow.send(read) from None
        finally:
            if outcome is None:
                backend.close_graph([])
            stores.restore(journal)
        if outcome is None:
            return False
        results, layouts, gathering, sharing = outcome
        results = tracer.once(results, (carrier.names(), gathering.counts))
        arrays = iter(gathering.arrays(results[len(carried) :]))
        appended = {
            record: layout.unpack([next(arrays) for _ in range(count)], self.give_up)
            for record, (layout, count) in layouts.items()
        }
        carrier.leave(results[: len(carried)], appended, sharing, self.is_peeled)
        for memory, give_up in self._spoiled.items():
            aliasing.spoil(tracer, memory, give_up)
        return True

    def _round(self, carrier: Carrier, index: Any, limit: int, going: list[Any]) -> Any:
        """Trace the body. If all that it changes is carried, end the loop."""
        tracer, start = self.tracer, len(self.tracer.trail)
        goes_on = self.step(index)
        with tracer.flow.uncaught():
            return self._end(carrier, start, limit, going, goes_on)

    def _end(self, carrier: Carrier, start: int, limit: int, going: list[Any], goes_on: Any) -> Any:
        tracer = self.tracer
        tracer.settle()
        trail = tracer.trail[start:]
        spoiled = {
            x.holder: x.holder.spoiled for x in trail if type(x.holder) is Memory and x.holder.scope is not tracer.scope
        }
        spoiled = {memory: give_up for memory, give_up in spoiled.items() if memory.scope.open}
        written = [entry.holder for entry in trail if entry.is_top]
        is_settled = carrier.compare(written) and spoiled.keys() <= self._spoiled.keys()
        self._spoiled |= spoiled
        if not is_settled or tracer.failure or tracer.unsupported.calls:
            return self._unless_failed()
        layouts, pieces, sharing = {}, list[Any](), carrier.sharing()
        for record, tail in carrier.appended().items():
            tail = with_runs_packed(tail)
            layout = carrier.layout_of(record, tail, limit)
            sharing.require_unwritten(layout.memories, written)
            layout.memories = sharing.of_items(layout.memories)
            arrays = layout.pack(tail)
            layouts[record], pieces = (layout, len(arrays)), pieces + arrays
        gathering = Gathering(tracer, pieces)
        has_condition = is_dynamic(self.going) or goes_on is not True or self.count is None
        going = [*going, tracer.backend.tensor(tracer.convert(goes_on), DType.bool)] if has_condition else []
        count = None if self.count is None else tracer.convert(self.count)
        carried: list[Carried] = carrier.carried
        first, last = [one.first_value for one in carried], [one.last_value for one in carried]
        return gathering.end_loop(count, going, first, last, "loop"), layouts, gathering, sharing

    def _unless_failed(self) -> None:
        if self.tracer.unsupported.calls:
            raise self.tracer.unsupported.error(complete=False)
        if self.tracer.failure:
            raise self.tracer.failure
