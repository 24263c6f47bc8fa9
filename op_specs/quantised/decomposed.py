"""The operators that PT2E's `convert_pt2e` puts into a graph."""

from popgen.api import DType, Tensor, require, spec
from popgen.helpers import constant, dimension, is_integer, promote_types
from popgen.operatorfactory import op

from ..aten.quantisation import rounded
from ..aten.tensors import flat, full_like, numel
from .levels import dequantised, extremes, number, quantised, require_levels, single, zero_point_of

RANGE = "int quant_min, int quant_max, ScalarType dtype"
NUMBERS = f"Tensor input, float scale, int zero_point, {RANGE}"
TENSORS = f"Tensor input, Tensor scale, Tensor zero_point, {RANGE}"
MANY = "Tensor input, Tensor scales, Tensor zero_points"
OUT = "*, ScalarType? out_dtype=None"
PAIR = "(Tensor, Tensor)"


def in_dtype(x: Tensor, dtype: DType | None) -> Tensor:
    return x if dtype is None else op.cast(x, dtype)


@spec("quantized_decomposed::quantize_per_tensor.default", schema=f"({NUMBERS}) -> Tensor")
def quantise_by_numbers(x, scale, zero, low, high, dtype):
    return quantised(x, constant(scale, DType.float32), zero_point_of(zero, dtype), low, high, dtype)


@spec("quantized_decomposed::quantize_per_tensor.tensor", schema=f"({TENSORS}) -> Tensor")
def quantise_by_tensors(x, scale, zero, low, high, dtype):
    return quantised(x, number(scale), number(zero), low, high, dtype)


@spec("quantized_decomposed::dequantize_per_tensor.default", schema=f"({NUMBERS}, {OUT}) -> Tensor")
def dequantise_by_numbers(x, scale, zero, low, high, dtype, out):
    if x.dtype == DType.int32 and zero == 0:
        return in_dtype(dequantised(x, constant(scale, DType.float32), None), out)
    return in_dtype(dequantised(x, constant(scale, DType.float32), zero_point_of(zero, x.dtype)), out)


@spec("quantized_decomposed::dequantize_per_tensor.tensor", schema=f"({TENSORS}, {OUT}) -> Tensor")
def dequantise_by_tensors(x, scale, zero, low, high, dtype, out):
    return in_dtype(dequantised(x, number(scale), number(zero)), out)


@spec("quantized_decomposed::quantize_per_channel", schema=f"({MANY}, int axis, {RANGE}) -> Tensor")
def quantise_channels(x, scales, zeros, axis, low, high, dtype):
    return quantised(x, flat(scales), flat(zeros), low, high, dtype, dimension(axis, x))


@spec(
    "quantized_decomposed::dequantize_per_channel",
    schema=f"(Tensor input, Tensor scales, Tensor? zero_points, int axis, {RANGE}, {OUT}) -> Tensor",
)
def dequantise_channels(x, scales, zeros, axis, low, high, dtype, out):
    return in_dtype(dequantised(x, flat(scales), None if zeros is None else flat(zeros), dimension(axis, x)), out)


@spec(
    "quantized_decomposed::fake_quant_per_channel",
    schema=f"({MANY}, int axis, int quant_min, int quant_max) -> Tensor",
)
def fake_quantise_channels(x, scales, zeros, axis, low, high):
    return rounded(x, single(scales), op.cast(zeros, DType.int32), low, high, dimension(axis, x))


def as_results(scale: Tensor, zero: Tensor) -> tuple[Tensor, Tensor]:
    return op.cast(scale, DType.float64), op.cast(zero, DType.int64)


@spec(
    "quantized_decomposed::choose_qparams.tensor",
    schema=f"(Tensor input, int quant_min, int quant_max, float eps, ScalarType dtype) -> {PAIR}",
)
def choose_grid(x, low, high, eps, dtype):
    least, most = extremes(flat(x), [0], True)
    scale = op.max(single((most - least) / (high - low)), eps)
    return as_results(scale, op.clip(low - op.round(single(least) / scale), low, high))


@spec(
    "quantized_decomposed::choose_qparams_symmetric.tensor",
    schema=f"(Tensor input, int quant_min, int quant_max, float eps, ScalarType dtype) -> {PAIR}",
)
def choose_symmetric_grid(x, low, high, eps, dtype):
    least, most = extremes(flat(x), [0], True)
    scale = op.max(single(op.max(-least, most) / ((high - low) / 2)), eps)
    return as_results(scale, constant([128 if dtype == DType.uint8 else 0], DType.int64))


@spec("quantized_decomposed::choose_qparams_per_token", schema=f"(Tensor input, ScalarType dtype) -> {PAIR}")
def choose_token_grids(x, dtype):
    require(dtype == DType.int8, f"the dtype must be int8, not {dtype}")
    largest = op.reduce_max(op.abs(x), [x.rank - 1])
    scales = op.max(single(largest) if x.dtype == DType.float16 else largest, 1e-5) / 127
    return scales, full_like(scales, 0)


@spec("quantized_decomposed::choose_qparams_per_token_asymmetric", schema=f"(Tensor input, ScalarType dtype) -> {PAIR}")
def choose_asymmetric_token_grids(x, dtype):
    least, most = extremes(x, [x.rank - 1], True)
    scale = op.max((most - least) / 255, 1.1920928955078125e-07)
    below, above = least / scale, most / scale
    zero = op.where((below - 128) + (above + 127) > 0, -128 - below, 127 - above)
    return as_results(scale, op.round(op.clip(zero, -128, 127)))


def shifted_then_rounded(x: Tensor, scales: Tensor, zeros: Tensor, low: int, high: int, dtype: DType) -> Tensor:
    """Unlike the other operators, those for tokens and groups add the zero point before they round."""
    require_levels(low, high, dtype)
    wide = promote_types(x.dtype, scales.dtype)
    steps = op.cast(x, wide) * op.cast(op.reciprocal(scales), wide)
    wide = promote_types(wide, zeros.dtype)
    return op.cast(op.clip(op.round(op.cast(steps, wide) + op.cast(zeros, wide)), low, high), dtype)


def scaled_steps(x: Tensor, scales: Tensor, zeros: Tensor, dtype: DType) -> Tensor:
    narrow = promote_types(x.dtype, zeros.dtype)
    wide = promote_types(narrow, scales.dtype)
    return op.cast(op.cast(op.cast(x, narrow) - op.cast(zeros, narrow), wide) * op.cast(scales, wide), dtype)


@spec("quantized_decomposed::quantize_per_token", schema=f"({MANY}, {RANGE}) -> Tensor")
def quantise_tokens(x, scales, zeros, low, high, dtype):
    return shifted_then_rounded(x, scales, zeros, low, high, dtype)


@spec("quantized_decomposed::dequantize_per_token", schema=f"({MANY}, {RANGE}, ScalarType output_dtype) -> Tensor")
def dequantise_tokens(x, scales, zeros, low, high, dtype, out):
    return scaled_steps(x, scales, zeros, out)


def in_rows(x: Tensor, length: int) -> Tensor:
    return op.reshape(x, [numel(x) // length, length])


@spec("quantized_decomposed::quantize_per_channel_group", schema=f"({MANY}, {RANGE}, int group_size) -> Tensor")
def quantise_groups(x, scales, zeros, low, high, dtype, group_size):
    groups = op.reshape(x, [numel(scales), min(group_size, x.shape[-1])])
    return op.reshape(shifted_then_rounded(groups, in_rows(scales, 1), in_rows(zeros, 1), low, high, dtype), x.shape)


@spec(
    "quantized_decomposed::dequantize_per_channel_group",
    schema=f"(Tensor input, Tensor scales, Tensor? zero_points, {RANGE}, int group_size, ScalarType output_dtype) "
    "-> Tensor",
)
def dequantise_groups(x, scales, zeros, low, high, dtype, group_size, out):
    require(x.rank == 2, "the levels must be a matrix")
    grid = [x.shape[0], (x.shape[1] + group_size - 1) // group_size]
    scale = op.reshape(single(scales), grid)
    if zeros is None:
        return op.cast(op.dequantize_linear(x, scale, None, 1, group_size), out)
    if is_integer(zeros):
        return op.cast(op.dequantize_linear(x, scale, op.reshape(op.cast(zeros, x.dtype), grid), 1, group_size), out)
    groups = op.reshape(x, [numel(scales), min(group_size, x.shape[1])])
    return op.reshape(scaled_steps(groups, in_rows(scales, 1), in_rows(zeros, 1), out), x.shape)
