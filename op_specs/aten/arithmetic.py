"""Elementwise sums, products, quotients and powers."""

from popgen.api import DType, Tensor, convert, expand, forward, require, spec
from popgen.helpers import (
    alpha,
    cfloat,
    constant,
    float_type,
    is_complex,
    is_constant,
    is_floating,
    is_number,
    is_signed,
    result_type,
    scalar_type,
    wide_type,
)
from popgen.operatorfactory import op

from .floats import truncated, unit_sign, unrounded
from .tensors import full_like

# Sums


@spec("add.Tensor", "add.Scalar", promote="same")
def add(x, y, a):
    if x.dtype == DType.bool and not is_number(a, 1):
        return x | (y & constant(a, DType.bool))
    return x + alpha(y, a)


for overload in ("Tensor", "Scalar"):
    expand(f"sub.{overload}", lambda x, y, a: x - alpha(y, a), promote="same")
    expand(f"rsub.{overload}", lambda x, y, a: y - alpha(x, a), promote="same")
    expand(f"_add_relu.{overload}", lambda x, y, a: op.relu(x + alpha(y, a)), promote="same")

expand("addcmul", lambda x, y, z, value: x + alpha(y, value) * z, promote="same", widen=True)
expand("addcdiv", lambda x, y, z, value: x + alpha(y, value) / z, promote="same", widen=True)
convert("neg", 1)
convert("abs", 1)
forward("subtract", "sub")
forward("negative", "neg")
forward("absolute", "abs")


@spec("lerp", promote="same", operands=["self", "end", "weight"], widen=True)
def lerp(start, end, weight):
    # Measured from the nearer end, the result is exact at both.
    near = op.abs(weight) < 0.5
    return op.where(near, start, end) + op.where(near, weight, weight - 1) * (end - start)


# Products and quotients


def needs_float32(y, dtype):
    """PyTorch scales 16-bit floats by a number in float32. For float16 that matters where it cannot hold the number."""
    if wide_type(dtype) == dtype or scalar_type(y) == dtype:
        return False
    return dtype == DType.bfloat16 or not is_constant(y) or not 1e-4 < abs(cfloat(y)) < 6e4


def scale(operator, x, y, dtype):
    working = wide_type(dtype) if needs_float32(y, dtype) else dtype
    return op.cast(operator(op.cast(constant(x, dtype), working), constant(y, working)), dtype)


@spec("mul.Tensor", "mul.Scalar", promote="none")
def multiply(x, y):
    return scale(op.mul, x, y, result_type([x, y]))


@spec("div.Tensor", "div.Scalar", "true_divide", "divide.Tensor", "divide.Scalar", promote="none")
def divide(x, y):
    return scale(op.div, x, y, float_type(result_type([x, y])))


def truncated_quotient(x: Tensor, y: Tensor) -> Tensor:
    if is_floating(x) or not is_signed(x) or x.dtype.bits < 32 or (y.rank == 0 and is_constant(y) and cfloat(y) != -1):
        return truncated(x / y)
    # A processor traps on the lowest integer over -1, where a negation wraps.
    return op.where(y == -1, -x, x / op.where(y == -1, 1, y))


def floored_quotient(x: Tensor, y: Tensor) -> Tensor:
    if not is_floating(x):
        quotient = truncated_quotient(x, y)
        if is_constant(y) and cfloat(y) > 0:
            return quotient - op.cast(quotient * y > x, x.dtype)
        return quotient - op.cast(quotient * y + op.mod(x, y) != x, x.dtype)
    # As in Python: the rounded quotient may reach a whole number that the true one lies just below.
    quotient = x / y
    rest = op.mod(x, y, fmod=True)
    whole = op.round((x - rest) / y) - op.cast(op.sign(rest) * op.sign(y) < 0, x.dtype)
    return op.where(y == 0, quotient, op.abs(whole) * unit_sign(quotient))


@spec("floor_divide", promote="none")
def floor_divide(x, y):
    return scale(floored_quotient, x, y, result_type([x, y]))


@spec("div.Tensor_mode", "div.Scalar_mode", "divide.Tensor_mode", "divide.Scalar_mode", promote="none")
def divide_and_round(x, y, mode):
    dtype = result_type([x, y])
    if mode is None:
        return scale(op.div, x, y, float_type(dtype))
    if mode == "trunc":
        return scale(truncated_quotient, x, y, dtype)
    require(mode == "floor", f"rounding_mode must be None, 'trunc' or 'floor', not '{mode}'")
    return scale(floored_quotient, x, y, dtype)


expand("remainder", lambda x, y: op.mod(x, y), promote="same")
expand("fmod", lambda x, y: op.mod(x, y, fmod=True), promote="same")
convert("reciprocal", 1, promote="float")
forward("multiply", "mul")

# Powers

convert("sqrt", 1, promote="float")
expand("rsqrt", lambda x: op.cast(op.reciprocal(op.sqrt(unrounded(x))), x.dtype), promote="float")
expand("square", lambda x: op.cast(x, DType.int64) if x.dtype == DType.bool else x * x, promote="same")
expand("pow.Tensor_Tensor", lambda x, y: x**y, promote="same")
expand("pow.Scalar", lambda x, y: x**y, promote="same", widen=True)


def raised(x: Tensor, y: Tensor) -> Tensor:
    """`x` to the power of a number. PyTorch's roots differ from `pow` at -0.0 and at -inf."""
    if is_number(y, 0):
        return full_like(x, 1)
    if is_number(y, 1):
        return x
    if is_number(y, 0.5):
        return op.sqrt(x)
    if is_number(y, -0.5):
        return op.reciprocal(op.sqrt(x))
    return x * x if is_complex(x) and is_number(y, 2) else x**y


@spec("pow.Tensor_Scalar", promote="same")
def power(x, y):
    return x | ~y if x.dtype == DType.bool else raised(x, y)


def double_type(x, y):
    return DType.complex128 if is_complex(result_type([x, y])) else DType.float64


@spec("float_power.Tensor_Tensor", "float_power.Scalar", promote="none")
def float_power(x, y):
    return constant(x, double_type(x, y)) ** constant(y, double_type(x, y))


@spec("float_power.Tensor_Scalar", promote="none")
def float_power_of_number(x, y):
    return raised(constant(x, double_type(x, y)), constant(y, double_type(x, y)))
