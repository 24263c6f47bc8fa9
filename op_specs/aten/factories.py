"""Tensors made from sizes and numbers. An uninitialised one holds zeros."""

from math import ceil

from popgen.api import DType, Scalar, Size, Tensor, expand, require, spec
from popgen.helpers import (
    as_ir,
    as_size,
    cfloat,
    complex_type,
    constant,
    default_float,
    is_complex,
    is_constant,
    is_floating,
    is_integer,
    is_number,
    result_type,
    scalar_type,
)
from popgen.operatorfactory import op

from .tensors import arange, broadcast_to, full, full_like, stretched


def or_float(dtype: DType | None) -> DType:
    return default_float() if dtype is None else dtype


def or_same(dtype: DType | None, x: Tensor) -> DType:
    return x.dtype if dtype is None else dtype


# One value

for name, value in [("zeros", 0), ("ones", 1), ("empty", 0)]:
    overload = "memory_format" if name == "empty" else "default"
    expand(f"{name}.{overload}", lambda sizes, dtype: full(sizes, value, or_float(dtype)))
    expand(f"{name}_like", lambda x, dtype: full(x.shape, value, or_same(dtype, x)))
    expand(f"new_{name}", lambda x, sizes, dtype: full(sizes, value, or_same(dtype, x)))

for name in ["empty_strided", "empty_permuted"]:
    expand(name, lambda sizes, memory, dtype: full(sizes, 0, or_float(dtype)))

expand("new_empty_strided", lambda x, sizes, strides, dtype: full(sizes, 0, or_same(dtype, x)))
expand("_efficientzerotensor", lambda sizes, dtype: full(sizes, 0, or_float(dtype)))
expand("full.default", lambda sizes, value, dtype: full(sizes, value, result_type([value]) if dtype is None else dtype))
expand("full_like", lambda x, value, dtype: full(x.shape, value, or_same(dtype, x)))
expand("new_full", lambda x, sizes, value, dtype: full(sizes, value, or_same(dtype, x)))
expand("scalar_tensor", lambda value, dtype: constant(value, or_float(dtype)))

expand("zero", lambda x: full_like(x, 0))
expand("fill.Scalar", lambda x, value: full_like(x, value))
expand("fill.Tensor", lambda x, value: broadcast_to(op.cast(value, x.dtype), x.shape))
expand("copy.default", lambda x, source: stretched(op.cast(source, x.dtype), x.shape))

expand("_shape_as_tensor", lambda x: as_ir(x.shape))
expand("_dim_arange", lambda x, dim: arange(x.shape[dim]))


# Progressions, which PyTorch computes in float64 or int64


def is_whole(number: Scalar) -> bool:
    if not is_floating(scalar_type(number)):
        return True
    return is_constant(number) and abs(cfloat(number)) < 2.0**53 and cfloat(number) == float(int(cfloat(number)))


def truncated(number: Scalar) -> Size:
    return as_size(constant(number, DType.int64))


def progression(start: Scalar, step: Scalar, count: Size, dtype: DType) -> Tensor:
    wide = DType.int64 if is_integer(dtype) else DType.float64
    return op.cast(constant(start, wide) + constant(step, wide) * op.cast(arange(count), wide), dtype)


def stepped(start: Scalar, end: Scalar, step: Scalar, dtype: DType | None) -> Tensor:
    require(not is_number(step, 0), "the step cannot be zero")
    result = result_type([start, end, step, 0]) if dtype is None else dtype
    if result == DType.int64:
        return op.range(truncated(start), truncated(end), truncated(step))
    if is_whole(start) and is_whole(end) and is_whole(step):
        return op.cast(op.range(as_size(start), as_size(end), as_size(step)), result)
    if is_constant(start) and is_constant(end) and is_constant(step):
        return progression(start, step, ceil((cfloat(end) - cfloat(start)) / cfloat(step)), result)
    steps = (constant(end, DType.float64) - constant(start, DType.float64)) / constant(step, DType.float64)
    return progression(start, step, as_size(op.cast(op.ceil(steps), DType.int64), natural=True), result)


expand("arange.default", lambda end, dtype: stepped(0, end, 1, dtype))
expand("arange.start", lambda start, end, dtype: stepped(start, end, 1, dtype))
expand("arange.start_step", lambda start, end, step, dtype: stepped(start, end, step, dtype))


def closed_range(start: Scalar, end: Scalar, step: Scalar, dtype: DType) -> Tensor:
    wide = DType.int64 if is_integer(dtype) else DType.float64
    steps = (constant(end, wide) - constant(start, wide)) / constant(step, wide) + 1
    return progression(start, step, as_size(op.cast(steps, DType.int64), natural=True), dtype)


expand("range.default", lambda start, end, dtype: closed_range(start, end, 1, or_float(dtype)))
expand("range.step", lambda start, end, step, dtype: closed_range(start, end, step, or_float(dtype)))


def spaced_type(start: Scalar, end: Scalar, dtype: DType | None) -> DType:
    if dtype is None and (is_complex(scalar_type(start)) or is_complex(scalar_type(end))):
        return complex_type(default_float())
    return or_float(dtype)


def spaced(start: Scalar, end: Scalar, count: Size, dtype: DType) -> Tensor:
    """Counted from the nearer end, so that both ends are exact. These are rounded to `dtype` first."""
    wide = DType.complex128 if is_complex(dtype) else DType.float64
    first = op.cast(constant(start, dtype), wide)
    last = op.cast(constant(end, dtype), wide)
    step = (last - first) / constant(max(count - 1, 1), wide)
    i = arange(count)
    return op.where(i < max(count // 2, 1), first + step * op.cast(i, wide), last - step * op.cast(count - 1 - i, wide))


@spec("linspace")
def linspace(start, end, count: Size, dtype):
    result = spaced_type(start, end, dtype)
    return op.cast(spaced(start, end, count, result), result)


@spec("logspace")
def logspace(start, end, count: Size, base, dtype):
    result = spaced_type(start, end, dtype)
    exponents = spaced(start, end, count, result)
    return op.cast(op.pow(constant(base, exponents.dtype), exponents), result)
