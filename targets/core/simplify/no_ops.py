"""Removes nodes that change nothing."""

from math import copysign, nan

from popgen.api import Tensor, rewrite
from popgen.helpers import identical, is_floating, made_by, node_output, numbers
from popgen.operatorfactory import op

NO_OP = {"stage": "simplify", "group": "no_ops"}
LONGEST_CHAIN = 16


def moved(x: Tensor) -> Tensor | None:
    """The operand of a node that gives nothing but elements of it."""
    found = made_by(x, op.expand, op.reshape, op.unsqueeze, op.squeeze, op.transpose, op.slice)
    return None if found is None else found[0]


def only_number(x: Tensor) -> float:
    items = numbers(x)
    for item in items:
        if item != items[0] or copysign(1, item) != copysign(1, items[0]):
            return nan
    return items[0] if items else nan


def filling(x: Tensor) -> float:
    """The one number that `x` is known to be filled with, or else NaN."""
    if moved(x) is None:
        return only_number(x)
    for _ in range(LONGEST_CHAIN):
        source = moved(x)
        if source is None:
            return only_number(x)
        x = source
    return nan


def if_whole(x: Tensor) -> Tensor | None:
    """`x`, if it has the shape of the result."""
    return x if identical(x.shape, node_output().shape) else None


def is_neutral(x: Tensor, neutral: float) -> bool:
    """The sign of a float's zero counts: -0.0 + 0.0 is 0.0."""
    number = filling(x)
    return number == neutral and (not is_floating(x) or copysign(1, number) == copysign(1, neutral))


for operator, neutral in [(op.add, -0.0), (op.mul, 1.0), (op.logical_and, 1.0), (op.logical_or, 0.0)]:

    @rewrite(operator, dtypes="real", **NO_OP)
    def beside_neutral(a, b, neutral=neutral):
        if is_neutral(b, neutral) and if_whole(a) is not None:
            return a
        return if_whole(b) if is_neutral(a, neutral) else None


for operator, neutral in [(op.sub, 0.0), (op.div, 1.0), (op.pow, 1.0)]:

    @rewrite(operator, dtypes="real", **NO_OP)
    def before_neutral(a, b, neutral=neutral):
        return if_whole(a) if is_neutral(b, neutral) else None


@rewrite(op.expand, op.tile, op.identity, **NO_OP)
def same_shape(x, *_):
    """An identity that states better sizes stays until no pass reads sizes."""
    return if_whole(x)


@rewrite(op.slice, **NO_OP)
def whole_slice(x, *_, steps):
    return if_whole(x) if steps is None or all([step > 0 for step in steps]) else None


for operator in (op.neg, op.logical_not):

    @rewrite(operator, **NO_OP)
    def twice(x, operator=operator):
        inner = made_by(x, operator)
        return None if inner is None else inner[0]


@rewrite(op.where, **NO_OP)
def known_choice(condition, a, b):
    choice = filling(condition)
    if a is b or choice == 1:
        return if_whole(a)
    return if_whole(b) if choice == 0 else None


@rewrite(op.concat, **NO_OP)
def without_empty_parts(xs, axis):
    parts = [x for x in xs if not identical(x.shape[axis], 0)]
    if len(parts) == 1:
        return parts[0]
    return op.concat(parts, axis) if 0 < len(parts) < len(xs) else None
