"""Which stand-ins are one object in an eager run, as when `contiguous()` returns its argument."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from popgen.trace.errors import Fix
from popgen.trace.places import Entry


def _same_objects(this: Any) -> Iterator[Any]:
    """The tensors that are this very object in an eager run, with None for each that may be."""
    same, pending = {id(this)}, [this]
    while pending:
        yield (tensor := pending.pop())
        for twin, is_same in tensor.twins:
            if id(twin) not in same and twin.place.scope.open and (shared := is_same()) is not False:
                same.add(id(twin))
                yield from [] if shared else [None]
                pending += [twin] if shared else []


def require_identity(this: Any) -> None:
    """Code is about to rely on which object a tensor is."""
    for tensor in _same_objects(this):
        if tensor is not None and tensor.place.doubt:
            tensor.place.doubt()


def is_also(this: Any, other: Any) -> bool:
    """Answer `this is other` as an eager run would."""
    memory = this.place.memory
    if memory is not other.place.memory and other.place.memory not in memory.rivals():
        return False
    for tensor in (this, other):
        require_identity(tensor)
    same = list(_same_objects(this))
    if any(tensor is None for tensor in same) and not any(tensor is other for tensor in same):
        raise this.tracer.refuse(
            "whether these two tensors are one object depends on strides that are not known.",
            "Keep a flag of your own for it.",
            Fix.MEMORY,
        )
    return any(tensor is other for tensor in same)


def become(this: Any, other: Any) -> None:
    """Take the place, the dtype and the sizes of another tensor, as `t_` and `resize_` do."""
    tracer = this.tracer
    for tensor in list(_same_objects(this)):
        if tensor is None or tensor.place.scope is not tracer.scope:
            problem = "of a tensor from outside the branch or the loop body"
            problem = "in place, and another tensor may be the same object" if tensor is None else problem
            advice = "Use the operator that returns a new view, or write the elements with `copy_`."
            raise tracer.refuse(f"this changes the shape or the `.data` {problem}.", advice, Fix.MEMORY)
        tracer.trail.append(Entry(tensor, {"likeness": tensor.likeness}))
        tracer.abandoned.add(tensor.place)
        tensor.likeness = other
