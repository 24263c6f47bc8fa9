"""Holds the lowering of one operator against eager PyTorch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch

from popgen import exporting
from popgen._extras import require
from popgen.errors import InternalError, PopgenError
from popgen.maintaining import screening
from popgen.maintaining.names import overloads_named
from popgen.maintaining.samples import Sample, samples

DTYPES = (torch.float32, torch.int64, torch.bool, torch.float16, torch.float64)


class Verdict(NamedTuple):
    sample: Sample
    kind: Literal["pass", "wrong", "refused", "crashed"]
    reason: str = ""


def samples_of(name: str, dtype: torch.dtype, hints: Sequence[Any] = ()) -> list[Sample]:
    overloads = overloads_named(name)
    if overloads[0].name.startswith("aten::"):
        require("expecttest", "PyTorch's database of samples")
    return samples(overloads, dtype, hints)


@dataclass(frozen=True)
class Bench:
    """Tries samples under a user's specs and target."""

    specs: Sequence[Path] = ()
    target: str | None = None

    def exported(self, sample: Sample) -> exporting.ExportResult:
        """The exporter sees zeros, so a graph that holds on to the example's values is found out."""
        zeros = tuple(map(torch.zeros_like, sample.tensors))
        return exporting.export(lambda *xs: sample(*xs), zeros, specs=self.specs, target=self.target)

    def verdict(self, sample: Sample) -> Verdict:
        try:
            result = self.exported(sample)
        except PopgenError as error:
            return Verdict(sample, "crashed" if isinstance(error, InternalError) else "refused", str(error))
        try:
            result.verify(sample.tensors)
        except PopgenError as error:
            return Verdict(sample, "crashed" if isinstance(error, InternalError) else "wrong", str(error))
        return Verdict(sample, "pass")

    def smallest(self, failures: Sequence[Verdict]) -> Verdict:
        """The failure with the fewest elements, halved for as long as it fails in the same way."""
        found = min(failures, key=lambda one: sum(tensor.numel() for tensor in one.sample.tensors))
        alike = (one for one in map(self.verdict, _halves(found.sample)) if one.kind == found.kind)
        return self.smallest([smaller]) if (smaller := next(alike, None)) else found


def _halves(sample: Sample) -> Iterator[Sample]:
    """Only tensors of one shape are cut, since some kernels trust their shapes to fit and crash if they do not."""
    shapes = {tensor.shape for tensor in sample.tensors if tensor.dim()}
    for axis, size in enumerate(shapes.pop()) if len(shapes) == 1 else ():
        for start, stop in ((0, size // 2), (size // 2, size)) if size > 1 else ():
            leaves = [
                x.narrow(axis, start, stop - start).contiguous() if isinstance(x, torch.Tensor) and x.dim() else x
                for x in sample.leaves
            ]
            half = sample._replace(leaves=leaves)
            if screening.accepted([half.eager])[0]:
                yield half
