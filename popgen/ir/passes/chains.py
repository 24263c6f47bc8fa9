"""Patterns that shorten chains of casts, reshapes and transposes."""

from __future__ import annotations

from popgen.ir.dtypes import BOOL, COMPLEX, FLOAT, INTEGER, UNSIGNED, DType
from popgen.ir.graph import Node, Value
from popgen.ir.passes.simplify import Pattern, Simplifier, made_by, operands
from popgen.ir.sizes import Size

_RESHAPES = ("reshape", "squeeze", "unsqueeze")
_MANTISSA_BITS = {DType.bfloat16: 8, DType.float16: 11, DType.float32: 24, DType.float64: 53}


def _holds(wide: DType, narrow: DType) -> bool:
    """Whether each value of `narrow` is one of `wide`."""
    if COMPLEX in (wide.category, narrow.category):
        return False
    if narrow.category == BOOL:
        return True
    if narrow.category == INTEGER and wide.category == FLOAT:
        return narrow.bits <= _MANTISSA_BITS[wide]
    return narrow.category == wide.category and narrow.bits < wide.bits and (narrow in UNSIGNED or wide not in UNSIGNED)


def _round_trips(ir: Simplifier, node: Node) -> Value | None:
    (x,), (output,) = operands(node), node.outputs
    if x.dtype is output.dtype:
        return x
    if inner := made_by(x, "cast"):
        (source,) = operands(inner)
        if source.dtype is output.dtype and _holds(x.dtype, source.dtype):
            return source
    return None


def _casts(ir: Simplifier, node: Node) -> Value | None:
    (x,), (output,) = operands(node), node.outputs
    if (same := _round_trips(ir, node)) or not (inner := made_by(x, "cast")):
        return same
    (source,) = operands(inner)
    # An integer wraps where a float that holds it would be out of range.
    wraps = source.dtype.category == output.dtype.category == INTEGER and x.dtype.category == FLOAT
    return ir.build("cast", [source], output, to=output.dtype) if _holds(x.dtype, source.dtype) and not wraps else None


def _added_ones(short: list[Size], long: list[Size]) -> list[int] | None:
    """The axes of size 1 that make `long` of `short`, if that is all that differs."""
    axes, matched = [], 0
    for axis, size in enumerate(long):
        if short[matched : matched + 1] == [size]:
            matched += 1
        elif size == 1:
            axes.append(axis)
        else:
            return None
    return axes if matched == len(short) else None


def _reshapes(ir: Simplifier, node: Node) -> Value | None:
    (x,), (output,) = operands(node), node.outputs
    inner = made_by(x, *_RESHAPES)
    source = operands(inner)[0] if inner else x
    for value in (source, x):
        if value.shape == output.shape:
            return value
    if not inner and node.op != "reshape":
        return None
    if axes := _added_ones(source.shape, output.shape):
        return ir.build("unsqueeze", [source], output, axes=axes)
    if axes := _added_ones(output.shape, source.shape):
        return ir.build("squeeze", [source], output, axes=axes)
    if inner and node.op == "reshape" and node.attributes["allowzero"]:
        return ir.build("reshape", [source], output, **node.attributes)
    if inner and node.op != "reshape" and ir.used_once(x):
        return ir.build("reshape", [source], output, shape=output.shape, allowzero=True)
    return None


def _transposes(ir: Simplifier, node: Node) -> Value | None:
    (x,), order = operands(node), node.attributes["perm"]
    if order == sorted(order):
        return x
    if inner := made_by(x, "transpose"):
        first = inner.attributes["perm"]
        return ir.build("transpose", operands(inner), node.outputs[0], perm=[first[axis] for axis in order])
    return None


def _slices(ir: Simplifier, node: Node) -> Value | None:
    """Slices of different axes are one slice."""
    (x,) = operands(node)
    if not (inner := made_by(x, "slice")) or not ir.used_once(x):
        return None
    both = (inner.attributes, node.attributes)
    axes = [axis % len(x.shape) for one in both for axis in one["axes"]]
    if len(set(axes)) < len(axes):
        return None
    starts, ends = (inner.attributes[name] + node.attributes[name] for name in ("starts", "ends"))
    steps = [step for one in both for step in one["steps"] or [1] * len(one["axes"])]
    return ir.build("slice", operands(inner), node.outputs[0], starts=starts, ends=ends, axes=axes, steps=steps)


CASTS = Pattern(frozenset({"cast"}), _casts)
# Legalisation puts some casts between others on purpose, so after it only those that undo each other go.
ROUND_TRIPS = Pattern(frozenset({"cast"}), _round_trips)
RESHAPES = Pattern(frozenset(_RESHAPES), _reshapes)
TRANSPOSES = Pattern(frozenset({"transpose"}), _transposes)
SLICES = Pattern(frozenset({"slice"}), _slices)
