"""Rewrites the checked operators of `op_specs/ir/programming.yaml` into standard ones."""

from __future__ import annotations

import functools

from popgen.generated import op
from popgen.ir import runtime
from popgen.ir.builder import Builder
from popgen.ir.graph import Node, Value

_COMBINED = {"variadic_sum": "add", "variadic_mean": "add", "variadic_max": "max", "variadic_min": "min"}
OWN_OPERATORS = frozenset({*_COMBINED, "init", "checked_tile", "scaled_normal"})


def standard(ir: Builder, node: Node) -> Value | None:
    """A rule for `rewrite`."""
    if node.op not in OWN_OPERATORS:
        return None
    inputs, (output,) = [value for value in node.inputs if value], node.outputs
    result: Value
    if node.op == "init":
        result = op.expand(ir, ir.tensor(0, output.dtype), output.shape)
    elif node.op == "checked_tile":
        result = op.tile(ir, inputs[0], runtime.elements(inputs[1]))
    elif node.op == "scaled_normal":
        scaled = runtime.alpha(ir, op.random_normal(ir, output.shape, output.dtype), node.attributes["scale"])
        result = op.add(ir, scaled, node.attributes["mean"]) if node.attributes["mean"] else scaled
    else:
        result = functools.reduce(functools.partial(getattr(op, _COMBINED[node.op]), ir), inputs)
        result = op.div(ir, result, len(inputs)) if node.op == "variadic_mean" else result
    return result
