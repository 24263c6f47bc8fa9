"""Remedies that hide a node from the rewrites of ONNX Runtime's optimiser that would change its result."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy

from popgen.ir.dtypes import FLOAT, DType, converted
from popgen.ir.folding import RESHAPES
from popgen.ir.graph import Value
from popgen.ir.legalise.site import Site
from popgen.ir.legalise.terms import Term

# A rounding error in the input of these can change the output by any amount.
STEPS = frozenset(
    {"floor", "ceil", "round", "sign", "mod", "cast", "is_inf", "non_zero", "arg_max", "arg_min", "top_k", "unique"}
    | {"equal", "less", "less_or_equal", "greater", "greater_or_equal"}
)
# The steps that lead constants to 0 or infinity. ONNX Runtime folds them all, where our passes leave some to it.
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": numpy.add,
    "sub": numpy.subtract,
    "mul": numpy.multiply,
    "div": numpy.divide,
    "pow": numpy.power,
    "neg": numpy.negative,
    "abs": numpy.abs,
    "reciprocal": numpy.reciprocal,
    "sqrt": numpy.sqrt,
    "exp": numpy.exp,
    "log": numpy.log,
} | dict.fromkeys(["cast", *RESHAPES], numpy.positive)


def rounded_halves(site: Site) -> list[Term] | None:
    """ONNX Runtime computes runs of float16 nodes in float32, and rounds only between two casts that the file has."""
    inputs, outputs = site.inputs, site.node.outputs
    if all(x.value.node is None for x in inputs) or (site.node.op == "cast" and site["to"].category == FLOAT):
        return None

    def rounded(x: Term) -> Term:
        wide = x.cast(DType.float32)
        return wide if x.value.node is None else -(-wide).cast(DType.float16).cast(DType.float32)

    dtypes: list[DType] = [DType.float32 if output.dtype is DType.float16 else output.dtype for output in outputs]
    results = site.again([rounded(x) for x in inputs], dtypes)
    return [result.cast(output.dtype) for result, output in zip(results, outputs, strict=True)]


def matrix_operands(site: Site) -> Term | None:
    a, b = site.inputs
    result: Term | None = (a @ b.unsqueeze([1])).squeeze([-1]) if b.rank == 1 and a.rank > 1 else None
    return result


def expand_to_nothing(site: Site) -> Term | None:
    x, shape = site.x, site["shape"]
    axes = [-i for i in range(1, min(x.rank, len(shape)) + 1) if shape[-i] == 0 and x.shape[-i] != 0]
    return x.slice([0] * len(axes), [0] * len(axes), axes).expand(shape) if axes else None


def padded_kernel(site: Site) -> Term | None:
    """A `Pad` is merged into the `Conv` that reads it, even as its kernel. The file then does not load."""
    x, *others = site.inputs

    def is_padded(term: Term | None) -> bool:
        node = term.value.node if term else None
        node = node.inputs[0].node if node and node.op == "cast" and node.inputs[0] else node
        return node is not None and node.op == "pad"

    if not any(map(is_padded, others)):
        return None
    return site.native(x, *(-(-term) if is_padded(term) else term for term in others))  # noqa: B002


def one_over(site: Site) -> Term | None:
    """`1 / a * b` becomes `b / a`, also for integers, and where the 1 has more axes."""
    one, x = site.x, site.inputs[1]
    if one.value.data != (1,) or (x.dtype.category == FLOAT and one.rank <= x.rank):
        return None
    result: Term = x.reciprocal() if x.dtype.category == FLOAT else x.abs().equal(1).where(x, 0)
    return result.expand(one.shape)


def _folded(value: Value | None, depth: int = 8) -> Any:
    """The number that the optimiser finds in a value of one element, or None."""
    if value is None or any(size != 1 for size in value.shape):
        return None
    if value.data is not None:
        return value.data[0]
    if not (depth and value.node and value.node.op in _ARITHMETIC and value.dtype.category == FLOAT):
        return None
    numbers = [_folded(operand, depth - 1) for operand in value.node.inputs]
    if None in numbers:
        return None
    with numpy.errstate(all="ignore"):
        return converted(float(_ARITHMETIC[value.node.op](*map(float, numbers))), value.dtype)


def _with_hidden_number(site: Site, is_misused: Callable[[int, Any], bool]) -> Term | None:
    """Makes a constant of one element depend on the other operand. `is_misused` gets its position and its value."""
    inputs = site.inputs
    for i, operand in enumerate(inputs):
        number, other = _folded(operand.value), inputs[1 - i]
        if number is not None and is_misused(i, number):
            inputs[i] = other.is_nan().where(other, operand)
            return site.native(*inputs)
    return None


def nearly_neutral(site: Site) -> Term | None:
    """A constant is taken for 0 or 1 if it is that in float32."""
    neutral = int(site.node.op in ("mul", "div"))
    return _with_hidden_number(site, lambda _, number: number != neutral == converted(number, DType.float32))


def infinite_factor(site: Site) -> Term | None:
    """A factor beside a `MatMul` moves into it, which gives other NaNs. In float64 the file does not load."""
    if site.node.op == "mul":
        return _with_hidden_number(site, lambda _, number: math.isinf(number))

    def has_no_inverse(position: int, number: float) -> bool:
        return position == 1 and (number == 0 or abs(converted(1 / number, site.x.dtype)) == math.inf)

    return _with_hidden_number(site, has_no_inverse)
