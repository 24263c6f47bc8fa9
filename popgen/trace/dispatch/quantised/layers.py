"""The operators of `torch.ops.quantized`. Each computes in floats between a dequantisation and a quantisation."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.nn import functional

from popgen.errors import LoweringError
from popgen.pytorch.private import eagerly
from popgen.pytorch.quantised import Parts, conv_settings, unpacked
from popgen.trace.dispatch.quantised.tensor import floats, layer, per_tensor, rounded, rounded_dynamically

ACTS_FOR_THE_MODEL = True

Handler = Callable[..., Any]


def _floats(argument: Any) -> Any:
    if isinstance(argument, Parts):
        return floats(argument)
    return list(map(_floats, argument)) if type(argument) in (list, tuple) else argument


def _requantised(function: Handler, then: Handler | None = None) -> Handler:
    """For an operator whose last two arguments are the scale and the zero point of its result."""

    def handler(x: Any, *args: Any, output_scale: Any = None, output_zero_point: Any = None, **kwargs: Any) -> Parts:
        grid = kwargs.pop("scale", output_scale), kwargs.pop("zero_point", output_zero_point)
        *rest, scale, zero = (*args, *(one for one in grid if one is not None))
        y = function(*map(_floats, (x, *rest)), **{name: _floats(value) for name, value in kwargs.items()})
        dtype = (x if isinstance(x, Parts) else x[0]).levels.dtype
        return rounded(then(y) if then else y, float(scale), int(zero), dtype)

    return handler


def dynamic_linear(x: Any, packed: Any, reduce_range: bool = False) -> Any:
    weight, bias = layer(packed, "linear")
    if not isinstance(weight, Parts):
        return functional.linear(x, weight.float(), bias)
    return functional.linear(floats(rounded_dynamically(x, torch.uint8, reduce_range)), floats(weight), bias)


def _dynamic_conv(function: Handler) -> Handler:
    """PyTorch rounds the result to the grid of the input."""

    def handler(x: Any, packed: Any, reduce_range: bool = False) -> Any:
        grid = rounded_dynamically(x, torch.uint8, reduce_range)
        return floats(rounded(function(floats(grid), packed), grid.scale, grid.zero, torch.uint8))

    return handler


def _linear(x: Any, packed: Any) -> Any:
    weight, bias = layer(packed, "linear")
    return functional.linear(x, floats(weight), bias)


def _conv(rank: int, x: Any, packed: Any) -> Any:
    with eagerly():
        is_transposed, settings = conv_settings(packed, rank)
    name = f"conv_transpose{rank}d" if is_transposed else f"conv{rank}d"
    weight, bias = layer(packed, name)
    return getattr(functional, name)(x, floats(weight), bias, **settings)


def _batch_norm(x: Any, weight: Any, bias: Any, mean: Any, var: Any, eps: float) -> Any:
    return functional.batch_norm(x, mean, var, weight, bias, eps=eps)


def _elu(x: Parts, scale: Any, zero: Any, alpha: float = 1.0) -> Parts:
    return rounded(functional.elu(floats(x), alpha), float(scale), int(zero), x.levels.dtype)


def _celu(x: Parts, scale: Any, zero: Any, alpha: float = 1.0) -> Parts:
    return rounded(functional.celu(floats(x), alpha), float(scale), int(zero), x.levels.dtype)


def _add_scalar(x: Parts, number: Any) -> Parts:
    """The zero point moves, and where it cannot the grid is stretched."""
    limits, steps = torch.iinfo(x.levels.dtype), round(float(number) / per_tensor(x).scale)
    zero = x.zero - steps
    if limits.min <= zero <= limits.max:
        return x._replace(levels=x.levels.clone(), zero=zero)
    span = limits.max - zero if zero < limits.min else zero - limits.min
    scale, zero = x.scale * span / (limits.max - limits.min), limits.min if zero < limits.min else limits.max
    return rounded(floats(x) + steps * x.scale, scale, zero, x.levels.dtype)


def _mul_scalar(x: Parts, number: Any) -> Parts:
    limits, factor = torch.iinfo(x.levels.dtype), float(number)
    if factor == 0:
        return Parts(torch.zeros_like(x.levels), 1.0, 0)
    if factor > 0:
        return Parts(x.levels.clone(), per_tensor(x).scale * factor, x.zero)
    ends = limits.min + limits.max
    return Parts(ends - x.levels, per_tensor(x).scale * -factor, ends - x.zero)


def _table(bits: int, packed: Any) -> tuple[Any, Any]:
    """An embedding's zero points are no integers, so each row is its levels times a scale, plus an offset."""
    with eagerly():
        is_packed_so = (unpacked(packed, "embedding_bag")[0].dtype == torch.quint4x2) == (bits == 4)
    if not is_packed_so:
        raise LoweringError(f"its table is not packed in {bits} bits, so PyTorch's own result is meaningless")
    weight, _ = layer(packed, "embedding_bag")
    scale, offset = weight.scale, -weight.zero * weight.scale
    if bits == 4:  # The kernel keeps them in float16.
        scale, offset = scale.half().float(), offset.half().float()
    return floats(weight._replace(scale=scale, zero=None)), offset.unsqueeze(1)


def _embedding(bits: int, packed: Any, indices: Any) -> Any:
    if bits == 4 and indices.dim() != 1:
        raise LoweringError("the indices into a table of 4 bits must be a vector")
    rows, offsets = (functional.embedding(indices, table) for table in _table(bits, packed))
    return rows + offsets


def _embedding_bag(
    bits: int,
    packed: Any,
    indices: Any,
    starts: Any = None,
    by_frequency: bool = False,
    mode: int = 0,
    is_pruned: bool = False,
    factors: Any = None,
    mapping: Any = None,
    has_end: bool = False,
) -> Any:
    if is_pruned or mode:
        raise LoweringError("the bags must be sums, from a table that is not pruned")
    if has_end and starts is None:
        raise LoweringError("with `include_last_offset`, it must be given the offsets")
    given: dict[str, Any] = {"mode": "sum", "per_sample_weights": factors, "include_last_offset": has_end}
    rows, offsets = (functional.embedding_bag(indices, table, starts, **given) for table in _table(bits, packed))
    return rows + offsets


_WITH_RELU: dict[str, Handler] = {
    **{f"conv{rank}d": partial(_conv, rank) for rank in (1, 2, 3)},
    **dict.fromkeys(("batch_norm2d", "batch_norm3d"), _batch_norm),
    "linear": _linear,
    "add": torch.add,
    "mul": torch.mul,
    "cat": torch.cat,
}
_ALONE: dict[str, Handler] = {
    **{f"conv_transpose{rank}d": partial(_conv, rank) for rank in (1, 2, 3)},
    "matmul": torch.matmul,
    "hardswish": functional.hardswish,
    "leaky_relu": lambda x, slope, inplace: functional.leaky_relu(x, slope),
    "sigmoid": torch.sigmoid,
    "softmax": torch.softmax,
    "layer_norm": functional.layer_norm,
    "group_norm": functional.group_norm,
    "instance_norm": lambda x, weight, bias, eps: functional.instance_norm(x, weight=weight, bias=bias, eps=eps),
}
_WIDTHS = {"byte": 8, "4bit": 4}
HANDLERS: dict[str, Handler] = {
    **{name: _requantised(function) for name, function in (_WITH_RELU | _ALONE).items()},
    **{f"{name}_relu": _requantised(function, torch.relu) for name, function in _WITH_RELU.items()},
    **{f"conv{rank}d_dynamic": _dynamic_conv(partial(_conv, rank)) for rank in (1, 2, 3)},
    **{f"embedding_{name}": partial(_embedding, bits) for name, bits in _WIDTHS.items()},
    **{f"embedding_bag_{name}": partial(_embedding_bag, bits) for name, bits in _WIDTHS.items()},
    **dict.fromkeys(("linear_dynamic", "linear_dynamic_fp16"), dynamic_linear),
    **dict.fromkeys(
        ("linear_relu_dynamic", "linear_relu_dynamic_fp16"), lambda *a, **k: dynamic_linear(*a, **k).relu()
    ),
    "elu": _elu,
    "celu": _celu,
    "add_scalar": _add_scalar,
    "mul_scalar": _mul_scalar,
}
