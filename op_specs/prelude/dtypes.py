"""PyTorch's classes of dtypes, with its type promotion."""

from popgen._registry import Helper, primitive
from popgen.api import DType, Scalar, require
from popgen.helpers import default_float, scalar_type

from .scalars import TENSOR, ZERO_D, standing

category = Helper("category")

BOOL, INTEGER, FLOAT, COMPLEX = range(4)
UNPROMOTED = (DType.uint4, DType.uint16, DType.uint32, DType.uint64)


@primitive
def is_integer(dtype: DType) -> bool:
    return category(dtype) == INTEGER


@primitive
def is_floating(dtype: DType) -> bool:
    return category(dtype) == FLOAT


@primitive
def is_complex(dtype: DType) -> bool:
    return category(dtype) == COMPLEX


@primitive
def is_signed(dtype: DType) -> bool:
    return dtype not in (DType.bool, DType.uint8) and dtype not in UNPROMOTED


@primitive
def real_type(dtype: DType) -> DType:
    return DType.float32 if dtype == DType.complex64 else DType.float64 if dtype == DType.complex128 else dtype


@primitive
def complex_type(dtype: DType) -> DType:
    return DType.complex128 if real_type(dtype) == DType.float64 else DType.complex64


@primitive
def float_type(dtype: DType) -> DType:
    return dtype if category(dtype) >= FLOAT else default_float()


@primitive
def sum_type(dtype: DType) -> DType:
    return dtype if category(dtype) >= FLOAT else DType.int64


@primitive
def wide_type(dtype: DType) -> DType:
    return DType.float32 if category(dtype) == FLOAT and dtype.bits == 16 else dtype


# Promotion


@primitive
def promote_types(a: DType, b: DType) -> DType:
    if a == b:
        return a
    if category(a) < category(b) or (category(a) == category(b) and a.bits < b.bits):
        a, b = b, a
    if category(a) != category(b):
        return DType.complex128 if category(a) == COMPLEX and b == DType.float64 else a
    require(a not in UNPROMOTED and b not in UNPROMOTED, f"PyTorch does not promote {a} with {b}")
    return a if a.bits > b.bits else DType.int16 if category(a) == INTEGER else DType.float32


def promoted(seen: DType | None, dtype: DType) -> DType:
    return dtype if seen is None else promote_types(seen, dtype)


def outranking(higher: DType | None, lower: DType | None) -> DType | None:
    """A lower rank of operand counts only where it is of a higher category."""
    if higher is None:
        return lower
    if lower is None or category(lower) <= category(higher):
        return higher
    return complex_type(higher) if category(higher) == FLOAT else lower


@primitive
def result_type(operands: list[Scalar | None]) -> DType:
    """As `torch.result_type`: tensors with axes outrank 0-d tensors, which outrank numbers."""
    tensors, zero_d, numbers = None, None, None
    for operand in operands:
        if operand is not None:
            dtype = scalar_type(operand)
            rank = standing(operand)
            if rank == TENSOR:
                tensors = promoted(tensors, dtype)
            elif rank == ZERO_D:
                zero_d = promoted(zero_d, dtype)
            elif category(dtype) == COMPLEX:
                numbers = promoted(numbers, complex_type(default_float()))
            else:
                numbers = promoted(numbers, default_float() if category(dtype) == FLOAT else dtype)
    result = outranking(tensors, outranking(zero_d, numbers))
    require(result is not None, "there is no operand to take a dtype from")
    return result
