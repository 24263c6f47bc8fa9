"""Norms, running sums and softmax, from `reduce_sum` and `reduce_max`."""

from popgen.api import DType, Tensor, rewrite
from popgen.helpers import constant, dimension, loop, with_shape
from popgen.operatorfactory import op

from ...op_specs.aten.tensors import arange, positions, reverse


@rewrite(op.softmax, widen=True)
def softmax(x, axis):
    powers = op.exp(x - op.reduce_max(x, [axis]))
    return powers / op.reduce_sum(powers, [axis])


@rewrite(op.reduce_l2, widen=True)
def reduce_l2(x, axes, keepdims):
    return op.sqrt(op.reduce_sum(x * x, axes, keepdims))


def delayed(x: Tensor, axis: int, distance: Tensor) -> Tensor:
    """`x` moved along `axis`, with zeros in front."""
    earlier = op.gather(x, op.max(arange(x.shape[axis]) - distance, 0), axis)
    return with_shape(op.where(positions(x, axis) < distance, 0, earlier), x.shape)


def running_sums(x: Tensor, axis: int) -> Tensor:
    """Each round doubles the number of elements that each sum holds."""
    distance = constant(1, DType.int64)
    going = distance < x.shape[axis]
    for _ in loop(64, going):
        x = with_shape(x + delayed(x, axis, distance), x.shape)
        distance = distance * 2
        going = distance < x.shape[axis]
    return x


@rewrite(op.cum_sum, widen=True)
def cum_sum(x, axis, exclusive, backwards):
    flipped = [axis] if backwards else []
    sums = running_sums(reverse(x, flipped), dimension(axis, x))
    if exclusive:
        sums = delayed(sums, dimension(axis, x), constant(1, DType.int64))
    return reverse(sums, flipped)
