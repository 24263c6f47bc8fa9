"""Follows the arithmetic that an ONNX graph does on shapes, so that its results are symbolic sizes again."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy

from popgen.generated import op
from popgen.ir import runtime, sizes
from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from popgen.ir.graph import Value
from popgen.ir.sizes import Size

_LONGEST = 64
_ELEMENTWISE: dict[str, Callable[[Any, Any], Size | None]] = {
    "Add": lambda a, b: a + b,
    "Sub": lambda a, b: a - b,
    "Mul": lambda a, b: a * b,
    "Min": sizes.minimum,
    "Max": sizes.maximum,
    # ONNX truncates, which is flooring only on natural numbers.
    "Div": lambda a, b: a // b if sizes.is_natural(a) and sizes.is_natural(b) and b != 0 else None,
    "Mod": lambda a, b: a % b if sizes.is_natural(a) and sizes.is_natural(b) and b != 0 else None,
}


def known(value: Value | None) -> list[Size] | None:
    """The elements of a short int64 tensor, where they are sizes."""
    if value is None or value.dtype is not DType.int64 or len(value.shape) > 1:
        return None
    if value.node and value.node.op == "size_tensor":
        return list(value.node.attributes["values"])
    return [*runtime.elements(value)] if value.data is not None and len(value.data) <= _LONGEST else None


def read(ir: Builder, value: Value) -> list[Size]:
    """The same, with a new symbol for each element that only the run can tell."""
    if (found := known(value)) is not None:
        return found
    if not value.shape:
        return [ir.item(value)]
    return [ir.item(op.gather(ir, value, index)) for index in range(runtime.clong(value.shape[0]))]


def as_sizes(ir: Builder, kind: str, inputs: list[Value | None], attributes: dict[str, Any], output: Value) -> Value:
    """`output` as a tensor of sizes, if the node computes it from such."""
    if (
        output.dtype is not DType.int64
        or len(output.shape) > 1
        or output.data is not None
        or not inputs
        or not inputs[0]
    ):
        return output
    found = None
    if kind in ("Shape", "Size"):
        shape = inputs[0].shape
        found = [math.prod(shape)] if kind == "Size" else shape[attributes.get("start", 0) : attributes.get("end")]
    else:
        columns = [column for value in inputs if (column := known(value)) is not None]
        found = _computed(kind, columns) if len(columns) == len([value for value in inputs if value]) else None
    fits = found is not None and None not in found and len(found) == math.prod(output.shape)
    return ir.size_tensor(list(found), output.shape) if found is not None and fits else output


def _computed(kind: str, columns: list[list[Any]]) -> list[Any] | None:
    first, *rest = columns
    if kind in _ELEMENTWISE and len(rest) == 1:
        pairs = numpy.broadcast(*(numpy.array(column, object) for column in columns))
        return [_ELEMENTWISE[kind](a, b) for a, b in pairs]
    if kind in ("Reshape", "Squeeze", "Unsqueeze", "Identity", "Cast"):
        return first
    if kind == "Concat":
        return [size for column in columns for size in column]
    if not all(isinstance(size, int) for column in rest for size in column):
        return None
    if kind == "Gather" and all(-len(first) <= index < len(first) for index in rest[0]):
        return [first[index] for index in rest[0]]
    return first[rest[0][0] : rest[1][0]] if kind == "Slice" and rest[3:] in ([], [[1]]) else None


def reshaped(shape: list[Size], wanted: list[Size], allow_zero: bool) -> list[Size]:
    """ONNX's 0 copies a size, and its -1 takes what is left."""
    if not allow_zero:
        pairs = zip(wanted, [*shape, *wanted][: len(wanted)], strict=True)
        wanted = [runtime.select(sizes.equal(size, 0), old, size) for size, old in pairs]
    open_ = [sizes.less(size, 0) for size in wanted]
    others = math.prod(runtime.select(is_open, 1, size) for is_open, size in zip(open_, wanted, strict=True))
    rest = sizes.floordiv(math.prod(shape), others if open_.count(1) else sizes.maximum(others, 1))
    return [runtime.select(is_open, rest, size) for is_open, size in zip(open_, wanted, strict=True)]
