"""Stores the outcome of a branch or a loop into the model's variables and objects."""

from __future__ import annotations

from typing import Any, NoReturn

from popgen.trace.flow import blind_spots, series, values
from popgen.trace.flow.unjoined import GiveUp, Mismatch, Unjoined, watch_reads
from popgen.trace.model import records
from popgen.trace.model.journal import Journal
from popgen.trace.model.records import Record
from popgen.trace.tracer import Tracer


def restore(journal: Journal, changed: list[Record] | None = None) -> dict[Record, Any]:
    """Undo what code has stored, and return the states that it left."""
    states = journal.restore(changed)
    for record in states:
        series.classify(record.holder)
    return states


class Stores:
    """`wording` takes the name of a variable and descriptions of its two values."""

    def __init__(self, tracer: Tracer, journal: Journal, give_up: GiveUp, wording: str) -> None:
        self._tracer, self._journal, self._give_up, self._wording = tracer, journal, give_up, wording

    def write(self, record: Record, state: Any) -> None:
        record.write(state)
        series.classify(record.holder)

    def fail(self, subject: str, error: Mismatch) -> NoReturn:
        self._give_up(self._wording.format(subject, *error.args))

    def subject(self, record: Record) -> str:
        """What a message calls the object of a record."""
        is_hidden = type(record) is records.Accessed
        return "a setting, a stream or other hidden state" if is_hidden else values.described(record.holder)

    def is_frozen(self, record: Record) -> bool:
        """Whether this is a source of random numbers whose draws the export warns of."""
        return isinstance(record, records.Generator) and self._tracer.watcher.is_older(record.holder)

    def require_one_order(self, record: Record, a: dict[Any, Any], b: dict[Any, Any]) -> None:
        is_table = isinstance(record, records.Mapping) and id(record.holder) not in self._journal.instances
        if is_table and not all(map(values.is_same, (key for key in a if key in b), (key for key in b if key in a))):
            self.fail("a dict", Mismatch("in one order", "in another"))

    def name_of(self, record: Record, name: Any) -> str:
        if isinstance(record, records.Cell):
            name = self._tracer.flow.variables.get(id(record.holder), (None, "a variable"))[1]
            return name if " " in name else f"`{name}`"
        is_attribute = not isinstance(record, records.Mapping) or id(record.holder) in self._journal.instances
        return f"`{name}`" if is_attribute else f"the item `{name!r}`"

    def is_named(self, record: Record) -> bool:
        """Whether a record has variables or attributes, as opposed to items."""
        return id(record.holder) in self._tracer.flow.variables or id(record.holder) in self._journal.instances

    def may_lack_value(self, record: Record) -> bool:
        """For what only one side of a branch has set. Most such variables are never read, and not worth carrying."""
        flow = self._tracer.flow
        if id(record.holder) not in flow.variables:
            return False
        flow.plan.partial.add(name := self.name_of(record, ""))
        return name in flow.plan.optional

    def unjoined(self, record: Record, name: Any, error: Mismatch) -> Unjoined:
        """What to store for a value that could not be joined, in a place where every read of it is noticed."""
        flow, instance = self._tracer.flow, self._journal.instances.get(id(record.holder))
        is_noticed = id(record.holder) in flow.variables or (
            instance is not None
            and type(name) is str
            and record.holder is not instance
            and watch_reads(instance, name, flow.patches)
        )
        if not is_noticed:
            self.fail(self.name_of(record, name), error)
        if instance is not None:
            flow.note_blind_spot(blind_spots.reads_namespace)
        subject, missed, give_up = self.name_of(record, name), flow.plan.missed, self._give_up

        def on_read(reason: str) -> NoReturn:
            missed.add(subject)
            give_up(reason)

        return Unjoined(on_read, self._wording.format(subject, *error.args))
