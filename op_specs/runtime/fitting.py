"""Fits a tensor to the axes that a hand-written pass needs: of a gradient's value, of a batch, or in another order."""

from popgen._registry import exported
from popgen.api import Size, Tensor
from popgen.helpers import constant, dimension, identical, is_complex, is_constant, with_shape
from popgen.operatorfactory import op


@exported
def filled(like: Tensor, number: int) -> Tensor:
    return op.expand(constant(number, like.dtype), like.shape)


@exported
def moved(x: Tensor, source: int, destination: int) -> Tensor:
    axes = [axis for axis in range(x.rank) if axis != dimension(source, x)]
    axes.insert(dimension(destination, x), dimension(source, x))
    return x if axes == range(x.rank) else op.transpose(x, axes)


@exported
def aligned(stack: Tensor, rank: int) -> Tensor:
    """Values along a first axis, so that they broadcast against such a stack of values that have this rank."""
    return stack if stack.rank > rank else op.unsqueeze(stack, range(1, 2 + rank - stack.rank))


def summed_to(gradient: Tensor, shape: list[Size]) -> Tensor:
    if gradient.rank < len(shape):
        gradient = op.unsqueeze(gradient, range(len(shape) - gradient.rank))
    extra = gradient.rank - len(shape)
    split, axes = gradient.shape[:extra], range(extra)
    for have, want in zip(gradient.shape[extra:], shape, strict=True):
        if identical(have, 1) or identical(have, want) or (is_constant(want) and not identical(want, 1)):
            split.append(have)
        else:
            # The axis was broadcast if the wanted size is 1, which perhaps only the run tells.
            axes.append(len(split))
            split.extend([have if want == 1 else 1, want])
    if len(split) > gradient.rank:
        gradient = op.reshape(gradient, split)
    return with_shape(op.expand(op.reduce_sum(gradient, axes, keepdims=False), shape), shape)


@exported
def fitted(gradient: Tensor, value: Tensor) -> Tensor:
    """Undoes the broadcasting and the promotion of `value`."""
    if is_complex(gradient) and not is_complex(value):
        gradient = op.real(gradient)
    if not identical(gradient.shape, value.shape):
        gradient = summed_to(gradient, value.shape)
    return constant(gradient, value.dtype)
