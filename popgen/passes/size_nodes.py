"""Builds the nodes that compute symbolic sizes, each size once."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from popgen.errors import LoweringError
from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from popgen.ir.editing import made_by, operands
from popgen.ir.graph import Node, Program, Value
from popgen.ir.sizes import Atom, Size, Sym, is_natural, terms_of


class Scope:
    """An open graph: its nodes so far, and those among them that compute sizes."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.shared: dict[Any, Value] = {}
        self.defined: list[Value] = []
        self.atoms: list[int] = []


class SizeNodes:
    """A size is an int64 tensor of shape [1]. Its node goes into the outermost graph that has its operands."""

    def __init__(self, program: Program, gathers: bool) -> None:
        self._table, self._gathers = program.sizes, gathers
        self._constants = Builder(program)
        self.scopes: list[Scope] = []
        self.origin = -1
        # The depth of each value that is visible now. Constants and weights are not listed.
        self.depths: dict[Value, int] = {}
        self._sizes: dict[Sym, Value] = {}
        self._atoms: dict[int, Value] = {}  # By index, those that are visible now.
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
            self._atoms.pop(index, None)
        return scope.nodes

    def append(self, node: Node, depth: int | None = None) -> None:
        depth = len(self.scopes) - 1 if depth is None else depth
        self.scopes[depth].nodes.append(node)
        self._define(node.outputs, depth)

    def _define(self, values: Sequence[Value], depth: int) -> None:
        self.scopes[depth].defined += values
        for value in values:
            self.depths[value] = depth

    def constant(self, elements: Sequence[float], dtype: DType = DType.int64) -> Value:
        return self._constants.constant(elements, dtype, [len(elements)])

    def emit(
        self,
        op: str,
        inputs: Sequence[Value],
        shape: Sequence[Size] = (1,),
        dtype: DType = DType.int64,
        hoist: bool = True,
        /,
        **attributes: Any,
    ) -> Value:
        """A node's output. One that can fail is not hoisted, since its subgraph may never run."""
        key = (op, *inputs, *(tuple(one) if isinstance(one, list) else one for one in attributes.values()))
        for scope in self.scopes:
            if key in scope.shared:
                return scope.shared[key]
        depth = max(self.depths.get(value, 0) for value in inputs) if hoist else len(self.scopes) - 1
        node = Node(op, list(inputs), attributes, self.origin)
        value = self.scopes[depth].shared[key] = Value(dtype, list(shape), node)
        node.outputs = [value]
        self.append(node, depth)
        return value

    def read_from(self, symbol: Atom, source: Value) -> None:
        """Read `symbol` as the only element of `source` from now on."""
        self._sources[symbol] = source
        self._sizes.clear()
        # Only an atom that was computed after the symbol can depend on it.
        while self._indices[symbol] in self._atoms:
            self._atoms.popitem()

    def scalar(self, size: Size) -> Value:
        if not isinstance(size, Sym):
            return self._constants.constant([size], DType.int64, [])
        if (atom := size.atom) and atom.kind == "symbol":
            source, axis = self._source(atom)
            if axis is None and not source.shape:
                return source
        vector = self.size(size)
        lifted = made_by(vector, "unsqueeze") if self._gathers else None
        return operands(lifted)[0] if lifted else self.emit("squeeze", [vector], (), axes=[0])

    def flag(self, size: Size) -> Value | None:
        """A comparison of sizes, or its opposite, as a 0-d bool. None for any other size."""
        for truth, negated in ((size, False), (1 - size, True)):
            if isinstance(truth, Sym) and (atom := truth.atom) and atom.kind in ("is_zero", "is_natural"):
                return self.emit("squeeze", [self._compare(atom, negated)], (), DType.bool, axes=[0])
        return None

    def vector(self, sizes: Sequence[Size]) -> Value:
        if len(sizes) > 1 and (whole := self._span(sizes)):
            return whole
        parts: list[Value] = []
        for fixed, run in groupby(sizes, lambda size: isinstance(size, int)):
            items: list[Any] = list(run)
            parts += [self.constant(items)] if fixed else map(self.size, items)
        if len(parts) < 2:
            return parts[0] if parts else self.constant([])
        return self.emit("concat", parts, [len(sizes)], axis=0)

    def _span(self, sizes: Sequence[Size]) -> Value | None:
        """Sizes that are neighbouring axes of one tensor need one node."""
        for offset, size in enumerate(sizes):
            if isinstance(size, Sym) and (atom := size.atom) and atom.kind == "symbol":
                source, axis = self._source(atom)
                start = -1 if axis is None else axis - offset
                if start >= 0 and source.shape[start : start + len(sizes)] == list(sizes):
                    return self.emit("shape", [source], [len(sizes)], start=start, end=start + len(sizes))
                break
        return None

    def size(self, size: Size) -> Value:
        if not isinstance(size, Sym):
            return self.constant([size])
        if self._sizes.get(size) not in self.depths:
            for index in self._table.atoms_in(size, self._atoms):
                value = self._atoms[index] = self.atom(self._table.atoms[index])
                self.scopes[self.depths.get(value, 0)].atoms.append(index)
            self._sizes[size] = self._polynomial(size)
        return self._sizes[size]

    def _polynomial(self, size: Sym) -> Value:
        # The constant comes last, so `n + m + 1` reuses `n + m`.
        terms = sorted(terms_of(size), key=lambda term: (not term[0], term[1] < 0))
        if len(terms) > 1 and terms[0][1] < 0 and not terms[-1][0]:
            terms.insert(0, terms.pop())
        total = self._term(*terms[0])
        for monomial, factor in terms[1:]:
            subtracts = factor < 0 and bool(monomial)
            term = self._term(monomial, -factor if subtracts else factor)
            total = self.emit("sub" if subtracts else "add", [total, term])
        return total

    def _term(self, monomial: tuple[int, ...], factor: int) -> Value:
        factors = [self._atoms[index] for index in monomial]
        if factor != 1 or not factors:
            factors.append(self.constant([factor]))
        product = factors[0]
        for other in factors[1:]:
            product = self.emit("mul", [product, other])
        return product

    def _source(self, symbol: Atom) -> tuple[Value, int | None]:
        for source, axis in ((self._sources.get(symbol), None), (symbol.source, symbol.axis)):
            if source is not None and (source in self.depths or source.data is not None):
                return source, axis
        # The source lies in a closed subgraph, so the size is read from a tensor that came out of it.
        for value in self.depths:
            for axis, size in enumerate(value.shape):
                if isinstance(size, Sym) and size.atom is symbol:
                    return value, axis
        if symbol.source is not None and symbol.source.node is None and symbol.source.name:
            return symbol.source, symbol.axis  # A weight.
        raise LoweringError(f"the size `{symbol}` is needed where no tensor has it")

    def atom(self, atom: Atom) -> Value:
        if atom.kind == "symbol":
            source, axis = self._source(atom)
            if axis is not None and self._gathers:
                shape = self.emit("shape", [source], [len(source.shape)], start=None, end=None)
                return self.emit("unsqueeze", [self.emit("gather", [shape, self.scalar(axis)], (), axis=0)], axes=[0])
            if axis is not None:
                return self.emit("shape", [source], start=axis, end=axis + 1)
            return source if source.shape == [1] else self.emit("reshape", [source], shape=[1], allowzero=False)
        if atom.kind in ("is_zero", "is_natural"):
            return self.emit("cast", [self._compare(atom)], to=DType.int64)
        a, *others = map(self.size, atom.operands)
        if atom.kind == "broadcast":
            for b in others:
                a = self.emit("where", [self.emit("equal", [a, self.constant([1])], (1,), DType.bool), b, a])
            return a
        if atom.kind == "sum":
            return a
        if atom.kind in ("min", "max"):
            return self.emit(atom.kind, [a, *others])
        (b,) = others
        safe = isinstance(atom.operands[1], int)  # What is known of a dynamic divisor may hold only in this subgraph.
        if atom.kind == "mod" or not all(map(is_natural, atom.operands)):
            rest = self.emit("mod", [a, b], (1,), DType.int64, safe, fmod=False)
            if atom.kind == "mod":
                return rest
            a = self.emit("sub", [a, rest])  # Div truncates, so it gets an exact multiple.
        return self.emit("div", [a, b], (1,), DType.int64, safe)

    def _compare(self, atom: Atom, negated: bool = False) -> Value:
        """`a - b >= 0` is computed as `a >= b`."""
        terms = terms_of(atom.operands[0])
        left = self._table.polynomial({monomial: factor for monomial, factor in terms if factor > 0})
        op = "equal" if atom.kind == "is_zero" else "less" if negated else "greater_or_equal"
        found = self.emit(op, [self.size(left), self.size(left - atom.operands[0])], (1,), DType.bool)
        return self.emit("logical_not", [found], (1,), DType.bool) if negated and op == "equal" else found
