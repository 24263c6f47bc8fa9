"""Computes small tensors of constants ahead of the run, where every runtime would agree."""

import math

from popgen._registry import Helper, for_python
from popgen.api import Scalar, Size, Tensor
from popgen.helpers import (
    clong_list,
    dimension,
    elements,
    has_elements,
    inputs_of,
    is_complex,
    is_floating,
    is_integer,
    made_by,
    maker,
    real_type,
)
from popgen.operatorfactory import op

from ..runtime.constants import FOLDED, data_of, fixed, fold, is_fixed, real_part

constant_of, imaginary_part = Helper("constant_of"), Helper("imaginary_part")

MOVES = ("range", "expand", "tile", "transpose", "slice", "gather", "concat", "trilu")
FOLDABLE = [*FOLDED, *MOVES]
MOST_ELEMENTS = 256  # A larger tensor is smaller in the file as the nodes that make it.


def are_fixed(sizes: list[Size]) -> bool:
    return all(is_fixed(size) for size in sizes)


def all_indices(x: Tensor) -> list[list[int]]:
    return [range(fixed(size)) for size in x.shape]


def picked(x: Tensor, indices: list[list[int]], order: list[int]) -> list[Scalar]:
    """The elements at each combination of `indices`, which has a list for each axis. The axes run in `order`."""
    places = [0]
    for axis in order:
        stride = fixed(math.prod(x.shape[axis + 1 :]))
        places = [place + index * stride for place in places for index in indices[axis]]
    data = data_of(x)
    return [data[place] for place in places]


def repeated(x: Tensor, shape: list[int]) -> list[Scalar]:
    """The elements of `x`, tiled or broadcast to `shape`."""
    extra = len(shape) - x.rank
    indices = [[index % fixed(own) for index in range(size)] for own, size in zip(x.shape, shape[extra:])]
    return picked(x, indices, range(x.rank)) * math.prod(shape[:extra])


def sliced(x: Tensor, starts: list[int], ends: list[int], axes: list[int], steps: list[int] | None):
    indices = all_indices(x)
    for start, end, axis, step in zip(starts, ends, axes, steps if steps is not None and steps else [1] * len(axes)):
        if step < 0 and start < -len(indices[axis]):  # ONNX clamps this start to 0, and Python to before it.
            return None
        indices[axis] = indices[axis][start:end:step]
    return picked(x, indices, range(x.rank))


def gathered(x: Tensor, wanted: list[int], axis: int) -> list[Scalar] | None:
    indices, size = all_indices(x), fixed(x.shape[axis])
    if not all(-size <= index < size for index in wanted):
        return None
    indices[axis] = [index % size for index in wanted]
    return picked(x, indices, range(x.rank))


def joined(xs: list[Tensor], rows: int) -> list[Scalar]:
    """`rows` counts the positions along the axes before the joined one."""
    parts = [(data_of(x), len(data_of(x)) // rows) for x in xs]
    return [item for row in range(rows) for data, width in parts for item in data[row * width : (row + 1) * width]]


def triangle(x: Tensor, k: int, upper: bool) -> list[Scalar]:
    rows, columns = clong_list(x.shape[-2:])
    data = data_of(x)
    for place in range(len(data)):
        diagonal = place % columns - place // columns % rows
        if diagonal < k if upper else diagonal > k:
            data[place] = 0
    return data


def moved_elements(y: Tensor, shape: list[int]) -> list[Scalar] | None:
    counted = made_by(y, op.range)
    if counted is not None and are_fixed(counted):
        start, limit, delta = counted
        return range(fixed(start), fixed(limit), fixed(delta))
    copied = made_by(y, op.expand) if maker(y) == "expand" else made_by(y, op.tile)
    if copied is not None:
        x, sizes = copied
        return repeated(x, shape) if are_fixed(sizes) else None
    turned = made_by(y, op.transpose)
    if turned is not None:
        x, perm = turned
        return picked(x, all_indices(x), perm)
    cut = made_by(y, op.slice)
    if cut is not None:
        x, starts, ends, axes, steps = cut
        return sliced(x, clong_list(starts), clong_list(ends), axes, steps) if are_fixed(starts + ends) else None
    lookup = made_by(y, op.gather)
    if lookup is not None:
        x, indices, axis = lookup
        return gathered(x, elements(indices), axis)
    parts = made_by(y, op.concat)
    if parts is not None:
        xs, axis = parts
        return joined(xs, math.prod(shape[: dimension(axis, y)]))
    half = made_by(y, op.trilu)
    if half is None:
        return None
    x, k, upper = half
    return triangle(x, fixed(k), upper) if is_fixed(k) else None


def computed_elements(y: Tensor, inputs: list[Tensor], shape: list[int]) -> list[Scalar] | None:
    if maker(y) == "cast" and is_floating(inputs[0]) and is_integer(y):  # Runtimes differ out of range.
        limit = 2.0 ** (y.dtype.bits - 1)
        if not all(0 <= real_part(number) < limit for number in data_of(inputs[0])):
            return None
    if len(inputs) > 1:
        inputs = [constant_of(repeated(x, shape), x.dtype, y.shape) for x in inputs]
    return fold(maker(y), inputs, y.dtype, y.shape)


@for_python
def foldable_operators() -> list[str]:
    return FOLDABLE


@for_python
def folded(y: Tensor) -> Tensor | None:
    """The constant that `y` is, if any. One of the foldable operators must give it."""
    for x in inputs_of(y):
        if x is not None and not has_elements(x):
            return None
    if is_complex(y) or not are_fixed(y.shape):
        return None
    inputs, shape = [x for x in inputs_of(y) if x is not None], clong_list(y.shape)
    if not 0 < math.prod([float(size) for size in shape]) <= MOST_ELEMENTS:  # Floats, since integers may overflow.
        return None
    found = moved_elements(y, shape) if maker(y) in MOVES else computed_elements(y, inputs, shape)
    return None if found is None else constant_of(found, y.dtype, y.shape)


@for_python
def from_parts(z: Tensor) -> Tensor:
    """A complex constant as a node, so that rules see its parts as constants."""
    real = constant_of([real_part(number) for number in data_of(z)], real_type(z), z.shape)
    return op.complex(real, constant_of([imaginary_part(number) for number in data_of(z)], real.dtype, z.shape))
