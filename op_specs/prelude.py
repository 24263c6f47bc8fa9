"""The primitives of the spec language that a spec can say. Each function has the id of its row as its name."""

from popgen._registry import Helper, primitive
from popgen.api import DType, Scalar, Size, Tensor, Truth, require
from popgen.helpers import (
    clong,
    complex_type,
    constant,
    default_float,
    has_elements,
    is_number,
    possibly,
    provably,
    real_type,
    refuse,
    scalar_type,
)

# These rows serve this file alone.
category, standing, present, restated = Helper("category"), Helper("standing"), Helper("present"), Helper("restated")
check, holds_for_example, fails_for_example = Helper("check"), Helper("holds_for_example"), Helper("fails_for_example")
data_of = Helper("data_of")

INTEGER, FLOAT, COMPLEX = 1, 2, 3
TENSOR, ZERO_D, NUMBER = 0, 1, 2
UNPROMOTED = (DType.uint4, DType.uint16, DType.uint32, DType.uint64)


# Numbers


@primitive
def floor(value: float) -> int:
    whole = int(value)
    return whole - 1 if whole > value else whole


@primitive
def ceil(value: float) -> int:
    whole = int(value)
    return whole + 1 if whole < value else whole


@primitive
def round_even(value: float) -> int:
    whole = int(value)
    rest = abs(value - whole)
    return whole + (1 if value > 0 else -1) if rest > 0.5 or (rest == 0.5 and whole % 2 == 1) else whole


@primitive
def int_pow(base: int, exponent: int) -> int:
    """After 64 rounds the result has overflowed, or depends only on whether the exponent is odd."""
    require(exponent >= 0, "an integer cannot be raised to a negative power")
    result = 1
    for _ in range(min(exponent, 64 + exponent % 2)):
        result = result * base
    return result


@primitive
def cint(scalar: Scalar) -> int:
    number = clong(scalar)
    require(-2147483648 <= number <= 2147483647, f"{number} does not fit 32 bits")
    return number


@primitive
def clong_list(items: list[Scalar]) -> list[int]:
    return [clong(item) for item in items]


# Lists


@primitive("int_total", "size_total", "float_total")
def total(items):
    """From left to right: newer releases of Python compensate in `sum`."""
    result = 0
    for item in items:
        result = result + item
    return result


@primitive("int_product", "size_product", "float_product")
def product(items):
    result = 1
    for item in items:
        result = result * item
    return result


@primitive("int_least", "size_least")
def least(items):
    result = items[0]
    for item in items[1:]:
        result = min(result, item)
    return result


@primitive("int_greatest", "size_greatest")
def greatest(items):
    result = items[0]
    for item in items[1:]:
        result = max(result, item)
    return result


@primitive
def present_tensors(values: list[Tensor | None]) -> list[Tensor]:
    return [present(value) for value in values]


# Sizes and truths


@primitive
def size_abs(size: Size) -> Size:
    return max(size, -size)


@primitive
def truth_or(a: Truth, b: Truth) -> Truth:
    return not (not a and not b)


@primitive
def truth_any(truths: list[Truth]) -> Truth:
    result = False
    for truth in truths:
        result = result or truth
    return result


@primitive
def truth_all(truths: list[Truth]) -> Truth:
    result = True
    for truth in truths:
        result = result and truth
    return result


@primitive
def shapes_equal(a: list[Size], b: list[Size]) -> Truth:
    result = len(a) == len(b)
    for axis in range(min(len(a), len(b))):
        equal = a[axis] == b[axis]
        result = result and equal
    return result


@primitive
def select(condition: Truth, a: Size, b: Size) -> Size:
    if provably(condition):
        return a
    return b + condition * (a - b) if possibly(condition) else b


@primitive
def guard(condition: Truth, message: str) -> bool:
    """Decides as the example inputs do, and makes every run fail that would decide otherwise."""
    if holds_for_example(condition):
        check(condition, message)
        return True
    if not fails_for_example(condition):
        refuse(f"cannot tell whether {message}, since that depends on the values of a tensor")
    check(not condition, f"not ({message})")
    return False


@primitive
def assume(condition: Truth, message: str) -> None:
    require(not fails_for_example(condition), message)
    check(condition, message)


# Axes


@primitive
def dimension(axis: int, rank: int) -> int:
    """PyTorch lets a 0-d tensor take the axes 0 and -1."""
    if 0 <= axis < rank:
        return axis
    count = max(rank, 1)
    require(-count <= axis < count, f"axis {axis} is out of range for a tensor of rank {rank}")
    return axis + count if axis < 0 else axis


@primitive
def dimension_list(rank: int, axes: list[int] | None) -> list[int]:
    if axes is None or len(axes) == 0:
        return range(rank)
    wrapped = [dimension(axis, rank) for axis in axes]
    for axis in wrapped:
        require(wrapped.count(axis) == 1, f"the axes {axes} name one axis twice")
    return wrapped if rank else []


@primitive
def reduction(mode: int) -> str:
    require(0 <= mode <= 2, f"{mode} is no reduction: 0 is none, 1 mean and 2 sum")
    return ["none", "mean", "sum"][mode]


# Dtypes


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
def float_type(dtype: DType) -> DType:
    return dtype if category(dtype) >= FLOAT else default_float()


@primitive
def sum_type(dtype: DType) -> DType:
    return dtype if category(dtype) >= FLOAT else DType.int64


@primitive
def wide_type(dtype: DType) -> DType:
    return DType.float32 if category(dtype) == FLOAT and dtype.bits == 16 else dtype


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


# Tensors


@primitive
def tensor_type(value: Tensor) -> tuple[DType, list[Size]]:
    return value.dtype, value.shape


@primitive
def elements(value: Tensor) -> list[int]:
    require(has_elements(value), "a constant is needed, but this value is known only when the graph runs")
    return [clong(element) for element in data_of(value)]


@primitive
def with_shape(value: Tensor, shape: list[Size]) -> Tensor:
    require(possibly(value.shape == shape), f"a tensor of shape {value.shape} cannot have the shape {shape}")
    return restated(value, shape)


@primitive
def narrowed(value: Tensor, dtype: DType) -> Tensor:
    """Undoes `wide_type` on a result."""
    return constant(value, real_type(dtype)) if value.dtype != dtype and value.dtype == wide_type(dtype) else value


@primitive
def alpha(value: Tensor, factor: Scalar) -> Tensor:
    return value if is_number(factor, 1) else value * factor
