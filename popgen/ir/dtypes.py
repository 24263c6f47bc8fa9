"""The element types of IR values."""

from __future__ import annotations

from enum import IntEnum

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
