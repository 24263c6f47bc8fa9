"""Reads ONNX's operators that have subgraphs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from popgen.errors import LoweringError
from popgen.generated import op
from popgen.generated.runtime.fitting import moved
from popgen.ir import runtime, sizes
from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from popgen.ir.graph import Value
from popgen.ir.sizes import Size
from popgen.onnx_reader.calls import Call

# Reads a graph on some inputs, and gives its outputs.
Subgraph = Callable[[Any, Sequence[Value]], list[Value]]


def _branches(call: Call, read: Subgraph) -> list[Value]:
    """With a fixed condition only one branch counts, and the other may give other ranks or make no sense."""
    ir, graphs = call.ir, [call.take("then_branch"), call.take("else_branch")]
    if len(graphs[0].output) != len(graphs[1].output):
        raise LoweringError("its branches differ in their number of outputs")
    flag = op.reshape(ir, call.inputs[0], [])
    if flag.data is not None:
        return read(graphs[not flag.data[0]], [])
    branches = []
    for graph in graphs:
        ir.open_graph()
        branches.append(ir.close_graph(read(graph, [])))
    return ir.join_branches(flag, branches[0], branches[1])


def _carrying(ir: Builder, first: list[Value], step: Callable[[list[Value]], list[Value]]) -> list[Value]:
    """Open a loop, and give the results of `step`, which start with the carried values.

    An axis counts as fixed only if the step provably keeps it, and two axes as equal only if it keeps them so. Where
    that fails, the step is read again with less assumed.
    """
    growing = [[-1] * len(value.shape) for value in first]
    while True:
        state = ir.begin_loop(first, growing)[1]
        results = step(state)
        if len(results) < len(first):
            raise LoweringError("its body gives fewer values than it carries")
        groups: dict[tuple[int, Size, Size], int] = {}
        found = []
        for axes, inner, after in zip(growing, state, results, strict=False):
            if len(inner.shape) != len(after.shape):
                raise LoweringError(f"a value that it carries changes its rank, from {inner.shape} to {after.shape}")
            keys = zip(axes, inner.shape, after.shape, strict=True)
            found.append([-1 if g < 0 and a == b else groups.setdefault((g, a, b), len(groups)) for g, a, b in keys])
        if found == growing:
            return results
        growing = found
        ir.close_graph([])


def _loop(call: Call, read: Subgraph) -> list[Value]:
    ir, body, flag = call.ir, call.take("body"), call.value(1)
    first = [value for value in call.inputs[2:] if value]
    steps = sizes.maximum(runtime.of_length(call.sizes(count), 1)[0], 0) if (count := call.value(0)) else None
    true = ir.constant([True], DType.bool, [])
    start = true if flag is None or flag.data == (True,) else op.reshape(ir, flag, [])

    def step(state: list[Value]) -> list[Value]:
        # The body may take the iteration's number and the condition as vectors of one element.
        ranks = [len(port.type.tensor_type.shape.dim) for port in body.input]
        given = [
            op.reshape(ir, value, [1] * rank) for value, rank in zip([ir.graph.inputs[0], true], ranks, strict=False)
        ]
        results = read(body, [*given, *state])
        if len(results) <= len(state):
            raise LoweringError("its body gives fewer values than it carries")
        return results[1:] + results[:1]

    *outputs, again = _carrying(ir, first, step)
    goes_on = again.data == (True,)
    if flag is None and steps is not None and not goes_on:
        raise LoweringError("it has no condition but its body gives one, which ONNX ignores and ONNX Runtime obeys")
    going = [] if goes_on and start is true and steps is not None else [start, op.reshape(ir, again, [])]
    return ir.end_loop(steps, going, first, outputs[: len(first)], outputs[len(first) :])


def _scan(call: Call, read: Subgraph) -> list[Any]:
    ir, body, count = call.ir, call.take("body"), call.take("num_scan_inputs")
    if call.written_opset < 9:
        raise LoweringError("before opset 9 it has a batch axis, which ONNX's converter drops")
    if not 0 < count <= len(call.inputs):
        raise LoweringError(f"it cannot scan {count} of its {len(call.inputs)} inputs")
    values = [value for value in call.inputs if value]
    first = values[:-count]

    def ways(side: str, length: int) -> list[tuple[int, int]]:
        lists = [
            runtime.of_length(call.take(f"scan_{side}_{name}", [0] * length), length) for name in ("axes", "directions")
        ]
        return list(zip(*lists, strict=True))

    def oriented(x: Value, backwards: int) -> Any:
        return op.slice(ir, x, [-1], [-(2**63) + 1], [0], [-1]) if backwards else x

    scanned = []
    for x, (axis, backwards) in zip(values[-count:], ways("input", count), strict=True):
        scanned.append(oriented(moved(ir, x, axis, 0), backwards))

    def step(state: list[Value]) -> list[Value]:
        return read(body, [*state, *(op.gather(ir, x, ir.graph.inputs[0]) for x in scanned)])

    outputs = _carrying(ir, first, step)
    results = ir.end_loop(scanned[0].shape[0], [], first, outputs[: len(first)], outputs[len(first) :])
    stacks = zip(results[len(first) :], ways("output", len(results) - len(first)), strict=True)
    return results[: len(first)] + [moved(ir, oriented(x, backwards), 0, axis) for x, (axis, backwards) in stacks]


READINGS: dict[str, Callable[[Call, Subgraph], list[Any]]] = {"If": _branches, "Loop": _loop, "Scan": _scan}
