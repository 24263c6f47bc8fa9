"""The operator of `torch.ao` that observes a tensor's range and rounds it in one call."""

from __future__ import annotations

from typing import Any

import torch

from popgen.errors import LoweringError
from popgen.pytorch.operators import Operator
from popgen.pytorch.private import eagerly
from popgen.trace.dispatch.quantised.tensor import by_spec
from popgen.trace.tracer import Tracer

ACTS_FOR_THE_MODEL = True


def _is_on(tracer: Tracer, switch: Any) -> bool:
    if (known := tracer.known(switch)) is None:
        raise LoweringError("its switches must be the same in every run")
    with eagerly():
        return bool(known)


def _observe(tracer: Tracer, x: Any, running: Any, reduction: str, axes: list[int], rate: float) -> None:
    """An end that is still infinite has seen nothing."""
    end = tracer.apply(reduction, tracer.apply("detach", x), axes) if axes else tracer.apply("detach", x)
    moved = tracer.apply(
        "add.Tensor", running, tracer.apply("mul.Scalar", tracer.apply("sub.Tensor", end, running), rate)
    )
    tracer.apply("copy_", running, tracer.apply("where.self", tracer.apply("isinf", running), end, moved))


def _settle(tracer: Tracer, operator: Operator, bound: list[Any]) -> bool:
    """Where the range is known, let PyTorch choose the grid, and write only what that changes. Whether it is known."""
    state = [tracer.known(tensor) for tensor in bound[1:7]]
    if any(tensor is None for tensor in state):
        return False
    old: Any = state
    with eagerly():
        new = [tensor.clone() for tensor in old]
        operator.overload(torch.zeros(new[2].numel(), 1), *new, *bound[7:10], 0, *bound[11:])
        changed = [position for position in (4, 5) if not torch.equal(old[position], new[position])]
    for position in changed:
        tracer.apply("copy_", bound[1 + position], tracer.weights.constant(new[position]))
    return True


def fused_observer(tracer: Tracer, operator: Operator, bound: list[Any]) -> Any:
    x, observes, rounds, least, most, scale, zero, rate, low, high, axis, per_channel, symmetric = bound
    if per_channel and 0 in tracer.place(least).shape:
        raise LoweringError("it has observed nothing yet; run the model once before exporting it")
    if is_observing := _is_on(tracer, observes):
        rank = len(tracer.place(x).shape)
        axes = [one for one in range(rank) if not per_channel or one != axis]
        _observe(tracer, x, least, "amin", axes, rate)
        _observe(tracer, x, most, "amax", axes, rate)
    if not _is_on(tracer, rounds):
        return tracer.apply("clone", x)
    if is_observing or not _settle(tracer, operator, bound):
        grid = by_spec("popgen::grid_for_range.default", least, most, low, high, symmetric)
        for buffer, chosen in zip((scale, zero), grid, strict=True):
            tracer.apply("copy_", buffer, chosen)
    if per_channel:
        return tracer.apply("fake_quantize_per_channel_affine", x, scale, zero, axis, low, high)
    return tracer.apply("fake_quantize_per_tensor_affine.tensor_qparams", x, scale, zero, low, high)
