"""Holds an exported function against eager PyTorch."""

import io
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import onnxruntime
import torch
from torch.utils import _pytree as pytree

import popgen

Tensors = Sequence[torch.Tensor]

TOLERANCE = {torch.float16: 2e-2, torch.float32: 2e-4, torch.float64: 1e-7}

# Further back ends, which must write the same bytes as the default one. `--compare-backend` fills it.
OTHER_BACKENDS: list[str] = []


class Function(torch.nn.Module):
    """A callable as a module whose outputs are the tensors in its result."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(leaf for leaf in pytree.tree_leaves(self.function(*inputs)) if isinstance(leaf, torch.Tensor))


@dataclass(frozen=True)
class Case:
    """A function, exported once for the sizes of `inputs`, then run on them and on each of `others`."""

    function: Callable[..., Any]
    inputs: Tensors
    others: Sequence[Tensors] = ()
    dynamic: Sequence[dict[int, str] | None] | None = None
    """For each input, the names of its dynamic axes."""
    values: int | None = None
    """How many outputs have values to compare. Of the others, only dtypes and shapes count."""
    tolerance: float | None = None
    options: dict[str, Any] = field(default_factory=dict)
    """Keywords of `popgen.export`."""

    def export(self) -> bytes:
        """The ONNX file. The exporter sees zeros, so a graph that holds on to the example's values is found out."""
        file = io.BytesIO()
        popgen.export(
            Function(self.function),
            tuple(torch.zeros_like(x) for x in self.inputs),
            file,
            input_names=[f"x{i}" for i in range(len(self.inputs))],
            dynamic_shapes=(tuple(self.dynamic),) if self.dynamic else None,
            **self.options,
        )
        return file.getvalue()

    def _export_with_each_backend(self) -> bytes:
        """All back ends write the same file, or give the same refusal."""
        outcomes: list[bytes | popgen.PopgenError] = []
        for environment in ({}, *({"POPGEN_BACKEND": name} for name in OTHER_BACKENDS)):
            with mock.patch.dict(os.environ, environment):
                try:
                    outcomes.append(self.export())
                except popgen.PopgenError as error:
                    outcomes.append(error)
        first, *others = (x if isinstance(x, bytes) else str(x) for x in outcomes)
        for name, other in zip(OTHER_BACKENDS, others, strict=True):
            if other != first:
                refusals = [x for x in (first, other) if isinstance(x, str)]
                raise AssertionError(f"the {name} back end disagrees: {refusals or 'it writes another file'}")
        if isinstance(outcomes[0], popgen.PopgenError):
            raise outcomes[0]
        return outcomes[0]

    def eager(self, inputs: Tensors) -> list[torch.Tensor]:
        with torch.no_grad():
            return list(Function(self.function)(*[x.clone() for x in inputs]))

    def load(self) -> Callable[..., list[torch.Tensor]]:
        """The exported file, as a function of tensors on ONNX Runtime."""
        file = self._export_with_each_backend()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
        results = [output.name for output in session.get_outputs() if not output.name.endswith(".updated")]

        def run(*inputs: torch.Tensor) -> list[torch.Tensor]:
            feeds = {x.name: as_real(inputs[int(x.name[1:])]).contiguous().numpy() for x in session.get_inputs()}
            return [torch.from_numpy(array) for array in session.run(results, feeds)]

        return run

    def check(self) -> None:
        run = self.load()
        for inputs in (self.inputs, *self.others):
            got, wanted = run(*inputs), self.eager(inputs)
            assert wanted, "the function returns no tensor"
            assert [(x.dtype, x.shape) for x in got] == [(x.dtype, x.shape) for x in map(as_real, wanted)]
            for a, b in zip(got[: self.values], wanted, strict=False):
                bound = self._bound(a.dtype) if a.is_floating_point() else 0
                # The error of a finite complex number is relative to its modulus, not to each part.
                whole = b.is_complex() and bool(b.isfinite().all())
                pair = (torch.complex(*a.unbind(-1)), b.resolve_conj()) if whole else (a, as_real(b))
                torch.testing.assert_close(*pair, rtol=bound, atol=bound, equal_nan=True)

    def _bound(self, dtype: torch.dtype) -> float:
        if self.tolerance is not None:
            return self.tolerance
        narrow = any(x.dtype == torch.float16 for x in self.inputs)
        return TOLERANCE[torch.float16 if narrow else dtype]


def as_real(x: torch.Tensor) -> torch.Tensor:
    """A complex tensor crosses the graph's boundary with a last axis of 2."""
    x = x.detach().resolve_conj().resolve_neg()
    return torch.view_as_real(x) if x.is_complex() else x


def check(
    function: Callable[..., Any],
    *inputs: torch.Tensor,
    others: Sequence[Tensors] = (),
    dynamic: Sequence[dict[int, str] | None] | None = None,
    values: int | None = None,
    tolerance: float | None = None,
    **options: Any,
) -> None:
    """Asserts that the exported `function` agrees with PyTorch. The arguments are the fields of `Case`."""
    Case(function, inputs, others, dynamic, values, tolerance, options).check()


def exported(function: Callable[..., Any], *inputs: torch.Tensor, **fields: Any) -> Callable[..., list[torch.Tensor]]:
    """The exported `function`, for a test that judges its results by other means."""
    return Case(function, inputs, **fields).load()
