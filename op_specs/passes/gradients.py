"""What differentiation builds around the rules of `op_specs/gradients/`."""

import math

from popgen._registry import Helper, for_python
from popgen.api import DType, Size, Tensor
from popgen.helpers import as_size, constant, has_elements, made_by
from popgen.operatorfactory import op

data_of, real_part, imaginary_part = Helper("data_of"), Helper("real_part"), Helper("imaginary_part")


@for_python
def only_scales(y: Tensor) -> bool:
    """Whether `y` is a product with a constant, or a quotient by one, that is finite and not 0."""
    found = made_by(y, op.mul, op.div)
    if found is None or not has_elements(found[1]):
        return False
    parts = [(real_part(number), imaginary_part(number)) for number in data_of(found[1])]
    return all(math.isfinite(a) and math.isfinite(b) and (a != 0 or b != 0) for a, b in parts)


@for_python
def masked(gradient: Tensor, unused: Tensor, is_repeatable: bool) -> Tensor:
    """0 where the gradient of the result is `unused`.

    Such a 0 may still vary with its seed. So where it is differentiated again, only the NaN of `0 * inf` goes.
    """
    return op.where(unused & (gradient != gradient) if is_repeatable else unused, 0, gradient)


# The records of a branch or a loop


@for_python
def flat(x: Tensor) -> Tensor:
    return op.reshape(x, [math.prod(x.shape)])


@for_python
def size_in_round(stack: Tensor, index: Tensor) -> Size:
    return as_size(op.gather(stack, index), natural=True)


@for_python
def piece_of_round(whole: Tensor, index: Tensor, axis: int, lengths: Tensor, ends: Tensor) -> Tensor:
    """Of pieces that are joined along `axis`."""
    length, end = size_in_round(lengths, index), size_in_round(ends, index)
    return op.slice(whole, [end - length], [end], [axis])


@for_python
def next_on_tape(tape: Tensor, position: Tensor, like: Tensor) -> tuple[Tensor, Tensor]:
    """The random numbers for `like`, and the position after them."""
    first = as_size(position, natural=True)
    end = first + math.prod(like.shape)
    drawn = op.reshape(op.slice(tape, [first], [end], [0]), like.shape)
    return constant(drawn, like.dtype), constant(end, DType.int64)
