"""Sends each call that makes or takes a quantised tensor to the function that traces it, and refuses all others."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy
import torch
from torch.nn import functional

from popgen.errors import LoweringError
from popgen.pytorch.private import OpOverload, pytree, quantised_from_levels
from popgen.pytorch.quantised import LEVEL_TYPES, Parts
from popgen.trace.dispatch.handling import METADATA, handler_for, name_of, named
from popgen.trace.dispatch.quantised import layers, recurrent
from popgen.trace.dispatch.quantised.layers import Handler
from popgen.trace.dispatch.quantised.tensor import floats, opened, per_tensor, rounded, stand_in
from popgen.trace.errors import Fix
from popgen.trace.tensor import is_quantised
from popgen.trace.tracer import Tracer

ACTS_FOR_THE_MODEL = True


def _named(names: str) -> list[Any]:
    return named(names, functional)


def _level_type(dtype: torch.dtype) -> torch.dtype:
    if dtype not in LEVEL_TYPES:
        raise LoweringError(f"the dtype must be quint8, qint8 or qint32, not {dtype}")
    return LEVEL_TYPES[dtype]


def _quantise(x: Any, scale: Any, zero_point: Any, dtype: torch.dtype) -> Parts:
    if isinstance(x, list | tuple):
        raise LoweringError("it must be given one tensor at a time")
    return rounded(x, float(scale), int(zero_point), _level_type(dtype))


def _moved(function: Any, x: Parts, *args: Any, **kwargs: Any) -> Any:
    """For a call that only picks and arranges elements."""
    if any(isinstance(argument, torch.dtype) for argument in (*args, *kwargs.values())):
        raise LoweringError("its dtype cannot change")
    result = function(per_tensor(x).levels, *(one.levels if isinstance(one, Parts) else one for one in args), **kwargs)
    return pytree.tree_map(lambda y: x._replace(levels=y) if y.dtype == x.levels.dtype else y, result)


def _on_its_grid(function: Any, x: Parts, *args: Any, **kwargs: Any) -> Parts:
    return rounded(function(floats(per_tensor(x)), *args, **kwargs), x.scale, x.zero, x.levels.dtype)


def _averaged(function: Any, x: Parts, *args: Any, **kwargs: Any) -> Parts:
    """PyTorch averages the levels. Many of those means are ties, which a scale other than 1 would blur.

    A tie goes to the even level; but in `avg_pool` after a convolution, to an even distance from the zero point.
    """
    steps = per_tensor(x)._replace(scale=1.0, zero=x.zero if function in _POOLING else 0)
    return x._replace(levels=_on_its_grid(function, steps, *args, **kwargs).levels)


def _clamped(x: Parts, min: Any = None, max: Any = None, inplace: bool = False) -> Parts:
    limits = torch.iinfo(per_tensor(x).levels.dtype)
    ends = [
        end if number is None else sorted([limits.min, x.zero + _nearest(float(number), x.scale), limits.max])[1]
        for number, end in ((min, limits.min), (max, limits.max))
    ]
    if ends == [limits.min, limits.max]:
        return x if inplace else x._replace(levels=x.levels.clone())
    return x._replace(levels=x.levels.clamp_(*ends) if inplace else x.levels.clamp(*ends))


def _nearest(number: float, scale: float) -> int:
    steps = numpy.float32(number) * numpy.reciprocal(numpy.float32(scale))
    return round(float(steps.clip(-(2.0**32), 2.0**32)))


def _squashed(function: Any, low: int, x: Parts, inplace: bool = False) -> Parts:
    """For a function whose results lie between `low` and 1. PyTorch gives them a grid of their own."""
    if x.levels.dtype.itemsize > 1 or inplace:
        raise LoweringError("the levels must have 8 bits, and the call must not be in place")
    zero = torch.iinfo(x.levels.dtype).min - 128 * low
    return rounded(function(floats(x)), (1 - low) / 256, zero, x.levels.dtype)


def _joined(function: Any, tensors: list[Parts], dim: int = 0) -> Parts:
    """On the grid of the first."""
    first = per_tensor(tensors[0])
    if all(x[1:] == first[1:] for x in map(per_tensor, tensors)):
        return first._replace(levels=function([x.levels for x in tensors], dim))
    return rounded(function(list(map(floats, tensors)), dim), first.scale, first.zero, first.levels.dtype)


def _dropout(x: Parts, p: float = 0.5, training: bool = True, inplace: bool = False) -> Parts:
    if training and p:
        raise LoweringError("the module is in training mode")
    return x


_MOVING = (
    "view view_as reshape reshape_as flatten unflatten permute transpose t T squeeze unsqueeze expand expand_as repeat "
    "clone detach cpu narrow select index_select chunk split unbind flip pixel_shuffle pixel_unshuffle channel_shuffle "
    "max_pool1d max_pool2d max_pool3d"
)
_POOLING = _named("avg_pool1d avg_pool2d avg_pool3d")
_AVERAGING = _POOLING + _named("mean interpolate adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d")
_BY_NAME: dict[str, Handler] = {
    "dequantize": lambda x: floats(x) if isinstance(x, Parts) else tuple(map(floats, x)),
    "int_repr": lambda x: x.levels.clone(),
    "q_scale": lambda x: per_tensor(x).scale,
    "q_zero_point": lambda x: per_tensor(x).zero,
    "qscheme": lambda x: torch.per_tensor_affine if x.axis is None else torch.per_channel_affine,
    "relu": lambda x, inplace=False: _clamped(x, 0, None, inplace),
    "relu_": lambda x: _clamped(x, 0, None, True),
    "relu6": lambda x, inplace=False: _clamped(x, 0, 6, inplace),
    "hardtanh": lambda x, min_val=-1, max_val=1, inplace=False: _clamped(x, min_val, max_val, inplace),
    "hardtanh_": lambda x, min_val=-1, max_val=1: _clamped(x, min_val, max_val, True),
    "clamp": _clamped,
    "sigmoid": partial(_squashed, torch.sigmoid, 0),
    "hardsigmoid": partial(_squashed, functional.hardsigmoid, 0),
    "tanh": partial(_squashed, torch.tanh, -1),
    "dropout dropout1d dropout2d dropout3d": _dropout,
}
_OPERATORS = layers.HANDLERS | recurrent.CELLS | {name: _BY_NAME[name] for name in ("relu6", "clamp")}
# These are traced here whatever their arguments.
_MAKERS: dict[Any, Handler] = {
    **{getattr(torch.ops.quantized, name): handler for name, handler in _OPERATORS.items()},
    **recurrent.LAYERS,
    torch.quantize_per_tensor: _quantise,
    torch.quantize_per_channel: lambda x, scale, zero, axis, dtype: rounded(x, scale, zero, _level_type(dtype), axis),
    quantised_from_levels: lambda levels, scale, zero_point: Parts(levels.clone(), float(scale), int(zero_point)),
}
_HANDLERS: dict[Any, Handler] = {
    **_MAKERS,
    **{function: handler for names, handler in _BY_NAME.items() for function in _named(names)},
    **{function: partial(_moved, function) for function in _named(_MOVING)},
    **{function: partial(_averaged, function) for function in _AVERAGING},
    **{function: partial(_on_its_grid, function) for function in _named("pad gelu")},
    **{function: partial(_joined, function) for function in _named("cat stack")},
}
_METADATA = METADATA.union(named("requires_grad"))


def _as_python_calls_it(function: Any) -> Any:
    """TorchScript calls overloads, which take the same arguments by position."""
    if not isinstance(function, OpOverload):
        return function
    packet = function.overloadpacket
    twins = _named(packet.__name__) if function.namespace == "aten" else []
    return next((twin for twin in twins if twin in _HANDLERS or twin in _METADATA), packet)


def is_maker(function: Any) -> bool:
    return _as_python_calls_it(function) in _MAKERS


def call(tracer: Tracer, function: Any, args: Any, kwargs: dict[str, Any], mode: Any) -> Any:
    """`mode` is the function mode, which must see the plain calls that take the place of this one."""
    if (function := _as_python_calls_it(function)) in _METADATA:
        return function(*args, **kwargs)
    try:
        with mode:
            return _traced(function, args, kwargs)
    except LoweringError as error:
        problem = f"cannot trace `{name_of(function)}` on a quantised tensor: {error}."
        advice = "Call `dequantize()` before it, or leave this layer out of the conversion."
        raise tracer.refuse(problem, advice, Fix.QUANTISED) from None


def _opened(argument: Any) -> Any:
    if type(argument) in (list, tuple):
        return type(argument)(map(_opened, argument))
    return opened(argument) if is_quantised(argument) else argument


def _closed(result: Any) -> Any:
    if type(result) in (list, tuple):
        return type(result)(map(_closed, result))
    return stand_in(result) if isinstance(result, Parts) else result


def _traced(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    handler = handler_for(_HANDLERS, function, args, kwargs)
    return _closed(handler(*_opened(args), **{name: _opened(argument) for name, argument in kwargs.items()}))
