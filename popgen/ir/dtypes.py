"""The element types of IR values."""

from __future__ import annotations

import math
import struct
from enum import IntEnum

from popgen.errors import LoweringError

Number = bool | int | float | complex

BOOL, INTEGER, FLOAT, COMPLEX = range(4)


class DType(IntEnum):
    """A dtype, named as in PyTorch and numbered as in ONNX."""

    category: int
    bits: int

    def __new__(cls, code: int, category: int = 0, bits: int = 0) -> DType:
        self = int.__new__(cls, code)
        self._value_, self.category, self.bits = code, category, bits
        return self

    def __str__(self) -> str:
        return self.name

    __repr__ = __str__

    float32 = 1, FLOAT, 32
    uint8 = 2, INTEGER, 8
    int8 = 3, INTEGER, 8
    uint16 = 4, INTEGER, 16
    int16 = 5, INTEGER, 16
    int32 = 6, INTEGER, 32
    int64 = 7, INTEGER, 64
    bool = 9, BOOL, 8
    float16 = 10, FLOAT, 16
    float64 = 11, FLOAT, 64
    uint32 = 12, INTEGER, 32
    uint64 = 13, INTEGER, 64
    complex64 = 14, COMPLEX, 64
    complex128 = 15, COMPLEX, 128
    bfloat16 = 16, FLOAT, 16
    uint4 = 21, INTEGER, 4
    int4 = 22, INTEGER, 4


# The dtypes that operators compute in. Those of 4 bits only store weights, for `dequantize_linear` and `cast` to read.
WHOLE_BYTES = tuple(dtype for dtype in DType if dtype.bits >= 8)
UNSIGNED = frozenset({DType.uint4, DType.uint8, DType.uint16, DType.uint32, DType.uint64})


def byte_type(dtype: DType) -> DType:
    """The dtype in which an array holds the elements of `dtype`: a byte each for those of 4 bits."""
    return dtype if dtype.bits >= 8 else DType.uint8 if dtype in UNSIGNED else DType.int8


def real_type(dtype: DType) -> DType:
    """The dtype of a complex number's parts; any other dtype is its own."""
    if dtype.category != COMPLEX:
        return dtype
    return DType.float32 if dtype is DType.complex64 else DType.float64


def complex_type(dtype: DType) -> DType:
    return DType.complex128 if real_type(dtype) is DType.float64 else DType.complex64


def _narrowed(value: float, code: str) -> float:
    try:
        return float(struct.unpack(code, struct.pack(code, value))[0])
    except OverflowError:
        return math.copysign(math.inf, value)


def _rounded(value: float, dtype: DType) -> float:
    """PyTorch narrows to the 16-bit types by way of float32."""
    if math.isnan(value):
        return math.nan
    if dtype is DType.float64 or math.isinf(value):
        return value
    value = _narrowed(value, "<f")
    if dtype is DType.float16:
        return _narrowed(value, "<e")
    if dtype is DType.bfloat16:
        (bits,) = struct.unpack("<I", struct.pack("<f", value))
        bits = (bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000
        return float(struct.unpack("<f", struct.pack("<I", bits))[0])
    return value


def converted(value: Number, dtype: DType) -> Number:
    """`value` as an element of `dtype`: floats round, integers wrap. uint64 is held as the int64 of the same bits."""
    if dtype.category == BOOL:
        return value != 0
    if dtype.category == COMPLEX:
        part = real_type(dtype)
        return complex(_rounded(float(value.real), part), _rounded(float(value.imag), part))
    real = value.real
    if dtype.category == FLOAT:
        return _rounded(float(real), dtype)
    if not -(2**63) <= real < 2**63:
        raise LoweringError(f"the constant is out of the range of {dtype}")
    half: int = 1 << (dtype.bits - 1)
    if dtype in UNSIGNED and dtype.bits < 64:
        return int(real) % (2 * half)
    return (int(real) + half) % (2 * half) - half
