"""What the rules of this target ask about a value, which only a walk back through the graph can tell."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy
from popgen.generated.prelude import converted

from popgen.ir.dtypes import FLOAT, DType
from popgen.ir.graph import Program, Value
from popgen.ir.sizes import Sym, is_natural, symbols_in

from .flow import floats, names

# From finite numbers, these give neither NaN nor an infinity, short of an overflow.
_TAME = names(
    "relu leaky_relu prelu elu celu selu gelu mish sigmoid tanh hard_sigmoid hard_swish softplus clip abs neg add sub"
    " mul batch_normalization instance_normalization group_normalization max_pool average_pool global_average_pool"
    " reduce_mean layer_normalization matmul gemm resize concat split slice reshape transpose squeeze unsqueeze expand"
    " identity cast where"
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
} | dict.fromkeys(["cast", "identity", "reshape", "squeeze", "unsqueeze"], numpy.positive)


def convolved(program: Program, value: Value) -> bool:
    """Whether `value` comes from convolutions, by steps that keep numbers finite. Weights are taken to be finite."""
    stored = {weight.value for weight in program.weights.values()}
    waiting, seen, found = [value], {value}, False
    while waiting:
        value = waiting.pop()
        if value.node is None:
            if value not in stored and not (value.data and all(math.isfinite(number.real) for number in value.data)):
                return False
        elif value.node.op in ("conv", "conv_transpose"):
            found = True
        elif value.node.op in _TAME or (value.node.op == "div" and all(floats(value.node.inputs)[-1].data or [0])):
            fresh = set(floats(value.node.inputs)) - seen
            seen |= fresh
            waiting += fresh
        else:
            return False
    return found


def emptied_by_data(program: Program, value: Value) -> bool:
    """Whether a size that may be 0 depends on the elements of a tensor."""
    sizes = [size for size in value.shape if isinstance(size, Sym) and not is_natural(size - 1)]
    return any(symbol.source and symbol.source.node for size in sizes for symbol in symbols_in(size))


def _folded(value: Value | None, depth: int = 8) -> Any:
    """The number that ONNX Runtime's optimiser finds in a value of one element, or None."""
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


def nearly_0(program: Program, value: Value) -> bool:
    return (number := _folded(value)) is not None and number != 0 == converted(number, DType.float32)


def nearly_1(program: Program, value: Value) -> bool:
    return (number := _folded(value)) is not None and number != 1 == converted(number, DType.float32)


def infinite(program: Program, value: Value) -> bool:
    return (number := _folded(value)) is not None and math.isinf(number)


def without_inverse(program: Program, value: Value) -> bool:
    number = _folded(value)
    return number is not None and (number == 0 or abs(converted(1 / number, value.dtype)) == math.inf)
