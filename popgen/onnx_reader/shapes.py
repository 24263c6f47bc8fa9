"""Follows the arithmetic that an ONNX graph does on shapes, so that its results are symbolic sizes again."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from typing import Any

import numpy

from popgen.errors import LoweringError
from popgen.generated import op, prelude
from popgen.ir import sizes
from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from popgen.ir.graph import Value
from popgen.ir.sizes import Size
from popgen.passes.constants import FOLDABLE, folded

_LONGEST = 64
_ELEMENTWISE: dict[str, Callable[..., Size | None]] = {
    "Add": lambda a, b: a + b,
    "Sub": lambda a, b: a - b,
    "Mul": lambda a, b: a * b,
    "Neg": lambda a: -a,
    "Equal": sizes.equal,
    "Less": sizes.less,
    "Greater": lambda a, b: sizes.less(b, a),
    "LessOrEqual": sizes.less_equal,
    "GreaterOrEqual": lambda a, b: sizes.less_equal(b, a),
    "Where": prelude.select,
    "Min": lambda *all_sizes: prelude.size_least(all_sizes),
    "Max": lambda *all_sizes: prelude.size_greatest(all_sizes),
    # ONNX truncates, which is flooring only on natural numbers.
    "Div": lambda a, b: a // b if sizes.is_natural(a) and sizes.is_natural(b) and b != 0 else None,
    "Mod": lambda a, b: a % b if sizes.is_natural(a) and sizes.is_natural(b) and b != 0 else None,
}


def known(value: Value | None) -> list[Size] | None:
    """The elements of a short tensor of int64 or bool, where they are sizes."""
    if value is None or value.dtype not in (DType.int64, DType.bool) or len(value.shape) > 1:
        return None
    if value.node and value.node.op == "size_tensor":
        return list(value.node.attributes["values"])
    return [*prelude.elements(value)] if value.data is not None and len(value.data) <= _LONGEST else None


def read(ir: Builder, value: Value) -> list[Size]:
    """The elements of `value` as sizes, with a new symbol for each that only the run can tell."""
    if (found := known(value)) is not None:
        return found
    if not value.shape:
        return [ir.item(value)]
    return [ir.item(op.gather(ir, value, index)) for index in range(prelude.clong(value.shape[0]))]


def followed(ir: Builder, kind: str, inputs: list[Value | None], attributes: dict[str, Any], output: Value) -> Value:
    """`output` as a constant or as a tensor of sizes, if the node computes it from such."""
    if output.data is None and (node := output.node) and node.op in FOLDABLE:
        output = folded(ir, node) or output
    if output.dtype not in (DType.int64, DType.bool) or len(output.shape) > 1 or output.data is not None:
        return output
    found = None
    if kind == "Shape" and inputs[0]:
        found = inputs[0].shape[attributes.get("start", 0) : attributes.get("end")]
    elif inputs and all(value is None or known(value) is not None for value in inputs):
        with contextlib.suppress(LoweringError):  # Sizes must not overflow, while tensors may.
            found = _computed(kind, [known(value) or [] for value in inputs])
    if found is None or None in found or len(found) != math.prod(output.shape):
        return output
    if output.dtype is DType.int64:
        return ir.size_tensor(list(found), output.shape)
    fixed = [size != 0 for size in found if isinstance(size, int)]
    return ir.constant(fixed, DType.bool, output.shape) if len(fixed) == len(found) else output


def _computed(kind: str, columns: list[list[Any]]) -> list[Any] | None:
    """An input that is left out has an empty column."""
    first, *rest = columns
    if kind in _ELEMENTWISE:
        rows = numpy.broadcast(*(numpy.array(column, object) for column in columns))
        return [_ELEMENTWISE[kind](*row) for row in rows]
    if kind in ("Reshape", "Squeeze", "Unsqueeze", "Cast", "CastLike"):
        return first
    if kind == "Concat":
        return [size for column in columns for size in column]
    if kind == "ReduceProd" and len(first) > 1:
        return [prelude.size_product(first)]
    if not all(isinstance(size, int) for column in rest for size in column):
        return None
    if kind == "Gather" and all(-len(first) <= index < len(first) for index in rest[0]):
        return [first[index] for index in rest[0]]
    is_plain = kind == "Slice" and rest[0] and rest[3:] in ([], [[]], [[1]])
    return first[rest[0][0] : rest[1][0]] if is_plain else None
