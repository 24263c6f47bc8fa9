"""Decides whether a result of the graph matches that of eager PyTorch."""

from __future__ import annotations

from collections.abc import Iterable

import torch

from popgen.generated.operators import OPERATORS
from popgen.ir.graph import Program, Value

_TOLERANCE = {torch.float16: 2e-2, torch.bfloat16: 6e-2, torch.float32: 1e-3, torch.float64: 1e-6}
HUGE = 1e4


def compare(got: torch.Tensor, want: torch.Tensor, values: bool = True) -> tuple[float, str | None]:
    """The largest absolute error, and what is wrong if anything is."""
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return 0.0, f"it is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
    if not values or not want.numel():
        return 0.0, None
    if want.is_complex():
        got, want = (torch.view_as_real(tensor.resolve_conj()) for tensor in (got, want))
    error, close = 0.0, got == want
    if want.is_floating_point():
        tolerance, narrow = _TOLERANCE[want.dtype], want.element_size() == 2
        got, want = got.double(), want.double()
        # Rounding errors grow with the typical element, also where one element cancels to nearly 0. With 16 bits,
        # those of the largest elements spread to the rest. The huge numbers that stand for masked logits do not count.
        sizes = want[(want.abs() < HUGE) & (want != 0)].abs()
        typical = 0.0 if not len(sizes) else (2 * sizes.square().mean().sqrt() if narrow else sizes.median()).item()
        close = torch.isclose(got, want, tolerance, tolerance * max(typical, 0.01), equal_nan=True)
        error = (got - want).abs().nan_to_num(0.0, 0.0).max().item()
    if close.all():
        return error, None
    index = tuple((~close).nonzero()[0].tolist())
    count = f"{int((~close).sum())} of {close.numel()} elements differ"
    return error, f"{count}, the first at {list(index)}, which is {got[index].item()}, not {want[index].item()}"


def random_values(program: Program, drawn: Iterable[Value] = ()) -> set[Value]:
    """The values that depend on random numbers, or on those in `drawn`."""
    found = set(drawn)
    draws = {name for name, signature in (OPERATORS | program.operators).items() if signature.random}
    for node in program.graph.walk():
        inner = (value for part in node.subgraphs() for value in part.outputs)
        if node.op in draws or not found.isdisjoint(node.inputs) or not found.isdisjoint(inner):
            found.update(node.outputs)
    return found
