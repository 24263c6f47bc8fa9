"""Holds the lowering of one operator against eager PyTorch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch

from popgen import exporting
from popgen.errors import PopgenError
from popgen.maintaining.names import overloads_named
from popgen.trace.recording import Sample, samples

DTYPES = (torch.float32, torch.int64, torch.bool, torch.float16, torch.float64)


@dataclass
class Trial:
    """Each list has its smallest sample first."""

    passed: int = 0
    refused: list[tuple[Sample, str]] = field(default_factory=list)
    wrong: list[tuple[Sample, str]] = field(default_factory=list)


def samples_of(name: str, dtype: torch.dtype) -> list[Sample]:
    wanted = {schema.name for schema in overloads_named(name)}
    found = samples(next(iter(wanted)).partition(".")[0], dtype)
    return [sample for sample in found if str(sample.overload).replace(".", "::", 1) in wanted]


def exported(sample: Sample, specs: Sequence[Path] = ()) -> exporting.ExportResult:
    """The exporter sees zeros, so a graph that holds on to the example's values is found out."""
    return exporting.export(lambda *xs: sample(*xs), tuple(map(torch.zeros_like, sample.tensors)), specs=specs)


def trial(name: str, dtype: torch.dtype, specs: Sequence[Path] = ()) -> Trial:
    found = Trial()
    for sample in samples_of(name, dtype):
        failures = found.refused
        try:
            result = exported(sample, specs)
            failures = found.wrong
            result.verify(sample.tensors)
            found.passed += 1
        except PopgenError as error:
            failures.append((sample, str(error)))
    return found
