"""The nodes by which an ONNX graph waits for its checks, and gives no plausible result where one fails.

The builder is a `SizeNodes`. `zero` is what the last check gives, and each of `violations` is 0 unless its check fails.
"""

import math

from popgen._registry import Helper, for_python
from popgen.api import DType, Size, Tensor
from popgen.helpers import constant, is_floating, is_integer, is_signed, made_by
from popgen.operatorfactory import op

from .sizes import fixed, is_fixed, is_natural, kind_of, numbers, operands, reshaped_to

low_of, high_of, sliced_from = Helper("low_of"), Helper("high_of"), Helper("sliced_from")

LAST = 2**63 - 1
TYPICAL_SIZE, LARGE_BYTES = 64, 2**20


@for_python
def is_large(x: Tensor) -> bool:
    """A guide to whether a copy would show in the time of a run."""
    count = math.prod([float(fixed(size) if is_fixed(size) else TYPICAL_SIZE) for size in x.shape])
    return count * x.dtype.bits > 8 * LARGE_BYTES


@for_python
def violation(condition: Size) -> Size:
    """A size that is 0 where `condition` holds, and positive elsewhere."""
    if kind_of(condition) == "is_zero" and is_natural(operands(condition)[0]):
        return operands(condition)[0]
    if kind_of(condition) == "is_natural":
        return max(-operands(condition)[0], 0)
    return 1 - condition if low_of(condition) >= 0 and high_of(condition) <= 1 else condition == 0


@for_python
def gated(x: Tensor, zero: Tensor, must_raise: bool) -> Tensor:
    """`x`, once the checks so far have passed. An optimiser may merge a reshape away, so none rests on it."""
    if is_large(x) and not must_raise:
        return reshaped_to(x, op.shape(x, 0, x.rank) + zero, x.shape, True)
    return sliced_from(x, zero) if x.rank else op.squeeze(sliced_from(op.unsqueeze(x, [0]), zero), [0])


@for_python
def squeezes_dynamic_axis(y: Tensor) -> bool:
    found = made_by(y, op.squeeze)
    if found is None:
        return False
    x, axes = found
    return not all(is_fixed(x.shape[axis]) for axis in axes)


def has_failed(zero: Tensor, violations: list[Tensor]) -> Tensor:
    total = zero
    for count in violations:
        total = total + count
    return op.cast(total, DType.bool)


@for_python
def failures(earlier: Tensor, zero: Tensor, violations: list[Tensor]) -> Tensor:
    """The 0-d `earlier`, plus 1 if a check has failed."""
    return earlier + op.squeeze(op.cast(has_failed(zero, violations), DType.int64), [0])


@for_python
def spoiled(x: Tensor, zero: Tensor, violations: list[Tensor]) -> Tensor:
    """`x`, or else no elements. A 0-d number becomes NaN or an extreme integer, and a 0-d bool an error."""
    failed = has_failed(zero, violations)
    x = constant(x, x.dtype)  # A weak value would take the default float.
    if x.rank or not (is_integer(x) or is_floating(x)):
        start = op.where(failed, numbers([LAST]), numbers([0]))
        if x.rank:
            return sliced_from(x, start)
        # OpenVINO lets a `Squeeze` of no elements pass.
        return reshaped_to(sliced_from(op.unsqueeze(x, [0]), start), numbers([]), [], False)
    extreme = -(2 ** (x.dtype.bits - 2)) * 2 if is_signed(x) else -1  # In two steps, since 2**63 overflows.
    mark = constant([math.nan], x.dtype) if is_floating(x) else constant([extreme], x.dtype)
    both = op.concat([op.unsqueeze(x, [0]), mark], 0)
    return op.squeeze(op.gather(both, op.cast(failed, DType.int64)), [0])


@for_python
def may_be_empty(x: Tensor) -> bool:
    return any(low_of(size) < 1 for size in x.shape)
