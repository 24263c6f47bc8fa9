"""Powers of integers, by repeated squaring."""

from popgen.api import Tensor, rewrite
from popgen.helpers import broadcast_shapes, elements, has_elements, is_signed, loop
from popgen.operatorfactory import op

from .building import filled


def fixed_power(a: Tensor, exponent: int) -> Tensor:
    result = a
    for place in reversed(range(62)):
        if exponent // 2**place > 1:
            result = result * result * a if exponent // 2**place % 2 else result * result
    return result


@rewrite(op.pow, dtypes="integer")
def power(a, b):
    shape = broadcast_shapes([a.shape, b.shape])
    exponents = elements(b) if has_elements(b) else []
    if exponents and 0 < min(exponents) == max(exponents):
        return op.expand(fixed_power(a, exponents[0]), shape)
    total = filled(1, a.dtype, shape)
    if exponents and 0 == min(exponents) == max(exponents):
        return total
    base = a
    rest = b
    for _ in loop(a.dtype.bits):
        total = op.where(op.mod(rest, 2) == 1, total * base, total)
        base = base * base
        rest = rest / 2
    return op.where((b < 0) & (abs(a) != 1), 0, total) if is_signed(a) else total
