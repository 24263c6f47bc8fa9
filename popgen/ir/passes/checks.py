"""Turns a graph's checks into nodes that fail.

ONNX has no assertion. A check gathers from a table of one zero, at an index that is out of range when the check fails,
and the node is named after the message, which runtimes print. That zero is then added to sizes, and tensors are
sliced from it, which changes neither. So no optimiser can drop the check, and it fails before the nodes that need it.
"""

from __future__ import annotations

from popgen.ir import sizes
from popgen.ir.dtypes import DType
from popgen.ir.graph import Graph, Node, Value
from popgen.ir.passes.size_nodes import SizeNodes
from popgen.ir.sizes import Atom, Size, Sym

_LAST = 2**63 - 1
_READ_ONLY_SIZES = frozenset({"shape", "random_normal_like", "random_uniform_like"})


class Checks:
    """The checks of the innermost open graph. Each runs as soon as its symbols can be read."""

    def __init__(self, graph: Graph, nodes: SizeNodes, replaced: dict[Value, Value]) -> None:
        self._nodes, self._replaced = nodes, replaced
        self._zero: Value | None = None
        self._gated: set[Atom] = set()
        self.due: dict[int, list[Node]] = {}
        checks = {node: index for index, node in enumerate(graph.nodes) if node.op == "check"}
        if not checks:
            return
        positions = {value: index for index, node in enumerate(graph.nodes) for value in node.outputs}
        seen: set[Size] = set()
        for check, index in checks.items():
            if check.attributes["condition"] not in seen:
                seen.add(check.attributes["condition"])
                sources = [symbol.source for symbol in self._read_by(check) if symbol.source not in nodes.depths]
                after = max((positions.get(source, index) if source else index for source in sources), default=-1)
                self.due.setdefault(after, []).append(check)

    def _read_by(self, check: Node) -> list[Atom]:
        return sizes.symbols_in(check.attributes["condition"])

    def place(self, position: int) -> None:
        """Build the checks that are due after the node at `position`, or at the start if that is -1."""
        nodes = self._nodes
        read: dict[Atom, None] = {}
        for check in self.due[position]:
            nodes.origin = check.origin
            operands = [self._zero or nodes.constant([0]), nodes.size(_violation(check.attributes["condition"]))]
            message = check.attributes["message"]
            self._zero = nodes.emit("gather", operands, (1,), DType.int64, False, axis=0, message=message)
            read.update(dict.fromkeys(self._read_by(check)))
        # A symbol is gated once. Each further gate would have all the sizes that use it computed again.
        for symbol in [symbol for symbol in read if symbol not in self._gated]:
            self._gated.add(symbol)
            if symbol.source is not None and nodes.depths.get(symbol.source) == len(nodes.scopes) - 1:
                self._replaced[symbol.source] = self._gate(symbol.source)
                assert self._zero
                nodes.read_from(symbol, nodes.emit("add", [nodes.atom(symbol), self._zero]))

    def _gate(self, value: Value) -> Value:
        """A reshape would save the copy, but ONNX Runtime merges reshapes and drops the nodes that gave their sizes."""
        emit, dtype = self._nodes.emit, value.dtype
        if not value.shape:
            vector = self._gate(emit("unsqueeze", [value], [1], dtype, False, axes=[0]))
            return emit("squeeze", [vector], [], dtype, False, axes=[0])
        return emit("slice", [value], value.shape, dtype, False, starts=self._zero, ends=[_LAST], axes=[0], steps=None)

    def gate_operand(self, node: Node) -> None:
        """A squeeze of a dynamic axis fails too where its check does, with no message of ours, so it must come second.

        Its operand may have the size from another input than the one that the check reads.
        """
        x = node.inputs[0] if node.op == "squeeze" and self._zero else None
        if x and any(isinstance(x.shape[axis], Sym) for axis in node.attributes["axes"]):
            node.inputs = [self._gate(x)]

    def gate_outputs(self, outputs: list[Value], is_body: bool) -> list[Value]:
        """Make each output depend on the last check, and so on all of them.

        A dependence through sizes alone does not count, since an optimiser may infer them.
        """
        if self._zero is None:
            return outputs
        if is_body:  # No round of a loop ends without its condition, and a gate on another output would copy it.
            return [self._gate(outputs[0]), *outputs[1:]]
        after: set[Value | None] = set()
        for node in self._nodes.scopes[-1].nodes:
            is_gate = node.attributes.get("starts") is self._zero
            if is_gate or (node.op not in _READ_ONLY_SIZES and not after.isdisjoint(node.inputs)):
                after.update(node.outputs)
        return [value if value in after else self._gate(value) for value in outputs]


def _violation(condition: Size) -> Size:
    """A size that is 0 where `condition` holds, and positive elsewhere."""
    atom = condition.atom if isinstance(condition, Sym) else None
    if atom and atom.kind == "is_zero" and sizes.is_natural(atom.operands[0]):
        return atom.operands[0]
    if atom and atom.kind == "is_natural":
        return sizes.maximum(-atom.operands[0], 0)
    low, high = sizes.bounds(condition)
    return 1 - condition if low >= 0 and high <= 1 else sizes.equal(condition, 0)
