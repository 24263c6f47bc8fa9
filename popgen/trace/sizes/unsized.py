"""A sequence whose length is known only when the graph runs, as the parts of the tracer that pass it on see it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar


class Stretch:
    """What such a sequence holds in place of a dynamic number of its items."""

    def sources(self) -> tuple[Any, ...]:
        """What leads to the objects among those items."""
        raise NotImplementedError


class Unsized:
    __slots__ = ()

    eager_type: ClassVar[type]  # `list`, `tuple` or `range`.

    def fixed(self) -> Any:
        """The items themselves, where a check can fix their number. Otherwise a refusal."""
        raise NotImplementedError

    def holds_floats(self) -> bool:
        """Whether the items are Python floats."""
        raise NotImplementedError

    def with_lists_as(self, convert: Callable[[Any], Any]) -> Unsized:
        """The same sequence, or if its items are lists or tuples, what `convert` makes of each."""
        return self

    def stacked(self) -> Any:
        """The items, which are tensors or numbers, as the rows of one tensor."""
        raise NotImplementedError
