"""Small steps that many rewrites take."""

from math import prod

from popgen.api import DType, Scalar, Size, Tensor
from popgen.helpers import constant, provably
from popgen.operatorfactory import op


def filled(number: Scalar, dtype: DType, shape: list[Size]) -> Tensor:
    return op.expand(constant(number, dtype), shape)


def flat(x: Tensor) -> Tensor:
    return op.reshape(x, [prod(x.shape)])


def padded(x: Tensor, axis: int, before: Size, after: Size, number: Scalar) -> Tensor:
    pads: list[Size] = [0] * (2 * x.rank)
    pads[axis] = before
    pads[x.rank + axis] = after
    return op.pad(x, pads, constant(number, x.dtype))


def moved(x: Tensor, axis: int, to: int) -> Tensor:
    order = [other for other in range(x.rank) if other != axis % x.rank]
    order.insert(to % x.rank, axis % x.rank)
    return op.transpose(x, order)


def oriented(x: Tensor, axis: int, backwards: bool) -> Tensor:
    return op.slice(x, [-1], [-(2**63)], [axis], [-1]) if backwards else x


def per_channel(vector: Tensor, like: Tensor) -> Tensor:
    return op.unsqueeze(vector, list(range(1, like.rank - 1)))


def never_empty(sizes: list[Size]) -> bool:
    return all([provably(size >= 1) for size in sizes])
