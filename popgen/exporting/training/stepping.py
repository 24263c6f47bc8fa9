"""Runs a training step, whose state passes from step to step without being copied."""

from __future__ import annotations

from typing import Any

import torch

from popgen.exporting.exported import Exported
from popgen.exporting.running import Runner, in_dtype
from popgen.pytorch.dtypes import TORCH_TYPES
from popgen.trace.model.weights import array_of


class Stepper(Runner):
    def __init__(self, exported: Exported, state: list[str]) -> None:
        super().__init__(exported)
        self._names, self._weights = state, exported.program.weights
        # What is not here still has the value in the file.
        self._state: dict[str, Any] = {}

    def run(self, leaves: list[Any]) -> list[torch.Tensor]:
        feeds = {one.name: self._fed(one.name, leaves[one.leaf]) for one in self._request.inputs}
        results = self._results(feeds | self._state, "step")
        named = dict(zip(self._captured.program.output_names, results, strict=True))
        self._state |= {name: named[f"{name}.updated"] for name in self._names}
        return self._tensors(results[: len(self._captured.dtypes) - len(self._captured.updated)])

    def fill(self, name: str, number: float) -> None:
        """A group whose parameters have no gradient has no rate in the graph."""
        if weight := self._weights.get(name):
            self._state[name] = self._fed(name, torch.tensor(float(number), dtype=TORCH_TYPES[weight.value.dtype]))

    def read(self, name: str) -> torch.Tensor:
        """One of the model's tensors."""
        dtype = self._captured.state[name].dtype
        if name in self._state:
            return in_dtype(self._session.given(self._state[name]), dtype)
        tensor = torch.tensor(self._weights[name].array)
        return in_dtype(tensor, dtype) if dtype.is_complex else tensor.view(dtype)

    def store(self) -> None:
        """Make the present state that of the program."""
        for name, value in self._state.items():
            self._weights[name].array = array_of(self._session.given(value))
