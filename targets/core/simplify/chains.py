"""Shortens chains of casts, reshapes, transposes and slices."""

from math import prod

from popgen.api import DType, Size, Tensor, rewrite
from popgen.helpers import (
    identical,
    is_complex,
    is_floating,
    is_integer,
    is_legal,
    is_signed,
    made_by,
    node_operator,
    node_output,
    possibly,
    rebuilt,
    rounded,
    uses,
)
from popgen.operatorfactory import op

# A rule that runs after legalisation too never brings back a form that it has removed.
BOTH_TIMES = ["simplify", "tidy"]


def holds(wide: DType, narrow: DType) -> bool:
    """Whether each value of `narrow` is one of `wide`."""
    if is_complex(wide) or is_complex(narrow):
        return False
    if narrow == DType.bool:
        return True
    if is_integer(narrow) and is_floating(wide):
        return narrow.bits < 64 and rounded(2**narrow.bits - 1, wide) == 2**narrow.bits - 1
    same_kind = is_floating(wide) if is_floating(narrow) else is_integer(wide)
    return same_kind and narrow.bits < wide.bits and (is_signed(wide) or not is_signed(narrow))


@rewrite(op.cast, stage=BOTH_TIMES, group="casts")
def round_trip(x, to):
    if x.dtype == to:
        return x
    inner = made_by(x, op.cast)
    return inner[0] if inner is not None and inner[0].dtype == to and holds(x.dtype, to) else None


@rewrite(op.cast, stage="simplify", group="casts")
def two_casts(x, to):
    """Legalisation puts some casts between others on purpose."""
    inner = made_by(x, op.cast)
    if inner is None:
        return None
    source = inner[0]
    # An integer wraps where a float that holds it would be out of range.
    wraps = is_integer(source) and is_integer(to) and is_floating(x)
    return op.cast(source, to) if holds(x.dtype, source.dtype) and not wraps else None


def added_ones(short: list[Size], long: list[Size]) -> list[int]:
    """The axes of size 1 that make `long` of `short`, if that is all that differs."""
    if len(long) <= len(short):
        return []
    axes = []
    for axis, size in enumerate(long):
        matched = axis - len(axes)
        if matched == len(short) or not identical(short[matched], size):
            if not identical(size, 1):
                return []
            axes.append(axis)
    return axes if len(long) - len(axes) == len(short) else []


def with_other_ones(x: Tensor, shape: list[Size]) -> Tensor | None:
    """`x` in that shape, if it only gains or only loses axes of size 1. Then no size has to be computed."""
    gained, lost = added_ones(x.shape, shape), added_ones(shape, x.shape)
    if gained and (is_complex(x) or is_legal(op.unsqueeze, x.dtype)):
        return op.unsqueeze(x, gained)
    return op.squeeze(x, lost) if lost and (is_complex(x) or is_legal(op.squeeze, x.dtype)) else None


@rewrite(op.reshape, op.squeeze, op.unsqueeze, stage=BOTH_TIMES, group="reshapes")
def reshapes(x, *_, allowzero=False):
    inner, shape = made_by(x, op.reshape, op.squeeze, op.unsqueeze), node_output().shape
    source = x if inner is None else inner[0]
    if identical(source.shape, shape):
        return source
    if identical(x.shape, shape):
        return x
    is_reshape = node_operator() == "reshape"
    if inner is None and not is_reshape:
        return None
    simpler = with_other_ones(source, shape)
    if simpler is not None or inner is None:
        return simpler
    if is_reshape:
        return rebuilt([source], [x.dtype])[0] if allowzero else None
    return op.reshape(source, shape) if uses(x) <= 1 and possibly(prod(source.shape) == prod(shape)) else None


@rewrite(op.transpose, stage=BOTH_TIMES, group="transposes")
def transposes(x, perm):
    inner = made_by(x, op.transpose)
    if perm == sorted(perm):
        return x
    if inner is None:
        return None
    source, first = inner
    return op.transpose(source, [first[axis] for axis in perm])


def each_step(steps: list[int] | None, axes: list[int]) -> list[int]:
    return [1] * len(axes) if steps is None else steps


@rewrite(op.slice, stage="simplify", group="slices")
def slices(x, starts, ends, axes, steps):
    """Slices of different axes are one slice."""
    inner = made_by(x, op.slice)
    if inner is None or uses(x) > 1:
        return None
    source, first_starts, first_ends, first_axes, first_steps = inner
    both = [axis % x.rank for axis in first_axes + axes]
    if any([both.count(axis) > 1 for axis in both]):
        return None
    both_steps = each_step(first_steps, first_axes) + each_step(steps, axes)
    return op.slice(source, first_starts + starts, first_ends + ends, both, both_steps)
