"""Walks nodes backwards, and accumulates the gradient of each value."""

from __future__ import annotations

import importlib
from collections.abc import Iterable, Sequence

from popgen.differentiate.draws import read_draws, record_draws
from popgen.differentiate.history import History
from popgen.errors import LoweringError
from popgen.generated import op
from popgen.generated.passes.gradients import masked, only_scales
from popgen.generated.prelude import restated
from popgen.generated.runtime.fitting import filled, fitted, moved
from popgen.generated.traits import SELECTS, STEEP, STOPS_GRADIENT
from popgen.ir import sizes
from popgen.ir.backend import load_table
from popgen.ir.builder import Builder
from popgen.ir.dtypes import FLOAT, DType
from popgen.ir.graph import Graph, Node, Value
from popgen.ir.loops import Loop
from popgen.ir.replay import replay

Pairs = Iterable[tuple[Value | None, Value | None]]


def reads(node: Node) -> list[Value]:
    """The values that gradients can flow to from the outputs of `node`."""
    if node.op == "custom_gradient":
        return [value for value in node.inputs[len(node.outputs) :] if value]
    if node.op in STOPS_GRADIENT:
        return []
    found = [value for value in node.inputs if value]
    for graph in node.subgraphs():
        found += [*(value for inner in graph.nodes for value in reads(inner)), *graph.outputs]
    return list(dict.fromkeys(found))


def influences(graph: Graph, output: Value) -> set[Value]:
    """The values that the gradient of `output` can reach."""
    found = {output}
    for node in reversed(graph.nodes):
        if any(value in found and value.dtype.category >= FLOAT for value in node.outputs):
            found.update(reads(node))
    return found


def _picks_row(node: Node, tensors: list[Value]) -> bool:
    index = node.inputs[1] if node.op == "gather" else None
    return index is not None and not index.shape and node.inputs[0] in tensors


class Reverse:
    """With `is_repeatable`, it builds gradients that can be differentiated again."""

    def __init__(self, ir: Builder, packages: Sequence[str], is_repeatable: bool = False) -> None:
        self.ir, self.table, self._is_repeatable = ir, load_table(packages), is_repeatable

    def gradients(self, nodes: list[Node], seeds: Pairs, sources: Sequence[Value]) -> list[Value]:
        active = set(sources)
        for node in nodes:
            if not active.isdisjoint(reads(node)):
                active.update(value for value in node.outputs if value.dtype.category >= FLOAT)
        found: dict[Value, Value] = {}
        # A lowering may compute several formulas and pick one. PyTorch never sees the others, so their slopes must
        # not turn a gradient of 0 into NaN. These values lead to such a choice within their own lowering.
        optional: set[Value] = set()

        def accumulate(pairs: Pairs, unused: Value | None = None) -> None:
            for value, gradient in pairs:
                if value and gradient and value in active:
                    if unused:
                        gradient = masked(self.ir, gradient, unused, self._is_repeatable)
                    gradient = fitted(self.ir, gradient, value)
                    found[value] = op.add(self.ir, found[value], gradient) if value in found else gradient

        accumulate(seeds)
        for node in reversed(nodes):
            reached = [value for value in reads(node) if value in active]
            if reached and any(value in found for value in node.outputs):
                self.ir.origin = node.origin
                try:
                    if node.op in ("if", "loop"):
                        accumulate((self._branches if node.op == "if" else self._loop)(node, found, reached))
                        continue
                    given = [found.get(value) or filled(self.ir, value, 0) for value in node.outputs]
                    is_optional = not optional.isdisjoint(node.outputs)
                    if (is_optional or node.op in SELECTS) and node.origin >= 0:
                        optional.update(x for x in reached if x.node and x.node.origin == node.origin)
                    is_masked = is_optional and node.op in STEEP and not only_scales(*node.outputs)
                    accumulate(self._backward(node, given), op.equal(self.ir, given[0], 0) if is_masked else None)
                except _Located:
                    raise
                except LoweringError as error:
                    raise _Located(f"{self._place(node)}: {error}") from None
        return [found.get(source) or filled(self.ir, source, 0) for source in sources]

    def _place(self, node: Node) -> str:
        if node.origin < 0:
            return f"cannot differentiate `{node.op}`"
        origin = self.ir.program.origins[node.origin]
        line = f"{origin.file}:{origin.line}: " if origin.file else ""
        return f"{line}cannot differentiate {origin.operator}{f' ({origin.module})' if origin.module else ''}"

    def _backward(self, node: Node, given: list[Value]) -> Pairs:
        if node.op == "custom_gradient":
            graph, arguments, copies = node.attributes["backward"], reads(node), {}
            if self._is_repeatable:  # One that reads its own results must then read the copies that have this gradient.
                pairs = zip(node.inputs, node.outputs, strict=False)
                copies = {raw: copy for raw, copy in pairs if raw and raw.node and raw not in arguments}
            wider = Graph([*graph.inputs, *copies], graph.nodes, graph.outputs)
            return zip(arguments, replay(self.ir, wider, [*given, *copies.values()]), strict=True)
        if node.op == "identity":
            return [(node.inputs[0], given[0])]
        return self._by_rule(node, given)

    def _by_rule(self, node: Node, given: list[Value]) -> Pairs:
        if (row := self.table.get(f"gradient:{node.op}")) is None:
            raise LoweringError(f"the IR operator `{node.op}` has no gradient rule")
        several = row.parameters[0][1] == "tensor[]"
        arguments: list[object] = [given, node.outputs] if several else [given[0], node.outputs[0]]
        tensors = iter(node.inputs)
        for name, kind in row.parameters[2:]:
            if kind.startswith("tensor"):
                arguments.append(list(tensors) if kind == "tensor[]" else next(tensors))
            else:
                arguments.append(node.attributes[name])
        rule = getattr(importlib.import_module(row.module), row.function)
        return zip(node.inputs, rule(self.ir, *arguments), strict=True)

    def _run_again(self, graph: Graph, inputs: list[Value], tape: Value | None) -> tuple[list[Node], list[Value]]:
        """The nodes and outputs of a copy of a subgraph, whose own values are out of reach."""
        start = len(self.ir.graph.nodes)
        outputs = replay(self.ir, graph, inputs)
        if tape:
            read_draws(self.ir, start, tape, self.ir.tensor(0, DType.int64))
        return self.ir.graph.nodes[start:], outputs

    def _through(self, nodes: list[Node], seeds: Pairs, sources: list[Value]) -> list[Value]:
        """A seed has the sizes of its value, but may have other symbols for them."""
        return self.gradients(
            nodes, [(x, restated(self.ir, seed, x.shape)) for x, seed in seeds if x and seed], sources
        )

    def _branches(self, node: Node, seeds: dict[Value, Value], reached: list[Value]) -> Pairs:
        tape, graphs = record_draws(self.ir, node), []
        for branch in (node.attributes["then_branch"], node.attributes["else_branch"]):
            self.ir.open_graph()
            nodes, outputs = self._run_again(branch, [], tape)
            pairs = zip(outputs, map(seeds.get, node.outputs), strict=True)
            graphs.append(self.ir.close_graph(self._through(nodes, pairs, reached)))
        assert node.inputs[0]
        return zip(reached, self.ir.join_branches(node.inputs[0], graphs[0], graphs[1]), strict=True)

    def _loop(self, node: Node, seeds: dict[Value, Value], reached: list[Value]) -> Pairs:
        """The forward loop keeps its state at each iteration; a second loop takes those in reverse."""
        tape = record_draws(self.ir, node)
        ir, loop = self.ir, Loop(node)
        others = (inner for inner in loop.body.nodes if not _picks_row(inner, reached))
        inside = {value for inner in others for value in reads(inner)} | set(loop.body.outputs)
        captured = [value for value in reached if value in inside]
        flowing = [position for position, one in enumerate(loop.carried) if one.first.dtype.category >= FLOAT]
        carried = [loop.carried[position] for position in flowing]
        groups, history = loop.groups(), History(ir, loop)
        start = [seeds.get(one.result) or filled(ir, one.result, 0) for one in carried]
        start += [filled(ir, value, 0) for value in captured]
        growing = [groups[position] for position in flowing] + [[-1] * len(value.shape) for value in captured]
        iteration, state = ir.begin_loop(start, growing)
        index = ir.tensor(sizes.maximum(history.rounds - 1 - iteration, 0), DType.int64)
        inputs = history.carried(index)
        drawn = next((history.piece(tape, one, index) for one in loop.collected if tape and one.result is tape), None)
        before = list(loop.body.outputs)
        nodes, outputs = self._run_again(loop.body, [index, ir.tensor(True, DType.bool), *inputs], drawn)
        copies = dict(zip(before, outputs, strict=True))
        pairs = [(copies[one.last], gradient) for one, gradient in zip(carried, state, strict=False)]
        for one in loop.collected:
            if seed := seeds.get(one.result):
                pairs.append((copies[one.piece], history.piece(seed, one, index)))
        picks = [inner for inner in nodes if _picks_row(inner, reached)]
        sources = [inputs[position] for position in flowing] + captured + [pick.outputs[0] for pick in picks]
        found = self._through([inner for inner in nodes if inner not in picks], pairs, sources)
        sums = zip(state[len(carried) :], found[len(carried) :], strict=False)
        last = found[: len(carried)] + [op.add(ir, total, part) for total, part in sums]
        indices = [index for pick in picks for index in pick.inputs[1:] if index]
        results = iter(ir.end_loop(history.rounds, [], start, last, found[len(last) :] + indices))
        targets = [one.first for one in carried] + captured
        totals = [(value, restated(ir, next(results), value.shape)) for value in targets]
        rows = [next(results) for _ in picks]
        return [*totals, *map(self._scattered, picks, rows, results)]

    def _scattered(self, pick: Node, rows: Value, indices: Value) -> tuple[Value | None, Value | None]:
        """The gradient of `x[t]` is as large as `x`, so a loop only stacks rows, which this scatters at once."""
        x, axis = pick.inputs[0], pick.attributes["axis"] % len(rows.shape)
        rows = moved(self.ir, rows, 0, axis)
        whole = Node("gather", [x, indices], {"axis": axis})
        whole.outputs = [op.gather(self.ir, x, indices, axis)]
        return next(iter(self._by_rule(whole, [rows])))


class _Located(LoweringError):
    """An error that names its node already."""
