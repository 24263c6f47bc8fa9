"""Reads the ONNX operators that the IR lacks, or has with other operands."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy

from popgen.errors import LoweringError
from popgen.generated import op, prelude
from popgen.ir import runtime
from popgen.ir.dtypes import FLOAT, DType
from popgen.ir.graph import Value
from popgen.ir.sizes import Size
from popgen.onnx_reader import messages, shapes
from popgen.onnx_reader.calls import Call
from popgen.onnx_reader.terms import Term, build, product
from popgen.surface.tensors import constant_value

_ACTIVATIONS = {"GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}


def reversed_along(x: Term, axis: int) -> Term:
    return x.slice([-1], [-(2**63) + 1], [axis], [-1])


def spread(items: list[Any], axes: list[int], others: list[Any]) -> list[Any]:
    """`others`, which has an item for every axis, with `items` at `axes`."""
    places = dict(zip(prelude.dimension_list(len(others), axes), runtime.of_length(items, len(axes)), strict=False))
    return [places.get(axis, other) for axis, other in enumerate(others)]


def _constant(call: Call) -> Value:
    name, value = call.given.popitem() if len(call.given) == 1 else ("", None)
    if name == "value":
        return constant_value(messages.array(value))
    if not name.startswith(("value_float", "value_int")):
        raise LoweringError("it must hold one dense tensor of numbers")
    return constant_value(numpy.array(value, "float32" if "float" in name else "int64"))


def _constant_of_shape(call: Call) -> Term:
    fill = numpy.zeros(1, "float32") if (tensor := call.take("value")) is None else messages.array(tensor)
    return Term(call.ir, constant_value(fill)).reshape([]).expand(call.sizes(0))


def _flatten(call: Call) -> Term:
    axis, shape = call.take("axis"), call.x.shape
    return call.x.reshape([product(shape[:axis]), product(shape[axis:])])


def _split(call: Call) -> Any:
    call.take("num_outputs")
    if call.value(1):
        return call.by_signature()
    length = runtime.at(call.x.shape, call.given.get("axis", 0))
    part = (length + call.count - 1) // call.count
    return call.by_signature(split=[part] * (call.count - 1) + [length - part * (call.count - 1)])


def _variadic(call: Call) -> Any:
    name = call.schema.name.lower()
    if name in ("max", "min") and len(call.inputs) == 2:
        return call.by_signature()
    return getattr(op, f"variadic_{name}")(call.ir, call.inputs)


def _reduction(call: Call) -> Any:
    """No axes mean all of them, unless the node says otherwise."""
    axes, skips = call.elements(1, "axes") or call.take("axes", []), call.take("noop_with_empty_axes", 0)
    if not axes and (skips or not call.x.rank) and call.schema.name == "ReduceL2":
        call.take("keepdims")
        return call.x.abs()
    return call.by_signature(axes=axes if axes or skips else list(range(call.x.rank)))


def _position_of_extreme(call: Call) -> Any:
    if not call.take("select_last_index"):
        return call.by_signature()
    axis = prelude.dimension(call.given.get("axis", 0), call.x.rank)
    return op.sub(call.ir, call.x.shape[axis] - 1, call.by_signature(x=reversed_along(call.x, axis).value))


def _range(call: Call) -> Term:
    """The IR's `range` counts in int64."""
    start, limit, delta = (call.term(index) for index in range(3))
    dtype = start.dtype
    if dtype.category < FLOAT:
        counted: Term = build(call.ir, "range", *(runtime.of_length(call.sizes(index), 1)[0] for index in range(3)))
        return counted.cast(dtype)
    wide = prelude.wide_type(dtype)
    start, limit, delta = (term.reshape([]).cast(wide) for term in (start, limit, delta))
    numbers = [data[0].real for index in range(3) if (data := call.term(index).value.data)]
    length: Size
    if len(numbers) == 3 and numbers[2] and all(map(math.isfinite, numbers)):
        length = prelude.ceil(float(numpy.subtract(numbers[1], numbers[0], dtype=wide.name)) / numbers[2])
    else:
        steps = (limit - start).cast(DType.float64) / delta.cast(DType.float64)
        length = call.ir.item(steps.ceil().cast(DType.int64).value)
    return (start + start.counting(0, length).cast(wide) * delta).cast(dtype)


def _power(call: Call) -> Term:
    """The result has the dtype of the base, whatever that of the exponent."""
    a, b = call.x, call.term(1)
    common = DType.float64 if FLOAT in (a.dtype.category, b.dtype.category) else DType.int64
    exponents = b.value.data
    if a.dtype is b.dtype or (exponents and all(n.real % 1 == 0 and 0 <= n.real < 128 for n in exponents)):
        common = a.dtype
    return a.cast(common).pow(b.cast(common)).cast(a.dtype)


def _pad(call: Call) -> Any:
    x, pads = call.x, call.sizes(1)
    if call.value(3):
        axes, none = call.elements(3, "axes"), [0] * x.rank
        pads = spread(pads[: len(axes)], axes, none) + spread(pads[len(axes) :], axes, none)
    fill = call.term(2).reshape([]) if call.value(2) and 0 not in call.term(2).shape else None
    return x.pad(pads, fill, call.take("mode"))


def _dropout(call: Call) -> list[Term]:
    x, training, seed = call.x, call.value(2), call.take("seed")
    ratio = call.term(1).reshape([]) if call.value(1) else x.filled(0.5, dtype=DType.float32)
    if training is None or training.data == (False,) or ratio.value.data == (0,):
        return [x, x.filled(1, x.shape, x.dtype if call.written_opset < 10 else DType.bool)]
    if seed is not None:
        raise LoweringError("the IR's random operators take their seed from the session, not from a node")
    ratio = call.term(2).reshape([]).where(ratio.cast(DType.float32), 0)
    kept = build(call.ir, "random_uniform", x.shape, DType.float32) >= ratio
    return [x * kept.cast(x.dtype) / (1 - ratio).cast(x.dtype), kept]


def _recurrent(call: Call) -> Any:
    usual = _ACTIVATIONS[call.schema.name]
    if call.given.get("activations") in (usual, usual * 2):
        call.take("activations")
    return call.by_signature()


def _batch_normalization(call: Call) -> Any:
    call.take("momentum")  # Only training uses it.
    return call.by_signature()


def _one_hot(call: Call) -> Term:
    indices, axis = call.x.cast(DType.int64), prelude.dimension(call.take("axis"), call.x.rank + 1)
    fixed = call.term(1).value.data
    depth = runtime.truncate(fixed[0].real) if fixed else call.ir.item(call.term(1).cast(DType.int64).value, low=0)
    indices = (indices < 0).where(indices + depth, indices).unsqueeze([axis])
    classes = indices.counting(0, depth).reshape([depth] + [1] * (call.x.rank - axis))
    return indices.equal(classes).where(call.term(2).gather(1), call.term(2).gather(0))


def _eye_like(call: Call) -> Term:
    x = call.x
    runtime.of_length(x.shape, 2)
    diagonal = x.counting(0, x.shape[1]) - x.counting(0, x.shape[0]).unsqueeze([1])
    return diagonal.equal(call.take("k")).cast(messages.dtype(call.take("dtype", x.dtype)))


def _lp_normalization(call: Call) -> Term:
    x, axes, order = call.x, [call.take("axis")], call.take("p")
    if order not in (1, 2):
        raise LoweringError(f"`p` is {order}, but must be 1 or 2")
    norm = x.abs().reduce_sum(axes) if order == 1 else x.reduce_l2(axes)
    return x / norm.equal(0).where(1, norm)


READINGS: dict[str, Callable[[Call], Any]] = {
    **dict.fromkeys(["Sum", "Mean", "Max", "Min"], _variadic),
    **{f"Reduce{kind}": _reduction for kind in ("Sum", "Mean", "Prod", "Max", "Min", "L2", "LogSumExp")},
    **dict.fromkeys(["ArgMax", "ArgMin"], _position_of_extreme),
    **dict.fromkeys(_ACTIVATIONS, _recurrent),
    "BatchNormalization": _batch_normalization,
    "CastLike": lambda call: call.x.cast(call.term(1).dtype),
    "Constant": _constant,
    "ConstantOfShape": _constant_of_shape,
    "Dropout": _dropout,
    "EyeLike": _eye_like,
    "Flatten": _flatten,
    "Identity": lambda call: call.x,
    "LpNormalization": _lp_normalization,
    "OneHot": _one_hot,
    "Pad": _pad,
    "Pow": _power,
    "Range": _range,
    "Reshape": lambda call: call.x.reshape(shapes.reshaped(call.x.shape, call.sizes(1), call.take("allowzero"))),
    "Size": lambda call: call.ir.size_tensor([product(call.x.shape)], []),
    "Split": _split,
}
