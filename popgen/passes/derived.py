"""Weights that are computed from others when they are written, so that only one is in memory at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy

from popgen.ir.dtypes import DType, byte_type
from popgen.ir.graph import Program, Value, Weight
from popgen.ir.sizes import Size

Array = numpy.ndarray[Any, Any]


class Derived(Weight):
    """Each read of `array` computes it anew."""

    __slots__ = ("_compute",)

    def __init__(self, value: Value, compute: Callable[[], Array]) -> None:
        self.value, self.pinned, self._compute = value, False, compute

    @property
    def array(self) -> Array:  # type: ignore[override]
        return self._compute()


class Nibbles(Derived):
    """Bytes that are known to fit into 4 bits, without being computed."""

    __slots__ = ()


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


def as_float32(array: Array, dtype: DType) -> Array:
    """A contiguous array. A weight holds bfloat16 as uint16."""
    if dtype is DType.bfloat16:
        return (array.astype(numpy.uint32, order="C") << 16).view(numpy.float32)
    return numpy.ascontiguousarray(array, numpy.float32)


def fixed_shape(value: Value) -> list[int]:
    shape = [size for size in value.shape if isinstance(size, int)]
    assert len(shape) == len(value.shape)
    return shape


def foldable(program: Program) -> dict[Value | None, Weight]:
    return {weight.value: weight for weight in program.weights.values() if has_data(weight) and not weight.pinned}


def added(
    program: Program,
    name: str,
    dtype: DType,
    shape: list[Size],
    compute: Callable[[], Array],
    kind: Callable[[Value, Callable[[], Array]], Derived] = Derived,
) -> Value:
    """A new weight of `program`, under a name that is still free. It is `kind(value, compute)`."""
    while name in program.weights:
        name += "_"
    value = Value(dtype, shape, name=name)
    program.weights[name] = kind(value, compute)
    return value
