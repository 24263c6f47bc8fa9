"""Mends the faults of `Where`, sums, `Sigmoid` and `Tanh` where they show. They are too common to mend everywhere.

The graph is otherwise legal, and so is all that these rules build.
"""

from popgen.api import DType, Tensor, rewrite
from popgen.helpers import (
    constant,
    fact,
    identical,
    inputs_of,
    kept,
    maker,
    node_output,
    tensor_list,
)
from popgen.operatorfactory import op

from ..core.activations import sigmoid

LONGEST_CHAIN = 64


@rewrite(op.reduce_sum, op.reduce_mean, stage="fine_points")
def sum_from_zero(x, axes, keepdims):
    """The kernel starts at the first term, so -0.0 stays. The optimiser would remove an added zero."""
    if fact("divides_with_sign", node_output()):
        zero = constant(0, x.dtype)
        return zero - (zero - kept())
    if all([identical(x.shape[axis], 1) for axis in axes]):
        return x if keepdims else op.squeeze(x, axes)
    return None


@rewrite(op.add, stage="fine_points", dtypes="float")
def plus_zero(a, b):
    """The optimiser removes an added 0.0, which would have turned -0.0 into 0.0."""
    zero = constant(0, a.dtype)
    return zero - (zero - kept()) if fact("divides_with_sign", node_output()) else None


@rewrite(op.tanh, stage="fine_points", dtypes="single")
def bounded_tanh(x):
    """The kernel is a rational function that overshoots 1."""
    return op.clip(kept(), -1, 1) if fact("exposed", node_output()) else None


@rewrite(op.sigmoid, stage="fine_points", dtypes="single")
def accurate_sigmoid(x):
    """The kernel overshoots 1, and is off by 1e-7 even where the result is smaller."""
    return op.cast(sigmoid(op.cast(x, DType.float32)), x.dtype) if fact("exposed", node_output()) else None


def keeps_sign(condition: Tensor, true: Tensor, false: Tensor) -> bool:
    """Whether `Where` keeps a -0.0 of its false branch: not if only the true branch is full size."""
    shape = node_output().shape
    return true.rank == 0 or identical(condition.shape, shape) or identical(false.shape, shape)


@rewrite(op.where, stage="fine_points", dtypes="float")
def signed_choice(condition, a, b):
    """`Where` loses a -0.0 of its true branch. The optimiser swaps the branches to save a `Not`, so `Xor` negates."""
    a_signed, b_signed = fact("shows_sign_if_true", node_output()), fact("shows_sign_if_false", node_output())
    if not a_signed and not b_signed:
        return None
    for _ in range(LONGEST_CHAIN):
        if maker(condition) == "logical_not":
            a, b, a_signed, b_signed = b, a, b_signed, a_signed
        if maker(condition) in ["logical_not", "identity"]:
            condition = tensor_list(inputs_of(condition))[0]
    if not a_signed and keeps_sign(condition, a, b):
        return op.where(condition, a, b)
    if not b_signed and keeps_sign(condition, b, a):
        return op.where(condition ^ True, b, a)
    return op.where(condition ^ True, 1, a) * op.where(condition, 1, b)
