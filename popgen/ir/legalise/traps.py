"""The kernels of ONNX Runtime 1.32 that exist but cannot be trusted. `tests/ir/legalise/test_traps.py` shows each."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy

from popgen.ir.dtypes import DType, converted
from popgen.ir.legalise import flow, functions, integers, layers, movement, optimiser, reductions, sampling, windows
from popgen.ir.legalise.kernels import BOOLS, FLOATS, INTEGERS, NUMBERS, SINGLE, WORDS, dtypes
from popgen.ir.legalise.site import Formula, Site
from popgen.ir.legalise.terms import Term, build, known_as, product
from popgen.ir.sizes import Size, Sym, bounds, is_natural, maximum, symbols_in

Found = Term | Sequence[Term] | None
Remedy = Callable[[Site], Found]

_FLOAT32 = dtypes("float32")
_DOUBLE = dtypes("float64")
_SINGLE_UP = dtypes("float32 float64")
_HALVES = dtypes("float16 bfloat16")
_ANY = frozenset(DType)
# Adding up this many equal float32 numbers in turn is off by about 5e-4, and by 1e-5.
_LONG_SUM = 2**16
_LONG_RUNNING_SUM = 2**10


class Trap(NamedTuple):
    """`remedy` gives None for a node that does not fall into the trap."""

    name: str
    operators: str
    dtypes: frozenset[DType]
    remedy: Remedy


def _always(formula: Formula) -> Remedy:
    return lambda site: site.through(formula)


def _only_nans(x: Term) -> Term:
    return x.is_nan().where(x, 0)


def _extreme_with_nan(site: Site) -> Found:
    return site.native() - _only_nans(site.x).reduce_sum(site["axes"], site["keepdims"])


def _position_of_nan(site: Site) -> Found:
    nans, axis, keepdims = site.x.is_nan().cast(DType.uint8), site["axis"], site["keepdims"]
    return nans.reduce_max([axis], keepdims).cast(DType.bool).where(nans.arg_max(axis, keepdims), site.native())


def _unique_nans(site: Site) -> Found:
    if site["axis"] is not None:
        return reductions.unique_slices(site.x, site["axis"], site["sorted"])
    return reductions.unique_by_sorting(site.x) if site["sorted"] else None


def _mean_of_nothing(site: Site) -> Found:
    if all(is_natural(site.x.shape[axis] - 1) for axis in site["axes"]):
        return None
    return site.computed_in(DType.float32) if site.dtype is DType.float16 else site.through(reductions.mean_by_sum)


def _exact_sum(site: Site) -> Found:
    source = site.x.value.node
    narrow = source.inputs[0] if source and source.op == "cast" else None
    if site.dtype is DType.int64 and narrow and narrow.dtype.bits <= 16 and narrow.dtype not in _HALVES:
        return None
    return site.through(reductions.sum_by_matmul)


def _long_sum(site: Site) -> Found:
    """Each axis is reduced apart, and one that is long by itself in float64.

    A dynamic size counts as long only in the total of a whole tensor, which a model takes once if at all.
    """
    x = site.x
    axes = site.node.attributes.get("axes", range(2, x.rank))
    axes = sorted(axis % x.rank for axis in axes)
    least, most = bounds(product([x.shape[axis] for axis in axes]))
    if (most if len(axes) == x.rank else least) <= _LONG_SUM:
        return None
    if site.node.op == "global_average_pool":
        return site.through(windows.global_average_pool)
    if len(axes) == 1 or least != most:
        return site.computed_in(DType.float64)
    for axis in reversed(axes):
        x = getattr(x, site.node.op)([axis], site["keepdims"])
    return x


def _long_running_sum(site: Site) -> Found:
    """PyTorch accumulates float32 in float64."""
    short = bounds(site.x.shape[site["axis"]])[1] <= _LONG_RUNNING_SUM
    return None if short else site.computed_in(DType.float64)


def _floored_remainder(site: Site) -> Found:
    if site["fmod"]:
        return None
    a, b = site.inputs
    rest: Term = a.mod(b, True)
    differs: Term = rest * b.sign() < 0
    return differs.where(rest + b, rest)


def _unused_divisor(site: Site) -> Found:
    a, b = site.inputs
    shape = site.node.outputs[0].shape
    if b.shape == shape or all(b.value.data or [0]) or all(is_natural(size - 1) for size in shape):
        return None
    return site.native(a, b.expand(shape))


def _open_bounds(site: Site) -> Found:
    x, low, high = site.inputs
    return None if low and high else site.native(x, low or x.filled(-math.inf), high or x.filled(math.inf))


def _rounded_attributes(formula: Formula) -> Remedy:
    def remedy(site: Site) -> Found:
        numbers = [number for number in site.node.attributes.values() if isinstance(number, float)]
        return None if all(converted(number, DType.float32) == number for number in numbers) else site.through(formula)

    return remedy


def _wide_transform(site: Site) -> Found:
    length = site.x.shape[site["axis"]] if site["dft_length"] is None else site["dft_length"]
    return None if isinstance(length, int) and length.bit_count() == 1 else site.computed_in(DType.float64)


def _padding(site: Site) -> Found:
    mode, pads = site["mode"], site["pads"]
    wraps = site.opset >= 19 and all(is_natural(size - 1) for size in site.x.shape)
    if (mode == "wrap" and not wraps) or (mode in ("reflect", "edge") and not all(map(is_natural, pads))):
        return movement.pad_by_gather(site.x, pads, mode)
    return None


def _serial_scatter(site: Site) -> Found:
    return None if site["reduction"] == "none" else site.through(movement.scatter_nd_by_elements)


def _reducing_in(dtype: DType, kinds: str) -> Remedy:
    return lambda site: site.computed_in(dtype) if site["reduction"] in kinds.split() else None


def _early_scatter(site: Site) -> Found:
    missing = site.opset < 18 and site["reduction"] in ("max", "min")
    return site.through(movement.scatter_extreme_by_loop) if missing else None


def _scatter_with_nan(site: Site) -> Found:
    if site["reduction"] not in ("max", "min"):
        return None
    x, indices, updates = site.inputs
    return site.native() - _only_nans(x).scatter_elements(indices, _only_nans(updates), site["axis"], "add")


def _floor_mode(site: Site) -> Found:
    """Only a window that would start in the padding is counted wrongly."""
    kernel, strides, pads = site["kernel_shape"], site["strides"], site["pads"]
    dilations = site.node.attributes.get("dilations", [1] * len(kernel))
    exact = windows.floor_mode_pads(kernel, strides, pads, dilations, site["ceil_mode"])
    loose = pads[: len(kernel)] + [pad + stride - 1 for pad, stride in zip(pads[len(kernel) :], strides, strict=True)]
    if site["ceil_mode"] and exact != loose:
        if site.node.attributes.get("count_include_pad"):
            return site.through(windows.average_pool)
        site.node.attributes |= {"pads": exact, "ceil_mode": False}
    return None


def _wide_pads(site: Site) -> Found:
    if all(pad < size for pad, size in zip(site["pads"], site["kernel_shape"] * 2, strict=True)):
        return None
    return site.through(getattr(windows, site.node.op))


def _wide_output_padding(site: Site) -> Found:
    more, pads = site["output_padding"], site["pads"]
    if more is None or all(added < stride for added, stride in zip(more, site["strides"], strict=True)):
        return None
    x, w, b = site.inputs
    y = x.conv_transpose(w, None, site["strides"], [0] * len(pads), site["dilations"], site["group"])
    return windows.trimmed(y, b, pads, more)


def _is_convolved(site: Site) -> bool:
    weights = {weight.value for weight in site.ir.program.weights.values()}
    return flow.is_finite_if_convolutions_are(site.x.value, weights)


def _pool_with_nan(site: Site) -> Found:
    """The remedy would take a convolutional network off its fast path, so there the kernel stays as it is."""
    x = site.x
    if _is_convolved(site):
        return None
    if site.node.op == "max_pool_with_indices":
        return site.through(windows.max_pool_with_indices)
    # 0 where a window holds only -inf, 2 where it holds a NaN.
    kinds = site.native(x.is_nan().where(2, (x > -math.inf).cast(DType.float32)))
    return kinds.equal(1).where(site.native(), kinds.equal(0).where(x.filled(-math.inf), math.nan))


def _empty_layer(site: Site) -> Found:
    outputs = site.node.outputs
    if all(0 in output.shape for output in outputs):
        return [site.x.filled(0, output.shape, output.dtype) for output in outputs]
    return None


def _empty_channels(site: Site) -> Found:
    """Only the batch of a pool may be empty, so the channels become part of it."""
    x = site.x
    if is_natural(x.shape[1] - 1):
        return None
    planes = x.reshape([x.shape[0] * x.shape[1], 1, *x.shape[2:]])
    pooled: Term = getattr(planes, site.node.op)(**site.node.attributes).reshape(site.node.outputs[0].shape)
    return pooled


def _empty_image(site: Site) -> Found:
    """A convolution has rejected an empty image before."""
    x = site.x
    if all(is_natural(size - 1) for size in x.shape[2:]) or _is_convolved(site):
        return None
    return site.through(windows.global_average_pool)


def _empty_batch(site: Site) -> Found:
    """The layer gets at least one sequence. It is the last axis but one of all that has a batch, bar the lengths."""
    batch = site.x.shape[1]
    if is_natural(batch - 1):
        return None
    some, inputs = maximum(batch, 1), site.inputs
    for position, x in enumerate(inputs):
        if x is not None and position not in (1, 2, 3):
            axis = min(1, x.rank - 1)
            inputs[position] = known_as(x.padded(axis, 0, some - batch), [*x.shape[:axis], some, *x.shape[axis + 1 :]])
    results = build(site.ir, site.node.op, *inputs, **site.node.attributes)
    return [known_as(y.slice([0], [batch], [-2]), old.shape) for y, old in zip(results, site.node.outputs, strict=True)]


def _may_vanish_with_data(size: Size) -> bool:
    if not isinstance(size, Sym) or is_natural(size - 1):
        return False
    return any(symbol.source and symbol.source.node for symbol in symbols_in(size))


def _empty_attention(site: Site) -> Found:
    """A guard against an empty input would cost every model its single node, or a copy of its keys and values."""
    sizes = [size for x in site.inputs[:3] for size in x.shape]
    return site.through(layers.attention) if 0 in sizes or any(map(_may_vanish_with_data, sizes)) else None


def _empty_norm(site: Site) -> Found:
    if all(is_natural(size - 1) for size in site.x.shape[site["axis"] :]):
        return None
    return site.computed_in(DType.float32) if site.dtype in _HALVES else site.through(getattr(layers, site.node.op))


def _whole_mask(site: Site) -> Found:
    q, k, v, mask = site.inputs
    shape = [q.shape[2], k.shape[2]]
    if mask is None or (mask.shape[-2:] == shape and mask.dtype in (DType.bool, q.dtype)):
        return None
    return site.native(q, k, v, (mask if mask.dtype is DType.bool else mask.cast(q.dtype)).expand(shape))


def _open_lowest(site: Site) -> Found:
    """Only minus infinity closes a row in PyTorch. The next number above the lowest hides a key just as well."""
    q, k, v, mask = site.inputs
    if mask is None or mask.dtype is DType.bool:
        return None
    lowest = numpy.finfo(q.dtype.name).min
    mask = mask.cast(q.dtype)
    mask = mask.equal(float(lowest)).where(float(numpy.nextafter(lowest, -lowest)), mask)
    return site.native(q, k, v, mask.expand([q.shape[2], k.shape[2]]))


# A node takes the first remedy that gives a replacement.
TRAPS = [
    Trap("loses NaN", "reduce_max reduce_min", FLOATS, _extreme_with_nan),
    Trap("skips NaN", "arg_max arg_min", FLOATS, _position_of_nan),
    Trap("merges NaN with a number", "unique", FLOATS, _unique_nans),
    Trap("gives 0 for no elements", "reduce_mean", FLOATS, _mean_of_nothing),
    Trap("drifts over many elements", "reduce_sum reduce_mean global_average_pool", _FLOAT32, _long_sum),
    Trap("drifts over many elements", "cum_sum", _FLOAT32, _long_running_sum),
    Trap("sums in float64", "reduce_sum", WORDS, _exact_sum),
    Trap("multiplies in float64", "reduce_prod", WORDS, _always(reductions.product_by_loop)),
    Trap("raises in float64", "pow", WORDS, _always(integers.power)),
    Trap("shifts by 0 after -inf", "reduce_log_sum_exp", _SINGLE_UP, _always(reductions.log_sum_exp)),
    Trap("shifts by 0 after -inf", "reduce_log_sum_exp", _HALVES, lambda site: site.computed_in(DType.float32)),
    Trap("hides infinity", "log_softmax", _DOUBLE, _always(reductions.log_softmax)),
    Trap("takes floats only with fmod", "mod", FLOATS, _floored_remainder),
    Trap("makes infinity finite", "clip", FLOATS, _open_bounds),
    Trap("loses small results", "sigmoid", _DOUBLE, _always(functions.sigmoid)),
    Trap("rounds factors to float32", "gemm", _DOUBLE, _rounded_attributes(layers.gemm)),
    Trap("rounds epsilon to float32", "batch_normalization", _DOUBLE, _rounded_attributes(layers.batch_normalization)),
    Trap("rounds epsilon to float32", "layer_normalization", _DOUBLE, _always(layers.layer_normalization)),
    Trap("rounds epsilon to float32", "rms_normalization", _DOUBLE, _always(layers.rms_normalization)),
    Trap("fuses a transpose wrongly with a vector", "matmul", FLOATS, optimiser.matrix_operands),
    Trap("fails on an empty sum", "matmul", dtypes("uint32 uint64"), lambda site: site.computed_in(DType.int64)),
    Trap("is fused wrongly into a product", "div", NUMBERS, optimiser.one_over),
    Trap("rejects a zero that divides nothing", "div mod", INTEGERS, _unused_divisor),
    Trap("is optimised away near 0 or 1", "add sub mul div", _DOUBLE, optimiser.nearly_neutral),
    Trap("moves an infinite factor into a product", "mul div", FLOATS, optimiser.infinite_factor),
    Trap("cannot be fused with a clip", "relu", NUMBERS - SINGLE, _always(functions.relu)),
    Trap("drifts where the length is no power of two", "dft", SINGLE, _wide_transform),
    Trap("wraps late and crops early", "pad", _ANY, _padding),
    Trap("is optimised away where 1 becomes 0", "expand", _ANY, optimiser.expand_to_nothing),
    Trap("races on repeated indices", "scatter_nd", _ANY, _serial_scatter),
    Trap("cannot reduce 16-bit floats", "scatter_elements", _HALVES, _reducing_in(DType.float32, "add mul max min")),
    Trap("cannot order bools", "scatter_elements", BOOLS, _reducing_in(DType.uint8, "max min")),
    Trap("has no extremes before opset 18", "scatter_elements", _ANY, _early_scatter),
    Trap("overwrites NaN", "scatter_elements", FLOATS, _scatter_with_nan),
    Trap("infers a window too many", "max_pool max_pool_with_indices average_pool", NUMBERS, _floor_mode),
    Trap("rejects pads as wide as the kernel", "max_pool max_pool_with_indices average_pool", NUMBERS, _wide_pads),
    Trap("takes a padded kernel for padded input", "conv", FLOATS, optimiser.padded_kernel),
    Trap("rejects output padding as wide as the stride", "conv_transpose", FLOATS, _wide_output_padding),
    Trap("loses NaN and -inf", "max_pool max_pool_with_indices", FLOATS, _pool_with_nan),
    Trap("fails on no elements", "layer_normalization rms_normalization", _ANY, _empty_norm),
    Trap("fails on no elements", "rnn gru lstm resize top_k", _ANY, _empty_layer),
    Trap("fails on no pixels", "global_average_pool", FLOATS, _empty_image),
    Trap("fails on no channels", "average_pool global_average_pool", FLOATS, _empty_channels),
    Trap("ends the process on an empty batch", "gru lstm", FLOATS, _empty_batch),
    Trap("fails on no elements", "attention", FLOATS, _empty_attention),
    Trap("spreads NaN to other channels", "resize", FLOATS, sampling.line_as_image),
    Trap("has no antialiasing before opset 18", "resize", _ANY, sampling.early_resize),
    Trap("has other modes before opset 20", "grid_sample", FLOATS, sampling.early_grid_sample),
    Trap("brings far points into the image", "grid_sample", FLOATS, sampling.far_grid),
    Trap("closes a row of the lowest number", "attention", FLOATS - dtypes("bfloat16"), _open_lowest),
    Trap("does not broadcast a mask's last axes", "attention", FLOATS, _whole_mask),
]

TRAPS_OF: dict[str, list[Trap]] = {}
for _trap in TRAPS:
    for _op in _trap.operators.split():
        TRAPS_OF.setdefault(_op, []).append(_trap)
