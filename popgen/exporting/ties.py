"""Judges a graph that quantises what it computes by how far the model itself moves when a few roundings change.

A number that lies almost between two levels may take either, since runtimes differ in its last bits. The next layers
then see a whole step of difference, which tips more numbers. So no fixed tolerance holds.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from popgen.exporting.comparison import HUGE, compare
from popgen.ir.graph import Program
from popgen.passes.quantised import QUANTISING

# The names of the calls that may quantise their first argument.
_ROUNDING = re.compile("quant|dynamic|^linear|^conv")
# It moves the largest number of a grid of 8 bits by an eighth of a step, or so.
_NUDGE = 2.0**-10
# A kernel with this attribute rounds its input to 8 bits where the model does not, which moves it by as much.
_ROUNDING_KERNEL, _FULL_STEP = ("accuracy_level", 4), 2.0**-7
_RUNS = 4


def nudge(program: Program) -> float:
    """By what share to move the model's numbers; 0 if the graph quantises nothing that it computes."""
    nodes = list(program.graph.walk())
    if any(node.attributes.get(_ROUNDING_KERNEL[0]) == _ROUNDING_KERNEL[1] for node in nodes):
        return _FULL_STEP
    return _NUDGE if any(node.op in QUANTISING for node in nodes) else 0.0


class _Nudging(TorchFunctionMode):
    def __init__(self, seed: int, share: float) -> None:
        self._generator, self._share = torch.Generator().manual_seed(seed), share

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        x = args[0] if args else None
        if type(x) is torch.Tensor and x.is_floating_point() and _ROUNDING.search(getattr(func, "__name__", "")):
            noise = torch.randn(x.shape, generator=self._generator).to(x.device)
            args = ((x * (1 + self._share * noise)).to(x.dtype), *args[1:])
        return func(*args, **(kwargs or {}))


def nudged_runs(eager: Callable[[], Sequence[torch.Tensor]], share: float) -> list[Sequence[torch.Tensor]]:
    """The model's results where each number is moved a little before it is quantised."""
    runs = []
    for seed in range(_RUNS):
        with _Nudging(seed, share):
            runs.append(eager())
    return runs


def explain(got: torch.Tensor, want: torch.Tensor, nudged: list[torch.Tensor]) -> bool:
    """Whether `got` is no further from `want` than a nudged run is. NaNs and masked logits must agree."""
    plain = want.abs() < HUGE
    if compare(got[~plain], want[~plain])[1]:
        return False
    ours, *theirs = ((x - want)[plain].double().norm() for x in (got, *nudged) if x.shape == want.shape)
    return any(ours <= 1.5 * one for one in theirs)
