"""The changes that a target's step `{rewire: ...}` can make to the main graph."""

from __future__ import annotations

from collections.abc import Sequence

from popgen.errors import PopgenError, UnfitOption
from popgen.ir import graph as core
from popgen.ir.sizes import Size
from popgen.targets.graph import Node, Value


class Wiring:
    """Changes what nodes read and what the graph gives. The `Graph` beside it keeps showing the earlier state."""

    def __init__(self, program: core.Program) -> None:
        self._program = program
        self._places = {node: place for place, node in enumerate(program.graph.nodes)}
        inner = (graph for node in program.graph.walk() for graph in node.subgraphs())
        self._inner_inputs = {value for graph in inner for value in graph.inputs}

    def connect(self, node: Node, position: int, value: Value | None) -> None:
        """Let `node` read `value` as its input at `position`, or leave that input out."""
        if value is not None:
            self._require(value, node._core.inputs[position], before=node._core)
        node._core.inputs[position] = value._core if value else None

    def repeat(self, node: Node, inputs: Sequence[Value | None]) -> tuple[Value, ...]:
        """The outputs of a copy of `node` on other inputs, which runs after all other nodes."""
        if any(node._core.subgraphs()) or node._core not in self._places:
            raise ValueError("only a node of the main graph that has no subgraph can be repeated")
        for new, old in zip(inputs, node._core.inputs, strict=True):
            if new is not None:
                self._require(new, old)
        operands = [value._core if value else None for value in inputs]
        copy = core.Node(node.op, operands, node._core.attributes, node._core.origin)
        copy.outputs = [core.Value(output.dtype, output.shape, copy) for output in node._core.outputs]
        self._program.graph.nodes.append(copy)
        self._places[copy] = len(self._places)
        return tuple(map(node._views.value, copy.outputs))

    def give(self, index: int, value: Value, in_place: bool = False) -> None:
        """Make `value` an output. With `in_place`, it may share an input's buffer, so no later step may copy it."""
        self._require(value, self._program.graph.outputs[index])
        self._program.graph.outputs[index] = value._core
        if in_place:
            self._program.in_place.add(self._program.output_names[index])

    def refusal(self, option: str, why: str) -> PopgenError:
        """An error to raise where the graph cannot do what an option of the target asks for."""
        return UnfitOption(option, why)

    def _require(self, value: Value, like: core.Value | None, before: core.Node | None = None) -> None:
        new = value._core
        if like and (new.dtype is not like.dtype or not _may_equal(new.shape, like.shape)):
            raise ValueError(f"{value!r} cannot stand for {like.dtype}{like.shape}")
        end = len(self._places) if before is None else self._places.get(before, 0)
        if new in self._inner_inputs or (new.node and self._places.get(new.node, end) >= end):
            raise ValueError(f"{value!r} is not computed in the main graph before it is read")


def _may_equal(ours: list[Size], theirs: list[Size]) -> bool:
    fixed = ((a, b) for a, b in zip(ours, theirs, strict=False) if isinstance(a, int) and isinstance(b, int))
    return len(ours) == len(theirs) and all(a == b for a, b in fixed)
