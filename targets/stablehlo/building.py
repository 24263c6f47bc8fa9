"""Small steps that several rewrites take."""

from math import inf

from popgen.api import DType, Size, Tensor
from popgen.helpers import constant, is_constant, is_floating, is_signed, option, provably, with_shape
from popgen.operatorfactory import op


def all_fixed(sizes: list[Size]) -> bool:
    return all([is_constant(size) for size in sizes])


def broadcast(x: Tensor, shape: list[Size]) -> Tensor:
    if provably(x.shape == shape):
        return x
    return op.hlo_broadcast_in_dim(x, shape, list(range(len(shape) - x.rank, len(shape))))


def front(x: Tensor, axis: int, length: Size) -> Tensor:
    shape = x.shape[:axis] + [length] + x.shape[axis + 1 :]
    return with_shape(op.slice(x, [0], [length], [axis]), shape)


def lowest(dtype: DType) -> Tensor:
    if is_floating(dtype):
        return constant(-inf, dtype)
    return constant(-(2 ** (dtype.bits - 2)) * 2 if is_signed(dtype) else 0, dtype)


def highest(dtype: DType) -> Tensor:
    if is_floating(dtype):
        return constant(inf, dtype)
    return constant((2 ** (dtype.bits - 2) - 1) * 2 + 1 if is_signed(dtype) else -1, dtype)


def extreme(dtype: DType, largest: bool) -> str:
    """The body for a maximum or a minimum. XLA gives the plain ones to a library that skips NaN."""
    if is_floating(dtype) and not option("assume_finite"):
        return "GT" if largest else "LT"
    return ("or" if largest else "and") if dtype == DType.bool else "maximum" if largest else "minimum"
