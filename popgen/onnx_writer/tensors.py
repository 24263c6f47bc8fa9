"""Encodes constants and weights as ONNX's `TensorProto`."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator, Sequence
from typing import Any

import numpy

from popgen.ir.dtypes import DType, Number
from popgen.ir.graph import Value, Weight
from popgen.onnx_writer import wire
from popgen.passes.derived import Scaled, array_of, fixed_shape

Array = numpy.ndarray[Any, Any]

_CHUNK = 1 << 20
_TILE = 256
_CACHE_LINE = 64
_CODES = {
    DType.bool: "?",
    DType.uint8: "B",
    DType.int8: "b",
    DType.uint16: "H",
    DType.int16: "h",
    DType.uint32: "I",
    DType.int32: "i",
    DType.uint64: "q",  # The IR holds it as the int64 of the same bits.
    DType.int64: "q",
    DType.float16: "e",
    DType.float32: "f",
    DType.float64: "d",
}


def packed(elements: Sequence[Number], dtype: DType) -> bytes:
    if dtype is DType.bfloat16:
        return b"".join(struct.pack("<f", element)[2:] for element in elements)
    return struct.pack(f"<{len(elements)}{_CODES[dtype]}", *elements)


def byte_count(value: Value) -> int:
    return (math.prod(fixed_shape(value)) * value.dtype.bits + 7) // 8


def description(name: str, dtype: DType, shape: Sequence[int]) -> bytes:
    """All of a tensor but its data."""
    return b"".join([*(wire.integer(1, size) for size in shape), wire.integer(2, dtype), wire.text(8, name)])


def location(file: str, offset: int, length: int) -> bytes:
    """Stands for a tensor's data where that lies in another file."""
    entries = {"location": file, "offset": str(offset), "length": str(length)}
    return b"".join(wire.entry(13, key, value) for key, value in entries.items()) + wire.integer(14, 1)


def weight_chunks(weight: Weight) -> Iterator[memoryview]:
    if weight.value.dtype.bits == 4:
        yield from chunks(nibbles(array_of(weight)))
        return
    for array in weight.parts(_CHUNK) if isinstance(weight, Scaled) else [array_of(weight)]:
        yield from chunks(array)


def nibbles(array: Array) -> Array:
    """Elements of 4 bits in row-major order, two in a byte, with the first in its low half."""
    flat = _contiguous(array).reshape(-1).view(numpy.uint8)
    pairs = (numpy.append(flat, numpy.uint8(0)) if len(flat) % 2 else flat).view("<u2")
    return numpy.asarray(pairs & 0x0F | pairs >> 4 & 0xF0, numpy.uint8)


def chunks(array: Array) -> Iterator[memoryview]:
    """The bytes of `array` in row-major order. Only a strided array is copied, a megabyte at a time."""
    if not array.size:
        return
    if array.flags.c_contiguous:
        yield array.reshape(-1).view(numpy.uint8).data
    elif (row := array.nbytes // len(array)) > _CHUNK:
        for part in array:
            yield from chunks(part)
    else:
        step = _CHUNK // row
        for start in range(0, len(array), step):
            yield from chunks(_contiguous(array[start : start + step]))


def _contiguous(array: Array) -> Array:
    """NumPy transposes without regard to the cache, so a matrix goes tile by tile through a small buffer.

    The buffer's rows are padded, since rows a power of two apart would all compete for the same place in the cache.
    """
    if array.ndim != 2 or not array.size or abs(array.strides[0]) >= abs(array.strides[1]):
        return numpy.ascontiguousarray(array)
    rows, columns = array.shape
    copy = numpy.empty(array.shape, array.dtype)
    width = max(_TILE, _TILE * _TILE // rows)
    buffer = numpy.empty((min(width, columns), rows | _CACHE_LINE // array.itemsize), array.dtype).T
    for start in range(0, columns, width):
        tile = buffer[:rows, : min(width, columns - start)]
        tile[...] = array[:, start : start + width]
        copy[:, start : start + width] = tile
    return copy
