"""Elementwise operators, whose operands StableHLO never broadcasts by itself."""

from popgen.api import DType, Tensor, rewrite
from popgen.helpers import constant, elements, has_elements, is_floating, is_integer, is_signed, node_output
from popgen.operatorfactory import op

from .building import broadcast
from .operands import required


def spread(x: Tensor) -> Tensor:
    """`x` in the shape of the node's result."""
    return broadcast(x, node_output().shape)


@rewrite(op.expand)
def expand(x, shape):
    return spread(x)


for ours, theirs, dtypes in [
    (op.abs, op.hlo_abs, "any"),
    (op.neg, op.hlo_negate, "any"),
    (op.sign, op.hlo_sign, "float"),
    (op.floor, op.hlo_floor, "any"),
    (op.ceil, op.hlo_ceil, "any"),
    (op.round, op.hlo_round_nearest_even, "any"),
    (op.sqrt, op.hlo_sqrt, "any"),
    (op.exp, op.hlo_exponential, "any"),
    (op.expm1, op.hlo_exponential_minus_one, "any"),
    (op.log, op.hlo_log, "any"),
    (op.log1p, op.hlo_log_plus_one, "any"),
    (op.sin, op.hlo_sine, "any"),
    (op.cos, op.hlo_cosine, "any"),
    (op.tan, op.hlo_tan, ["float32", "float64"]),
    (op.tanh, op.hlo_tanh, "any"),
    (op.sigmoid, op.hlo_logistic, ["float32", "float64"]),
    (op.logical_not, op.hlo_not, "any"),
    (op.bitwise_not, op.hlo_not, "any"),
]:
    rewrite(ours, dtypes=dtypes)(lambda x, theirs=theirs: theirs(x))

# XLA's power of integers ignores all but six bits of the exponent, so that takes the shared expansion.
for ours, theirs, dtypes in [
    ([op.add, op.max], op.hlo_or, "bool"),
    ([op.mul, op.min], op.hlo_and, "bool"),
    ([op.add], op.hlo_add, ["integer", "float"]),
    ([op.mul], op.hlo_multiply, ["integer", "float"]),
    ([op.max], op.hlo_maximum, ["integer", "float"]),
    ([op.min], op.hlo_minimum, ["integer", "float"]),
    ([op.sub], op.hlo_subtract, "any"),
    ([op.pow], op.hlo_power, "float"),
    ([op.bitwise_and], op.hlo_and, "any"),
    ([op.bitwise_or], op.hlo_or, "any"),
    ([op.bitwise_xor], op.hlo_xor, "any"),
]:
    rewrite(*ours, dtypes=dtypes)(lambda a, b, theirs=theirs: theirs(spread(a), spread(b)))

for ours, direction in [
    (op.equal, "EQ"),
    (op.less, "LT"),
    (op.less_or_equal, "LE"),
    (op.greater, "GT"),
    (op.greater_or_equal, "GE"),
]:
    rewrite(ours)(lambda a, b, direction=direction: op.hlo_compare(spread(a), spread(b), direction))


@rewrite(op.where)
def where(condition, a, b):
    return op.hlo_select(spread(condition), spread(a), spread(b))


@rewrite(op.atan)
def atan(x):
    return op.hlo_atan2(x, spread(constant(1, x.dtype)))


def divisor(b: Tensor) -> Tensor:
    if is_floating(b) or (has_elements(b) and 0 not in elements(b)):
        return spread(b)
    return required(spread(b), spread(b != 0), "no integer is divided by 0")


@rewrite(op.div)
def div(a, b):
    """XLA would multiply by the reciprocal of a constant or a broadcast, so that 41 / 41 < 1. A select hides those."""
    return op.hlo_divide(spread(a), op.where(a == a, b, a) if is_floating(b) else divisor(b))


@rewrite(op.mod)
def mod(a, b, fmod):
    rest = op.hlo_remainder(spread(a), divisor(b))
    if fmod or not is_signed(a):
        return rest
    return op.where(((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0)), rest + b, rest)


@rewrite(op.bit_shift)
def bit_shift(a, b, direction):
    """StableHLO leaves open what a count outside the width does."""
    fits = (b >= 0) & (b < a.dtype.bits)
    if direction == "RIGHT" and is_signed(a):
        return op.hlo_shift_right_arithmetic(spread(a), spread(op.where(fits, b, a.dtype.bits - 1)))
    if direction == "RIGHT":
        return op.where(fits, op.hlo_shift_right_logical(spread(a), spread(b)), 0)
    return op.where(fits, op.hlo_shift_left(spread(a), spread(b)), 0)


@rewrite(op.cast)
def cast(x, to):
    if to == DType.bool:
        return op.hlo_compare(x, spread(constant(0, x.dtype)), "NE")
    if x.dtype == DType.bool and is_floating(to):  # Of a product with a converted bool, XLA makes NaN * 0 = 0.
        return op.hlo_select(x, spread(constant(1, to)), spread(constant(0, to)))
    if is_floating(x) and is_integer(to) and to not in [DType.int32, DType.int64, DType.uint64]:
        x = op.hlo_convert(x, DType.int64)  # PyTorch wraps a float that is out of range, where XLA would clamp it.
    return op.hlo_convert(x, to)


@rewrite(op.bitcast)
def bitcast(x, to):
    return op.hlo_bitcast_convert(x, to)


@rewrite(op.random_uniform, dtypes=["float32", "float64"])  # In 16 bits, XLA rounds some draws up to 1.
def random_uniform(shape, dtype):
    return op.hlo_rng(constant(0, dtype), constant(1, dtype), shape)
