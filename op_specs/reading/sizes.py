"""Follows the arithmetic that an ONNX graph does on shapes, so that its results are symbolic sizes again."""

import math

from popgen._registry import Helper, for_python
from popgen.api import DType, Size, Tensor
from popgen.helpers import (
    as_ir,
    as_size,
    clong,
    clong_list,
    constant,
    elements,
    has_elements,
    identical,
    maker,
)
from popgen.operatorfactory import op

from ..passes.constants import FOLDABLE, are_fixed, constant_of, folded
from ..runtime.constants import fixed

is_natural, sizes_held, check = Helper("is_natural"), Helper("sizes_held"), Helper("check")

LONGEST = 64
OF_TWO = ("Add", "Sub", "Mul", "Div", "Mod", "Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual")
ELEMENTWISE = (*OF_TWO, "Neg", "Where", "Min", "Max")


def can_hold_sizes(x: Tensor) -> bool:
    return x.dtype in (DType.int64, DType.bool) and x.rank <= 1


def known(x: Tensor) -> list[Size] | None:
    """The elements of a short tensor of int64 or bool, where they are sizes."""
    if not can_hold_sizes(x):
        return None
    if maker(x) == "size_tensor":
        return sizes_held(x)
    return elements(x) if has_elements(x) and fixed(math.prod(x.shape)) <= LONGEST else None


@for_python
def sizes_in(x: Tensor) -> list[Size]:
    """The elements of an integer or a vector of them, with a new symbol for each that only the run can tell."""
    x = constant(x, DType.int64)
    found = known(x)
    if found is not None:
        return found
    return [as_size(op.gather(x, index)) for index in range(clong(x.shape[0]))] if x.rank else [as_size(x)]


@for_python
def require_default(x: Tensor, default: Tensor, name: str) -> None:
    same = op.reshape(constant(x == default, DType.int64), [math.prod(x.shape)])
    check(as_size(op.reduce_min(same, [0], False), natural=True) != 0, f"`{name}` must keep its default")


def of_two(operator: str, a: Size, b: Size) -> Size | None:
    if operator in ("Add", "Sub", "Mul"):
        return a + b if operator == "Add" else a - b if operator == "Sub" else a * b
    if operator in ("Div", "Mod"):
        # ONNX truncates, which is flooring only on natural numbers.
        if not is_natural(a) or not is_natural(b) or identical(b, 0):
            return None
        return a // b if operator == "Div" else a % b
    if operator in ("Less", "Greater"):
        return a < b if operator == "Less" else a > b
    return a == b if operator == "Equal" else a <= b if operator == "LessOrEqual" else a >= b


def element(operator: str, row: list[Size]) -> Size | None:
    if operator in ("Min", "Max"):
        return min(row) if operator == "Min" else max(row)
    if operator == "Where":
        return row[2] if identical(row[0], 0) else row[1]  # Only constant bools are known.
    return -row[0] if operator == "Neg" else of_two(operator, row[0], row[1])


def computed(operator: str, columns: list[list[Size]], count: int) -> list[Size] | None:
    """An input that is left out has an empty column. A result of other than `count` sizes is not to be used."""
    first, rest = columns[0], columns[1:]
    if operator in ELEMENTWISE:
        found = [element(operator, [column[place % len(column)] for column in columns]) for place in range(count)]
        return [size for size in found if size is not None]
    if operator in ("Reshape", "Squeeze", "Unsqueeze", "Cast", "CastLike"):
        return first
    if operator == "Concat":
        return [size for column in columns for size in column]
    if operator == "ReduceProd" and len(first) > 1:
        return [math.prod(first)]
    if operator not in ("Gather", "Slice") or not all(are_fixed(column) for column in rest):
        return None
    given = [clong_list(column) for column in rest]
    if operator == "Gather":
        return [first[index] for index in given[0] if -len(first) <= index < len(first)]
    is_plain = len(given[0]) > 0 and all(step == 1 for steps in given[3:] for step in steps)
    return first[given[0][0] : given[1][0]] if is_plain else None


@for_python
def followed(operator: str, inputs: list[Tensor | None], y: Tensor) -> Tensor:
    """`y` as a constant or as a tensor of sizes, if a node of this ONNX operator computes it from such."""
    number = folded(y) if maker(y) in FOLDABLE else None
    if number is not None:
        return number
    if not inputs or not can_hold_sizes(y) or has_elements(y) or not are_fixed(y.shape):
        return y
    columns: list[list[Size]] = []
    for x in inputs:
        column = [] if x is None else known(x)
        if column is None:
            return y
        columns.append(column)
    count = fixed(math.prod(y.shape))
    found = computed(operator, columns, count)
    if found is None or len(found) != count:
        return y
    if y.dtype == DType.bool:
        return constant_of(clong_list(found), DType.bool, y.shape) if are_fixed(found) else y
    return as_ir(found) if y.rank else as_ir(found[0])
