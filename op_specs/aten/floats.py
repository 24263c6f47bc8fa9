"""Building blocks for the signs and the special values of floating-point numbers."""

from math import inf

from popgen.api import DType, Tensor
from popgen.helpers import constant, float_type, is_complex, is_floating
from popgen.operatorfactory import op

from .tensors import epsilon, full, tiny


def sign_bit(x: Tensor) -> Tensor:
    """Whether `x` is negative or -0.0. No operator can see the sign of a NaN, so it counts as positive."""
    return x + op.reciprocal(x) < 0 if is_floating(x) else x < 0


def unit_sign(x: Tensor) -> Tensor:
    """-1 where the sign bit is set, else 1."""
    return op.where(sign_bit(x), constant(-1, x.dtype), 1)


def copy_sign(x: Tensor, y: Tensor) -> Tensor:
    return op.abs(x) * unit_sign(y)


def truncated(x: Tensor) -> Tensor:
    return op.where(x > 0, op.floor(x), op.ceil(x)) if is_floating(x) else x


def is_whole(x: Tensor) -> Tensor:
    return x == op.floor(x)


def parity(n: Tensor) -> Tensor:
    """(-1)ⁿ for whole numbers."""
    return 1 - 2 * op.mod(n, 2)


def is_finite(x: Tensor) -> Tensor:
    if is_complex(x):
        return (op.abs(op.real(x)) < inf) & (op.abs(op.imag(x)) < inf)
    return op.abs(x) < inf if is_floating(x) else full(x.shape, True, DType.bool)


def as_bool(x: Tensor) -> Tensor:
    return op.cast(x, DType.bool)


def as_float(x: Tensor) -> Tensor:
    """For a formula whose first steps PyTorch takes in integers, which wrap."""
    return op.cast(x, float_type(x.dtype))


def unrounded(x: Tensor) -> Tensor:
    """For a formula that PyTorch rounds once. A runtime would round bfloat16 after each step, though not float16."""
    return op.cast(x, DType.float32) if x.dtype == DType.bfloat16 else x


def largest_float(dtype: DType) -> float:
    """As `torch.finfo(dtype).max`."""
    return (2 - epsilon(dtype)) * (2 / tiny(dtype))
