"""The items of a tensor that is cut into a dynamic number of pieces, as by `unbind` or `split`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from popgen.trace.flow.packing import refuse_copy
from popgen.trace.sizes.numbers import is_dynamic
from popgen.trace.tensor import Traced
from popgen.trace.tracer import Tracer

ACTS_FOR_THE_MODEL = True


class Pieces:
    """Makes a piece of a tensor anew each time that it is asked for. So a change to one would be lost on the next."""

    def __init__(self, tracer: Tracer, tensor: Any, cut: Callable[[Any, Any], Any]) -> None:
        # The model may give the tensor itself another shape or other data.
        self._tensor = tensor.likeness if type(tensor) is Traced else tensor
        self._tracer, self._cut = tracer, cut
        self._made: list[tuple[Any, Any, Any, list[Any]]] = []  # The place in the code, index, piece and state of each.

    def __call__(self, index: Any) -> Any:
        key = self._tracer.flow.key()
        if any(at != key and list(map(id, _state(one))) != list(map(id, old)) for at, _, one, old in self._made):
            refuse_copy(self._tracer, "one has been changed")
        piece = self._cut(self._tensor, index)
        for _, other, twin, _ in self._made if isinstance(piece, Traced) else ():
            if not (is_dynamic(index) or is_dynamic(other) or index == other):
                continue
            if twin.place.scope.open:
                piece.link(twin, partial(_are_equal, index, other))
            if history := self._tracer.autograd.history:
                history.note_namesakes(piece.place.value, [twin.place.value])
                history.note_namesakes(twin.place.value, [piece.place.value])
        self._made.append((key, index, piece, _state(piece)))
        return piece


def _are_equal(a: Any, b: Any) -> bool:
    return bool(a == b)


def _state(piece: Any) -> list[Any]:
    """The objects that a change to a piece would replace. A list is read by its storage, which may hold runs."""
    if isinstance(piece, list):
        return [part for item in list.__iter__(piece) for part in (item, *_state(item))]
    if not isinstance(piece, Traced):
        return []
    # The end of a loop body gives a tensor its old place back.
    return [piece.place, piece.place in piece.tracer.abandoned, *vars(piece).values()]
