"""Gives the masks of attention the forms in which tools find and fuse it."""

from math import isfinite, sqrt

from popgen.api import DType, Tensor, rewrite
from popgen.helpers import clong, identical, is_constant, kept, made_by, node_output, provably, rebuilt
from popgen.operatorfactory import op

from ..core.simplify.no_ops import filling
from .fusions import number

MASKS = {"stage": "portable", "group": "masks"}


def unexpanded(x: Tensor) -> Tensor:
    found = made_by(x, op.expand)
    return x if found is None else found[0]


def is_position(x: Tensor) -> bool:
    """Whether `x` is `arange(n)`, with axes of size 1 around it."""
    lifted = made_by(x, op.unsqueeze)
    source = x if lifted is None else lifted[0]
    counted = made_by(source, op.range)
    return counted is not None and identical(counted[0], 0) and identical(counted[2], 1)


def counted_axis(column: Tensor, length) -> int:
    """The axis along which a column of indices counts from 0 to `length`, or else -1."""
    lifted = made_by(column, op.unsqueeze)
    if lifted is None or lifted[1] not in [[-1], [column.rank - 1]]:
        return -1
    x = unexpanded(lifted[0])
    axes = [axis for axis in range(x.rank) if not identical(x.shape[axis], 1)]
    if not is_position(x) or len(axes) != 1 or not identical(x.shape[axes[0]], length):
        return -1
    axis = axes[0] + lifted[0].rank - x.rank
    return axis if identical(column.shape[axis], length) else -1


@rewrite(op.gather_nd, **MASKS)
def every_element(x, indices, batch_dims):
    """`x[arange(m)[:, None], arange(n)]` only adds axes to `x`."""
    joined, shape = made_by(indices, op.concat), node_output().shape
    if joined is None or batch_dims or joined[1] not in [-1, indices.rank - 1] or len(joined[0]) != x.rank:
        return None
    axes = [counted_axis(column, length) for column, length in zip(joined[0], x.shape)]
    if any([later <= earlier for earlier, later in zip([-1] + axes[:-1], axes)]):
        return None
    return op.expand(op.unsqueeze(x, [axis for axis in range(len(shape)) if axis not in axes]), shape)


def is_always_true(x: Tensor) -> bool:
    x = unexpanded(x)
    both = made_by(x, op.logical_and)
    for part in [x] if both is None else [both[0], both[1]]:
        source = unexpanded(part)
        compared = made_by(source, op.greater_or_equal)
        is_natural = compared is not None and is_position(compared[0]) and filling(compared[1]) <= 0
        if not is_natural and filling(part) != 1:
            return False
    return True


def of_keys(keep: Tensor) -> Tensor | None:
    """The matrix `m`, if `keep` is `m[:, None, None, :]` but for broadcasting."""
    keep = unexpanded(keep)
    both = made_by(keep, op.logical_and)
    if both is not None:
        a, b = both
        keep = unexpanded(b if is_always_true(a) else a if is_always_true(b) else keep)
    lifted = made_by(keep, op.unsqueeze)
    return lifted[0] if lifted is not None and lifted[0].rank == 2 and lifted[1] == [1, 2] else None


def divided(scores: Tensor) -> Tensor:
    """Tools know `q @ k` best as divided by the root of its inner size. That can change the rounding."""
    scaled = made_by(scores, op.mul)
    factors = None if scaled is None else made_by(scaled[0], op.matmul)
    if scaled is None or factors is None or not is_constant(factors[0].shape[-1]):
        return scores
    root = sqrt(clong(factors[0].shape[-1]))
    error = abs(number(scaled[1]) * root - 1)
    return scaled[0] / root if error <= (4e-16 if scores.dtype == DType.float64 else 2e-7) else scores


@rewrite(op.softmax, **MASKS)
def masked_softmax(x, *_):
    """`where(keep, 0, lowest)` is `(1 - keep) * lowest`, but for the sign of a zero, which a softmax does not see."""
    terms = made_by(x, op.add)
    bias = None if terms is None else made_by(terms[1], op.where)
    if terms is None or bias is None:
        quotient = divided(x)
        return None if quotient is x else kept([quotient])
    keep, shown, hidden = bias
    if filling(shown) != 0 or not provably(terms[0].shape == x.shape):
        return None
    if is_always_true(keep):
        return kept([divided(terms[0])])
    keys = of_keys(keep)
    if keys is None or not isfinite(number(hidden)):
        return None
    return kept([divided(terms[0]) + (1 - op.cast(op.unsqueeze(op.unsqueeze(keys, [1]), [2]), x.dtype)) * hidden])


@rewrite(op.attention, stage="fuse", group="masks")
def mask_of_nothing(q, k, v, mask, *_):
    if mask is None or mask.dtype != DType.bool or not is_always_true(mask):
        return None
    return rebuilt([q, k, v, None], [node_output().dtype])
