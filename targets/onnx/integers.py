"""Operators that ONNX lacks on integers, or has only in later opsets."""

from popgen.api import DType, Tensor, rewrite
from popgen.helpers import constant, is_signed, opset
from popgen.operatorfactory import op

from ..core.building import filled

SIGNED = [DType.int8, DType.int16, DType.int32, DType.int64]
UNSIGNED = [DType.uint8, DType.uint16, DType.uint32, DType.uint64]
BIT_VALUES = [2**place for place in range(63)] + [-(2**63)]

rewrite(op.is_nan, op.is_inf, dtypes=["bool", "integer"])(lambda x, *_: filled(False, DType.bool, x.shape))
rewrite(op.bitwise_not, dtypes="integer")(lambda x: -1 - x)
rewrite(op.bitwise_or, dtypes="integer")(lambda a, b: a + b - op.bitwise_and(a, b))
rewrite(op.bitwise_xor, dtypes="integer")(lambda a, b: a + b - op.bitwise_and(a, b) * 2)


def bits(x: Tensor) -> Tensor:
    wide = op.unsqueeze(op.cast(op.cast(x, DType.int64), DType.uint64), [-1])
    places = constant(list(range(x.dtype.bits)), DType.uint64)
    return op.cast(op.mod(op.bit_shift(wide, places, "RIGHT"), 2), DType.int64)


@rewrite(op.bitwise_and, dtypes="integer")
def bitwise_and(a, b):
    """Bit by bit, along a new axis."""
    return op.cast((bits(a) * bits(b)) @ constant(BIT_VALUES[: a.dtype.bits], DType.int64), a.dtype)


def shifted_unsigned(a: Tensor, b: Tensor, direction: str) -> Tensor:
    unsigned = UNSIGNED[SIGNED.index(a.dtype)]
    return op.cast(op.bit_shift(op.cast(a, unsigned), op.cast(b, unsigned), direction), a.dtype)


@rewrite(op.bit_shift, dtypes="signed")
def shift_signed(a, b, direction):
    """A negative number shifts right as its complement does."""
    if direction == "LEFT":
        return shifted_unsigned(a, b, direction)
    negative = a < 0
    result = shifted_unsigned(op.where(negative, -1 - a, a), b, direction)
    return op.where(negative, -1 - result, result)


@rewrite(op.mod, on="any", dtypes="integer", priority=1)
def truncated_remainder(a, b, fmod):
    """Before opset 28, ONNX allows `fmod` on floats only."""
    if not fmod or opset() >= 28:
        return None
    rest = op.mod(a, b)
    return op.where(op.sign(rest) * op.sign(a) < 0, rest - b, rest) if is_signed(a) else rest
