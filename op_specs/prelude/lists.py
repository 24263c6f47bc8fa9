"""Python's functions of lists."""

from popgen._registry import Helper, primitive
from popgen.api import Tensor, require

present = Helper("present")


@primitive
def position(index: int, length: int) -> int:
    """Where `index` points in a list, negative indices counting from the end."""
    if 0 <= index < length:
        return index
    require(-length <= index < 0, f"index {index} is out of range for a list of {length}")
    return index + length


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
