"""What the builder works out about operands that are numbers or constants."""

import math

from popgen._registry import Helper, exported
from popgen.api import DType, Scalar, Size, Tensor, require
from popgen.helpers import cfloat, is_complex, is_constant, is_floating, is_integer, scalar_type

category, is_fixed, fixed = Helper("category"), Helper("is_fixed"), Helper("fixed")
data_of, real_part, whole_part = Helper("data_of"), Helper("real_part"), Helper("whole_part")
standing, exact_sum = Helper("standing"), Helper("exact_sum")
exact_difference, exact_product = Helper("exact_difference"), Helper("exact_product")

NUMBER = 2  # The standing of an operand that is no tensor.
RESHAPES = ("identity", "reshape", "squeeze", "unsqueeze")
ARITHMETIC = ("add", "sub", "mul", "div", "neg", "sqrt")
TESTS = ("equal", "less", "less_or_equal", "greater", "greater_or_equal", "logical_not", "logical_and", "logical_or")
FOLDED = [*RESHAPES, "cast", "concat", "where", *ARITHMETIC, *TESTS]


# The dtype of operands


def holds(dtype: DType, number: Scalar) -> bool:
    """Whether a number keeps its meaning in `dtype`, rounding and wrapping aside."""
    if category(scalar_type(number)) <= category(dtype):
        return True
    if not is_constant(number) or is_complex(scalar_type(number)):
        return False
    value = cfloat(number)
    return value in (0.0, 1.0) if dtype == DType.bool else math.isfinite(value) and math.fmod(value, 1.0) == 0


def number_type(operator: str, operands: list[Scalar | None], default_float: DType) -> DType:
    types = [scalar_type(operand) for operand in operands if operand is not None]
    require(len(types) > 0, f"{operator}: there is no operand")
    categories = [category(dtype) for dtype in types]
    widest = types[categories.index(max(categories))]
    return default_float if is_floating(widest) else widest


@exported
def bound(
    operator: str, allowed: list[DType], names: list[str], operands: list[Scalar | None], default_float: DType
) -> DType:
    """The one dtype of operands that must agree. Numbers take the dtype of the tensors among them."""
    dtype: DType | None = None
    first = names[0] if names else ""
    for name, operand in zip(names, operands, strict=True):
        if operand is not None and standing(operand) != NUMBER:
            given = scalar_type(operand)
            if dtype is None:
                dtype, first = given, name
            require(given == dtype, f"{operator}: `{name}` is {given}, but `{first}` is {dtype}")
    if dtype is None:
        dtype = allowed[0] if len(allowed) == 1 else number_type(operator, operands, default_float)
    require(dtype in allowed, f"{operator}: `{first}` is {dtype}, but must be one of {allowed}")
    for name, operand in zip(names, operands, strict=True):
        require(operand is None or holds(dtype, operand), f"{operator}: `{name}` is a number that {dtype} cannot hold")
    return dtype


# Folding


def truncated(a: int, b: int) -> int:
    return a // b + 1 if a // b < 0 and a % b else a // b


def on_integers(operator: str, a: int, b: int) -> int | None:
    """None where the result overflows, or is undefined."""
    if operator in ("add", "sub"):
        return exact_sum(a, b) if operator == "add" else exact_difference(a, b)
    if operator == "neg" or b == -1:
        return exact_difference(0, a)
    if operator == "div":
        return truncated(a, b) if b else None
    return exact_product(a, b)


def on_floats(operator: str, a: float, b: float) -> float:
    if operator in ("add", "sub", "mul"):
        return a + b if operator == "add" else a - b if operator == "sub" else a * b
    if operator == "div":
        return a / b if b != 0 else math.nan
    return -a if operator == "neg" else math.sqrt(a) if a >= 0 else math.nan


def tested(operator: str, a, b) -> bool:
    if operator in ("logical_not", "logical_and", "logical_or"):
        return a == 0 if operator == "logical_not" else a * b != 0 if operator == "logical_and" else a + b != 0
    if operator in ("less", "greater"):
        return a < b if operator == "less" else a > b
    return a == b if operator == "equal" else a <= b if operator == "less_or_equal" else a >= b


def element(operator: str, row: list[Scalar], are_floats: bool) -> Scalar | None:
    a, b = row[0], row[-1]
    if operator == "where":
        return row[1] if whole_part(a) else b
    if operator in ARITHMETIC and are_floats:
        return on_floats(operator, real_part(a), real_part(b))
    if operator in ARITHMETIC:
        return on_integers(operator, whole_part(a), whole_part(b))
    if are_floats:
        return tested(operator, real_part(a), real_part(b))
    return tested(operator, whole_part(a), whole_part(b))


@exported
def fold(operator: str, inputs: list[Tensor], dtype: DType, shape: list[Size]) -> list[Scalar] | None:
    """The elements of a node on constants, before rounding to `dtype`. None where a runtime could give others."""
    if operator not in FOLDED or not all(is_fixed(size) for size in shape):
        return None
    columns, given = [data_of(x) for x in inputs], inputs[-1].dtype
    if operator in RESHAPES:
        return columns[0]
    if operator == "concat":
        return [number for column in columns for number in column] if len(shape) == 1 else None
    if given == DType.uint64:
        return None
    if operator == "cast":
        truncates = category(given) > category(dtype) and is_integer(dtype)
        return None if truncates and not all(abs(real_part(x)) < 2.0**63 for x in columns[0]) else columns[0]
    count = fixed(math.prod(shape))
    if is_complex(given) or any(len(column) not in (1, count) for column in columns):
        return None
    results: list[Scalar] = []
    for place in range(count):
        result = element(operator, [column[place if len(column) > 1 else 0] for column in columns], is_floating(given))
        if result is None or math.isnan(real_part(result)):
            return None
        results.append(result)
    return results
