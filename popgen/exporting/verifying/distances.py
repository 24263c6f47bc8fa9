"""Measures how far `quantize=` has moved a graph's results."""

from __future__ import annotations

from typing import NamedTuple

import torch

from popgen.exporting.verifying.comparison import HUGE


class Distance(NamedTuple):
    """How far an output is from that of the float model. `share` is the ratio of two roots of mean squares."""

    output: str
    largest: float
    share: float

    def __str__(self) -> str:
        return f"`{self.output}` is {self.share:.2%} from the float model's, and at most {self.largest:.2g}"


def distance(output: str, got: torch.Tensor, want: torch.Tensor) -> Distance:
    """Infinities, NaNs and masked logits do not count. A size that depends on the data may differ: then all does."""
    if got.shape != want.shape:
        return Distance(output, float("inf"), float("inf"))
    wide = torch.promote_types(want.dtype, torch.float64)
    got, want = got.to(wide), want.to(wide)
    plain = want.isfinite() & ((want.abs() < HUGE) | (want.real > 0))
    errors = (got - want)[plain].abs().nan_to_num(float("inf"), float("inf"))
    if not errors.any():
        return Distance(output, 0.0, 0.0)
    return Distance(output, errors.max().item(), (errors.norm() / want[plain].norm()).item())
