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

from popgen.exporting.verifying.comparison import HUGE, compare

# The names of the calls that may quantise their first argument.
_ROUNDING = re.compile("quant|dynamic|^linear|^conv")
_RUNS = 4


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
