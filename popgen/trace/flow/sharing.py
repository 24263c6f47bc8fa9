"""Follows memory from one round of a loop to the next. The graph carries copies, which a write would not reach."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from popgen.trace.flow.packing import WRITTEN, Layout
from popgen.trace.flow.unjoined import GiveUp
from popgen.trace.places import Memory, Place, Scope


@dataclass(eq=False, repr=False)
class Sharing:
    """Both dicts go by the memory that a carried tensor has at the start of a round."""

    body: Scope
    ends: dict[Memory, Memory]  # Its memory at the end of the round.
    lists: dict[Memory, Layout]  # The list whose items it holds.
    give_up: GiveUp

    def in_any_round(self, memories: Iterable[Memory]) -> list[Memory]:
        """All that these may be, since a round starts with what the one before has left."""
        found: dict[Memory, None] = {}
        pending = list(memories)
        while pending:
            for memory in pending.pop().candidates():
                if memory not in found:
                    found[memory] = None
                    pending += [self.ends[memory]] if memory in self.ends else []
                    pending += self.lists[memory].memories if memory in self.lists else []
        return list(found)

    def of_items(self, memories: list[Memory]) -> list[Memory]:
        """The memories of what all rounds append. One that several rounds may append stands twice."""
        return [*memories, *self.in_any_round(one for one in memories if any(map(self._is_earlier, one.candidates())))]

    def require_own_memory(self, written: list[Place]) -> None:
        """A write in one round must not reach what an earlier round has left under another name."""
        changed = {place.memory for place in written}
        if not changed.isdisjoint(self.lists):
            self.give_up(WRITTEN)
        for start, end in self.ends.items():
            others = {x for other, last in self.ends.items() if other is not start for x in last.candidates()}
            reached = {x for x in end.candidates() if x in others or self._is_earlier(x)}
            shared = reached.difference(start.candidates()) | ({start} & others)
            if shared and (start in changed or shared & changed):
                self.give_up("it writes in place to a tensor that an earlier round has left under another name")
        for layout in dict.fromkeys(self.lists.values()):
            self.require_unwritten(layout.memories, written)

    def require_unwritten(self, memories: Iterable[Memory], written: list[Place]) -> None:
        """The items that a round appends must stay as they are in later rounds."""
        changed = {x for place in written for x in place.memory.candidates()}
        reached = {x for memory in memories for x in memory.candidates()}
        for _ in self.ends:
            reached.update(start for start, end in self.ends.items() if not reached.isdisjoint(end.candidates()))
        if any(map(self._is_earlier, reached & changed)):
            self.give_up("it appends a tensor to a list, and writes to that tensor in a later round")

    def _is_earlier(self, memory: Memory) -> bool:
        """Whether a memory was there at the start of the round."""
        return (memory.scope is not self.body and memory.scope.open) or memory in self.ends
