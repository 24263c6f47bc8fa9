"""Reads a scalar as the number that it stands for."""

from popgen._registry import Helper, primitive
from popgen.api import Scalar, require
from popgen.helpers import has_elements

present, data_of, is_value = Helper("present"), Helper("data_of"), Helper("is_value")
is_symbolic, is_integral, has_two_parts = Helper("is_symbolic"), Helper("is_integral"), Helper("has_two_parts")
real_part, imaginary_part, whole_part = Helper("real_part"), Helper("imaginary_part"), Helper("whole_part")
size_part, tensor_part, is_weak = Helper("size_part"), Helper("tensor_part"), Helper("is_weak")
sizes_held, maker, inputs_of = Helper("sizes_held"), Helper("maker"), Helper("inputs_of")

TENSOR, ZERO_D, NUMBER = 0, 1, 2


@primitive
def known(scalar: Scalar) -> Scalar:
    """The element of a constant tensor with one element, or the size that a tensor was made from."""
    if not is_value(scalar):
        return scalar
    value = tensor_part(scalar)
    if has_elements(value):
        return data_of(value)[0] if len(data_of(value)) == 1 else scalar
    source = present(inputs_of(value)[0]) if is_weak(value) else value
    return sizes_held(source)[0] if source.rank == 0 and maker(source) == "size_tensor" else scalar


@primitive
def standing(scalar: Scalar) -> int:
    """Its rank in type promotion."""
    if not is_value(scalar) or is_weak(tensor_part(scalar)):
        return NUMBER
    return TENSOR if tensor_part(scalar).rank else ZERO_D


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
