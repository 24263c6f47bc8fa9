"""What `export` returns."""

from __future__ import annotations

import io
import os
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import IO, TYPE_CHECKING, Any

from popgen._deferred import Deferred
from popgen.errors import PopgenError
from popgen.exporting.exported import Exported
from popgen.ir.graph import Program
from popgen.targets import writing
from popgen.trace.request import Ranges
from popgen.trace.sizes.guards import Assumption

if TYPE_CHECKING:
    from popgen.exporting import running, summary
    from popgen.exporting.summary import ControlFlow
    from popgen.exporting.verifying import runtime_release, verifier
    from popgen.exporting.verifying.distances import Distance
    from popgen.targets import Graph
else:
    running = Deferred("popgen.exporting.running")
    runtime_release = Deferred("popgen.exporting.verifying.runtime_release")
    summary = Deferred("popgen.exporting.summary")
    verifier = Deferred("popgen.exporting.verifying.verifier")


class ExportResult:
    """An exported model, which can be saved, printed, and called like the original.

    It views the model's weights and does not copy them, so a later change to them shows in a later `save`.
    """

    def __init__(
        self,
        exported: Exported,
        demanded: list[Assumption],
        ranges: Ranges,
        float_twin: Callable[[], ExportResult] | None,
    ) -> None:
        """With `quantize`, `float_twin` exports the model without it."""
        self._exported, self._conversion = exported, exported.conversion
        self._ranges, self._float_twin = ranges, float_twin
        self._distances: list[Distance] = []  # From the float model, as `verify` has measured them.
        self.program: Program = exported.program
        self.opset_version = exported.conversion.opset
        traced = dict.fromkeys([*exported.checked, *demanded])
        self.assumptions = [*traced, *exported.assumed]

    @property
    def control_flow(self) -> list[ControlFlow]:
        """Each branch and loop of the model's that went into the graph, with its source line."""
        return summary.control_flow(self.program)

    @property
    def input_names(self) -> list[str]:
        return [one.name for one in self._exported.request.inputs]

    @property
    def output_names(self) -> list[str]:
        return list(self.program.output_names)

    @property
    def graph(self) -> Graph:
        """The read-only graph that the target's writer is given."""
        return writing.graph_of(self._conversion)

    @property
    def notes(self) -> list[str]:
        """What else the summary says of the graph, such as where it is not exact."""
        return [*summary.notes(self._exported), *map(str, self._distances[:3])]

    @property
    def model_proto(self) -> Any:
        """The model as an `onnx.ModelProto`, with its weights."""
        if not self._conversion.target.writes_onnx:
            raise PopgenError(f"The target `{self._conversion.target.name}` writes no ONNX; use `save` or `graph`.")
        import onnx

        buffer = io.BytesIO()
        self.save(buffer)
        return onnx.load_model_from_string(buffer.getvalue())

    def save(
        self,
        f: str | os.PathLike[str] | IO[bytes],
        external_data: bool | None = None,
        progress: Callable[[int, int], None] | None = None,
    ) -> None:
        """Write the target's file. ONNX's weights go to `<f>.data` with `external_data`, and by default past 2 GB."""
        writing.save(self._conversion, f, external_data, progress)

    @cached_property
    def _runner(self) -> running.Runner:
        return running.Runner(self._exported)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run the graph on ONNX Runtime, or with the target's runner. Writes to inputs and buffers are not applied.

        With `grad`, it returns the model's result and a dict of the gradients.
        """
        return self._runner.call(args, kwargs)

    def verify(self, args: tuple[Any, ...] | None = None, kwargs: Mapping[str, Any] | None = None) -> float:
        """Run the graph beside eager PyTorch, and return the largest error; raise if it is too large.

        With no arguments it uses the example inputs, and then other sizes where sizes are dynamic. With `quantize`, it
        verifies the same export without that, and then returns how far this one is from the float model.
        """
        if self._float_twin:
            self._float_twin().verify(args, kwargs)
            return self._measure(args, kwargs)
        with runtime_release.naming_an_old_runtime(self._conversion.target):
            return self._verifier().verify(args, kwargs, self._ranges)

    def _measure(self, args: tuple[Any, ...] | None = None, kwargs: Mapping[str, Any] | None = None) -> float:
        with runtime_release.naming_an_old_runtime(self._conversion.target):
            self._distances = self._verifier().distances(args, kwargs)
        return max((distance.largest for distance in self._distances), default=0.0)

    def _verifier(self) -> verifier.Verifier:
        return verifier.Verifier(self._exported, self._runner)

    def __str__(self) -> str:
        return summary.printed(self._exported, list(map(str, self.assumptions)), self.notes)

    __repr__ = __str__
