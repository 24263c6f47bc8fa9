"""Finds an operator of ONNX that a model has spelled out, so that a runtime can use one kernel for it."""

from math import isnan, nan, pi, sqrt

from popgen.api import Tensor, rewrite
from popgen.helpers import identical, made_by, maker, node_output, numbers
from popgen.operatorfactory import op

FUSION = {"stage": "simplify", "priority": -1}  # A node that changes nothing is removed first.
GELU_CUBIC = 0.044715


def number(x: Tensor) -> float:
    """The value of a 0-d constant, or else NaN."""
    items = numbers(x) if x.rank == 0 else []
    return items[0] if items else nan


def is_near(value: float, exact: float) -> bool:
    """Within the rounding of float32."""
    return abs(value - exact) <= 2e-7 * exact


def plus_number(total: Tensor) -> tuple[Tensor, float]:
    """The tensor and the number of `x + 1` or `1 + x`. For anything else, the number is NaN."""
    terms = made_by(total, op.add)
    if terms is None:
        return total, nan
    a, b = terms
    return (b, number(a)) if isnan(number(b)) else (a, number(b))


def parts(value: Tensor) -> tuple[float, list[Tensor]]:
    """The node that gives `value`, as a number times tensors."""
    operands = made_by(value, op.mul, op.div, op.pow)
    if operands is None:
        return 1.0, [value]
    a, b = operands
    right = number(b)
    if maker(value) == "mul":
        return 1.0, [a, b]
    if maker(value) == "div" and not isnan(right) and right != 0:
        return 1 / right, [a]
    return 1.0, [a] * int(right) if maker(value) == "pow" and right in [2.0, 3.0] else [value]


def product(value: Tensor, whole: Tensor | None, depth: int) -> tuple[float, list[Tensor]]:
    """`value` as a number times tensors, looking back `depth` nodes. `whole` is not taken apart."""
    scale, factors = 1.0, [value]
    for _ in range(depth):
        finer = []
        for factor in factors:
            gain, found = (1.0, [factor]) if whole is not None and factor is whole else parts(factor)
            scale, finer = scale * gain, finer + found
        factors = finer
    tensors = []
    for factor in factors:
        if isnan(number(factor)):
            tensors.append(factor)
        else:
            scale = scale * number(factor)
    return scale, tensors


def is_power(value: Tensor, x: Tensor, scale: float, power: int) -> bool:
    found, factors = product(value, x, 3)
    return is_near(found, scale) and len(factors) == power and all([factor is x for factor in factors])


def is_tanh_argument(value: Tensor, x: Tensor) -> bool:
    """Whether `value` is `sqrt(2 / pi) * (x + 0.044715 * x**3)`, with or without `x` factored out."""
    scale, factors = product(value, x, 3)
    others = [factor for factor in factors if factor is not x]
    outside = len(factors) - len(others)
    terms = made_by(others[0], op.add) if len(others) == 1 and outside <= 1 else None
    if terms is None or not is_near(scale, sqrt(2 / pi)):
        return False
    a, b = terms
    for linear, cubic in [(a, b), (b, a)]:
        if is_power(linear, x, 1, 1 - outside) and is_power(cubic, x, GELU_CUBIC, 3 - outside):
            return True
    return False


@rewrite(op.mul, dtypes=["float32", "float64"], group="inverse_roots", **FUSION)
def inverse_root(a, b):
    """`x * rsqrt(v)` is `x / sqrt(v)`: a node fewer, and the form in which runtimes know a norm."""
    for x, inverse in [(a, b), (b, a)]:
        reciprocal, quotient = made_by(inverse, op.reciprocal), made_by(inverse, op.div)
        if reciprocal is not None and maker(reciprocal[0]) == "sqrt":
            return x / reciprocal[0]
        if quotient is not None and maker(quotient[1]) == "sqrt" and number(quotient[0]) == 1:
            return x / quotient[1]
    return None


def rms_normalised(value: Tensor, scale: Tensor) -> Tensor | None:
    """`scale * value` as one node, if `value` is `x / sqrt(mean(x**2, -1) + epsilon)`."""
    quotient = made_by(value, op.div)
    root = None if quotient is None else made_by(quotient[1], op.sqrt)
    if quotient is None or root is None:
        return None
    x = quotient[0]
    variance, epsilon = plus_number(root[0])
    mean = made_by(variance, op.reduce_mean)
    if mean is None or isnan(epsilon) or not identical(scale.shape, x.shape[-1:]):
        return None
    squares, axes, keepdims = mean
    gain, factors = product(squares, x, 3)
    is_square = gain == 1 and len(factors) == 2 and factors[0] is x and factors[1] is x
    is_last = keepdims and (axes == [-1] or axes == [x.rank - 1])
    return op.rms_normalization(x, scale, -1, epsilon) if is_square and is_last else None


@rewrite(op.mul, dtypes="float32", group="rms_norm", **FUSION)
def rms_norm(a, b):
    found = rms_normalised(b, a)
    return rms_normalised(a, b) if found is None else found


def may_be_gate(x: Tensor) -> bool:
    """Whether `x` is a sum, or a product with one. It saves looking further at most nodes."""
    operands = made_by(x, op.mul, op.div)
    return maker(x) == "add" if operands is None else maker(operands[0]) == "add" or maker(operands[1]) == "add"


@rewrite(op.mul, dtypes="float32", group="gelu", **FUSION)
def gelu(a, b):
    """`x * 0.5 * (1 + erf(x / sqrt(2)))`, and its approximation by tanh."""
    if not may_be_gate(a) and not may_be_gate(b):
        return None
    scale, factors = product(node_output(), None, 2)
    if scale != 0.5 or len(factors) != 2:
        return None
    for x, gate in [(factors[0], factors[1]), (factors[1], factors[0])]:
        curve, one = plus_number(gate)
        exact, approximate = made_by(curve, op.erf), made_by(curve, op.tanh)
        if one == 1 and exact is not None and is_power(exact[0], x, sqrt(0.5), 1):
            return op.gelu(x, "none")
        if one == 1 and approximate is not None and is_tanh_argument(approximate[0], x):
            return op.gelu(x, "tanh")
    return None
