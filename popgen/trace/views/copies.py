"""What `copy.deepcopy` keeps of a tensor beyond its elements."""

from __future__ import annotations

from typing import Any, NoReturn

from popgen.trace.errors import Fix
from popgen.trace.places import Place
from popgen.trace.tracer import Tracer
from popgen.trace.views import layouts


def keep_sharing(tracer: Tracer, source: Place, copy: Place, memo: dict[Any, Any]) -> None:
    """PyTorch copies the whole memory, once for all tensors in one call, so copies of views are views again.

    A graph copies the elements alone. So the strides of such a copy count as not known, and a write to it spoils the
    other copies of that memory.
    """

    def give_up() -> NoReturn:
        raise tracer.refuse(
            "this reads a deep copy that shares its memory with another, which the model has written to.",
            "Copy each tensor with `clone()`.",
            Fix.MEMORY,
        )

    found, copied = layouts.layout(tracer, source), layouts.layout(tracer, copy)
    if found is None or copied is None or found.offset != 0 or list(found.strides) != list(copied.strides):
        copy.order = copy.step = None
        tracer.layouts[copy] = None
    first = memo.setdefault(source.memory, copy.memory)
    if first is not copy.memory:
        first.give_up = give_up
        copy.memory.may_be([first], give_up)
