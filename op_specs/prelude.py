"""The primitives of the spec language that a spec can say. Each function has the id of its row as its name."""

from popgen._registry import Helper, primitive
from popgen.api import DType, Scalar, Size, Tensor, Truth, require
from popgen.helpers import (
    complex_type,
    constant,
    default_float,
    has_elements,
    identical,
    possibly,
    provably,
    real_type,
    refuse,
    scalar_type,
)

# These rows serve this file alone.
category, standing, present, restated = Helper("category"), Helper("standing"), Helper("present"), Helper("restated")
check, holds_for_example, fails_for_example = Helper("check"), Helper("holds_for_example"), Helper("fails_for_example")
data_of, known, item_of, broadcast = Helper("data_of"), Helper("known"), Helper("item"), Helper("broadcast")
is_value, is_symbolic, is_integral = Helper("is_value"), Helper("is_symbolic"), Helper("is_integral")
has_two_parts, real_part, imaginary_part = Helper("has_two_parts"), Helper("real_part"), Helper("imaginary_part")
whole_part, size_part = Helper("whole_part"), Helper("size_part")

INTEGER, FLOAT, COMPLEX = 1, 2, 3
HUGE = 2**62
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


# Scalars. `known` sees through a constant tensor of one element, and through a tensor that was made from a size.


@primitive
def is_constant(scalar: Scalar) -> bool:
    number = known(scalar)
    return not is_value(number) and not is_symbolic(number)


@primitive
def is_number(scalar: Scalar, wanted: float) -> bool:
    number = known(scalar)
    if is_value(number) or is_symbolic(number):
        return False
    return real_part(number) == wanted and imaginary_part(number) == 0


@primitive
def cfloat(scalar: Scalar) -> float:
    number = known(scalar)
    require(not is_symbolic(number), f"a constant is needed, but the size `{size_part(number)}` is dynamic")
    require(not is_value(number), "a constant is needed, but this value is known only when the graph runs")
    require(not has_two_parts(number), "a real number is needed, not a complex one")
    return real_part(number)


@primitive
def clong(scalar: Scalar) -> int:
    number = known(scalar)
    if is_integral(number):
        return whole_part(number)
    real = cfloat(number)
    require(int(real) == real, f"an integer is needed, not {real}")
    return int(real)


@primitive
def cint(scalar: Scalar) -> int:
    number = clong(scalar)
    require(-2147483648 <= number <= 2147483647, f"{number} does not fit 32 bits")
    return number


@primitive
def clong_list(items: list[Scalar]) -> list[int]:
    return [clong(item) for item in items]


@primitive
def as_size(scalar: Scalar, natural: bool) -> Size:
    number = known(scalar)
    if is_value(number):
        return item_of(number, 0 if natural else -HUGE)
    return size_part(number) if is_symbolic(number) else clong(number)


def is_size(number: Scalar) -> bool:
    return is_integral(number) or is_symbolic(number)


def combined(operation: str, a, b):
    return a + b if operation == "add" else a - b if operation == "sub" else a * b


def arithmetic(operation: str, first: Scalar, second: Scalar) -> Scalar:
    """Integral where both operands are, else on floats."""
    a, b = known(first), known(second)
    if is_size(a) and is_size(b):
        return combined(operation, size_part(a), size_part(b))
    return combined(operation, cfloat(a), cfloat(b))


for name in ("add", "sub", "mul"):

    @primitive(f"scalar_{name}")
    def on_scalars(a: Scalar, b: Scalar) -> Scalar:
        return arithmetic(name, a, b)


@primitive
def scalar_neg(scalar: Scalar) -> Scalar:
    return -1 * scalar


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
def broadcast_shapes(shapes: list[list[Size]]) -> list[Size]:
    result: list[Size] = []
    for shape in shapes:
        if not result:
            result = shape
        elif shape and not identical(shape, result):
            more = len(shape) - len(result)
            result = [broadcast(a, b) for a, b in zip([1] * more + result, [1] * -more + shape, strict=True)]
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
