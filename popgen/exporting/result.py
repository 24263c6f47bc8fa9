"""What `export` returns."""

from __future__ import annotations

import contextlib
import io
import os
import re
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from popgen._deferred import Deferred
from popgen.errors import PopgenError
from popgen.exporting.outline import outline
from popgen.exporting.quantising import Distance
from popgen.exporting.ranges import Ranges
from popgen.exporting.rules import Rules
from popgen.ir.graph import Node, Origin, Program
from popgen.onnx_writer.tensors import byte_count
from popgen.passes.rewriting import Conversion
from popgen.targets import writing
from popgen.trace.locations import place
from popgen.trace.request import Capture, Request
from popgen.trace.sizes.guards import Assumption

if TYPE_CHECKING:
    from popgen.exporting import factorisations, runtime_release
else:
    factorisations = Deferred("exporting.factorisations")
    runtime_release = Deferred("exporting.runtime_release")

if TYPE_CHECKING:
    from popgen.exporting.running import Runner
    from popgen.exporting.verification import Verifier
    from popgen.targets import Graph


_KINDS = {"branch": "branch", "cond": "branch", "loop": "loop", "while_loop": "loop", "scan": "loop"}


class ControlFlow(NamedTuple):
    kind: str
    origin: Origin

    def __str__(self) -> str:
        return f"{self.kind} at {place(self.origin)}"


def _tests(branch: Node) -> list[Any]:
    """The size that an `If` tests, where it tests one."""
    source = branch.inputs[0] and branch.inputs[0].node
    while source and source.op == "cast":
        source = source.inputs[0] and source.inputs[0].node
    return list(source.attributes["values"]) if source and source.op == "size_tensor" else []


def _layers(modules: list[str]) -> str:
    """Names that differ only in their first number are written as one, such as `layers.{0,2}.attention`."""
    numbers: dict[tuple[str, str], list[str]] = {}
    for name in filter(None, dict.fromkeys(modules)):
        before, number, after = [*re.split(r"\b(\d+)\b", name, maxsplit=1), "", ""][:3]
        numbers.setdefault((before, after), []).append(number)
    return ", ".join(
        before + (found[0] if len(found) == 1 else f"{{{','.join(found)}}}") + after
        for (before, after), found in numbers.items()
    )


class ExportResult:
    """An exported model, which can be saved, printed, and called like the original.

    It views the model's weights and does not copy them, so a later change to them shows in a later `save`.
    """

    def __init__(
        self,
        request: Request,
        captured: Capture,
        conversion: Conversion,
        rules: Rules,
        demanded: list[Assumption],
        ranges: Ranges,
    ) -> None:
        self._ranges = ranges
        self._request, self._captured, self._rules = request, captured, rules
        self.program: Program = captured.program
        self._conversion, self.opset_version = conversion, conversion.opset
        origins = [*self.program.origins, Origin("")]
        nodes = list(self.program.graph.walk())
        checks = [node for node in nodes if node.op == "check"]
        captured.conditions = [node.attributes["condition"] for node in self.program.graph.nodes if node.op == "check"]
        captured.messages = [node.attributes["message"] for node in checks]
        captured.tests = list(dict.fromkeys(test for node in nodes if node.op == "if" for test in _tests(node)))
        listed = [Assumption(node.attributes["message"], origins[node.origin]) for node in checks]
        # With `quantize`: what exports the model without it, and what `verify` has measured.
        self._float_twin: Callable[[], ExportResult] | None = None
        self._distances: list[Distance] = []
        self.assumptions = list(dict.fromkeys([*listed, *demanded, *captured.unchecked]))

    def _list_assumptions_of_rules(self) -> None:
        """After the conversion. Of the layers that assume the same, the first is named."""
        origins, first = [*self.program.origins, Origin("")], {text: at for at, text in self._conversion.assumed[::-1]}
        self._captured.messages = [*self._captured.messages, *first]
        self.assumptions += [Assumption(text, origins[at]) for text, at in reversed(first.items())]

    @property
    def control_flow(self) -> list[ControlFlow]:
        """Each branch and loop of the model's that went into the graph, with its source line."""
        origins = (self.program.origins[node.origin] for node in self.program.graph.walk() if node.subgraphs())
        found = (
            ControlFlow(_KINDS[one.operator], one._replace(module="")) for one in origins if one.operator in _KINDS
        )
        return list(dict.fromkeys(found))

    @property
    def input_names(self) -> list[str]:
        return [one.name for one in self._request.inputs]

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
        origins = [*self.program.origins, Origin("")]
        modules: dict[tuple[str, Origin], list[str]] = {}
        for at, text in self._conversion.notes:
            modules.setdefault((text, origins[at]._replace(module="")), []).append(origins[at].module)
        noted = [
            f"{text}, at {place(at._replace(module=_layers(names)))}" if at != origins[-1] else text
            for (text, at), names in modules.items()
        ]
        return [*factorisations.notes(self.program), *noted, *map(str, self._distances[:3])]

    @property
    def _format(self) -> str:
        """The opset, or the name of a target that has none."""
        target = self._conversion.target
        return f"opset {self.opset_version}" if target.opsets else f"target {target.name}"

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
    def _runner(self) -> Runner:
        from popgen.exporting.running import Runner  # Most exports are not run.

        return Runner(self._request, self._captured, self._conversion)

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
        with self._naming_the_runtime():
            if args is None and kwargs is None:
                return self._verifier().on_examples(self._ranges)
            return self._verifier().on_leaves(*self._call_of(args, kwargs))

    def _measure(self, args: tuple[Any, ...] | None = None, kwargs: Mapping[str, Any] | None = None) -> float:
        with self._naming_the_runtime():
            self._distances = self._verifier().distances(*self._call_of(args, kwargs))
        return max((distance.largest for distance in self._distances), default=0.0)

    def _verifier(self) -> Verifier:
        from popgen.exporting.verification import Verifier

        return Verifier(self._request, self._captured, self._runner, self._rules, self._conversion)

    def _call_of(self, args: tuple[Any, ...] | None, kwargs: Mapping[str, Any] | None) -> tuple[Any, list[Any]]:
        """The structure and the leaves of the arguments; with none, those of the example."""
        if args is None and kwargs is None:
            return self._request.tree, self._request.leaves
        call = tuple(args or ()), dict(kwargs or {})
        return self._runner.in_example_order(*call), self._runner.leaves(*call)

    def _naming_the_runtime(self) -> contextlib.AbstractContextManager[None]:
        return (
            runtime_release.naming_an_old_runtime()
            if self._conversion.target.runs_on_onnxruntime
            else contextlib.nullcontext()
        )

    def __str__(self) -> str:
        inputs, outputs, stored, nodes = outline(self.program)
        megabytes = sum(map(byte_count, stored)) / 1e6
        sections = {
            "inputs": list(map(": ".join, inputs)),
            "outputs": list(map(": ".join, outputs)),
            "control flow": list(map(str, self.control_flow)),
            "assumptions": list(map(str, self.assumptions)),
            "notes": self.notes,
        }
        lines = [f"{self._format}, {nodes} nodes, {len(stored)} weights ({megabytes:.1f} MB)"]
        for title, entries in sections.items():
            lines += [title, *(f"  {entry}" for entry in entries)] if entries else []
        return "\n".join(lines)

    __repr__ = __str__
