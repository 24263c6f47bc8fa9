"""Restates the size operands of ONNX nodes with constants, where that is exact for all sizes, 0 included.

Each function takes the shape of the node's input, `given`.
"""

from popgen._registry import Helper, for_python
from popgen.api import Size
from popgen.helpers import identical

is_fixed, fixed, is_natural = Helper("is_fixed"), Helper("fixed"), Helper("is_natural")

LAST = 2**63 - 1


@for_python
def reshape_target(given: list[Size], target: list[Size], result: list[Size]) -> list[Size] | None:
    """For a `Reshape` without `allowzero`; None if it needs that.

    0 copies a size of the input, so no other entry may then be 0. -1 needs all other sizes to be positive.
    """
    axes = range(len(target))
    for axis in axes:
        size = result[axis]
        if identical(target[axis], -1) and (is_fixed(size) or identical(given[axis : axis + 1], [size])):
            target[axis] = size
    has_rest = any(identical(size, -1) for size in target)
    unsure = [axis for axis in axes if not identical(target[axis], -1) and not is_natural(target[axis] - 1)]
    dynamic = [axis for axis in axes if not is_fixed(target[axis])]
    copied = [axis for axis in unsure + dynamic if identical(given[axis : axis + 1], [target[axis]])]
    rest = [axis for axis in dynamic if axis not in copied]
    if len(rest) == 1 and not has_rest and all(axis in rest for axis in unsure):
        target[rest[0]] = -1
        unsure = []
    elif rest and not has_rest:
        copied = []  # The shape is computed anyway, and is more likely to be shared as it stands.
    if any(axis not in copied for axis in unsure):
        return None
    return [0 if axis in copied else target[axis] for axis in axes]


@for_python
def expand_target(given: list[Size], target: list[Size]) -> list[Size]:
    """A 1 keeps the input's size."""
    ones: list[Size] = [1] * len(target)
    shorter = [1 if identical(size, own) else size for size, own in zip(target, (ones + given)[len(given) :])]
    return shorter if all(is_fixed(size) for size in shorter) else target


@for_python
def slice_bounds(given: list[Size], bounds: list[Size], axes: list[int], steps: list[int] | None) -> list[Size]:
    """A bound at a fixed distance from the end counts from there."""
    for place, bound in enumerate(bounds):
        is_forward = steps is None or not steps or steps[place] > 0
        if not is_fixed(bound) and is_forward and is_natural(bound):
            offset = bound - given[axes[place]]
            if is_fixed(offset):
                bounds[place] = offset if fixed(offset) < 0 else LAST
    return bounds
