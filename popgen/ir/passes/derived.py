"""Weights that are computed from others when they are written, so that only one is in memory at a time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy

from popgen.ir.graph import Value, Weight

Array = numpy.ndarray[Any, Any]


class Derived(Weight):
    __slots__ = ("compute",)

    def __init__(self, value: Value, compute: Callable[[], Array]) -> None:
        super().__init__(value)
        self.compute = compute


def has_data(weight: Weight) -> bool:
    return weight.array is not None or isinstance(weight, Derived)


def array_of(weight: Weight) -> Array:
    array = weight.compute() if isinstance(weight, Derived) else weight.array
    assert array is not None
    assert list(array.shape) == weight.value.shape and array.itemsize * 8 == weight.value.dtype.bits, weight.value
    return array
