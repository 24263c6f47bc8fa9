"""A variable that has one of two types from run to run, as `best` has after `if loss < best: best = loss`.

Outside a loop, the code that reads it can be traced once for each side. A loop must carry it, and does so as a triple:
whether it has the second type, and a value of each. Every read of the variable is a branch on the first of those.
"""

from __future__ import annotations

from typing import Any

import torch

from popgen.trace.flow import values
from popgen.trace.flow.unjoined import Unjoined
from popgen.trace.model.records import ABSENT
from popgen.trace.sizes.numbers import is_dynamic
from popgen.trace.tracer import Tracer

Triple = tuple[Any, Any, Any]
# A variable is likely to end as the later of its two. It may also have no value yet.
_TYPES = (ABSENT, type(None), bool, int, float, torch.Tensor, tuple)


def is_either(value: Any) -> bool:
    return type(value) is Unjoined and value.either is not None


def _rank(value: Any) -> int:
    """-1 for what could be changed in place, where no journal would see that."""
    if type(value) is tuple and -1 in map(_rank, value):
        return -1
    kind = ABSENT if value is ABSENT else values.kind_of(value) or type(value)
    return _TYPES.index(kind) if kind in _TYPES else -1


def triples(a: Any, b: Any) -> tuple[Triple, Triple] | None:
    """Two values that have two types between them. A part that one lacks is `UNSET`, unless a constant can serve."""
    held = [part for one in (a, b) if one is not values.UNSET for part in (one.either[1:] if is_either(one) else [one])]
    ranks = sorted(set(map(_rank, held)))
    if len(ranks) != 2 or ranks[0] < 0:
        return None
    constants = {_rank(part): part for part in held if part is ABSENT or type(part) in _TYPES[1:5]}

    def triple(one: Any) -> Any:
        if is_either(one):
            return one.either
        is_second = one is not values.UNSET and _rank(one) == ranks[1]
        return is_second, *(one if _rank(one) == rank else constants.get(rank, values.UNSET) for rank in ranks)

    return triple(a), triple(b)


def completed(tracer: Tracer, triple: Triple, like: Triple, limit: int) -> Any:
    """With a blank for the part that it lacks."""
    return tuple(
        values.blank(tracer, x, limit) if part is values.UNSET else part for part, x in zip(triple, like, strict=True)
    )


def either(tracer: Tracer, unjoined: Unjoined, triple: Triple) -> Unjoined:
    if is_dynamic(triple[0]):
        tracer.flow.likely.add(triple[0].node.size)
    return Unjoined(unjoined.give_up, unjoined.reason, triple)
