"""Weights that are computed from others when they are written, so that only one is in memory at a time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy

from popgen.ir.graph import Value, Weight

Array = numpy.ndarray[Any, Any]


class Derived(Weight):
    """Each read of `array` computes it anew."""

    __slots__ = ("_compute",)

    def __init__(self, value: Value, compute: Callable[[], Array]) -> None:
        self.value, self.pinned, self._compute = value, False, compute

    @property
    def array(self) -> Array:  # type: ignore[override]
        return self._compute()


def has_data(weight: Weight) -> bool:
    return isinstance(weight, Derived) or weight.array is not None


def array_of(weight: Weight) -> Array:
    array = weight.array
    assert array is not None
    assert list(array.shape) == weight.value.shape and array.itemsize * 8 == weight.value.dtype.bits, weight.value
    return array
