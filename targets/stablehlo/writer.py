"""Writes a graph as a StableHLO module with one function, `@main`."""

from __future__ import annotations

from pathlib import Path

from popgen.targets import DType, Graph, Value

from .elements import ELEMENTS
from .flow import Flow
from .operations import type_of
from .printer import FAILURE, Printer, quoted
from .tensors import constant, write_safetensors


def write(graph: Graph, path: Path) -> None:
    """With `external_data`, the weights are further arguments, whose data goes to a safetensors file."""
    apart = graph.weights if graph.options["external_data"] else ()
    with path.open("wb", buffering=2**16) as file:
        flow = Flow(out := Printer(file), graph)
        inputs = [*graph.inputs, *apart]
        out.known.update(zip(inputs, out.fresh([type_of(value) for value in inputs]), strict=True))
        arguments = ", ".join(f"{out.known[value]} {_named(value.name)}" for value in inputs)
        outputs = zip(graph.outputs, graph.output_names, strict=True)
        results = ", ".join(f"{type_of(value)} {_named(name)}" for value, name in outputs)
        # A bool has no spare value that could show a failed check.
        reports = bool(flow.numbers) and any(value.dtype == DType.bool for value in graph.outputs)
        results += f", {FAILURE} {_named('popgen.failure')}" * reports
        checks = f" attributes {{popgen.checks = [{', '.join(map(quoted, flow.numbers))}]}}" * bool(flow.numbers)
        file.write(f"func.func @main({arguments}) -> ({results}){checks} {{\n".encode())
        for value in graph.weights:
            if value not in out.known:
                out.known[value] = constant(out, value)
        _body(flow, graph, reports)
        file.write(b"}\n")
        out.define_locations()
    if apart:  # `model.safetensors` is often the checkpoint that the weights came from.
        write_safetensors(apart, path.with_name(f"{path.name}.safetensors"))


def _named(name: str) -> str:
    return f"{{popgen.name = {quoted(name)}}}"


def _body(flow: Flow, graph: Graph, reports: bool) -> None:
    for value in graph.inputs:
        _assert_sizes(flow, value)
    results, failure = flow.graph(graph, [])
    if failure:
        sound = flow.is_sound(*failure)
        spoiled = (flow.filled(ELEMENTS[value.dtype].spoiled, value) for value in graph.outputs)
        results = [flow.out.one("select", [sound, a, b], a.type) for a, b in zip(results, spoiled, strict=True)]
        number = flow.out.one("convert", failure, FAILURE, "popgen.failure")  # The runner reads this last operation.
        results += [number] * reports
    names, types = ", ".join(one.name for one in results), ", ".join(one.type for one in results)
    flow.out.line(f'"func.return"({names}) : ({types}) -> ()')


def _assert_sizes(flow: Flow, value: Value) -> None:
    """A type says only that a size is dynamic, not that it is the same as another."""
    for axis, size in enumerate(value.shape):
        if not isinstance(size, int) and (size.op != "symbol" or size.source is not value or size.axis != axis):
            agrees = flow.out.compare(flow.sizes.of_axis(value, axis), "EQ", flow.sizes.scalar(size))
            flow.assertion(agrees, f"axis {axis} of `{value.name}` has the size {size}")
