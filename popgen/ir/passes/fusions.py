"""Patterns that find an operator which a model has spelled out, so that a runtime can use one kernel for it."""

from __future__ import annotations

import math

from popgen.ir.dtypes import DType
from popgen.ir.graph import Node, Value
from popgen.ir.passes.simplify import Pattern, Simplifier, made_by, operands

_GELU_CUBIC = 0.044715


def _number(value: Value) -> float | None:
    return value.data[0].real if value.data and not value.shape else None


def _near(number: float | None, exact: float) -> bool:
    """Within the rounding of float32."""
    return number is not None and math.isclose(number, exact, rel_tol=2e-7)


def _with_number(value: Value, op: str) -> tuple[Value, float] | None:
    """The tensor and the number of `x + 1` or `1 + x`."""
    if node := made_by(value, op):
        a, b = operands(node)
        for x, other in ((a, b), (b, a)):
            if (number := _number(other)) is not None:
                return x, number
    return None


def _product(value: Value, whole: Value | None = None, depth: int = 3) -> tuple[float, list[Value]]:
    """`value` as a number times tensors. `whole` is not taken apart."""
    if (number := _number(value)) is not None:
        return number, []
    if value is whole or not depth or not (node := made_by(value, "mul", "div", "pow")):
        return 1, [value]
    a, b = operands(node)
    scale, factors = _product(a, whole, depth - 1)
    if node.op == "mul":
        other, more = _product(b, whole, depth - 1)
        return scale * other, factors + more
    number = _number(b)
    if node.op == "div" and number:
        return scale / number, factors
    return (1, [a] * int(number)) if node.op == "pow" and number in (2, 3) else (1, [value])


def _is_power(value: Value, x: Value, scale: float, power: int) -> bool:
    number, factors = _product(value, x)
    return _near(number, scale) and factors == [x] * power


def _is_tanh_argument(value: Value, x: Value) -> bool:
    """Whether `value` is `sqrt(2 / pi) * (x + 0.044715 * x**3)`, with or without `x` factored out."""
    scale, factors = _product(value, x)
    if not _near(scale, math.sqrt(2 / math.pi)) or not (
        total := made_by(next((f for f in factors if f is not x), x), "add")
    ):
        return False
    outside = factors.count(x)
    a, b = operands(total)
    return len(factors) - 1 == outside <= 1 and any(
        _is_power(linear, x, 1, 1 - outside) and _is_power(cubic, x, _GELU_CUBIC, 3 - outside)
        for linear, cubic in ((a, b), (b, a))
    )


def _gelu(ir: Simplifier, node: Node) -> Value | None:
    """`x * 0.5 * (1 + erf(x / sqrt(2)))`, and its approximation by tanh."""
    (output,) = node.outputs
    if output.dtype is not DType.float32:
        return None
    scale, factors = _product(output, depth=2)
    if scale != 0.5 or len(factors) != 2:
        return None
    for x, gate in (factors, factors[::-1]):
        if (total := _with_number(gate, "add")) and total[1] == 1 and (curve := made_by(total[0], "erf", "tanh")):
            (argument,) = operands(curve)
            if curve.op == "erf" and _is_power(argument, x, math.sqrt(0.5), 1):
                return ir.build("gelu", [x], output, approximate="none")
            if curve.op == "tanh" and _is_tanh_argument(argument, x):
                return ir.build("gelu", [x], output, approximate="tanh")
    return None


def _inverse_root(ir: Simplifier, node: Node) -> Value | None:
    """`x * rsqrt(v)` is `x / sqrt(v)`: a node fewer, and the form in which runtimes know a norm."""
    a, b = operands(node)
    for x, inverse in ((a, b), (b, a)):
        inner = made_by(inverse, "reciprocal", "div")
        if inner and (inner.op == "reciprocal" or _number(operands(inner)[0]) == 1):
            root = operands(inner)[-1]
            if made_by(root, "sqrt") and root.dtype in (DType.float32, DType.float64):
                return ir.build("div", [x, root], node.outputs[0])
    return None


def _rms_norm(ir: Simplifier, node: Node) -> Value | None:
    """`scale * (x / sqrt(mean(x**2, -1) + epsilon))`."""
    a, b = operands(node)
    for scale, normalised in ((a, b), (b, a)):
        if scale.dtype is not DType.float32 or not (quotient := made_by(normalised, "div")):
            continue
        x, divisor = operands(quotient)
        root = made_by(divisor, "sqrt")
        total = _with_number(operands(root)[0], "add") if root else None
        if not total or not (mean := made_by(total[0], "reduce_mean")) or scale.shape != x.shape[-1:]:
            continue
        last = mean.attributes["axes"] in ([-1], [len(x.shape) - 1]) and mean.attributes["keepdims"]
        if last and _product(operands(mean)[0], x) == (1, [x, x]):
            return ir.build("rms_normalization", [x, scale], node.outputs[0], axis=-1, epsilon=total[1])
    return None


GELU = Pattern(frozenset({"mul"}), _gelu)
INVERSE_ROOTS = Pattern(frozenset({"mul"}), _inverse_root)
RMS_NORM = Pattern(frozenset({"mul"}), _rms_norm)
