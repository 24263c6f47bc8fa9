"""Weights that are computed from others when they are written, so that only one is in memory at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy

from popgen.ir.dtypes import byte_type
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


class Scaled(Derived):
    """A weight times factors that broadcast to it. It can be computed a few rows at a time."""

    __slots__ = ("_factors", "_source")

    def __init__(self, value: Value, source: Weight, factors: Callable[[], Array]) -> None:
        super().__init__(value, lambda: array_of(source) * factors())
        self._source, self._factors = source, factors

    def parts(self, most_bytes: int) -> Iterator[Array]:
        array = array_of(self._source)
        factors = numpy.broadcast_to(self._factors(), array.shape)
        step = max(most_bytes * len(array) // max(array.nbytes, 1), 1)
        for start in range(0, len(array), step):
            yield array[start : start + step] * factors[start : start + step]


def has_data(weight: Weight) -> bool:
    return isinstance(weight, Derived) or weight.array is not None


def array_of(weight: Weight) -> Array:
    array = weight.array
    assert array is not None
    bits = byte_type(weight.value.dtype).bits
    assert list(array.shape) == weight.value.shape and array.itemsize * 8 == bits, weight.value
    return array
