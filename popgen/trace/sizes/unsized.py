"""A list whose length is known only when the graph runs, as the parts of the tracer that merely pass it on see it."""

from __future__ import annotations

from typing import Any


class Unsized(list[Any]):
    __slots__ = ()

    def fixed(self) -> Any:
        """The items themselves, where a check can fix their number. Otherwise a refusal."""
        raise NotImplementedError

    def holds_floats(self) -> bool:
        """Whether the items are Python floats."""
        raise NotImplementedError

    def stacked(self) -> Any:
        """The items, which are tensors or numbers, as the rows of one tensor."""
        raise NotImplementedError
