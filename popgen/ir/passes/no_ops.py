"""The pattern that removes nodes that change nothing."""

from __future__ import annotations

import math
from collections.abc import Callable

from popgen.ir.dtypes import COMPLEX, FLOAT
from popgen.ir.graph import Node, Value
from popgen.ir.passes.simplify import Pattern, Simplifier, made_by, operands

# The operand that leaves the other as it is, and whether it may come first.
_NEUTRAL = {
    "add": (0, True),
    "sub": (0, False),
    "mul": (1, True),
    "div": (1, False),
    "pow": (1, False),
    "logical_and": (1, True),
    "logical_or": (0, True),
}


def uniform(value: Value) -> complex | None:
    """The one number that a tensor is known to be filled with."""
    while inner := made_by(value, "expand", "reshape", "unsqueeze", "squeeze", "transpose", "slice"):
        value = operands(inner)[0]
    data = value.data
    return data[0] if data and all(repr(element) == repr(data[0]) for element in data[1:]) else None


def _neutral(node: Node) -> Value | None:
    (a, b), (output,) = operands(node), node.outputs
    neutral, commutes = _NEUTRAL[node.op]
    if output.dtype.category == COMPLEX:
        return None
    for x, other in [(a, b), (b, a)] if commutes else [(a, b)]:
        if (number := uniform(other)) is not None and number == neutral and x.shape == output.shape:
            # -0.0 + 0.0 is 0.0.
            negative = math.copysign(1, number.real) < 0
            if neutral or output.dtype.category < FLOAT or negative == (node.op == "add"):
                return x
    return None


def _same_shape(node: Node) -> Value | None:
    x = operands(node)[0]
    reverses = any(step < 0 for step in node.attributes.get("steps") or ())
    return x if x.shape == node.outputs[0].shape and not reverses else None


def _where(node: Node) -> Value | None:
    condition, a, b = operands(node)
    choice = uniform(condition)
    chosen = a if a is b or choice else None if choice is None else b
    return chosen if chosen and chosen.shape == node.outputs[0].shape else None


def _concat(node: Node) -> Value | None:
    parts = [part for part in operands(node) if part.shape[node.attributes["axis"]] != 0]
    if parts:
        node.inputs = list(parts)
    return parts[0] if len(parts) == 1 else None


def _twice(node: Node) -> Value | None:
    inner = made_by(node.inputs[0], node.op)
    return inner.inputs[0] if inner else None


def _identity(node: Node) -> Value | None:
    """One that states better sizes stays until no pass reads sizes."""
    return node.inputs[0] if "shape" not in node.attributes else None


_RULES: dict[str, Callable[[Node], Value | None]] = {
    **dict.fromkeys(_NEUTRAL, _neutral),
    **dict.fromkeys(("expand", "slice", "tile"), _same_shape),
    **dict.fromkeys(("logical_not", "neg"), _twice),
    "where": _where,
    "concat": _concat,
    "identity": _identity,
}


def _no_op(ir: Simplifier, node: Node) -> Value | None:
    return _RULES[node.op](node)


NO_OPS = Pattern(frozenset(_RULES), _no_op)
