"""Places the nodes that compute symbolic sizes, each size once. The formulas are in `op_specs/passes/sizes.py`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from popgen._deferred import Deferred
from popgen.errors import LoweringError
from popgen.generated import op
from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from popgen.ir.editing import symbols_of
from popgen.ir.graph import Node, Program, Value
from popgen.ir.sizes import Atom, Size, Sym

FORMULAS = Deferred("popgen.generated.passes.sizes")


class Scope:
    """An open graph: its nodes so far, and those among them that compute sizes."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.shared: dict[Any, Value] = {}
        self.defined: list[Value] = []
        self.atoms: list[int] = []


class SizeNodes(Builder):
    """A size is an int64 tensor of shape [1]. Its node goes into the outermost graph that has its operands."""

    def __init__(self, program: Program, gathers: bool) -> None:
        super().__init__(program)
        self._table, self.gathers = program.sizes, gathers
        self.scopes: list[Scope] = []
        # The depth of each value that is visible now. Constants and weights are not listed.
        self.depths: dict[Value, int] = {}
        self._sizes: dict[Sym, Value] = {}
        self.atoms: dict[int, Value] = {}  # By index, those that are visible now.
        self._indices = {atom: index for index, atom in enumerate(program.sizes.atoms)}
        self._sources: dict[Atom, Value] = {}

    def open(self, inputs: Sequence[Value]) -> None:
        self.scopes.append(Scope())
        self._define(inputs, len(self.scopes) - 1)

    def close(self) -> list[Node]:
        scope = self.scopes.pop()
        for value in scope.defined:
            del self.depths[value]
        for index in scope.atoms:
            self.atoms.pop(index, None)
        return scope.nodes

    def append(self, node: Node, depth: int | None = None) -> None:
        depth = len(self.scopes) - 1 if depth is None else depth
        self.scopes[depth].nodes.append(node)
        self._define(node.outputs, depth)

    def _define(self, values: Sequence[Value], depth: int) -> None:
        self.scopes[depth].defined += values
        for value in values:
            self.depths[value] = depth

    def emit(
        self,
        op: str,
        inputs: list[Any],
        attributes: dict[str, Any],
        dtypes: list[DType],
        shapes: Callable[[], Sequence[list[Size]]],
        share: bool = True,
    ) -> list[Value]:
        """A node that can fail is not hoisted, since its subgraph may never run."""
        key = (op, *inputs, *(tuple(one) if isinstance(one, list) else one for one in attributes.values()))
        for scope in self.scopes:
            if key in scope.shared:
                return [scope.shared[key]]
        # A check has a message. What is known of a dynamic divisor may hold only in this subgraph.
        can_fail = "message" in attributes or (op in ("div", "mod") and not all(inputs[1].data or [0]))
        operands = [*inputs, *(one for one in attributes.values() if type(one) is Value)]
        depth = len(self.scopes) - 1 if can_fail else max(self.depths.get(one, 0) for one in operands)
        node = Node(op, inputs, attributes, self.origin)
        value = self.scopes[depth].shared[key] = Value(dtypes[0], shapes()[0], node)
        node.outputs = [value]
        self.append(node, depth)
        return [value]

    def read_from(self, symbol: Atom, source: Value) -> None:
        """Read `symbol` as the only element of `source` from now on."""
        self._sources[symbol] = source
        self._sizes.clear()
        # Only an atom that was computed after the symbol can depend on it.
        while self._indices[symbol] in self.atoms:
            self.atoms.popitem()

    def read_after(self, symbol: Atom, zero: Value) -> None:
        """Make all that needs `symbol` from now on wait for `zero`."""
        self.read_from(symbol, op.add(self, FORMULAS.atom(self, self._table.of_atom(self._indices[symbol])), zero))

    # What the specs call

    def computed(self, size: Size) -> Value:
        if not isinstance(size, Sym):
            return self.constant([size], DType.int64, [1])
        if self._sizes.get(size) not in self.depths:
            for index in self._table.atoms_in(size, self.atoms):
                value = self.atoms[index] = FORMULAS.atom(self, self._table.of_atom(index))
                self.scopes[self.depths.get(value, 0)].atoms.append(index)
            self._sizes[size] = FORMULAS.total(self, size)
        return self._sizes[size]

    def source_of(self, symbol: Atom) -> tuple[Value, int | None]:
        for source, axis in ((self._sources.get(symbol), None), (symbol.source, symbol.axis)):
            if source is not None and (source in self.depths or source.data is not None):
                return source, axis
        # The source lies in a closed subgraph, so the size is read from a tensor that came out of it.
        for other, value, axis in symbols_of(self.depths):
            if other is symbol:
                return value, axis
        if symbol.source is not None and symbol.source.node is None and symbol.source.name:
            return symbol.source, symbol.axis  # A weight.
        raise LoweringError(f"the size `{symbol}` is needed where no tensor has it")

    # ONNX's forms of three operators, which the IR lacks: with no bounds, and with a tensor in place of sizes.

    def whole_shape(self, x: Value) -> Value:
        return self.emit("shape", [x], {}, [DType.int64], lambda: [[len(x.shape)]])[0]

    def reshaped_to(self, x: Value, target: Value, shape: list[Size], allowzero: bool) -> Value:
        return self.emit("reshape", [x], {"shape": target, "allowzero": allowzero}, [x.dtype], lambda: [shape])[0]

    def sliced_from(self, x: Value, start: Value) -> Value:
        bounds = {"starts": start, "ends": [2**63 - 1], "axes": [0], "steps": None}
        return self.emit("slice", [x], bounds, [x.dtype], lambda: [x.shape])[0]
