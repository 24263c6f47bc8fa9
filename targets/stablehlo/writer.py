"""Writes a graph as a StableHLO module with one function, `@main`."""

from __future__ import annotations

from pathlib import Path

from popgen.targets import DType, Graph, Value

from .flow import Flow
from .operations import type_of
from .printer import Operand, Printer, quoted
from .tensors import constant, write_safetensors

_NANS = {
    DType.float16: "0x7E00",
    DType.bfloat16: "0x7FC0",
    DType.float32: "0x7FC00000",
    DType.float64: "0x7FF8" + "0" * 12,
}


def write(graph: Graph, path: Path) -> None:
    """With `external_data`, the weights are further arguments, whose data goes to a safetensors file."""
    apart = graph.weights if graph.options["external_data"] else ()
    with path.open("wb", buffering=2**16) as file:
        out = Printer(file)
        inputs = [*graph.inputs, *apart]
        out.known.update(zip(inputs, out.fresh([type_of(value) for value in inputs]), strict=True))
        arguments = ", ".join(f"{out.known[value]} {_named(value.name)}" for value in inputs)
        outputs = zip(graph.outputs, graph.output_names, strict=True)
        results = ", ".join(f"{type_of(value)} {_named(name)}" for value, name in outputs)
        file.write(f"func.func @main({arguments}) -> ({results}) {{\n".encode())
        for value in graph.weights:
            if value not in out.known:
                out.known[value] = constant(out, value)
        _body(Flow(out), graph)
        file.write(b"}\n")
        out.define_locations()
    if apart:
        write_safetensors(apart, path.with_suffix(".safetensors"))


def _named(name: str) -> str:
    return f"{{popgen.name = {quoted(name)}}}"


def _body(flow: Flow, graph: Graph) -> None:
    for value in graph.inputs:
        _assert_sizes(flow, value)
    results, sound = flow.graph(graph, [], is_main=True)
    if sound:
        results = [_spoiled(flow, sound[0], *pair) for pair in zip(results, graph.outputs, strict=True)]
    names, types = ", ".join(one.name for one in results), ", ".join(one.type for one in results)
    flow.out.line(f'"func.return"({names}) : ({types}) -> ()')


def _assert_sizes(flow: Flow, value: Value) -> None:
    """A type says only that a size is dynamic, not that it is the same as another."""
    for axis, size in enumerate(value.shape):
        if not isinstance(size, int) and (size.op != "symbol" or size.source is not value or size.axis != axis):
            agrees = flow.out.compare(flow.sizes.of_axis(value, axis), "EQ", flow.sizes.scalar(size))
            flow.assertion(agrees, f"axis {axis} of `{value.name}` has the size {size}")


def _spoiled(flow: Flow, sound: Operand, result: Operand, value: Value) -> Operand:
    """After a failed check, each float is NaN and each integer the largest of its dtype."""
    if value.dtype == DType.bool:
        return result
    largest = 2 ** (value.dtype.bits - value.dtype.name.startswith("int")) - 1
    return flow.out.one("select", [sound, result, flow.filled(_NANS.get(value.dtype, largest), value)], result.type)
