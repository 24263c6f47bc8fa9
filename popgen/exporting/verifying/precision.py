"""Judges a result that was computed in 16 bits by its distance from the float32 result.

Two correct 16-bit runs of a deep model can differ by more than any fixed tolerance, because they round in different
places. So the graph passes if it is about as near to the float32 result as eager PyTorch is.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from popgen.exporting.verifying import ties
from popgen.exporting.verifying.comparison import HUGE, compare

_NARROW = (torch.float16, torch.bfloat16)
# How many times further than eager PyTorch the graph may be: in the root mean square, and in the worst element.
_TYPICAL, _WORST = 3.0, 5.0
# Where eager PyTorch's own error is this share of the result, a wrong graph would be as near as a right one.
_NOISE = 0.25


class Judge:
    """Compares the outputs of one run. `eager` runs the model again, which only a mismatch makes use of.

    `nudge` is not 0 where the graph quantises what it computes.
    """

    def __init__(self, eager: Callable[[], Sequence[torch.Tensor]], nudge: float = 0.0) -> None:
        self._eager, self._nudge = eager, nudge

    def compare(
        self, index: int, got: torch.Tensor, want: torch.Tensor, values: bool = True
    ) -> tuple[float, str | None]:
        """The largest difference from `want`, which is output `index` of `eager`, and what is wrong if anything is."""
        error, problem = compare(got, want, values)
        if not problem or not want.is_floating_point() or (got.dtype, got.shape) != (want.dtype, want.shape):
            return error, problem
        if self._nudge and ties.explain(got, want, [results[index] for results in self._nudged]):
            return error, None
        if index >= len(self._exact) or self._exact[index].shape != want.shape:
            return error, problem
        objection = _objection(got, want, self._exact[index])
        return error, None if objection is None else f"{problem}{objection}"

    @cached_property
    def _nudged(self) -> list[Sequence[torch.Tensor]]:
        return ties.nudged_runs(self._eager, self._nudge)

    @cached_property
    def _exact(self) -> Sequence[torch.Tensor]:
        """The model's results in float32. There are none if it uses no 16-bit number, or runs only in 16 bits."""
        try:
            with _InFloat32() as mode:
                results = [result.detach() for result in self._eager()]
        except Exception:
            return []
        return results if mode.widened else []


def _objection(got: torch.Tensor, want: torch.Tensor, exact: torch.Tensor) -> str | None:
    """What to add to the report of a mismatch, or None if rounding explains it."""
    # An infinity, a NaN or a masked logit has no distance, and must be as in either run.
    plain = (want.abs() < HUGE) & (exact.abs() < HUGE)
    if all(compare(got[~plain], other[~plain].to(got.dtype))[1] for other in (want, exact)):
        return ""
    if not plain.any():
        return None
    exact = exact[plain].double()
    ours, theirs = ((result[plain].double() - exact).abs() for result in (got, want))
    if _rms(theirs) > _NOISE * _rms(exact):
        return (
            ". Eager PyTorch's own 16-bit result is too far from the float32 result to judge by, "
            "so verify the model in float32"
        )
    if _rms(ours) <= _TYPICAL * _rms(theirs) and ours.max() <= _WORST * theirs.max():
        return None
    return (
        f". The graph is {_rms(ours):.2g} from the float32 result (at most {ours.max():.2g}), "
        f"and eager PyTorch only {_rms(theirs):.2g} (at most {theirs.max():.2g})"
    )


def _rms(tensor: torch.Tensor) -> float:
    return tensor.square().mean().sqrt().item()


class _InFloat32(TorchFunctionMode):
    """Runs each PyTorch call on float32 copies of its 16-bit tensors, wherever the model keeps them."""

    def __init__(self) -> None:
        self.widened = False
        # A tensor has one copy, which takes the writes to it. Holding the tensor keeps its id from being used again.
        self._copies: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (torch.Tensor.half, torch.Tensor.bfloat16):
            func, self.widened = torch.Tensor.float, True
        args, kwargs = self._wide(args), {name: self._wide(value) for name, value in (kwargs or {}).items()}
        if not torch.is_autocast_enabled("cpu"):
            return func(*args, **kwargs)
        self.widened = True
        with torch.autocast("cpu", enabled=False):
            return func(*args, **kwargs)

    def _wide(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(self._wide, value))
        is_tensor = isinstance(value, torch.Tensor)
        dtype = value.dtype if is_tensor else value
        if not isinstance(dtype, torch.dtype) or dtype not in _NARROW:
            return value
        self.widened = True
        if not is_tensor:
            return torch.float32
        if id(value) not in self._copies:
            self._copies[id(value)] = value, value.detach().float().requires_grad_(value.requires_grad)
        return self._copies[id(value)][1]
