"""Computes small tensors of constants ahead of the run, where every runtime would agree."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy

from popgen.generated.runtime.constants import fold, folded_operators
from popgen.ir.builder import Builder
from popgen.ir.dtypes import COMPLEX, FLOAT, DType
from popgen.ir.editing import operands
from popgen.ir.graph import Node, Value
from popgen.ir.sizes import Sym
from popgen.passes.derived import Array

# A larger tensor is smaller in the file as the nodes that make it.
_MOST_ELEMENTS = 256


def _slice(x: Array, starts: list[int], ends: list[int], axes: list[int], steps: list[int] | None) -> Array | None:
    index = [slice(None)] * x.ndim
    for start, end, axis, step in zip(starts, ends, axes, steps or [1] * len(axes), strict=True):
        if step < 0 and start < -x.shape[axis]:  # ONNX clamps this start to 0, and Python to before it.
            return None
        index[axis] = slice(start, end, step)
    return x[tuple(index)]


def _gather(x: Array, indices: Array, axis: int) -> Array | None:
    inside = all(-x.shape[axis] <= index < x.shape[axis] for index in indices.flat)
    return numpy.asarray(x.take(indices.astype(numpy.int64), axis), object) if inside else None


# The arrays hold Python numbers, which these only move.
_MOVES: dict[str, Callable[..., Array | None]] = {
    "range": lambda start, limit, delta: numpy.array(range(start, limit, delta), object),
    "expand": lambda x, shape: numpy.broadcast_to(x, numpy.broadcast_shapes(x.shape, tuple(shape))),
    "transpose": lambda x, perm: x.transpose(perm),
    "tile": lambda x, repeats: numpy.tile(x, repeats),
    "concat": lambda *xs, axis: numpy.concatenate(xs, axis),
    "trilu": lambda x, k, upper: numpy.triu(x, k) if upper else numpy.tril(x, k),
    "slice": _slice,
    "gather": _gather,
}
FOLDABLE = frozenset({*_MOVES, *folded_operators()})


def _array(value: Value) -> Array:
    shape: Any = value.shape
    return numpy.array(value.data, object).reshape(shape)


def folded(ir: Builder, node: Node) -> Value | None:
    """The constant that a node of `FOLDABLE` gives, if any."""
    for value in node.inputs:
        if value and value.data is None:
            return None
    inputs, (output,) = operands(node), node.outputs
    if output.dtype.category == COMPLEX:
        return None
    shape: Any = output.shape
    given = [item for one in node.attributes.values() for item in (one if isinstance(one, list) else [one])]
    if any(isinstance(size, Sym) for size in shape + given) or not 0 < math.prod(shape) <= _MOST_ELEMENTS:
        return None
    if node.op in _MOVES:
        moved = _MOVES[node.op](*map(_array, inputs), **node.attributes)
        return None if moved is None else ir.constant(list(moved.flat), output.dtype, shape)
    if node.op == "cast" and output.dtype is not DType.bool and output.dtype.category < FLOAT:
        limit = 2 ** (output.dtype.bits - 1)
        if any(isinstance(x, float) and not 0 <= x < limit for x in inputs[0].data or ()):
            return None
    if len(inputs) > 1:
        inputs = [ir.constant(list(numpy.broadcast_to(_array(x), shape).flat), x.dtype, shape) for x in inputs]
    elements = fold(node.op, inputs, output.dtype, shape)
    return None if elements is None else ir.constant(elements, output.dtype, shape)
