"""Powers and exponentials of matrices."""

from math import log

from popgen.api import DType, Tensor, require, spec
from popgen.helpers import as_size, clong, is_constant, loop, provably, tensor_long, with_shape
from popgen.operatorfactory import op

from .elimination import invert
from .floats import is_finite
from .matrices import column, identity_like, in_double, row
from .tensors import arange, flat, with_rank

# Bader, Blanes and Casas (2019) reach degree 18 with five products. Each row weighs 1, A, A², A³ and A⁶.
# fmt: off
TAYLOR_FACTORS = [
    0.0, -0.10036558103014462, -0.00802924648241157, -0.00089213849804573, 0.0,
    0.0, 0.3978497494996451, 1.3678377846041172, 0.49828962252538267, -0.0006378981945947233,
    -10.967639605296206, 1.680158138789062, 0.05717798464788655, -0.0069821012248805206, 3.3497501708607047e-05,
    -0.09043168323908106, -0.06764045190713819, 0.06759613017704597, 0.029555257042931552, -1.391802575160607e-05,
    0.0, 0.0, -0.09233646193671186, -0.016936493900208172, -1.400867981820361e-05,
]
# fmt: on


@spec("linalg_matrix_power")
def matrix_power(x, n):
    if n == 0:
        return identity_like(x)
    a = invert(in_double(x), True)[0] if n < 0 else x
    bits = [abs(n) // 2**place % 2 for place in range(63) if 2**place <= abs(n)]
    result = a
    for bit in reversed(bits[:-1]):
        result = result @ result
        if bit:
            result = result @ a
    return op.cast(result, x.dtype)


def product_in_order(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b` as PyTorch computes it for small matrices, where each product and each sum is rounded in turn."""
    total = column(a, 0) * row(b, 0)
    for k in range(1, clong(a.shape[-1])):
        total = total + column(a, k) * row(b, k)
    return total


def combination(powers: list[Tensor], which: int) -> Tensor:
    weights = TAYLOR_FACTORS[5 * which : 5 * which + 5]
    total = powers[0] * weights[0]
    for power, weight in zip(powers[1:], weights[1:]):
        total = total + power * weight
    return total


def exponential(a, reach, times):
    """Halves each matrix until its norm is within `reach`, then squares its Taylor polynomial as often."""
    norm = op.reduce_max(op.reduce_sum(op.abs(a), [a.rank - 2]), [a.rank - 1]) / reach
    halvings = op.ceil(op.log(op.where(is_finite(norm) & (norm > 1), norm, 1)) / log(2))
    a = a * op.cast(0.5**halvings, a.dtype)
    square = times(a, a)
    cube = times(a, square)
    b = [combination([identity_like(a), a, square, cube, times(cube, cube)], which) for which in range(5)]
    ninth = b[3] + times(b[0], b[4])
    result = b[1] + times(b[2] + ninth, ninth)
    for step in loop(as_size(op.reduce_max(op.pad(flat(tensor_long(halvings)), [0, 1]), [0], False), natural=True)):
        result = op.where(halvings > step, with_shape(times(result, result), a.shape), result)
    return result


@spec("linalg_matrix_exp")
def matrix_exp(x: Tensor) -> Tensor:
    """Squaring magnifies PyTorch's float32 rounding, which can be followed only where no BLAS has a part in it."""
    require(x.dtype.bits > 16, "PyTorch's own result is meaningless for 16-bit floats; compute it in float32")
    if x.dtype == DType.float32:
        require(
            is_constant(x.shape[-1]),
            "PyTorch's rounding in float32 depends on the size of the matrix; fix that size, or compute in float64",
        )
        if provably(1 < x.shape[-1] < 8):
            return exponential(x, 3.010066362817634, product_in_order)
    return op.cast(exponential(in_double(x), 1.090863719290036, op.matmul), x.dtype)


@spec("linalg_vander", promote="sum")
def vandermonde(x, n):
    x = with_rank(x, 1)
    powers = op.where(arange(x.shape[-1] if n is None else n) > 0, op.unsqueeze(x, [x.rank]), 1)
    return op.cum_prod(powers, x.rank)
