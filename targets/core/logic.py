"""Comparisons from `less` and `equal`, and logic from the operators on bits."""

from math import inf

from popgen.api import DType, rewrite
from popgen.helpers import constant, is_floating
from popgen.operatorfactory import op

from ...op_specs.aten.tensors import full


@rewrite(op.greater)
def greater(a, b):
    return b < a


@rewrite(op.less_or_equal)
def less_or_equal(a, b):
    """A NaN is neither greater nor less."""
    return (a < b) | (a == b) if is_floating(a) else ~(b < a)


@rewrite(op.greater_or_equal)
def greater_or_equal(a, b):
    return b <= a


@rewrite(op.is_nan)
def is_nan(x):
    return ~(x == x) if is_floating(x) else full(x.shape, False, DType.bool)


@rewrite(op.is_inf)
def is_inf(x, negative, positive):
    if not (is_floating(x) and (negative or positive)):
        return full(x.shape, False, DType.bool)
    return op.abs(x) == inf if negative and positive else x == (-inf if negative else inf)


@rewrite(op.logical_and)
def logical_and(a, b):
    return op.bitwise_and(a, b)


@rewrite(op.logical_or)
def logical_or(a, b):
    return op.bitwise_or(a, b)


@rewrite(op.logical_xor)
def logical_xor(a, b):
    return op.bitwise_xor(a, b)


@rewrite(op.logical_not, op.bitwise_not)
def inverted_bits(x):
    return op.bitwise_xor(x, constant(-1, x.dtype))
