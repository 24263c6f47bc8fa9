"""Keeps the tracer's attributes of a stand-in apart from the model's attributes of the same name."""

from __future__ import annotations

import sys
from typing import Any

from popgen.trace.locations import POPGEN, calls_for_the_model, owner

_ABSENT: Any = object()
_is_ours: dict[str, bool] = {}  # By file.


def _is_asked_by_popgen() -> bool:
    frame = sys._getframe(2)
    file = frame.f_code.co_filename
    if file not in _is_ours:
        _is_ours[file] = owner(file) == POPGEN and not calls_for_the_model(frame)
    return _is_ours[file]


class Hidden:
    """popgen's code finds the descriptor `ours`. To all other code, the class does not define this name."""

    def __init__(self, name: str, ours: Any) -> None:
        self._name, self._ours = name, ours

    def _theirs(self, instance: Any) -> Any:
        """What the user's subclass defines."""
        defined = (vars(base).get(self._name, self) for base in type(instance).__mro__)
        return next((one for one in defined if one is not self), _ABSENT)

    def __get__(self, instance: Any, kind: type | None = None) -> Any:
        # This is `_is_asked_by_popgen` for a file that it has seen. The tracer comes here many times for each operator.
        if _is_ours.get(sys._getframe(1).f_code.co_filename) or instance is None or _is_asked_by_popgen():
            return self._ours.__get__(instance, kind)
        theirs = self._theirs(instance)
        if self._name in vars(instance) and not hasattr(theirs, "__set__"):
            return vars(instance)[self._name]
        if theirs is _ABSENT:
            raise AttributeError(f"'{instance.__class__.__name__}' object has no attribute '{self._name}'")
        return theirs.__get__(instance, kind) if hasattr(theirs, "__get__") else theirs

    def __set__(self, instance: Any, value: Any) -> None:
        if _is_asked_by_popgen():
            self._ours.__set__(instance, value)
        elif hasattr(theirs := self._theirs(instance), "__set__"):
            theirs.__set__(instance, value)
        else:
            vars(instance)[self._name] = value

    def __delete__(self, instance: Any) -> None:
        if vars(instance).pop(self._name, _ABSENT) is _ABSENT:
            raise AttributeError(self._name)
