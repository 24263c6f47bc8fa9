"""Elementwise choices between values."""

from math import isnan

from popgen.api import Tensor, convert, expand, forward, require, spec
from popgen.helpers import cfloat, constant, is_complex, is_constant, is_floating
from popgen.operatorfactory import op

from .floats import as_bool, largest_float

for overload in ("self", "ScalarSelf", "ScalarOther", "Scalar"):
    expand(f"where.{overload}", lambda condition, x, y: op.where(as_bool(condition), x, y), promote="same")

expand("masked_fill", lambda x, mask, value: op.where(mask, constant(value, x.dtype), x), promote="none")
expand("heaviside", lambda x, values: op.where(x == 0, values, op.cast(x > 0, x.dtype)), promote="same")

for name in ("maximum", "max.other"):
    convert(name, 2, "max", promote="same")

for name in ("minimum", "min.other"):
    convert(name, 2, "min", promote="same")

expand("fmax", lambda x, y: op.where(op.is_nan(y) | (x >= y), x, y), promote="same")
expand("fmin", lambda x, y: op.where(op.is_nan(y) | (x <= y), x, y), promote="same")


def is_plain_bound(bound: Tensor | None) -> bool:
    return bound is None or (bound.rank == 0 and is_constant(bound) and not isnan(cfloat(bound)))


def clamped(x: Tensor, low: Tensor | None, high: Tensor | None) -> Tensor:
    if is_plain_bound(low) and is_plain_bound(high):
        return op.clip(x, low, high)
    if low is not None:
        x = op.max(x, low)
    return x if high is None else op.min(x, high)


@spec("clamp", promote="same")
def clamp(x, low, high):
    require(low is not None or high is not None, "at least one of `min` and `max` must be given")
    return clamped(x, low, high)


expand("clamp_min", lambda x, low: clamped(x, low, None), promote="same")
expand("clamp_max", lambda x, high: clamped(x, None, high), promote="same")
forward("clip", "clamp")


def made_finite(x: Tensor, missing: float | None, positive: float | None, negative: float | None) -> Tensor:
    largest = largest_float(x.dtype)
    result = op.where(op.is_nan(x), 0.0 if missing is None else missing, x)
    result = op.where(op.is_inf(x, detect_negative=False), largest if positive is None else positive, result)
    return op.where(op.is_inf(x, detect_positive=False), -largest if negative is None else negative, result)


def nan_to_num_handler(x, missing, positive, negative):
    if is_complex(x):
        parts = [made_finite(part, missing, positive, negative) for part in [op.real(x), op.imag(x)]]
        return op.complex(parts[0], parts[1])
    return made_finite(x, missing, positive, negative) if is_floating(x) else x
