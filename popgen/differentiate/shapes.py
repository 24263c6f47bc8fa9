"""Fits a gradient to the value that it belongs to."""

from __future__ import annotations

from popgen.generated import op, prelude
from popgen.ir import sizes
from popgen.ir.builder import Builder
from popgen.ir.dtypes import COMPLEX
from popgen.ir.graph import Value
from popgen.ir.sizes import Size, Sym


def filled(ir: Builder, like: Value, number: int) -> Value:
    result: Value = op.expand(ir, ir.tensor(number, like.dtype), like.shape)
    return result


def fitted(ir: Builder, gradient: Value, value: Value) -> Value:
    """Undo broadcasting and promotion."""
    if gradient.dtype.category == COMPLEX and value.dtype.category != COMPLEX:
        gradient = op.real(ir, gradient)
    if gradient.shape != value.shape:
        gradient = _summed_to(ir, gradient, value.shape)
    return ir.tensor(gradient, value.dtype)


def _summed_to(ir: Builder, gradient: Value, shape: list[Size]) -> Value:
    if len(gradient.shape) < len(shape):
        gradient = op.unsqueeze(ir, gradient, list(range(len(shape) - len(gradient.shape))))
    extra = len(gradient.shape) - len(shape)
    split, axes = gradient.shape[:extra], list(range(extra))
    for have, want in zip(gradient.shape[extra:], shape, strict=True):
        if want == 1 and have != 1:
            axes.append(len(split))
            split += [have, 1]
        elif isinstance(want, Sym) and have not in (want, 1):
            # Only the run tells whether this axis was broadcast: it was if its size is 1.
            axes.append(len(split))
            split += [prelude.select(sizes.equal(want, 1), have, 1), want]
        else:
            split.append(have)
    if len(split) > len(gradient.shape):
        gradient = op.reshape(ir, gradient, split)
    gradient = op.reduce_sum(ir, gradient, axes, keepdims=False)
    summed: Value = prelude.with_shape(ir, op.expand(ir, gradient, shape), shape)
    return summed
