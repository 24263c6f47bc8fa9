"""Stands for a whole number that is an `int` on one side of a branch, and a tensor on the other.

`max(box[0], 0)` gives such a value. Both forms act alike as an index, and in a sum with a tensor of their own kind. Any
other use could tell them apart, so it gives the branch up.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from popgen.trace.locations import POPGEN, calls_for_the_model, owner

ACTS_FOR_THE_MODEL = True


def is_whole_tensor(value: Any) -> bool:
    return issubclass(type(value), torch.Tensor) and value.dtype is torch.int64 and not value.dim()


class IntOrTensor:
    __slots__ = ("_tensor", "give_up")

    def __init__(self, tensor: Any, give_up: Callable[[], NoReturn]) -> None:
        self._tensor, self.give_up = tensor, give_up

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        frame = sys._getframe(1)
        if owner(frame.f_code.co_filename) != POPGEN or calls_for_the_model(frame):
            self.give_up()
        return IntOrTensor

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> NoReturn:
        given = [*args, *(kwargs or {}).values()]
        while type(given[0]) is not IntOrTensor:
            given[:1] = given[0] if isinstance(given[0], list | tuple) else ()
        given[0].give_up()

    def __getattr__(self, name: str) -> NoReturn:
        self.give_up()

    def __reduce_ex__(self, protocol: Any) -> NoReturn:
        self.give_up()


def as_index(value: Any) -> Any:
    return value._tensor if type(value) is IntOrTensor else value


def _sum(combine: Callable[[Any, Any], Any]) -> Callable[[IntOrTensor, Any], Any]:
    def method(self: IntOrTensor, other: Any) -> Any:
        if is_whole_tensor(other):
            return combine(self._tensor, other)
        if type(other) not in (int, IntOrTensor):
            self.give_up()
        return IntOrTensor(combine(self._tensor, as_index(other)), self.give_up)

    return method


_BINARY = "add sub mul truediv floordiv mod divmod pow matmul and or xor lshift rshift"
_OTHERS = (
    "eq ne lt le gt ge hash bool int float complex index neg pos abs invert round trunc floor ceil len iter getitem"
)
for _name in (*(side + one for one in _BINARY.split() for side in ("", "r", "i")), *_OTHERS.split(), "format", "repr"):
    setattr(IntOrTensor, f"__{_name}__", lambda self, *_: self.give_up())
IntOrTensor.__add__, IntOrTensor.__sub__ = _sum(operator.add), _sum(operator.sub)  # type: ignore[operator]
