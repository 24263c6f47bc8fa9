"""Removes the results of branches and loops that nothing needs, and the values that loops carry in vain."""

from __future__ import annotations

from collections.abc import Sequence

from popgen.ir.editing import size_operands, symbols_of
from popgen.ir.graph import Graph, Node, Program, Value
from popgen.ir.loops import Loop
from popgen.ir.sizes import Atom


def remove_dead_results(program: Program) -> None:
    """`remove_dead` must follow, since unused nodes may still read what this takes away."""
    needs = _Needs(program)
    live = needs.values
    for node in needs.flow:
        before = [node.outputs, *(graph.inputs for graph in node.subgraphs())]
        if node.op == "loop":
            loop = Loop(node)
            loop.carried = [one for one in loop.carried if one.inner in live]
            loop.collected = [one for one in loop.collected if one.result in live]
            loop.store()
        else:
            for branch in node.subgraphs():
                branch.outputs = [x for x, output in zip(branch.outputs, node.outputs, strict=True) if output in live]
            node.outputs = [output for output in node.outputs if output in live]
        for old, new in zip(before, [node.outputs, *(graph.inputs for graph in node.subgraphs())], strict=True):
            # A later pass may ask for any size of a value that is left.
            gone = set(old) - set(new)
            for symbol, value, axis in symbols_of(new if gone else ()):
                if symbol.source in gone:
                    symbol.source, symbol.axis = value, axis


class _Needs:
    """Marks from the outputs and the checks backwards, so a value that only feeds its own next round is not marked."""

    def __init__(self, program: Program) -> None:
        self.flow: list[Node] = []
        self.values: set[Value | None] = set()
        self._table = program.sizes
        self._nodes: set[Node] = set()
        self._atoms: set[int] = set()
        self._sources: dict[Value | None, list[Value]] = {}  # What a result or a carried value is made from.
        self._siblings: dict[Value, Sequence[Value]] = {}
        self._waiting: list[Value | None] = list(program.graph.outputs)
        self._symbols: list[Atom] = []
        self._survey(program.graph)
        while self._waiting or self._symbols:
            if not self._waiting:
                self._read(self._symbols.pop())
            elif (value := self._waiting.pop()) not in self.values:
                self.values.add(value)
                self._waiting += self._sources.get(value, ())
                if value and value.node:
                    self._run(value.node)

    def _survey(self, graph: Graph) -> bool:
        """Returns whether the graph has a check."""
        found = False
        for node in graph.nodes:
            if node.op in ("if", "loop"):
                self._connect(node)
            if sum(map(self._survey, node.subgraphs())) or node.op == "check":
                self._run(node)
                found = True
        return found

    def _connect(self, node: Node) -> None:
        self.flow.append(node)
        self._siblings |= dict.fromkeys(node.outputs, node.outputs)
        if node.op == "if":
            for output, *sources in zip(node.outputs, *(graph.outputs for graph in node.subgraphs()), strict=True):
                self._sources[output] = sources
            return
        loop = Loop(node)
        self._siblings |= dict.fromkeys(loop.body.inputs, loop.body.inputs)
        for first, inner, last, result in loop.carried:
            self._sources |= {result: [inner], inner: [first, last]}
        self._sources |= {result: [piece] for piece, result, _ in loop.collected}

    def _run(self, node: Node) -> None:
        if node in self._nodes:
            return
        self._nodes.add(node)
        self._waiting += node.inputs[:1] if node.op == "loop" else node.inputs
        for graph in node.subgraphs() if node.op != "if" else ():
            self._waiting += graph.outputs[:1] if node.op == "loop" else graph.outputs
        for size in size_operands(node):
            for index in self._table.atoms_in(size, self._atoms):
                self._atoms.add(index)
                self._symbols.append(self._table.atoms[index])

    def _read(self, symbol: Atom) -> None:
        """Several results can have one size. It is read from one that is needed anyway, if there is any."""
        if symbol.source not in self.values:
            for other, value, axis in symbols_of(self._siblings.get(symbol.source, ())):
                if other is symbol and value in self.values:
                    symbol.source, symbol.axis = value, axis
                    break
            self._waiting.append(symbol.source)
