"""Operators on the bits and the divisors of integers."""

from popgen.api import DType, Tensor, convert, expand, spec
from popgen.helpers import broadcast_shapes, loop
from popgen.operatorfactory import op

from .arithmetic import truncated_quotient
from .tensors import broadcast_to

convert("bitwise_not", 1)

for name in ("and", "or", "xor"):
    convert(f"bitwise_{name}", 2, promote="same")
    for overload in ("Tensor", "Scalar"):
        convert(f"__{name}__.{overload}", 2, f"bitwise_{name}", promote="same")

for name in ("bitwise_left_shift", "__lshift__.Tensor", "__lshift__.Scalar"):
    expand(name, lambda x, count: op.bit_shift(x, count, "LEFT"), promote="same")

for name in ("bitwise_right_shift", "__rshift__.Tensor", "__rshift__.Scalar"):
    expand(name, lambda x, count: op.bit_shift(x, count, "RIGHT"), promote="same")


def any_true(flags: Tensor) -> Tensor:
    """A 0-d bool, which is false for an empty tensor."""
    return op.reduce_sum(op.cast(flags, DType.float32), list(range(flags.rank)), keepdims=False) > 0


@spec("gcd.default", promote="same")
def greatest_common_divisor(x, y):
    shape = broadcast_shapes([x.shape, y.shape])
    a = broadcast_to(op.abs(x), shape)
    b = broadcast_to(op.abs(y), shape)
    going = any_true(b != 0)
    # Euclid's algorithm halves its numbers every two steps at least.
    for _ in loop(2 * x.dtype.bits, going):
        done = b == 0
        rest = op.mod(a, op.where(done, 1, b), fmod=True)
        a = op.where(done, a, b)
        b = rest
        going = any_true(b != 0)
    return a


@spec("lcm", promote="same")
def least_common_multiple(x, y):
    divisor = greatest_common_divisor(x, y)
    factor = truncated_quotient(x, op.where(divisor == 0, 1, divisor))
    # C multiplies narrow integers as int32, so their product wraps only after it has lost its sign.
    return op.abs(factor) * op.abs(y) if x.dtype.bits < 32 else op.abs(factor * y)
