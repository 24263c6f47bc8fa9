"""Powers and exponentials of matrices."""

from math import log

from popgen.api import Tensor, require, spec
from popgen.helpers import as_size, loop, tensor_long
from popgen.operatorfactory import op

from .elimination import invert
from .floats import is_finite
from .matrices import identity_like, in_double
from .tensors import arange, flat, with_rank

# On a matrix of norm 1, the terms after this one are below the rounding of float64.
TAYLOR_DEGREE = 18


@spec("linalg_matrix_power")
def matrix_power(a, n):
    if n == 0:
        return identity_like(a)
    if n < 0:
        a = invert(a, True)[0]
    bits = [abs(n) // 2**place % 2 for place in range(63) if 2**place <= abs(n)]
    result = a
    for bit in reversed(bits[:-1]):
        result = result @ result
        if bit:
            result = result @ a
    return result


@spec("linalg_matrix_exp")
def matrix_exp(x: Tensor) -> Tensor:
    """Halves each matrix until its Taylor series is exact, then squares the sum as often."""
    require(x.dtype.bits > 16, "PyTorch's own result is meaningless for 16-bit floats; compute it in float32")
    a = in_double(x)
    norm = op.reduce_max(op.reduce_sum(op.abs(a), [a.rank - 2]), [a.rank - 1])
    halvings = op.ceil(op.log(op.where(is_finite(norm) & (norm > 1), norm, 1)) / log(2))
    a = a * op.cast(0.5**halvings, a.dtype)
    one = identity_like(a)
    result = one
    for step in loop(TAYLOR_DEGREE):
        result = one + a @ result / (TAYLOR_DEGREE - step)
    for step in loop(as_size(op.reduce_max(op.pad(flat(tensor_long(halvings)), [0, 1]), [0], False), natural=True)):
        result = op.where(halvings > step, result @ result, result)
    return op.cast(result, x.dtype)


@spec("linalg_vander", promote="sum")
def vandermonde(x, n):
    x = with_rank(x, 1)
    powers = op.where(arange(x.shape[-1] if n is None else n) > 0, op.unsqueeze(x, [x.rank]), 1)
    return op.cum_prod(powers, x.rank)
