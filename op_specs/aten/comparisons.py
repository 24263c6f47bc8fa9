"""Elementwise tests, which give bools."""

from popgen.api import DType, convert, expand, forward, require, spec
from popgen.helpers import constant, float_type, is_complex
from popgen.operatorfactory import op

from .floats import as_bool, is_finite
from .tensors import full

for overload in ("Tensor", "Scalar"):
    convert(f"eq.{overload}", 2, "equal", promote="same")
    expand(f"ne.{overload}", lambda x, y: x != y, promote="same")
    convert(f"lt.{overload}", 2, "less", promote="same")
    convert(f"le.{overload}", 2, "less_or_equal", promote="same")
    convert(f"gt.{overload}", 2, "greater", promote="same")
    convert(f"ge.{overload}", 2, "greater_or_equal", promote="same")

forward("not_equal", "ne")
forward("less", "lt")
forward("less_equal", "le")
forward("greater", "gt")
forward("greater_equal", "ge")

expand("logical_not", lambda x: ~as_bool(x), promote="none")
expand("logical_and", lambda x, y: as_bool(x) & as_bool(y), promote="none")
expand("logical_or", lambda x, y: as_bool(x) | as_bool(y), promote="none")
expand("logical_xor", lambda x, y: as_bool(x) ^ as_bool(y), promote="none")

convert("isnan", 1, "is_nan")
expand("isinf", lambda x: op.is_inf(op.real(x)) | op.is_inf(op.imag(x)) if is_complex(x) else op.is_inf(x))
expand("isposinf", lambda x: op.is_inf(x, detect_negative=False))
expand("isneginf", lambda x: op.is_inf(x, detect_positive=False))
expand("isfinite", lambda x: is_finite(x))
expand("isreal", lambda x: op.imag(x) == 0 if is_complex(x) else full(x.shape, True, DType.bool))


@spec("isclose", promote="none")
def is_close(x, y, rtol, atol, equal_nan):
    require(x.dtype == y.dtype, f"{x.dtype} does not match {y.dtype}")
    require(rtol >= 0 and atol >= 0, "the tolerances must not be negative")
    close = x == y
    if equal_nan:
        close = close | (op.is_nan(x) & op.is_nan(y))
    if rtol == 0 and atol == 0:
        return close
    target = constant(y, float_type(y.dtype))
    error = op.abs(constant(x, target.dtype) - target)
    return close | (is_finite(error) & (error <= atol + op.abs(rtol * target)))
